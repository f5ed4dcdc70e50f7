"""Counts nuclei without a network: blobs of haematoxylin, at a size fixed in microns."""

import cv2
import numpy as np

from lymph_tf.slides.colour.stain import DENSITY
from lymph_tf.slides.readers.slide import Pixels, resize

_WORKING_MPP = 1.0
_NUCLEAR = np.array([[1, -0.3, -0.05]])  # red's optical density, less eosin's share of it
_INNER_MICRONS, _OUTER_MICRONS, _APART_MICRONS = 1.5, 3.9, 3.0
_SURROUND = 0.75
_LEAST_RANGE = 0.45  # of density, so that a tile without nuclei is not stretched into some
_LEAST_BLOB = 0.2


def count_nuclei(tile: Pixels, mpp: float) -> int:
    """The number of nuclei in an RGB tile of `mpp` microns per pixel."""
    height, width = (max(1, round(side * mpp / _WORKING_MPP)) for side in tile.shape[:2])
    if mpp < 2 * _WORKING_MPP:
        tile, mpp = resize(tile, width, height), _WORKING_MPP
    density = cv2.transform(cv2.LUT(tile, DENSITY), _NUCLEAR)
    ordered = np.sort(density[::2, ::2], axis=None)
    cytoplasm, dark = ordered[int(0.4 * len(ordered))], ordered[int(0.95 * len(ordered))]
    # Saturating makes a large, mottled nucleus one blob and not several.
    nuclear = np.tanh(
        2.2 * np.maximum(density - cytoplasm, 0) / max(dark - cytoplasm, _LEAST_RANGE)
    )
    inner, outer = (
        cv2.GaussianBlur(nuclear, (int(5 * um / mpp) | 1,) * 2, um / mpp)
        for um in (_INNER_MICRONS, _OUTER_MICRONS)
    )
    blobs = inner - _SURROUND * outer
    reach = np.ones((2 * max(1, round(_APART_MICRONS / mpp)) + 1,) * 2, np.uint8)
    peaks = (blobs >= cv2.dilate(blobs, reach)) & (blobs > _LEAST_BLOB)
    return int(cv2.connectedComponents(peaks.view(np.uint8))[0]) - 1
