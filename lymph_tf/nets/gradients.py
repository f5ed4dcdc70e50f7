"""SmoothGrad and Grad-CAM, through tf-explain's float functions."""

from pathlib import Path

import cv2
import keras
import numpy as np
from keras import ops
from tf_explain.core import GradCAM, SmoothGrad

from lymph_tf.arrays import Array
from lymph_tf.nets.checkpoint import open_keras
from lymph_tf.nets.classifier import per_tile
from lymph_tf.nets.layers import Tensor

_SAMPLES = 50  # noisy copies of a tile; more change the map little (Smilkov et al. 2017)
_AT_ONCE = 10  # copies in memory together
_NOISE = 0.005 * 255  # grey levels; much more would hide the chromatin that is being explained
# tf-explain differentiates a cross-entropy, which is flat when the model is very confident.
# Logits this small keep it linear, so that it follows the class's evidence alone.
_UNSATURATED = 1e-3


class _Evidence(keras.layers.Layer):
    """Two probabilities that rise and fall with a weighted sum of the head's outputs."""

    def __init__(self, head: keras.Model, contrast: Array) -> None:
        super().__init__()
        self.head, self.contrast = head, contrast.astype(np.float32)

    def call(self, features: Tensor) -> Tensor:
        evidence = ops.matmul(per_tile(self.head)(features), self.contrast)
        return ops.softmax(_UNSATURATED * ops.stack([evidence, -evidence], axis=1))


def _is_feature_map(output: Tensor) -> bool:
    return isinstance(output, keras.KerasTensor) and output.ndim == 4 and output.shape[1] > 1


class Gradients:
    """Saliency maps for one model. A `contrast` weighs the head's outputs into one number."""

    def __init__(self, encoder: Path, head: Path) -> None:
        self._encoder, self._head = open_keras(encoder), open_keras(head)

    def _model(self, contrast: Array) -> keras.Model:
        evidence = _Evidence(self._head, contrast)(self._encoder.output)
        return keras.Model(self._encoder.input, evidence)

    def smoothgrad(self, tile: Array, contrast: Array) -> Array:
        """Map each pixel's pull on the contrast, averaged over noisy copies of the tile."""
        model = self._model(contrast)
        noisy = tile + np.random.default_rng(0).normal(0, _NOISE, (_SAMPLES, *tile.shape))
        gradients = [
            SmoothGrad.get_averaged_gradients(part.astype(np.float32), model, 0, _AT_ONCE)[0]
            for part in np.split(noisy, _SAMPLES // _AT_ONCE)
        ]
        return np.asarray(np.abs(np.mean(gradients, axis=0)).max(axis=-1))

    def gradcam(self, tile: Array, contrast: Array) -> Array:
        """Map the regions of the last feature map that raise the contrast."""
        maps = [layer.name for layer in self._encoder.layers if _is_feature_map(layer.output)]
        found = GradCAM.get_gradients_and_filters(
            self._model(contrast), tile[None], maps[-1], 0, False
        )
        coarse = GradCAM.generate_ponderated_output(*found)[0].numpy()
        # Where no place speaks for the class, show which speaks least against it.
        coarse = np.maximum(coarse, 0) if coarse.max() > 0 else coarse - coarse.min()
        return np.asarray(cv2.resize(coarse, tile.shape[1::-1]))
