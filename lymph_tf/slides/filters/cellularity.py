"""Counts nuclei without a network: blobs of haematoxylin, at a size fixed in microns."""

import cv2
import numpy as np

from lymph_tf.slides.colour.stain import DENSITY
from lymph_tf.slides.readers.slide import Pixels, resize

_WORKING_MPP = 1.0  # a small lymphocyte's nucleus is still five pixels wide
_NUCLEAR = np.array([[1, -0.3, -0.05]])  # red's optical density, less eosin's share of it
# The rest were tuned against MoNuSeg's outlines, by evaluate/accuracy/cellularity.py.
_INNER_MICRONS, _OUTER_MICRONS = 1.5, 3.9  # the two blurs, whose difference finds a nucleus
_SURROUND = 0.75  # the outer blur's weight; under 1, so that crowded nuclei still stand out
_APART_MICRONS = 3.0  # peaks that are closer are one nucleus
_LEAST_RANGE = 0.45  # of density, so that a tile without nuclei is not stretched into some
_LEAST_BLOB = 0.2  # a weaker peak is texture


def count_nuclei(tile: Pixels, mpp: float) -> int:
    """Count the nuclei in a tile of H&E.

    Args:
        tile: RGB pixels, as `uint8` of shape (height, width, 3).
        mpp: The tile's microns per pixel.
    """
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
