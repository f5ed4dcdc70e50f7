"""One open feature file, in the conventions of CLAM, TRIDENT, STAMP or lymph-tf."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from lymph_tf.errors import SlideError
from lymph_tf.slides.feature_kinds import FeatureKind, plain_name

Features = NDArray[np.float32]
EARLY = "early_features"
_CHUNK = 4096  # rows read at once
_MICRONS_AT_1X = 10  # a pixel's nominal side; 20x is 0.5 µm/px
# STAMP's first versions always cut tiles of 256 µm into 224 px, and counted in those pixels.
_OLD_STAMP_PIXELS, _OLD_STAMP_MICRONS = 224, 256.0


def _has(file: h5py.File, name: str) -> bool:
    """Do as `name in file` does. h5py's usual look-ups take longer than reading a small file."""
    return bool(file.id.links.exists(name.encode()))


def _dataset(file: h5py.File, name: str) -> h5py.Dataset:
    """Do as `file[name]` does, for a dataset that is only read."""
    return h5py.Dataset(h5py.h5d.open(file.id, name.encode()), readonly=True)


class Rows:
    """A table of features, whether it is stored as (N, D), (1, N, D), (D,) or, if empty, (0,)."""

    def __init__(self, file: h5py.File, early: bool = False) -> None:
        self.is_stamp = not _has(file, "features")
        if early and _has(file, EARLY):
            self.data = _dataset(file, EARLY)
        else:
            self.data = _dataset(file, "feats" if self.is_stamp else "features")
        match self.data.shape:
            case (count, width) | (1, count, width):
                pass
            case (width,):
                count = min(width, 1)
            case shape:
                raise ValueError(f"features of shape {shape}")
        if count and not width:
            raise ValueError("its tiles have no features")
        self.count: int = count
        self.width: int = width

    def chunks(self) -> Iterator[Features]:
        for start in range(0, self.count, _CHUNK):
            if self.count <= _CHUNK:
                values = self.data[()]
            else:
                values = self.data[..., start : start + _CHUNK, :]
            yield values.reshape(-1, self.width).astype(np.float32, copy=False)


@dataclass(frozen=True)
class Placement:
    """Where a file's tiles lie on their slide."""

    corners: NDArray[np.float64]  # x, y of each tile's top left
    side: float
    in_microns: bool  # or else in level-0 pixels


class FeatureFile:
    """A file's features, with what it says about them."""

    def __init__(self, file: h5py.File) -> None:
        self._file, self.rows = file, Rows(file)
        self._coords = _dataset(file, "coords") if _has(file, "coords") else None
        count = self.rows.count
        shape = None if self._coords is None else self._coords.shape
        has_places = shape in ((count, 2), (1, count, 2))
        # TRIDENT keeps all the tiles' coordinates beside a slide's one vector; STAMP keeps none.
        self.whole_slide = count == 1 and (not has_places or self.rows.data.ndim == 1)
        if count > 1 and not has_places:
            found = "no coords" if shape is None else f"coords of {shape}"
            raise ValueError(f"features of shape {self.rows.data.shape}, and {found}")
        self._stated: dict[str, Any] = {}
        patching = file["coords_patching"] if _has(file, "coords_patching") else None
        for holder in (file, patching, self._coords, self.rows.data):
            if holder is not None and h5py.h5a.get_num_attrs(holder.id):
                self._stated.update(holder.attrs)

    def kind(self) -> FeatureKind:
        encoder, variant = self._text("encoder"), self._text("variant")
        if not encoder:
            encoder = plain_name(self._text("extractor"))
        early = self._file[EARLY].shape[1] if _has(self._file, EARLY) else 0
        if variant:  # it covers the scale
            return FeatureKind(self.rows.width, encoder, variant, early)
        magnification = self._number("target_magnification")
        pixels, microns = self._number("tile_size_px"), self._stamp_microns()
        # CLAM's patch_size counts pixels of whatever scan it was given, so it says nothing.
        if "patch_level" not in self._stated:
            pixels = pixels or self._number("patch_size")
        if pixels and magnification:
            microns = pixels * _MICRONS_AT_1X / magnification
        if self._is_old_stamp():
            pixels, microns = _OLD_STAMP_PIXELS, _OLD_STAMP_MICRONS
        return FeatureKind(
            self.rows.width,
            encoder,
            early=early,
            magnification=magnification,
            tile_pixels=round(pixels) if pixels else None,
            tile_microns=microns,
            whole_slide=self.whole_slide,
        )

    def placement(self) -> Placement | None:
        """Read the tiles' places. There are none for a whole slide's vector, or an empty file."""
        if self.whole_slide or not self.rows.count:
            return None
        corners = self._corners()
        if self._is_old_stamp():
            microns = corners * _OLD_STAMP_MICRONS / _OLD_STAMP_PIXELS
            return Placement(microns, _OLD_STAMP_MICRONS, in_microns=True)
        side = self._number("patch_size_level0") or self._stamp_microns() or _grid_step(corners)
        return Placement(corners, side, self.rows.is_stamp and self._text("unit") != "px")

    def _corners(self) -> NDArray[np.float64]:
        assert self._coords is not None
        corners = np.asarray(self._coords[()], float).reshape(-1, 2)
        if not np.isfinite(corners).all():
            raise SlideError("some of its coordinates are not finite numbers. Extract it again")
        return corners

    def _stamp_microns(self) -> float | None:
        if self._text("unit") == "um":
            return self._number("tile_size_um") or self._number("tile_size")
        return self._number("tile_size_um")

    def _is_old_stamp(self) -> bool:
        if not self.rows.is_stamp or self._stamp_microns() or self._text("unit") == "um":
            return False
        if stated := self._number("tile_size"):
            return stated == _OLD_STAMP_PIXELS
        if self.rows.count < 2 or "unit" in self._stated:
            return False
        corners = self._corners()
        return not (np.round(corners - corners[0]) % _OLD_STAMP_PIXELS).any()

    def _text(self, name: str) -> str:
        value = self._stated.get(name, "")
        return value.decode() if isinstance(value, bytes) else str(value)

    def _number(self, name: str) -> float | None:
        """Read a length or a magnification. Some tools write 0, or a word, for an unknown one."""
        try:
            stated = np.ravel(self._stated[name])[0]
            text = stated.decode() if isinstance(stated, bytes) else str(stated)
            value = float(text.rstrip("xX"))  # as in "20x"
        except (LookupError, ValueError):
            return None
        return value if 0 < value < np.inf else None


@contextmanager
def open_features(path: Path) -> Iterator[FeatureFile]:
    """Open a file that has not been checked yet. Whatever is wrong with it is a `SlideError`."""
    try:
        with h5py.File(path, locking=False) as file:
            yield FeatureFile(file)
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise SlideError(
            f"it is not a feature file of CLAM, TRIDENT or STAMP ({error}). Extract it again"
        ) from error


def _grid_step(corners: NDArray[np.float64]) -> float:
    """Find the commonest distance between neighbours in a line, since CLAM states no tile size."""
    steps = np.abs(np.diff(corners[np.lexsort(corners.T)], axis=0)).max(axis=1, initial=0)
    values, counts = np.unique(steps[steps > 0], return_counts=True)
    return float(values[counts.argmax()]) if len(values) else 1.0
