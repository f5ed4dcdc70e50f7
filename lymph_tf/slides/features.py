"""Writes feature files, reads their values, and maps their tiles."""

import itertools
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import ScaleError, SlideError
from lymph_tf.slides.feature_file import EARLY, Features, Placement, Rows, open_features
from lymph_tf.slides.feature_kinds import FeatureKind as FeatureKind
from lymph_tf.slides.feature_sketch import sketch_features
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.slides.readers.slide import Box
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.grid import find_on_overview
from lymph_tf.slides.tiles.overview import make_overview
from lymph_tf.slides.tiles.survey import THUMBNAIL, Survey, new_tiles, to_jpeg

_HELD_VALUES = 2**23  # 32 MB of small files are kept from their first opening, to spare a second
_MAP_SIDE = 1024  # pixels
_BLANK = 240  # the grey of a map that has no picture behind it


def write_features(path: Path, batches: Iterable[Features], kind: FeatureKind) -> None:
    """Write rows that each hold a tile's features, and then its early features."""
    # Through a Python file, so that a full disk is an ordinary OSError.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        datasets = [
            file.create_dataset(name, (0, width), "f4", maxshape=(None, width), chunks=(16, width))
            for name, width in (("features", kind.width), (EARLY, kind.early))
            if width
        ]
        rows = itertools.chain.from_iterable(batches)
        while batch := list(itertools.islice(rows, 256)):
            for data, part in zip(datasets, np.hsplit(np.array(batch), [kind.width]), strict=False):
                data.resize(len(data) + len(batch), axis=0)
                data[len(data) - len(batch) :] = part


def describe_features(path: Path, survey: Survey, kind: FeatureKind, tile_size: int) -> None:
    """Add the coordinates and attributes that CLAM and TRIDENT read."""
    places = survey.kept["place"]
    with path.open("r+b") as raw, h5py.File(raw, "r+") as file:
        file["features"].attrs.update(encoder=kind.encoder, variant=kind.variant)
        coords = file.create_dataset("coords", data=places[:, :2].astype(np.int64))
        coords.attrs["patch_size"] = tile_size
        coords.attrs["patch_size_level0"] = int(places[:, 2].max(initial=0))


def read_chunks(path: Path, early: bool = False) -> Iterator[Features]:
    """Yield a file's rows, some thousands at a time."""
    with h5py.File(path, locking=False) as file:
        yield from Rows(file, early).chunks()


def read_bag(
    paths: Iterable[Path], most: int | None = None, seed: int = 0, early: bool = False
) -> Features:
    """Read the features of several files as one array, or a seeded sample of `most` of them.

    With `early`, read those that familiarity uses: the earlier layers', where a file has them.
    """
    files: list[Iterable[Features]] = []
    count = width = 0
    for path in paths:
        with h5py.File(path, locking=False) as file:
            rows = Rows(file, early)
            count, width = count + rows.count, max(width, rows.width)
            if count * width <= _HELD_VALUES:
                files.append(list(rows.chunks()))
            else:
                files.append(read_chunks(path, early))
    chosen = np.ones(count, bool)
    if most is not None and most < count:
        chosen[np.random.default_rng(seed).permutation(count)[most:]] = False
    bag = np.empty((chosen.sum(), width), np.float32)
    read = filled = 0
    for chunk in itertools.chain.from_iterable(files):
        part = chunk[chosen[read : read + len(chunk)]]
        bag[filled : filled + len(part)] = part
        read, filled = read + len(chunk), filled + len(part)
    return bag


def feature_kind(path: Path) -> tuple[FeatureKind, int]:
    """Say what a file holds, and for how many tiles, without reading its features."""
    with open_features(path) as file:
        return file.kind(), file.rows.count


def survey_features(source: Source, wanted: FeatureKind | None = None) -> Survey:
    """Check a feature file's kind and values, and place its tiles on their slide and on a map."""
    with open_features(source.path) as file:
        if wanted and not file.kind().agrees_with(wanted):
            raise SlideError(f"it holds {file.kind()}, not {wanted}. Extract it as in training")
        placement, tiles = file.placement(), new_tiles(file.rows.count)
        sketch = sketch_features(map(_require_finite, file.rows.chunks()))
    tiles["verdict"] = Verdict.KEPT
    tiles["place"] = tiles["box"] = -1
    survey = Survey(tiles, b"", np.zeros((1, THUMBNAIL, THUMBNAIL), np.uint8), sketch=sketch)
    if source.slide:
        try:
            _map_on_slide(survey, placement, source, source.slide)
        except SlideError as error:
            raise SlideError(f"its slide {source.slide}: {error}") from error
    else:
        _map_on_blank(survey, placement, source.mpp or source.fallback_mpp)
    return survey


def _require_finite(features: Features) -> Features:
    if not np.isfinite(features).all():
        raise ValueError("some values are not finite")
    return features


def _place(survey: Survey, placement: Placement, mpp: float | None) -> None:
    """Record the tiles' level-0 pixels, if they can be known."""
    unit = mpp if placement.in_microns else 1
    if unit is None:
        survey.notes.append("its coordinates are microns; give mpp to have them in pixels")
        return
    boxes = np.round(_boxes(placement) / unit)
    if np.abs(boxes).max() > np.iinfo(np.int32).max:
        raise SlideError("its coordinates are far beyond any slide's. Extract it again")
    survey.tiles["place"] = survey.tiles["box"] = boxes
    survey.origin = (0, 0)


def _boxes(placement: Placement) -> Array:
    sides = np.full((len(placement.corners), 2), placement.side)
    return np.column_stack([placement.corners, sides])


def _map_on_blank(survey: Survey, placement: Placement | None, mpp: float | None) -> None:
    width = height = _MAP_SIDE
    if placement:
        _place(survey, placement, mpp)
        boxes = _boxes(placement)
        boxes[:, :2] -= placement.corners.min(axis=0)
        extent = boxes[:, :2].max(axis=0) + placement.side
        survey.tiles["view"] = boxes * _MAP_SIDE / extent.max()
        width, height = np.ceil(extent * _MAP_SIDE / extent.max()).astype(int)
    survey.overview = _blank_jpeg(width, height)


@lru_cache(maxsize=256)  # encoding one takes longer than reading a small feature file
def _blank_jpeg(width: int, height: int) -> bytes:
    return to_jpeg(np.full((height, width, 3), _BLANK, np.uint8))


def _map_on_slide(survey: Survey, placement: Placement | None, source: Source, path: Path) -> None:
    with open_slide(path) as slide:
        mpp = None
        try:
            mpp = source.scale_of(slide, survey.notes)[0]
        except ScaleError:
            if placement and placement.in_microns:
                raise
        area = Box(*slide.bounds)
        tile_side = max(area.width, area.height)
        if placement:
            _place(survey, placement, mpp)
            tile_side = survey.tiles["box"][0, 2]
            # Other tools' last row and column may hang over the edge, but must start on the slide.
            if (survey.tiles["box"][:, :2] > slide.levels[0][:2]).any():
                raise SlideError(
                    "the tiles lie outside it. Give the slide that the features were made from"
                )
        overview = make_overview(slide, area, tile_side)
        survey.overview = to_jpeg(slide.to_srgb(overview.pixels))
    if mpp:
        survey.mpp = overview.area.width / overview.pixels.shape[1] * mpp
    if placement:
        find_on_overview(survey.tiles, overview)
        survey.origin = area.x, area.y
