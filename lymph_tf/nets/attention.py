"""Gated attention over a bag of tile features (Ilse et al. 2018; Gupta et al. 2024)."""

from typing import Any

import keras
from keras import layers, ops

from lymph_tf.nets.layers import Shape, Tensor, serialisable

_INSTANCES = 8


@serialisable
class GatedAttention(keras.layers.Layer):
    """Pools (bags, tiles, features) into (bags, branches, features), and gives the weights too.

    A tile h scores W(tanh(Vh) * sigmoid(Uh)) in each branch, and its weight is the softmax of
    that score over the bag. Tiles whose `mask` is false are padding and get no weight.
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
        """Before the softmax, so each tile can be scored alone."""
        return self.score(self.dropout(self.content(tiles) * self.gate(tiles), training=training))

    def call(
        self, tiles: Tensor, mask: Tensor | None = None, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        scores = self.scores(tiles, training)
        if mask is not None:
            scores = ops.where(ops.expand_dims(ops.cast(mask, "bool"), -1), scores, -3e4)
        weights = ops.softmax(scores, axis=-2)
        return ops.matmul(ops.swapaxes(weights, -1, -2), tiles), weights

    def compute_mask(self, tiles: Tensor, mask: Tensor | None = None) -> list[None]:
        return [None, None]


@serialisable
class AttentionMIL(keras.Model):
    """From bags of features to class logits: each class's pooled vector gives its own logit."""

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
        self.instance = layers.Dense(classes, name="instance")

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
        """Attention scores, then class logits, per tile: enough to pool a bag that is streamed."""
        hidden = self._hidden(features, False)
        logits = self.classify(hidden)
        return ops.concatenate([self.attention.scores(hidden) + 0 * logits, logits], axis=-1)

    def logits_and_instance_loss(self, bag: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """For one training bag. The instance loss is CLAM's (Lu et al. 2021), with subtyping."""
        hidden = self._hidden(bag, True)
        logits, weights = self._pool(hidden, None, True)
        count = ops.minimum(_INSTANCES, ops.shape(bag)[0] // 2)
        scores = ops.transpose(self.instance(hidden))
        order = ops.argsort(ops.transpose(weights) + 0 * scores, axis=-1)
        ranked = ops.take_along_axis(scores, order, axis=-1)
        bottom, top = ranked[:, :count], ranked[:, ops.shape(bag)[0] - count :]
        true = ops.one_hot(label, self.classes)[:, None]
        own = (ops.softplus(-top) + ops.softplus(bottom)) / 2
        total = ops.sum(true * own + (1 - true) * ops.softplus(top))
        return logits, total / ops.cast(ops.maximum(count, 1) * self.classes, "float32")

    def _hidden(self, features: Tensor, training: bool) -> Tensor:
        return self.dropout(self.project((features - self.centre) / self.spread), training=training)

    def _pool(self, hidden: Tensor, mask: Tensor | None, training: bool) -> tuple[Tensor, Tensor]:
        pooled, weights = self.attention(hidden, mask=mask, training=training)
        return ops.sum(self.classify(pooled) * ops.eye(self.classes), axis=-2), weights
