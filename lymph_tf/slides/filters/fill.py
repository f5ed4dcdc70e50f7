"""The pure black with which some converters fill what was never scanned."""

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.slides.readers.slide import UNSCANNED, Pixels

_BLACK = 3  # JPEG leaves a fill this near to 0; stray light keeps real ink at 8 or more
_RINGING = 48  # JPEG lifts the fill to this, beside its edge
_LEAST_PATCH = np.ones((9, 9), np.uint8)  # wider than the black core of an overstained nucleus
_JPEG_REACH = np.ones((33, 33), np.uint8)  # 16 pixels each way
_BLENDED_EDGE = np.ones((5, 5), np.uint8)


def fill_mask(pixels: Pixels) -> NDArray[np.bool_] | None:
    """Find the black fill in an image. Return None if there is none."""
    if pixels[::4, ::4, 0].min() > _BLACK:  # nearly every tile ends here
        return None
    lightest = pixels.max(axis=2)
    black = cv2.morphologyEx((lightest <= _BLACK).view(np.uint8), cv2.MORPH_OPEN, _LEAST_PATCH)
    if not black.any():
        return None
    with_ringing = cv2.dilate(black, _JPEG_REACH) & (lightest <= _RINGING)
    return np.asarray(cv2.dilate(with_ringing, _BLENDED_EDGE), bool)


def without_fill(pixels: Pixels) -> Pixels:
    """Turn black fill white, like every other area that was not scanned."""
    mask = fill_mask(pixels)
    if mask is None:
        return pixels
    return np.where(mask[..., None], np.uint8(UNSCANNED), pixels)
