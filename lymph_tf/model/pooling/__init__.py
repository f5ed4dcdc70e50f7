"""The pooling rules, which turn a case's tiles into one answer. Each is one module.

To add one, write its module, list it here, and add its name to `PoolingName` in the settings.
"""

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.attention import Attention
from lymph_tf.model.pooling.protocol import Pooled, Pooling
from lymph_tf.model.pooling.vote import Vote
from lymph_tf.model.rule import Rule
from lymph_tf.settings.schema import PoolingName

POOLINGS: dict[PoolingName, Pooling] = {"vote": Vote(), "attention": Attention()}


def pool(outputs: Array, rule: Rule) -> Pooled:
    """Pool a head's outputs, one row for each tile, by the rule's own pooling."""
    return POOLINGS[rule.pooling].pool(outputs, rule)
