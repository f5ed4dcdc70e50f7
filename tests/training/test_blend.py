"""Blending a received head with a local one, on synthetic scores."""

import numpy as np
import pytest
from scipy.special import softmax

from lymph_tf.model.pooling import POOLINGS
from lymph_tf.training.blend import Blend, LocalCase, attention_mixing, fit_blend


def cases(count, received_gap, local_gap, random, offset=(0, 0)):
    """One tile a case. Each head's right logit lies its gap above the other, in unit noise."""
    return [
        LocalCase(
            received_gap * np.eye(2)[[label]] + offset + random.normal(size=(1, 2)),
            local_gap * np.eye(2)[[label]] + random.normal(size=(1, 2)),
            label,
        )
        for label in np.arange(2 * count) % 2
    ]


def fitted(local):
    return fit_blend(local, np.eye(2), POOLINGS["mean"], np.full(len(local), 1 / len(local)))


def test_many_cases_give_the_bayes_rule():
    """In unit noise, a logit's weight is its gap, and an offset is taken out again."""
    blend = fitted(cases(4000, 2.0, 0.7, np.random.default_rng(0), offset=(3, 0)))
    log_odds = np.array([1, -1])
    assert blend.received @ log_odds == pytest.approx([2, -2], abs=0.15)
    assert blend.local @ log_odds == pytest.approx([0.7, -0.7], abs=0.1)
    assert blend.bias @ log_odds == pytest.approx(-6, abs=0.4)


@pytest.mark.parametrize(("received_gap", "local_gap"), [(3, 0), (0, 3), (-3, 3)])
def test_a_useless_head_hardly_harms_a_good_one(received_gap, local_gap):
    random, right = np.random.default_rng(1), []
    for _ in range(20):
        blend = fitted(cases(5, received_gap, local_gap, random))
        later = cases(50, received_gap, local_gap, random)
        right += [blend.outputs(c.received, c.local).argmax() == c.label for c in later]
    assert np.mean(right) > 0.95  # the good head alone reaches 0.983


@pytest.mark.parametrize("one_branch", [False, True])
def test_the_adapted_attention_network_computes_the_blend(one_branch):
    from lymph_tf.nets.adapted_attention import adapted_attention
    from lymph_tf.nets.attention import AttentionMIL

    random, received = np.random.default_rng(2), AttentionMIL(3, 8, 4, one_branch)
    received.build((None, None, 6))
    received.set_weights([random.normal(size=weight.shape) for weight in received.weights])
    received.spread.assign(1 + random.random(6))
    same_class = np.array([[0, 0, 0.5], [0, 0, 0.5], [1, 0, 0]])  # two merged, and one new
    blend = Blend(same_class, random.normal(size=(3, 3)), np.eye(3), random.normal(size=3))
    bag, kernel = random.normal(size=(9, 6)).astype("f4"), random.normal(size=(6, 3))

    head = adapted_attention(
        received, attention_mixing(same_class), blend.received, kernel, blend.bias
    )
    expected = blend.outputs(received.per_tile(bag).numpy(), bag @ kernel)
    assert head.per_tile(bag).numpy() == pytest.approx(expected, abs=1e-3)
    pooled = (softmax(expected[:, :3], axis=0) * expected[:, 3:]).sum(axis=0)
    assert head(bag[None]).numpy()[0] == pytest.approx(pooled, abs=1e-3)
