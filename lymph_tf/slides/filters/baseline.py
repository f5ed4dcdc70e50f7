"""What is normal on one slide: the colour of its glass, and the hue and depth of its stain."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.slides.readers.slide import Pixels, resize

_WORKING_SIDE = 384  # pixels: enough for a median, and a millisecond's work
_UNSCANNED_FROM = 253  # white, less what JPEG takes
_FLAT = 5  # grey levels between neighbours: noise stays under it, and tissue does not
_LEAST_GLASS = 0.01  # share of the picture
_DIMMEST_GLASS = 140  # a flat area that is darker is ink or the shadow of a coverslip
_STRONGEST_CAST = 0.62  # of a lamp's weakest channel to its strongest; ink is more coloured
_PINKEST_GLASS = 48  # red + blue - 2 x green; a flat area that is pinker is pale tissue
_PINKEST_WIDE_GLASS, _WIDE = 90, 0.2  # unless it is this share of the picture, as tissue never is
_NEUTRAL = 6  # grey levels between channels, within which glass needs no correction
_DIMMEST_NEUTRAL = 230  # the filters' limits were set on glass from this to 255
_MOST_LIGHTER = 0.05  # share of a patch; sharpening draws a thin halo round dark things
_BLACK_INK = 70  # no channel of it is lighter
_LEAST_TISSUE = 64  # pixels, for a median


@dataclass(frozen=True)
class Baseline:
    """A slide's own colours, against which the filters judge its tiles."""

    glass: tuple[float, float, float] | None = None  # RGB, if it is tinted or dim
    redness: float | None = None  # the tissue's median of red less blue, if it is of one slide
    green: float | None = None  # the tissue's median of green, which both stains absorb most

    def balanced(self, pixels: Pixels) -> Pixels:
        """Show pixels as they would be under a white lamp and on clear glass."""
        if self.glass is None:
            return pixels
        return np.asarray(cv2.LUT(pixels, self._gains))

    def could_light(self, patch: Pixels) -> bool:
        """Tell whether a patch could be of this slide, on which nothing outshines the glass."""
        if self.glass is None:
            return True
        green = patch[::4, ::4, 1]
        lighter = (green > self.glass[1] + 2 * _FLAT) & (green < _UNSCANNED_FROM)
        return bool(lighter.mean() < _MOST_LIGHTER)

    @cached_property
    def _gains(self) -> Pixels:
        glass = np.array(self.glass)
        table = np.arange(256)[:, None] * max(_DIMMEST_NEUTRAL, glass.max()) / glass
        return np.asarray(table.round().clip(0, 255), np.uint8)[None]


def tissue_mask(pixels: Pixels) -> NDArray[np.bool_]:
    """Find tissue on neutral glass: it is pink or violet, or else plainly darker than glass."""
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(pixels))
    return np.asarray((red + blue - 2 * green > 14) | (green < 195))


def find_baseline(overview: Pixels) -> Baseline:
    """Estimate the glass and the stain from a picture of the whole slide."""
    small = reduced(overview)
    white = _glass(small)
    if white is None:
        white = _lamp(overview)
    glass_only = Baseline()
    if white is not None and (np.ptp(white) > _NEUTRAL or white.min() < _DIMMEST_NEUTRAL):
        glass_only = Baseline(tuple(white.tolist()))
    balanced = glass_only.balanced(small)
    red, green, blue = balanced.astype(np.int16).transpose(2, 0, 1)
    # Ink must not set the standard that it is judged by.
    like_stain = (green <= np.minimum(red, blue)) & (np.maximum(red, blue) > _BLACK_INK)
    tissue = tissue_mask(balanced) & like_stain & (_spread(balanced) > 2 * _FLAT)
    if np.count_nonzero(tissue) < _LEAST_TISSUE:
        return glass_only
    redness = np.median((red - blue)[tissue])
    return Baseline(glass_only.glass, float(redness), float(np.median(green[tissue])))


def reduced(overview: Pixels) -> Pixels:
    """Shrink a picture to the size that estimates need, and at least by half to calm its noise."""
    height, width = overview.shape[:2]
    shrink = max(2, int((height * width) ** 0.5 / _WORKING_SIDE))
    return resize(overview, max(1, width // shrink), max(1, height // shrink))


def _spread(picture: Pixels) -> Pixels:
    """Measure the range of green among each pixel's neighbours."""
    green = np.ascontiguousarray(picture[..., 1])
    return np.asarray(cv2.morphologyEx(green, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))


def _glass(picture: Pixels) -> NDArray[np.float64] | None:
    """Find the colour of the flat, bright areas. Return None if there is no glass in view."""
    scanned = picture.min(axis=2) < _UNSCANNED_FROM
    flat = picture[scanned & (_spread(picture) <= _FLAT)]
    is_wide = len(flat) > _WIDE * np.count_nonzero(scanned)
    flat = flat[_could_be_glass(flat, _PINKEST_WIDE_GLASS if is_wide else _PINKEST_GLASS)]
    if len(flat) <= _LEAST_GLASS * np.count_nonzero(scanned):
        return None
    glass = np.median(flat, axis=0)
    if glass[1] < np.percentile(picture[scanned, 1], 95) - 3 * _FLAT:
        return None  # nothing on a slide is much lighter than its glass
    return np.asarray(glass)


def _lamp(picture: Pixels) -> NDArray[np.float64] | None:
    """Take the lightest gaps in the tissue for the lamp, if no stain could give their colour."""
    step = max(1, int((picture.shape[0] * picture.shape[1]) ** 0.5 / _WORKING_SIDE))
    pixels = picture[::step, ::step].reshape(-1, 3)  # averaging would close the gaps
    scanned = pixels[pixels.min(axis=1) < _UNSCANNED_FROM]
    if not len(scanned):
        return None
    lightest = np.percentile(scanned, 99.5, axis=0)
    red, green, blue = lightest
    if lightest.max() < _DIMMEST_GLASS or green <= min(red, blue) + _NEUTRAL:
        return None
    lightest *= max(1, _DIMMEST_NEUTRAL / lightest.max())  # gaps give its hue, not its strength
    return np.asarray(lightest) if _could_be_glass(lightest[None])[0] else None


def _could_be_glass(
    colours: NDArray[np.generic], pinkest: int = _PINKEST_GLASS
) -> NDArray[np.bool_]:
    red, green, blue = channels = colours.astype(np.float32).T
    weakest, strongest = channels.min(axis=0), channels.max(axis=0)
    bright = (weakest >= _DIMMEST_GLASS) & (weakest >= _STRONGEST_CAST * strongest)
    return np.asarray(bright & (red + blue - 2 * green <= pinkest))
