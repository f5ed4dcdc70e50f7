"""The pooling rules, which turn a case's tiles into one answer. Each is one module.

To add one, write its module, list it here, and add its name to `PoolingName` in the settings.
"""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.attention import Attention
from lymph_tf.model.pooling.protocol import Pooled, Pooling
from lymph_tf.model.pooling.tile_classifier import TileClassifierPooling
from lymph_tf.model.pooling.top_share import TopShare
from lymph_tf.model.pooling.vote import Vote
from lymph_tf.model.rule import Rule

# What `model.pooling: auto` chooses among. The first stays unless another is clearly better.
AUTOMATIC: tuple[TileClassifierPooling, ...] = (TopShare("mean", 1.0), Vote(), TopShare("top", 0.1))
_ALL: tuple[Pooling, ...] = (*AUTOMATIC, Attention())
POOLINGS = {pooling.name: pooling for pooling in _ALL}


def pool(outputs: Array, rule: Rule, has_say: Array | None = None) -> Pooled:
    """Pool a head's outputs, one row for each tile. By default every tile has a say."""
    if has_say is None:
        has_say = np.ones(len(outputs), bool)
    return POOLINGS[rule.pooling].pool(outputs, has_say, rule)
