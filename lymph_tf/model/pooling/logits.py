"""Arithmetic on logits that the pooling rules share."""

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.rule import Rule


def softmax(logits: Array, axis: int = -1) -> Array:
    """As SciPy's, which takes longer to import than a patch takes to predict."""
    raised = np.exp(logits - logits.max(axis=axis, keepdims=True), dtype=np.float64)
    return np.asarray(raised / raised.sum(axis=axis, keepdims=True))


def class_logits(outputs: Array, rule: Rule) -> Array:
    """Return each tile's calibrated logits of the trained classes, the head's last outputs."""
    return np.asarray(outputs[:, -len(rule.reported_as) :].astype(np.float64) / rule.temperature)


def centred(logits: Array) -> Array:
    """Return logits less their mean over the classes, so that tiles can be compared."""
    totals = np.einsum("...i->...", logits)  # `sum` is several times slower over so short an axis
    return np.asarray(logits - totals[..., None] / logits.shape[-1])


def leaning(logits: Array, rule: Rule) -> Array:
    """Return, for each tile and reported class, its logit less the best other class's."""
    merged = np.column_stack([logits[:, own > 0].max(axis=1) for own in rule.merging.T])
    second, first = np.sort(merged, axis=1)[:, -2:, None].swapaxes(0, 1)
    return np.asarray(merged - np.where(merged == first, second, first))
