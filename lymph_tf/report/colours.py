"""The colours of classes, of dropped tiles and of heatmaps, for pages and QuPath alike."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.slides.filters.quality import Verdict

Colour = tuple[int, int, int]
# After Okabe and Ito, for colour-blind readers; those that stand out on violet come first.
_CLASSES = [(230, 159, 0), (0, 114, 178), (0, 158, 115), (240, 228, 66), (213, 94, 0)]
_CLASSES += [(86, 180, 233), (120, 60, 200), (204, 121, 167), (140, 90, 40), (160, 220, 60)]
DROPPED: dict[Verdict, Colour] = {
    Verdict.OUTSIDE_ANNOTATION: (150, 150, 150),
    Verdict.PEN: (0, 114, 178),
    Verdict.FOLD_OR_BLACK_PEN: (213, 94, 0),
    Verdict.BUBBLE_OR_EDGE: (86, 180, 233),
    Verdict.BLUR: (240, 228, 66),
    Verdict.FEW_NUCLEI: (230, 159, 0),
    Verdict.LEARNED_FILTER: (140, 90, 40),
    Verdict.CORRUPT: (220, 0, 0),
    Verdict.IMMUNOSTAIN: (204, 121, 167),
}
UNFAMILIAR: Colour = (105, 105, 105)
KEPT: Colour = (0, 158, 115)
_HEAT = np.array([(33, 76, 196), (120, 180, 240), (245, 245, 200), (250, 150, 80), (200, 20, 30)])


def class_colour(number: int) -> Colour:
    return _CLASSES[number % len(_CLASSES)]


def css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def heat(values: Array) -> Array:
    """From blue at 0 to red at 1."""
    stops = np.linspace(0, 1, len(_HEAT))
    return np.stack([np.interp(values, stops, channel) for channel in _HEAT.T], -1).astype(np.uint8)
