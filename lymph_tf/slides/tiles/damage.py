"""Whether a sample of a slide's tiles shows that enough of the slide can be read."""

import math

import numpy as np

from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.source import MOST_UNREADABLE
from lymph_tf.slides.tiles.survey import Tiles

_RISK = 1e-4  # of passing a slide that is too damaged; 33 sound tiles in a row reach it
_NOT_COUNTED = (
    Verdict.BACKGROUND,
    Verdict.OUTSIDE_ANNOTATION,
    Verdict.IMMUNOSTAIN,
    Verdict.NOT_DRAWN,
)


def count_damage(tiles: Tiles) -> tuple[int, int]:
    """Count the unreadable tiles, and all that were tried and are not glass."""
    verdicts = tiles["verdict"]
    tried = np.count_nonzero(~np.isin(verdicts, _NOT_COUNTED))
    return int(np.count_nonzero(verdicts == Verdict.CORRUPT)), int(tried)


def clearly_readable(tiles: Tiles) -> bool:
    """Tell whether the tiles tried so far rule out too much damage, by Chernoff's bound."""
    corrupt, tried = count_damage(tiles)
    if corrupt >= MOST_UNREADABLE * tried:
        return False
    share = corrupt / tried
    evidence = (tried - corrupt) * math.log((1 - share) / (1 - MOST_UNREADABLE))
    if corrupt:
        evidence += corrupt * math.log(share / MOST_UNREADABLE)
    return evidence > -math.log(_RISK)
