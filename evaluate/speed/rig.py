"""What the rows of the speed table share: their inputs, the peer and the last release."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from mosaic import Array, load_patches, synthetic_patches, write_feature_file, write_mosaic
from timing import Timed, flags, ours, timed

import lymph_tf

_SMALLEST_SIDE = 4  # patches across a slide, in a trial run
_FEWEST_FILES = 60
_FILES_PER_SITE = 25


class Figure(NamedTuple):
    """One line of the table."""

    work: str
    goal: str
    measured: str
    met: bool


class PeerRun(NamedTuple):
    tiles: int
    seconds: float  # of the whole process
    embedding_seconds: float  # from its first tile on

    def seconds_for(self, tiles: int) -> float:
        """Extrapolate to more tiles, counting the start-up once."""
        return self.seconds + (tiles - self.tiles) * self.embedding_seconds / self.tiles


class Training(NamedTuple):
    seconds: float
    estimate: Figure  # how near `check` came


@dataclass(frozen=True)
class Rig:
    work: Path
    peer_python: Path
    release: Path  # the source tree of the release that is compared with
    patch_folder: Path | None
    real_sheet: Path | None
    scale: float  # the share of each input's full size that is used

    @cached_property
    def patches(self) -> list[Array]:
        return load_patches(self.patch_folder)

    @cached_property
    def other_patches(self) -> list[Array]:
        return synthetic_patches("large-cell")

    @property
    def in_release(self) -> dict[str, str]:
        """The variables under which a command runs the release."""
        return {"PYTHONPATH": str(self.release)}

    def side(self, tiles: int) -> int:
        """Return how many patches lie across a slide that has `tiles` at full size."""
        return max(_SMALLEST_SIDE, round(math.sqrt(tiles * self.scale)))

    def slide(self, tiles: int, other_share: float = 0, seed: int = 0) -> Path:
        """Return a slide in which about `other_share` of the tiles are large cells."""
        side = self.side(tiles)
        path = self.work / f"slides/{side}-{other_share:.3f}-{seed}.svs"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            random = np.random.default_rng(seed)
            others = round(1000 * other_share)
            chosen = [
                patches[number]
                for patches, count in ((self.patches, 1000 - others), (self.other_patches, others))
                for number in random.integers(len(patches), size=count)
            ]
            write_mosaic(path.with_suffix(".part"), chosen, side, seed).rename(path)
        return path

    def sheet(self, name: str, **columns: Any) -> Path:
        path = self.work / f"{name}.csv"
        pd.DataFrame(columns).to_csv(path, index_label="case_id")
        return path

    def feature_sheet(self, files: int, with_sites: bool = False) -> Path:
        """Return a sheet of small synthetic feature files, whose two classes overlap."""
        numbers = np.arange(max(_FEWEST_FILES, round(files * self.scale)))
        sites = numbers % (len(numbers) // _FILES_PER_SITE + 4)
        labels = np.random.default_rng(0).integers(2, size=len(numbers))
        paths = [
            write_feature_file(self.work / f"features/{n}.h5", n, labels[n])
            for n in numbers.tolist()
        ]
        columns = {"path": paths, "label": np.take(["a", "b"], labels)}
        if with_sites:
            columns["site"] = sites
        return self.sheet("features", **columns)

    def ours(self, *arguments: Any, **variables: str) -> Timed:
        return ours(self.work, *arguments, **variables)

    def train(self, name: str, sheet: Path, overrides: dict[str, Any] | None = None) -> Training:
        """Time `train` with the default recipe, and hold `check`'s estimate against it."""
        estimate = lymph_tf.check(sheet, set=overrides, cache=self.work / "cache").costs.seconds
        seconds = self.ours("train", sheet, *flags(overrides or {})).seconds
        measured = f"{estimate:.0f} s, for {seconds:.0f} s"
        is_near = 0.5 <= estimate / seconds <= 2
        figure = Figure(f"`check`'s estimate: {name}", "Within a factor of two", measured, is_near)
        return Training(seconds, figure)

    def peer(
        self,
        work: Literal["features", "read"],
        slide: Path,
        network: str,
        size: int,
        **variables: str,
    ) -> PeerRun:
        """Time LazySlide on a slide, after an untimed run that leaves its weights on disk."""
        command = [self.peer_python, Path(__file__).with_name("peer.py"), work]
        if not (warmed := self.work / f"peer-{work}-{network}.warm").exists():
            timed([*command, self.slide(1), network, size], **variables)
            warmed.touch()
        done = timed([*command, slide, network, size], **variables)
        found = json.loads(done.output.splitlines()[-1])
        return PeerRun(found["tiles"], done.seconds, found["seconds"])
