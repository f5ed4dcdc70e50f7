"""Stain normalisation, and the change of stain amounts that augmentation shares with it."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.slides.readers.slide import Pixels

Recolour = Callable[[Pixels], Pixels]
Matrix = NDArray[np.float64]

# Ruifrok and Johnston's optical densities of haematoxylin and eosin, and what is left over.
_HE = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
STAINS = np.column_stack([*_HE, np.cross(*_HE)])
STAINS /= np.linalg.norm(STAINS, axis=0)
UNMIX = np.linalg.inv(STAINS)
DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)
_ENOUGH_PIXELS = 100  # the fewest that have a 1st and a 99th percentile
_STAINED = 0.15  # Macenko's optical density, under which a pixel is transparent
_MOST_GAIN = 4  # more would turn a flat slide's noise into texture


def remix(pixels: Pixels, matrix: Matrix) -> Pixels:
    """Apply a linear map to each pixel's optical density."""
    light = cv2.exp(cv2.transform(cv2.LUT(pixels, DENSITY), -matrix))
    return np.asarray(cv2.convertScaleAbs(light, alpha=256, beta=-1))


def fit_stain(method: str, target: Sequence[float], sample: Sequence[Pixels]) -> Recolour:
    """Fit a function that takes this slide's tiles to the target. A blank slide is left alone."""
    if method == "none" or not sample:
        return _unchanged
    pixels = np.concatenate([tile[::2, ::2].reshape(-1, 3) for tile in sample])
    pixels = pixels[DENSITY[pixels].max(axis=1) > 2 * _STAINED]
    if len(pixels) < _ENOUGH_PIXELS:
        return _unchanged
    if method == "macenko":
        return partial(remix, matrix=_macenko(DENSITY[pixels].astype(np.float64), target))
    lab = cv2.cvtColor(pixels[None], cv2.COLOR_RGB2Lab)[0].astype(np.float64)
    gain = np.array(target[3:]) / np.maximum(lab.std(axis=0), 1e-3)
    gain = gain.clip(1 / _MOST_GAIN, _MOST_GAIN)
    table = (np.arange(256)[:, None] - lab.mean(axis=0)) * gain + target[:3]
    return partial(_reinhard, table=table.round().clip(0, 255).astype(np.uint8)[None])


def _unchanged(pixels: Pixels) -> Pixels:
    return pixels


def _reinhard(pixels: Pixels, table: Pixels) -> Pixels:
    lab = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab), table)
    return np.asarray(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB))


def _macenko(density: Matrix, target: Sequence[float]) -> Matrix:
    """Find the two stains in these densities, and the map that takes them to the target's."""
    plane = np.linalg.eigh(density.T @ density)[1][:, [2, 1]]
    plane *= np.sign(plane[:, 0].sum())
    along, across = (density @ plane).T
    low, high = np.percentile(np.arctan2(across, along), (1, 99))
    vectors = plane @ np.array([np.cos([low, high]), np.sin([low, high])])
    if high - low < 0.02:  # one colour only: its two stains cannot be told apart
        vectors = STAINS[:, :2]
    elif vectors[0, 0] < vectors[0, 1]:  # haematoxylin absorbs more red
        vectors = vectors[:, ::-1]
    unmix = np.linalg.pinv(vectors)
    strongest = np.maximum(np.percentile(density @ unmix.T, 99, axis=0), _STAINED)
    return np.asarray(np.reshape(target[:6], (2, 3)).T * (target[6:] / strongest) @ unmix)
