"""Counts nuclei without a network: blobs of haematoxylin, at a size fixed in microns."""

import cv2
import numpy as np

from lymph_tf.slides.slide import Pixels, resize
from lymph_tf.slides.stain import DENSITY, UNMIX

_WORKING_MPP = 1.0
_INNER_MICRONS, _OUTER_MICRONS = 1.5, 3.5
_MIN_CONTRAST = 0.06
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


def count_nuclei(tile: Pixels, mpp: float) -> int:
    """The number of nuclei in an RGB tile of `mpp` microns per pixel."""
    height, width = (max(1, round(side * mpp / _WORKING_MPP)) for side in tile.shape[:2])
    if mpp < 2 * _WORKING_MPP:
        tile, mpp = resize(tile, width, height), _WORKING_MPP
    haematoxylin = cv2.transform(cv2.LUT(tile, DENSITY), UNMIX[:1])
    inner, outer = (
        cv2.GaussianBlur(haematoxylin, (0, 0), microns / mpp)
        for microns in (_INNER_MICRONS, _OUTER_MICRONS)
    )
    blobs = inner - outer
    peaks = (blobs >= cv2.dilate(blobs, _NEIGHBOURHOOD)) & (blobs > _MIN_CONTRAST)
    return int(np.count_nonzero(peaks))
