"""Occlusion and LIME: explanations that need only forward passes."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np

from lymph_tf.arrays import Array

Evidence = Callable[[Iterable[Array]], Array]  # one number per tile, for the class explained
_OCCLUSION_STEPS = 12  # a side; the patch is two steps wide
_SUPERPIXELS, _LIME_SAMPLES = 48, 256


def _hidden(tile: Array) -> Array:
    """What replaces a hidden part: the tile's own colour, since black would be an artifact."""
    return np.asarray(np.broadcast_to(tile.mean(axis=(0, 1)).astype(np.uint8), tile.shape))


def occlusion(tile: Array, evidence: Evidence) -> Array:
    """How much the evidence falls when each place is covered."""
    edges = np.linspace(0, len(tile), _OCCLUSION_STEPS + 1).round().astype(int)
    spans = [slice(start, end) for start, end in zip(edges, edges[2:], strict=False)]
    patches = [(rows, columns) for rows in spans for columns in spans]
    blank = _hidden(tile)

    def covered(patch: tuple[slice, slice]) -> Array:
        copy = tile.copy()
        copy[patch] = blank[patch]
        return copy

    total, count = np.zeros((2, *tile.shape[:2]))
    for patch, fall in zip(
        patches, evidence([tile]) - evidence(map(covered, patches)), strict=True
    ):
        total[patch] += fall
        count[patch] += 1
    return np.asarray(total / count)


def lime(tile: Array, evidence: Evidence) -> Array:
    """Each superpixel's weight in a linear model of the evidence (Ribeiro et al. 2016)."""
    from skimage.segmentation import slic
    from sklearn.linear_model import Ridge

    smooth = cv2.GaussianBlur(tile, (0, 0), len(tile) / 100)
    parts = slic(smooth, _SUPERPIXELS, compactness=30, start_label=0)
    shown = np.random.default_rng(0).random((_LIME_SAMPLES, parts.max() + 1)) < 0.5
    shown[0] = True
    blank = _hidden(tile)
    values = evidence(np.where(row[parts][..., None], tile, blank) for row in shown)
    nearness = np.exp(-(((1 - np.sqrt(shown.mean(axis=1))) / 0.25) ** 2) / 2)
    return np.asarray(Ridge(1.0).fit(shown, values, nearness).coef_[parts])
