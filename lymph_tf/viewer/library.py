"""Finds the labelled tiles and cases of a run that look most like the one in view."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError, SlideError
from lymph_tf.inference.predictor import Predictor
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.case_record import CaseRecord, SlideMap
from lymph_tf.report.layers import TileMarks
from lymph_tf.report.library_file import LIBRARY, LabelledCases, mean_and_rows
from lymph_tf.report.record_files import load_arrays, load_record
from lymph_tf.settings.schema import STAIN_TARGETS
from lymph_tf.slides.colour.stain import fit_stain
from lymph_tf.slides.features import feature_kind
from lymph_tf.slides.readers.slide import Box, Pixels, mirror_out
from lymph_tf.slides.tiles.survey import new_tiles
from lymph_tf.slides.tiles.tiler import read_box
from lymph_tf.store.paths import PathLike, absolute
from lymph_tf.viewer.finder import Finder
from lymph_tf.viewer.history import covers
from lymph_tf.viewer.pictures import Picture, open_picture

_SHOWN = 4  # tiles, and cases: with the tile in view, one row
_NO_TILES = TileMarks.of_judged(new_tiles(0), np.zeros(0, int), np.zeros((0, 0)))


@dataclass(frozen=True)
class Match:
    case_id: str
    label: str
    similarity: float  # the cosine of standardised features
    tile: int | None  # the library's tile to show, if it has pixels


@dataclass(frozen=True)
class ShownTile:
    jpeg: bytes
    microns: float  # across; 0 if unknown
    problem: str  # why its slide cannot be shown, if it cannot
    is_missing: bool


class Library:
    """A run's labelled cases. Tiles in view go through that run's own encoder."""

    def __init__(self, run: PathLike) -> None:
        folder = absolute(run)
        if not (folder / LIBRARY).is_file():
            raise InputError(
                f"{folder}: holds no {LIBRARY}. Give --library the whole folder that `train` "
                "wrote, not only its model. A run of version 0.1.0 has none: train it again."
            )
        self._bundle, self._lock = Bundle.load(folder), threading.Lock()
        self.cases = load_record(folder / LIBRARY, LabelledCases).cases
        arrays = load_arrays(folder / LIBRARY)
        self._tiles = arrays["tiles"]
        typical = np.nan_to_num(np.concatenate([arrays["features"], arrays["means"]]))
        # Medians, so that one badly scaled file does not flatten all the others.
        self._centre = np.median(typical, axis=0)
        spread = np.median(np.abs(typical - self._centre), axis=0)
        self._spread = np.maximum(spread, 0.1 * spread.mean() + 1e-12)
        self._features, self._means = self._unit(arrays["features"]), self._unit(arrays["means"])

    @property
    def tile_count(self) -> int:
        return len(self._tiles)

    @property
    def microns(self) -> float:
        """The side of its tiles."""
        return self._bundle.facts.recipe.tile.scale.microns

    @property
    def normalises_stain(self) -> bool:
        return self._bundle.facts.recipe.tile.stain != "none"

    def embed(self, tiles: Sequence[Pixels], sample: Sequence[Pixels]) -> Array:
        """Return the features of tiles. `sample` gives the stain to normalise from."""
        settings = self._bundle.facts.recipe.tile
        target = settings.stain_target or STAIN_TARGETS[settings.stain]
        normalise = fit_stain(settings.stain, target, sample)
        pixels = [normalise(tile) for tile in tiles]
        with self._lock:
            ((_, rows),) = Predictor(self._bundle).embed([pixels], lambda own: own)
        return rows[:, : len(self._centre)]

    def read(self, picture: Picture, box: Box) -> Pixels:
        """Read a rectangle as the library's own tiles were read."""
        if not self._bundle.encoder:
            raise SlideError("the library was trained on feature files, and this case has pixels")
        settings = self._bundle.facts.recipe.tile
        pixels = read_box(picture.part(), box, settings.mpp, settings)
        return mirror_out(pixels, settings.size)[: settings.size, : settings.size]

    def stored_features(self, files: Sequence[Path], rows: Sequence[int]) -> tuple[Array, Array]:
        """Read the mean and some rows of feature files, which must be of the library's kind."""
        own = self._bundle.facts.features
        for path in files:
            kind = feature_kind(path)[0]
            if (kind.width, kind.encoder, kind.variant) != (own.width, own.encoder, own.variant):
                raise SlideError(f"this case has {kind}, and the library {own}")
        return mean_and_rows(files, np.array(rows, int))

    def similar_tiles(self, features: Array, case: CaseRecord) -> list[Match]:
        """Find the closest tile of each of a few other cases."""
        scores, matches = self._features @ self._unit(features), {}
        for tile in np.argsort(-scores).tolist():
            number = int(self._tiles["case"][tile])
            if number not in matches and not self._is_own(number, case):
                matches[number] = self._match(number, scores[tile], tile)
            if len(matches) == _SHOWN:
                break
        return list(matches.values())

    def similar_cases(self, mean: Array, case: CaseRecord) -> list[Match]:
        """Find the other cases whose mean is closest, each with its tile that is most alike."""
        wanted = self._unit(mean)
        scores, matches = self._means @ wanted, []
        for number in np.argsort(-scores).tolist():
            if not self._is_own(number, case):
                tiles = np.flatnonzero(self._tiles["case"] == number)
                tile = int(tiles[(self._features[tiles] @ wanted).argmax()]) if len(tiles) else None
                matches.append(self._match(number, scores[number], tile))
            if len(matches) == _SHOWN:
                break
        return matches

    def show_tile(self, number: int, finder: Finder) -> ShownTile:
        """Read one of the library's tiles from its slide."""
        case, slide, file, box = self._tiles[number]
        record = self.cases[case].slides[slide]
        picture = open_picture(record, SlideMap(_NO_TILES, b""), file, finder)
        microns = float(box[2] * picture.mpp[0]) if picture.mpp else 0.0
        jpeg = picture.crop(Box(*box.tolist()))
        return ShownTile(jpeg, microns, picture.problem, picture.is_missing)

    def _is_own(self, number: int, case: CaseRecord) -> bool:
        labelled = self.cases[number]
        return any(covers([slide], labelled.slides) for slide in case.slides)

    def _match(self, number: int, score: float, tile: int | None) -> Match:
        return Match(self.cases[number].id, self.cases[number].label, round(float(score), 2), tile)

    def _unit(self, features: Array) -> Array:
        scaled = np.nan_to_num((features - self._centre) / self._spread).clip(-1e6, 1e6)
        return np.asarray(scaled / (np.linalg.norm(scaled, axis=-1, keepdims=True) + 1e-12))
