"""Joins a received head with one that was fitted to local cases, each weighted by its evidence.

Each head's case scores are taken as normal round their class's centre, so the two log likelihoods
add. The weights are then closed forms of a few means and one variance, which a handful of cases can
estimate. A head that tells the local cases apart no better than chance gets almost no weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.linear import group_means
from lymph_tf.model.pooling.calibration import fit_scaling
from lymph_tf.model.pooling.logits import centred
from lymph_tf.model.pooling.protocol import Pooling

# In standard deviations. A head that points the wrong way on a few cases is noise, not a signal.
_LEAST_SEPARATION = 0.1


class LocalCase(NamedTuple):
    """A row for each tile, from heads that have not seen the case."""

    received: Array  # the received head's outputs
    local: Array  # the local head's logits
    label: int


@dataclass(frozen=True)
class Blend:
    """From the two heads' outputs to the adapted head's. Each array has a column for each class.

    The local classes come first, and then those that only the received head knows.
    """

    same_class: Array  # averages the received head's own classes (rows) into these
    received: Array  # the weights of the received logits
    local: Array  # the weights of the local logits
    bias: Array

    def outputs(self, received: Array, local: Array) -> Array:
        """Return the adapted head's outputs, from each tile's outputs of the two heads."""
        logits = received[:, -len(self.received) :] @ self.received + local @ self.local + self.bias
        return _with_attention(logits, received, self.same_class)


def attention_mixing(same_class: Array) -> Array:
    """Return the weights of the received attention branches. A new class takes their mean."""
    return np.where(same_class.any(axis=0), same_class, 1 / len(same_class))


def fit_blend(
    cases: Sequence[LocalCase], same_class: Array, pooling: Pooling, weights: Array
) -> Blend:
    """Weigh the two heads on local cases, whose `weights` sum to 1."""
    labels = np.array([case.label for case in cases])
    trained, classes = same_class.shape
    local_classes = cases[0].local.shape[1]

    def evidence(logits: Sequence[Array], known: Array, assumed: float) -> _Evidence:
        outputs = (
            _with_attention(own, case.received, same_class[:, known])
            for own, case in zip(logits, cases, strict=True)
        )
        scores = np.array([pooling.case_logits(own) for own in outputs], np.float64)
        return _weigh(centred(scores), labels, known, assumed)

    is_local, is_received = np.arange(classes) < local_classes, same_class.sum(axis=0) > 0
    averaging = same_class[:, is_received]
    local = evidence([case.local for case in cases], is_local, _LEAST_SEPARATION)
    received_logits = [case.received[:, -trained:] @ averaging for case in cases]
    received = evidence(received_logits, is_received, local.separation)
    blend = Blend(same_class, averaging @ received.kernel, local.kernel, received.bias + local.bias)
    return _calibrated(blend, cases, pooling, weights)


class _Evidence(NamedTuple):
    """Turns one head's scores into each class's log likelihood."""

    kernel: Array
    bias: Array
    separation: float  # between its classes, in standard deviations


def _weigh(scores: Array, labels: Array, known: Array, assumed: float) -> _Evidence:
    """Model the centred scores of a head that has a column for each of the `known` classes.

    With fewer than two of them among the cases, the `assumed` separation stands in.
    """
    means = group_means(scores, labels, np.ones(len(labels)))
    freedom = max(1, len(labels) - len(means)) * (scores.shape[1] - 1)
    spread = np.sqrt(np.square(scores - means[labels]).sum() / freedom)
    spread = max(spread, 1e-3 * scores.std(), 1e-12)
    ideal = np.eye(len(known))[:, known]  # a class raises its own score alone
    shared, new = np.flatnonzero(known[: len(means)]), np.flatnonzero(~known[: len(means)])
    separation = assumed
    if len(shared) > 1:
        contrasts = ideal[shared] - ideal[shared].mean(axis=0)
        separation = float((contrasts * means[shared]).sum() / (len(shared) - 1) / spread)
    separation = max(separation, _LEAST_SEPARATION)
    # A class that neither this head nor the cases have stays in the middle.
    centres = separation * spread * centred(ideal)
    middle = (means[shared] - centres[shared]).mean(axis=0)
    centres[new] = means[new] - middle
    bias = -centres @ middle - np.square(centres).sum(axis=1) / 2
    # The softmax ignores this constant, and it keeps each class's logit out of the other classes',
    # whose attention lies on other tiles.
    kernel = centres.T + separation * spread / scores.shape[1]
    return _Evidence(kernel / spread**2, bias / spread**2, separation)


def _calibrated(
    blend: Blend, cases: Sequence[LocalCase], pooling: Pooling, weights: Array
) -> Blend:
    """Put each boundary midway between two local classes, and scale logits to probabilities."""
    labels, count = np.array([case.label for case in cases]), len(blend.local)
    outputs = [blend.outputs(case.received, case.local) for case in cases]
    scores = np.array([pooling.case_logits(own) for own in outputs])[:, :count]
    means = group_means(scores, labels, np.ones(len(labels)))
    margins = means - np.diag(means)[:, None]
    shift = (margins.T - margins).mean(axis=0) / 2
    if pooling.tiles_share_label:  # then a tile's logits say how sure that tile alone can make one
        sizes = [len(own) for own in outputs]
        scores = np.concatenate(outputs)[:, :count]
        labels, weights = np.repeat(labels, sizes), np.repeat(weights / sizes, sizes)
    gain = fit_scaling(centred(scores + shift), labels, weights, gain_per_class=False).gain[0]
    bias = blend.bias + np.pad(shift, (0, len(blend.bias) - count))
    return replace(
        blend, received=gain * blend.received, local=gain * blend.local, bias=gain * bias
    )


def _with_attention(logits: Array, received: Array, same_class: Array) -> Array:
    """Put the received head's attention scores, if it gives any, before some logits."""
    attention = received[:, : -len(same_class)]
    if not attention.size:
        return logits
    return np.hstack([attention @ attention_mixing(same_class), logits])
