"""Screens one tile by its pixels: tissue, pen, folds, bubbles, coverslip edges and blur.

The limits are grey levels on neutral glass. They were set on the images that
evaluate/accuracy/artifacts.py measures, so as to drop their ink and keep their clean tissue.
"""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.baseline import Baseline, tissue_mask
from lymph_tf.slides.readers.slide import Pixels, resize

_CELL_MICRONS = 10.0  # wider than a lymphocyte, so a cell of real tissue holds some light
_MOST_SPOILED = 0.2  # share of a tile
_FLAT = 7  # how far a cell's lightest green passes its mean, in ink on glass; tissue has more
_FOREIGN = 50  # how far red less blue must lie from the slide's median, to be thin ink
_FOLD_LIGHT = 70  # no green in a folded cell is lighter than this,
_FOLD_TO_STAIN = 0.6  # or than this share of the slide's median, if it is deeply stained
_DEEP_STAIN = 95  # the median to assume for patches, which may come from many slides
_FOCUS_MPP = 0.5  # focus is judged no finer than this, so 20x and 40x scans are judged alike
_LEAST_FINE_DETAIL = 1.0  # grey levels; a scanner's noise alone gives about as much
_LEAST_FINE_TO_COARSE = 0.165  # set under the softest clean tiles; visible blur falls below it

_Cells = NDArray[np.int16]
_Mask = NDArray[np.bool_]


class Verdict(IntEnum):
    """Whether a tile counts, and if not, why. Surveys store the numbers."""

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
    IMMUNOSTAIN = 11

    @property
    def words(self) -> str:
        if self is Verdict.IMMUNOSTAIN:
            return "immunostain, not H&E"
        return self.name.lower().replace("_", " ")


def screen_tile(
    tile: Pixels, settings: SettledTiles, source_mpp: float, baseline: Baseline
) -> Verdict:
    """Give one tile its verdict. `source_mpp` is the file's, since enlarging is not blur."""
    mpp, size = settings.scale
    quarter = size // 4
    half = baseline.balanced(resize(tile[: 4 * quarter, : 4 * quarter], 2 * quarter, 2 * quarter))
    tissue = np.count_nonzero(tissue_mask(resize(half, quarter, quarter))) / quarter**2
    if tissue < settings.min_tissue:
        return Verdict.BACKGROUND
    if not settings.artifacts:
        return Verdict.KEPT
    cell = max(4, min(round(_CELL_MICRONS / mpp / 2), size // 8))
    spoiled = _spoiled_cells(half, cell, baseline)
    if np.logical_or.reduce(list(spoiled.values())).mean() > _MOST_SPOILED * min(1, 2 * tissue):
        return max(spoiled, key=lambda verdict: spoiled[verdict].sum())
    if _blurred(tile, mpp / max(_FOCUS_MPP, source_mpp), tissue):
        return Verdict.BLUR
    return Verdict.KEPT


def _spoiled_cells(pixels: Pixels, cell: int, baseline: Baseline) -> dict[Verdict, _Mask]:
    """Divide a tile into square cells, and mark those that each kind of artifact spoils."""
    count = len(pixels) // cell
    start = (len(pixels) - count * cell) // 2
    pixels = pixels[start : start + count * cell, start : start + count * cell]
    planes = cv2.split(pixels)
    chroma = cv2.max(cv2.absdiff(planes[0], planes[1]), cv2.absdiff(planes[2], planes[1]))
    red, green, blue = resize(pixels, count, count).astype(np.int16).transpose(2, 0, 1)
    lightest = cv2.dilate(planes[1], np.ones((cell, cell), np.uint8), anchor=(0, 0))[::cell, ::cell]
    pen = _inked(red, green, blue, lightest - green < _FLAT, baseline)
    usual_green = _DEEP_STAIN if baseline.green is None else baseline.green
    no_light = lightest < min(_FOLD_LIGHT, _FOLD_TO_STAIN * usual_green)
    # Heavy eosin takes all the green too, but leaves the red.
    folded = no_light & (red < 2 * _FOLD_LIGHT)
    black = (lightest < _FOLD_LIGHT) & (np.maximum(red, blue) < _FOLD_LIGHT)
    return {
        Verdict.PEN: pen,
        Verdict.FOLD_OR_BLACK_PEN: ~pen & (folded | black),
        Verdict.BUBBLE_OR_EDGE: (resize(np.asarray(chroma), count, count) < 5) & (green < 195),
    }


def _inked(red: _Cells, green: _Cells, blue: _Cells, flat: _Mask, baseline: Baseline) -> _Mask:
    """Mark the cells whose mean colour is ink's.

    H&E runs from violet to pink, so green is its darkest channel. Ink of any other hue is told by
    that alone. Red, pink and blue ink must also be deep, flat or foreign to the slide's stain.
    """
    redness = red - blue
    green_or_yellow = (green - red > 15) | (green - blue > 25)
    bluish = (redness < -60) & (red - green < 20)
    reddish = (redness > np.where(red > 190, 42, 55)) & (3 * (blue - green) < red - green)
    violet, pink = blue - green > 102, red - green > 125
    ink = (
        green_or_yellow | (flat & (bluish | reddish | violet | pink)) | (reddish & (2 * blue < red))
    )
    if baseline.redness is None:
        return np.asarray(ink | bluish)
    too_red = redness > baseline.redness + _FOREIGN
    too_blue = redness < baseline.redness - _FOREIGN
    deep_blue = bluish & (3 * red < blue)
    return np.asarray(ink | deep_blue | (reddish & too_red) | ((bluish | violet) & too_blue))


def _blurred(tile: Pixels, shrink: float, tissue: float) -> bool:
    """Tell whether a tile has too little fine detail, outright or beside its coarse detail."""
    grey = np.asarray(cv2.cvtColor(tile, cv2.COLOR_RGB2GRAY))
    if shrink < 0.85:
        side = max(16, round(len(tile) * shrink))
        grey = resize(grey, side, side)
    fine, coarse = (cv2.norm(grey, cv2.blur(grey, (n, n)), cv2.NORM_L1) for n in (3, 9))
    return bool(fine < max(_LEAST_FINE_DETAIL * tissue * grey.size, _LEAST_FINE_TO_COARSE * coarse))
