"""The record of one source's tiles: where each lies, and whether it counts."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.slide import Pixels

Tiles = NDArray[Any]
THUMBNAIL = 32  # pixels a side: enough to recognise one picture saved twice
_FILE = "survey.bin"
_PLAIN_FIELDS = ("files", "origin", "mpp", "notes", "sketch")
_FILTERED = (
    Verdict.PEN,
    Verdict.FOLD_OR_BLACK_PEN,
    Verdict.BUBBLE_OR_EDGE,
    Verdict.BLUR,
    Verdict.FEW_NUCLEI,
    Verdict.LEARNED_FILTER,
)
_FIELDS = np.dtype(
    [
        ("file", "i4"),  # which of the source's files
        ("box", "i4", 4),  # x, y, width, height in that file's level-0 pixels
        ("place", "i4", 4),  # the same as reported; -1 if unknown
        ("view", "f4", 4),  # on the overview; NaN if it is not shown there
        ("verdict", "u1"),
        ("nuclei", "i4"),  # -1 if not counted
        ("colour", "u1", 3),  # mean RGB, for the audit
    ]
)


def new_tiles(count: int) -> Tiles:
    """Make the records of tiles that have not been read yet."""
    tiles = np.zeros(count, _FIELDS)
    tiles["verdict"], tiles["nuclei"], tiles["view"] = Verdict.NOT_DRAWN, -1, np.nan
    return tiles


def to_jpeg(pixels: Pixels, quality: int = 88) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, fastdct=False))


@dataclass
class Survey:
    """What tiling found in one source. It names no path or case, so a renamed copy shares it."""

    tiles: Tiles
    overview: bytes  # JPEG
    thumbnails: Pixels  # one small grey picture per file, to find duplicates
    files: list[str] = field(default_factory=list)  # relative to a folder source
    origin: tuple[float, float] | None = None  # QuPath's, if the tiles lie on one slide
    mpp: float | None = None  # of the overview, if it is to scale
    notes: list[str] = field(default_factory=list)
    sketch: list[int] = field(default_factory=list)  # of a feature file, to find its copies

    @property
    def kept(self) -> Tiles:
        return np.asarray(self.tiles[self.tiles["verdict"] == Verdict.KEPT])

    def counts(self) -> dict[Verdict, int]:
        counted = np.bincount(self.tiles["verdict"], minlength=len(Verdict))
        return {verdict: int(counted[verdict]) for verdict in Verdict}

    def losses(self) -> list[str]:
        """Say why the source has no tiles, or has lost most of its tissue, if that is so."""
        counts = self.counts()
        dropped = {verdict: counts[verdict] for verdict in _FILTERED if counts[verdict]}
        lost, kept = sum(dropped.values()), counts[Verdict.KEPT]
        if counts[Verdict.IMMUNOSTAIN] and not kept:
            return []  # its note names the stain
        if lost > kept:
            reason = max(dropped, key=dropped.__getitem__)
            return [
                f"{lost} of its {lost + kept} tissue tiles were dropped, mostly as {reason.words}. "
                "Look at its map of tiles"
            ]
        if kept or counts[Verdict.NOT_DRAWN]:
            return []
        if counts[Verdict.BACKGROUND]:
            return ["it has no tiles, since no tissue was found on it"]
        if counts[Verdict.OUTSIDE_ANNOTATION]:
            return ["it has no tiles, since none fits wholly inside its annotations"]
        return []

    def paths(self, source: Path) -> list[Path]:
        """List the source's files, in the order that the tiles' `file` numbers them."""
        if not self.files:
            return [source]
        return [source / name for name in self.files]

    def save(self, folder: Path) -> None:
        """Write one file: a line of JSON, the tiles, the thumbnails, and then the overview.

        A cohort of small cases spends much of its time on opening files and on NumPy's headers.
        """
        facts = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        header = json.dumps([len(self.tiles), len(self.thumbnails), facts]) + "\n"
        parts = header.encode(), self.tiles.tobytes(), self.thumbnails.tobytes(), self.overview
        (folder / _FILE).write_bytes(b"".join(parts))

    @classmethod
    def load(cls, folder: Path) -> "Survey":
        with (folder / _FILE).open("rb") as file:
            count, pictures, facts = json.loads(file.readline())
            tiles = np.frombuffer(bytearray(file.read(count * _FIELDS.itemsize)), _FIELDS)
            grey = np.frombuffer(bytearray(file.read(pictures * THUMBNAIL**2)), np.uint8)
            return cls(tiles, file.read(), grey.reshape(pictures, THUMBNAIL, THUMBNAIL), **facts)
