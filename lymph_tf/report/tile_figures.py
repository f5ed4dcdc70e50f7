"""A tile beside its saliency map or its outlined nuclei."""

import cv2
import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.report.colours import heat

_SIDE = 256


def _side_by_side(*panels: Array) -> Array:
    gap = np.full((len(panels[0]), 6, 3), 255, np.uint8)
    return np.hstack([part for panel in panels for part in (gap, panel)][1:])


def saliency_figure(tile: Array, saliency: Array) -> Array:
    """The original, the map from blue to red, and the two together."""
    low, high = np.percentile(saliency, (0, 99.5))  # so one bright pixel cannot hide the rest
    high = high if high > low else saliency.max()
    coloured = heat((saliency - low) / max(high - low, 1e-30))
    side = max(_SIDE, len(tile))
    tile, coloured = (cv2.resize(image, (side, side)) for image in (tile, coloured))
    return _side_by_side(tile, coloured, cv2.addWeighted(tile, 0.55, coloured, 0.45, 0))


def outline_figure(tile: Array, outlines: Array, on_edge: Array) -> Array:
    """Measured nuclei in yellow; those that the edge cuts in grey."""
    drawn = tile.copy()
    for chosen, colour in ((on_edge, (170, 170, 170)), (~on_edge, (255, 230, 0))):
        points = np.round((outlines[chosen] - 0.5) * 16).astype(np.int32)
        cv2.polylines(drawn, list(points), True, colour, 1, cv2.LINE_AA, shift=4)
    return _side_by_side(tile, drawn)
