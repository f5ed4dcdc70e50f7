"""Gated attention over a bag of tile features (Ilse et al. 2018; Gupta et al. 2024)."""

from typing import Any

import keras
from keras import layers, ops

from lymph_tf.nets.layers import Shape, Tensor, serialisable

_INSTANCES = 8  # tiles at each end of the attention ranking that the instance loss sees, as in CLAM
_PADDING_SCORE = -3e4  # leaves no weight after the softmax, and is finite in float16


@serialisable
class GatedAttention(keras.layers.Layer):
    """Pools (bags, tiles, features) into (bags, branches, features), and gives the weights too.

    A tile h scores W(tanh(Vh) * sigmoid(Uh)) in each branch, and its weight is the softmax of
    that score over the bag. Tiles whose `mask` is false are padding and get no weight.

    Args:
        width: The length of Vh and of Uh.
        branches: The number of separate sets of weights, each giving one pooled vector.
        dropout: The share of the gated values that training drops.
        **kwargs: What every Keras layer takes, such as `name`.
    """

    def __init__(
        self, width: int = 256, branches: int = 1, dropout: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.content = layers.Dense(width, activation="tanh", name="content")
        self.gate = layers.Dense(width, activation="sigmoid", name="gate")
        self.dropout = layers.Dropout(dropout)
        self.score = layers.Dense(branches, use_bias=False, name="score")

    def build(self, shape: Shape) -> None:
        self.content.build(shape)
        self.gate.build(shape)
        self.score.build((*shape[:-1], self.gate.units))

    def scores(self, tiles: Tensor, training: bool = False) -> Tensor:
        """Score each tile on its own, before the softmax over the bag."""
        return self.score(self.dropout(self.content(tiles) * self.gate(tiles), training=training))

    def call(
        self, tiles: Tensor, mask: Tensor | None = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        scores = self.scores(tiles, training)
        if mask is not None:
            scores = ops.where(ops.expand_dims(ops.cast(mask, "bool"), -1), scores, _PADDING_SCORE)
        weights = ops.softmax(scores, axis=-2)
        return ops.matmul(ops.swapaxes(weights, -1, -2), tiles), weights

    def compute_mask(self, tiles: Tensor, mask: Tensor | None = None) -> list[None]:
        return [None, None]


@serialisable
class AttentionMIL(keras.Model):
    """From bags of features to class logits: each class's pooled vector gives its own logit.

    It takes (bags, tiles, features), with an optional `mask` that is false for padding.

    Args:
        classes: The number of classes.
        projection: The length to which each tile's features are first reduced.
        width: The width of the attention layer.
        shared: Whether all classes share one attention branch.
        dropout: The share of the projected and of the gated values that training drops.
        **kwargs: What every Keras model takes, such as `name`.
    """

    def __init__(
        self,
        classes: int,
        projection: int = 512,
        width: int = 256,
        shared: bool = False,
        dropout: float = 0.1,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.classes = classes
        self.project = layers.Dense(projection, activation="relu", name="project")
        self.dropout = layers.Dropout(dropout)
        self.attention = GatedAttention(width, 1 if shared else classes, dropout, name="attention")
        self.classify = layers.Dense(classes, name="classify")
        # Only the instance loss reaches it, and Keras warns of trainable weights with no gradient.
        self.instance = layers.Dense(classes, name="instance", trainable=False)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "classes": self.classes,
            "projection": self.project.units,
            "width": self.attention.gate.units,
            "shared": self.attention.score.units == 1,
            "dropout": self.dropout.rate,
        }

    def build(self, shape: Shape) -> None:
        self.centre = self.add_weight(shape[-1:], "zeros", trainable=False, name="centre")
        self.spread = self.add_weight(shape[-1:], "ones", trainable=False, name="spread")
        self.project.build(shape)
        for layer in (self.attention, self.classify, self.instance):
            layer.build((*shape[:-1], self.project.units))

    def call(self, bags: Tensor, mask: Tensor | None = None, training: bool = False) -> Tensor:
        return self._pool(self._hidden(bags, training), mask, training)[0]

    def compute_mask(self, bags: Tensor, mask: Tensor | None = None) -> None:
        return None

    def per_tile(self, features: Tensor) -> Tensor:
        """Give each tile's attention scores, then its class logits: enough to pool a stream."""
        hidden = self._hidden(features, False)
        logits = self.classify(hidden)
        return ops.concatenate([self._per_class(self.attention.scores(hidden)), logits], axis=-1)

    def logits_and_instance_loss(self, bag: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """Give one training bag's logits, and CLAM's instance loss (Lu et al. 2021).

        The true class's most attended tiles should be scored as that class, and its least attended
        ones should not. Nor should any other class's most attended tiles be scored as theirs.
        """
        hidden = self._hidden(bag, training=True)
        logits, weights = self._pool(hidden, mask=None, training=True)
        tiles = ops.shape(bag)[0]
        count = ops.minimum(_INSTANCES, tiles // 2)
        by_attention = ops.argsort(ops.transpose(self._per_class(weights)), axis=-1)
        ranked = ops.take_along_axis(ops.transpose(self.instance(hidden)), by_attention, axis=-1)
        bottom, top = ranked[:, :count], ranked[:, tiles - count :]
        is_true_class = ops.arange(self.classes)[:, None] == label
        losses = ops.where(
            is_true_class, (ops.softplus(-top) + ops.softplus(bottom)) / 2, ops.softplus(top)
        )
        return logits, ops.sum(losses) / ops.cast(ops.maximum(count, 1) * self.classes, "float32")

    def _per_class(self, per_branch: Tensor) -> Tensor:
        """Repeat a shared branch's column, so that every class has one."""
        if per_branch.shape[-1] == self.classes:
            return per_branch
        return ops.concatenate([per_branch] * self.classes, axis=-1)

    def _hidden(self, features: Tensor, training: bool) -> Tensor:
        return self.dropout(self.project((features - self.centre) / self.spread), training=training)

    def _pool(self, hidden: Tensor, mask: Tensor | None, training: bool) -> tuple[Tensor, Tensor]:
        pooled, weights = self.attention(hidden, mask=mask, training=training)
        return ops.sum(self.classify(pooled) * ops.eye(self.classes), axis=-2), weights
