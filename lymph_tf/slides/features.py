"""Feature files: ours, and those of CLAM, TRIDENT and STAMP."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from lymph_tf.errors import SlideError
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.survey import THUMBNAIL, Survey, new_tiles, to_jpeg

Features = NDArray[np.float32]
_EARLY = "early_features"
_CHUNK = 4096
_MAP_SIDE = 1024


@dataclass(frozen=True)
class FeatureKind:
    """Features can be mixed only if these agree. CLAM's files name no encoder."""

    width: int
    encoder: str
    variant: str = ""  # of our own files: a hash of the weights, the input and the tile scale
    early: int = 0  # the width of the earlier layers' features, which serve familiarity

    def __str__(self) -> str:
        name = f"{self.encoder or 'an unnamed encoder'} {self.variant}".strip()
        return f"{self.width} features from {name}"


def _dataset(file: h5py.File, early: bool = False) -> Any:
    if early and _EARLY in file:
        return file[_EARLY]
    return file["features" if "features" in file else "feats"]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def write_features(path: Path, batches: Iterable[Features], kind: FeatureKind) -> None:
    """Each row holds a tile's features, and then its early features."""
    # Through a Python file, so that a full disk is an ordinary OSError.
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        datasets = [
            file.create_dataset(name, (0, width), "f4", maxshape=(None, width), chunks=(16, width))
            for name, width in (("features", kind.width), (_EARLY, kind.early))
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
    with h5py.File(path, locking=False) as file:
        data = _dataset(file, early)
        for start in range(0, len(data), _CHUNK):
            yield data[start : start + _CHUNK].astype(np.float32, copy=False)


def read_bag(
    paths: Iterable[Path], most: int | None = None, seed: int = 0, early: bool = False
) -> Features:
    """The features of several files as one array, or a seeded sample of `most` of them.

    With `early`, those by which familiarity is judged: the earlier layers', where a file has them.
    """
    paths = list(paths)
    counts = []
    for path in paths:
        with h5py.File(path, locking=False) as file:
            count, width = _dataset(file, early).shape
        counts.append(count)
    chosen = np.ones(sum(counts), bool)
    if most is not None:
        chosen[np.random.default_rng(seed).permutation(len(chosen))[most:]] = False
    bag = np.empty((chosen.sum(), width), np.float32)
    read = filled = 0
    for chunk in (chunk for path in paths for chunk in read_chunks(path, early)):
        part = chunk[chosen[read : read + len(chunk)]]
        bag[filled : filled + len(part)] = part
        read, filled = read + len(chunk), filled + len(part)
    return bag


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, locking=False) as file:
            data, coords = _dataset(file), file["coords"]
            if data.ndim != 2 or coords.shape != (len(data), 2):
                raise ValueError(f"features of shape {data.shape}, coords of {coords.shape}")
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise SlideError(
            f"it is not a feature file of CLAM, TRIDENT or STAMP ({error}). Extract it again"
        ) from error


def feature_kind(path: Path) -> tuple[FeatureKind, int]:
    """What a file holds, and for how many tiles, from its header alone."""
    with _opened(path) as file:
        data = _dataset(file)
        encoder = data.attrs.get("encoder", file.attrs.get("extractor", ""))
        variant = data.attrs.get("variant", "")
        early = file[_EARLY].shape[1] if _EARLY in file else 0
        return FeatureKind(data.shape[1], _text(encoder), _text(variant), early), len(data)


def survey_features(source: Source) -> Survey:
    """Check a feature file's values, and place its tiles in level-0 pixels."""
    with _opened(source.path) as file:
        corners = file["coords"][:].astype(float)
        in_microns = "feats" in file and _text(file.attrs.get("unit", "um")) != "px"
        side = file["coords"].attrs.get("patch_size_level0", file.attrs.get("tile_size_um"))
        if not all(np.isfinite(chunk).all() for chunk in read_chunks(source.path)):
            raise ValueError("some values are not finite")
    side = float(side or _grid_step(corners))
    boxes = np.column_stack([corners, np.full((len(corners), 2), side)])
    unit = (source.mpp or source.fallback_mpp) if in_microns else 1
    tiles = new_tiles(len(boxes))
    tiles["verdict"] = Verdict.KEPT
    tiles["place"] = tiles["box"] = np.round(boxes / unit) if unit else -1
    if len(boxes):
        boxes[:, :2] -= corners.min(axis=0)
    far = (boxes[:, :2] + side).max(axis=0, initial=side)
    tiles["view"] = boxes * _MAP_SIDE / far.max()
    blank = np.full((*np.ceil(far[::-1] * _MAP_SIDE / far.max()).astype(int), 3), 240, np.uint8)
    notes = [] if unit else ["its coordinates are microns; give mpp to have them in pixels"]
    thumbnails = np.zeros((1, THUMBNAIL, THUMBNAIL), np.uint8)
    return Survey(tiles, to_jpeg(blank), thumbnails, [], (0, 0) if unit else None, None, notes)


def _grid_step(corners: NDArray[np.float64]) -> float:
    """CLAM states no tile size; it is the commonest distance between neighbours in a line."""
    steps = np.abs(np.diff(corners[np.lexsort(corners.T)], axis=0)).max(axis=1, initial=0)
    values, counts = np.unique(steps[steps > 0], return_counts=True)
    return float(values[counts.argmax()]) if len(values) else 1.0
