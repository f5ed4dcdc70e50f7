"""Screens one tile by its pixels: tissue, pen, folds, bubbles, coverslip edges and blur."""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.errors import SlideError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.readers.slide import GREYSCALE, Pixels, resize

_CELL_MICRONS = 10.0  # wider than a lymphocyte, so a cell of real tissue holds some light
_MOST_SPOILED = 0.2  # share of a tile
_FOCUS_MPP = 0.5  # focus is judged no finer than this, so 20x and 40x scans are judged alike
_LEAST_FINE_DETAIL = 1.0  # grey levels
_LEAST_FINE_TO_COARSE = 0.165


class Verdict(IntEnum):
    KEPT = 0
    BACKGROUND = 1
    OUTSIDE_ANNOTATION = 2
    PEN = 3
    FOLD_OR_BLACK_PEN = 4
    BUBBLE_OR_EDGE = 5
    BLUR = 6
    FEW_NUCLEI = 7
    LEARNED_FILTER = 8
    CORRUPT = 9
    NOT_DRAWN = 10

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


def tissue_mask(pixels: Pixels) -> NDArray[np.bool_]:
    """Both stains absorb green most. Fixed limits, unlike Otsu's, need no glass in view."""
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(pixels))
    return np.asarray((red + blue - 2 * green > 14) | (green < 195))


def require_brightfield(overview: Pixels) -> None:
    step = max(1, max(overview.shape) // 256)
    red, green, blue = cv2.split(np.ascontiguousarray(overview[::step, ::step]))
    lightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    scanned = darkest < 250
    if not scanned.any():
        return
    if np.mean(darkest < 25) > 0.5 and np.mean(darkest[scanned] > 70) < 0.02:
        if np.percentile((lightest - darkest)[scanned], 90) > 20:
            raise SlideError("it looks like fluorescence: colour on black. Give a brightfield scan")
        raise SlideError("it is nearly black. If it has 12 bits in 16, export it as 8-bit RGB")
    if np.mean(lightest < 195) > 0.01 and (lightest - darkest).max() <= 2:
        raise SlideError(GREYSCALE)


def screen_tile(tile: Pixels, settings: SettledTiles, source_mpp: float) -> Verdict:
    """Give one tile its verdict. `source_mpp` is the file's, since enlarging is not blur."""
    mpp, size = settings.scale
    half = resize(tile[: size // 4 * 4, : size // 4 * 4], size // 4 * 2, size // 4 * 2)
    tissue = np.count_nonzero(tissue_mask(resize(half, size // 4, size // 4))) / (size // 4) ** 2
    if tissue < settings.min_tissue:
        return Verdict.BACKGROUND
    if not settings.artifacts:
        return Verdict.KEPT
    spoiled = _spoiled_cells(half, max(4, min(round(_CELL_MICRONS / mpp / 2), size // 8)))
    if np.logical_or.reduce(list(spoiled.values())).mean() > _MOST_SPOILED * min(1, 2 * tissue):
        return max(spoiled, key=lambda verdict: spoiled[verdict].sum())
    return (
        Verdict.BLUR if _blurred(tile, mpp / max(_FOCUS_MPP, source_mpp), tissue) else Verdict.KEPT
    )


def _spoiled_cells(pixels: Pixels, cell: int) -> dict[Verdict, NDArray[np.bool_]]:
    count = len(pixels) // cell
    start = (len(pixels) - count * cell) // 2
    pixels = pixels[start : start + count * cell, start : start + count * cell]
    planes = cv2.split(pixels)
    chroma = cv2.max(cv2.absdiff(planes[0], planes[1]), cv2.absdiff(planes[2], planes[1]))
    red, green, blue = resize(pixels, count, count).astype(np.int16).transpose(2, 0, 1)
    lightest = planes[1].reshape(count, cell, -1).max(axis=1).reshape(count, count, -1).max(axis=2)
    # H&E runs from violet to pink: green is always its darkest channel, and blue never far below.
    pen = (
        (green - red > 15)
        | (green - blue > 25)
        | ((blue - red > 60) & (red - green < 20))
        | ((red - blue > np.where(red > 190, 42, 55)) & (3 * (blue - green) < red - green))
        | (blue - green > 102)
        | (red - green > 125)
    )
    return {
        Verdict.PEN: pen,
        Verdict.FOLD_OR_BLACK_PEN: ~pen & (lightest < 70),
        Verdict.BUBBLE_OR_EDGE: (resize(np.asarray(chroma), count, count) < 5) & (green < 195),
    }


def _blurred(tile: Pixels, shrink: float, tissue: float) -> bool:
    grey = np.asarray(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY))
    if shrink < 0.85:
        side = max(16, round(len(tile) * shrink))
        grey = resize(grey, side, side)
    fine, coarse = (cv2.norm(grey, cv2.blur(grey, (n, n)), cv2.NORM_L1) for n in (3, 9))
    return bool(fine < max(_LEAST_FINE_DETAIL * tissue * grey.size, _LEAST_FINE_TO_COARSE * coarse))
