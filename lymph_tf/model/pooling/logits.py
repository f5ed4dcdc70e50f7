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
    return np.asarray(logits - logits.mean(axis=-1, keepdims=True))


def leaning(logits: Array, rule: Rule) -> Array:
    """Return, for each tile and reported class, its logit less the best other class's."""
    merged = np.column_stack([logits[:, members > 0].max(axis=1) for members in rule.merging.T])
    rivals = [np.delete(merged, column, axis=1).max(axis=1) for column in range(merged.shape[1])]
    return np.asarray(merged - np.column_stack(rivals))
