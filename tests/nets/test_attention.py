import keras
import numpy as np
import pytest
from helpers import write_bag

from lymph_tf import AttentionMIL, GatedAttention, load_recipe
from lymph_tf.cohort.examples import Example
from lymph_tf.model.pooling import pool
from lymph_tf.model.pooling.logits import softmax
from lymph_tf.model.rule import Rule
from lymph_tf.nets.fit_attention import fit_attention

BAG = np.random.default_rng(0).normal(size=(1, 21, 6)).astype("f4")


def test_the_layer_equals_the_equations_and_can_be_saved(tmp_path):
    bags = keras.Input((None, 6))
    model = keras.Model(bags, GatedAttention(5, 3)(bags))
    v, v_bias, u, u_bias, w = weights = [
        np.random.default_rng(1).normal(size=w.shape) for w in model.weights
    ]
    model.set_weights(weights)
    model.save(tmp_path / "a.keras")
    raised = np.exp((np.tanh(BAG[0] @ v + v_bias) / (1 + np.exp(-BAG[0] @ u - u_bias))) @ w)
    attention = raised / raised.sum(axis=0)
    pooled, found = keras.saving.load_model(tmp_path / "a.keras")(BAG)
    assert found[0].numpy() == pytest.approx(attention, abs=1e-5)
    assert pooled[0].numpy() == pytest.approx(attention.T @ BAG[0], abs=1e-5)


@pytest.mark.parametrize("one_branch", [False, True])
def test_order_padding_and_streaming_change_nothing(one_branch):
    model = AttentionMIL(3, 8, 4, one_branch)
    logits = model(BAG).numpy()
    padded = np.concatenate([BAG[:, ::-1], 9 + BAG], axis=1)
    assert model(padded, mask=np.arange(42)[None] < 21).numpy() == pytest.approx(logits, abs=1e-5)
    rule = Rule(pooling="attention", reported_as={name: name for name in "abc"})
    assert pool(model.per_tile(BAG[0]).numpy(), rule).probabilities == pytest.approx(
        softmax(logits[0]), abs=1e-5
    )


def test_the_instance_loss_equals_a_numpy_version():
    model = AttentionMIL(2, 8, 4, dropout=0)
    model(BAG)
    scores = model.instance(model.project(BAG[0])).numpy()
    order = model.per_tile(BAG[0]).numpy()[:, :2].argsort(axis=0)
    own = np.logaddexp(0, [-scores[order[-8:, 1], 1], scores[order[:8, 1], 1]]).mean()
    other = np.logaddexp(0, scores[order[-8:, 0], 0]).mean()
    assert float(model.logits_and_instance_loss(BAG[0], 1)[1]) == pytest.approx(
        (own + other) / 2, abs=1e-5
    )
    assert float(model.logits_and_instance_loss(BAG[0, :1], 1)[1]) == 0


@pytest.mark.parametrize("instance_loss", [0, 0.3])
def test_the_instance_classifier_learns_only_from_its_own_loss(instance_loss, tmp_path):
    cases = [Example(n, 21, (write_bag(tmp_path / f"{n}.h5", BAG[0] + n),)) for n in range(2)]
    chosen = {"train.epochs": 1, "model.attention.instance_loss": instance_loss}
    model, _ = fit_attention(load_recipe("dlbcl-mil", chosen), 2, cases, cases, tmp_path / "s.npz")
    assert model.instance.bias.numpy().any() == (instance_loss > 0)
    model.save(tmp_path / "head.keras")
    assert keras.saving.load_model(tmp_path / "head.keras")(BAG).numpy() == pytest.approx(
        model(BAG)
    )
