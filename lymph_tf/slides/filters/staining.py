"""Tells H&E from what is not: fluorescence, greyscale and immunostains."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.errors import SlideError
from lymph_tf.slides.colour.stain import DENSITY
from lymph_tf.slides.readers.slide import GREYSCALE, Pixels

# Ruifrok and Johnston's optical densities. Whatever lies off their plane is eosin.
_HAEMATOXYLIN, _DAB = (0.65, 0.70, 0.29), (0.27, 0.57, 0.78)
_TOWARDS_EOSIN = np.cross(_DAB, _HAEMATOXYLIN) / np.linalg.norm(np.cross(_DAB, _HAEMATOXYLIN))
_GLASS_DENSITY = DENSITY[243]
_LEAST_EOSIN = 0.07  # the sine of a colour's angle to that plane
_LEAST_STAINED = 0.002  # share of a picture: a needle biopsy on a whole slide has more
_LEAST_BROWN, _MOST_PINK_WITH_BROWN = 0.05, 0.1  # shares of the stained pixels
_MOST_PINK_WITHOUT_BROWN = 0.005  # a counterstain alone is near a very blue H&E, so be sure,
_MOST_DEEP = 0.25  # and it is kept faint, so as not to hide the brown


def require_brightfield(overview: Pixels) -> None:
    """Refuse a picture of a slide that is fluorescence, nearly black or without colour."""
    step = max(1, int((overview.shape[0] * overview.shape[1]) ** 0.5) // 256)
    red, green, blue = cv2.split(np.ascontiguousarray(overview[::step, ::step]))
    lightest, darkest = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    scanned = darkest < 250
    if not scanned.any():
        return
    # A black fill says nothing: what counts is whether light came through the rest.
    shown = scanned & (lightest > 3)
    is_lit = np.count_nonzero(darkest[shown] > 70) > 0.1 * np.count_nonzero(shown)
    if np.mean(darkest < 25) > 0.5 and not is_lit:
        if shown.any() and np.percentile((lightest - darkest)[shown], 90) > 20:
            raise SlideError("it looks like fluorescence: colour on black. Give a brightfield scan")
        raise SlideError("it is nearly black. If it has 12 bits in 16, export it as 8-bit RGB")
    if np.mean(shown & (lightest < 195)) > 0.01 and (lightest - darkest).max() <= 2:
        raise SlideError(GREYSCALE)


class _Stained(NamedTuple):
    """The shares of a picture that have each hue."""

    pink: float
    brown: float
    blue: float
    dull: float  # brown and blue, blended by a coarse overview; a faded H&E has it too
    deep: float  # the dark part of the blue and the dull


def is_immunostain(balanced: Pixels) -> bool:
    """Tell whether a slide lacks eosin: it has DAB, or only the haematoxylin counterstain."""
    stained = _stained(balanced)
    total = stained.pink + stained.brown + stained.blue + stained.dull
    if total < _LEAST_STAINED:
        return False
    faint = stained.deep < _MOST_DEEP * total
    return _is_dab(stained) or (faint and stained.pink < _MOST_PINK_WITHOUT_BROWN * total)


def shows_dab(balanced: Pixels) -> bool:
    """Tell whether one patch is of an immunostain. Without brown, it is too small to tell."""
    stained = _stained(balanced)
    return stained.brown > _LEAST_BROWN and _is_dab(stained)


def _is_dab(stained: _Stained) -> bool:
    total = stained.pink + stained.brown + stained.blue
    return stained.brown > _LEAST_BROWN * total and stained.pink < _MOST_PINK_WITH_BROWN * total


def _stained(balanced: Pixels) -> _Stained:
    """Sort pixels by their hue. Glass, grey, black and green ink fall in no class."""
    density = np.maximum(cv2.LUT(balanced, DENSITY).reshape(-1, 3) - _GLASS_DENSITY, 0)
    red, green, blue = np.ascontiguousarray(density.T)
    visible = (green > 0.15) & (np.minimum(red, blue) < 1.6)  # darker than glass, and not black
    eosin = density @ _TOWARDS_EOSIN > _LEAST_EOSIN * np.sqrt(red**2 + green**2 + blue**2)
    no_eosin = visible & ~eosin
    is_blue = no_eosin & (red > 1.4 * blue) & (green > 0.75 * red)
    brownish = no_eosin & (blue > 0.8 * green) & (green > 1.25 * red) & (green - red > 0.08)
    is_brown = brownish & (blue > 1.1 * green) & (blue - red > 0.2)
    is_dull = brownish & ~is_brown

    def share(mask: NDArray[np.bool_]) -> float:
        return np.count_nonzero(mask) / mask.size

    return _Stained(
        pink=share(visible & eosin),
        brown=share(is_brown),
        blue=share(is_blue),
        dull=share(is_dull),
        deep=share((is_blue | is_dull) & (green > 0.7)),
    )
