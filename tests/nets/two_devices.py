"""A step on two logical CPU devices equals the step on one, and an odd tile count stays finite."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import lymph_tf
from lymph_tf.cohort.examples import Example
from lymph_tf.extraction.headers import settle_scale
from lymph_tf.nets.fine_tune import compile_classifier, fine_tune, keras, tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
two = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
recipe = lymph_tf.load_recipe("fl-resnet", {"train.learning_rate": 0.1})
tiles = np.random.default_rng(0).random((8, 8, 8, 3), np.float32)
layers = keras.layers


def one_step(strategy):
    with strategy.scope():
        keras.utils.set_random_seed(0)
        body = [layers.Conv2D(4, 3), layers.BatchNormalization(trainable=False), layers.Flatten()]
        model = keras.Sequential([keras.Input((8, 8, 3)), *body, layers.Dense(2)])
        compile_classifier(model, recipe, 1)
    before = model.get_weights()
    model.fit(tf.data.Dataset.from_tensors((tiles, np.arange(8) % 2, np.ones(8, "f4"))), verbose=0)
    return np.concatenate(
        [(a - b).ravel() for a, b in zip(model.get_weights(), before, strict=True)]
    )


single, mirrored = one_step(tf.distribute.get_strategy()), one_step(two)
assert np.abs(single).max() > 1e-3
np.testing.assert_allclose(mirrored, single, atol=1e-6)

with tempfile.TemporaryDirectory() as folder:
    body = [layers.Conv2D(4, 3), layers.BatchNormalization(), layers.GlobalAveragePooling2D()]
    keras.Sequential([keras.Input((8, 8, 3)), *body]).save(f"{folder}/own.keras")
    recipe = lymph_tf.load_recipe(
        recipe, {"model.backbone": f"{folder}/own.keras", "train.batch_size": 8, "train.epochs": 2}
    )
    recipe = settle_scale(recipe, [])
    recipe = recipe.changed(tile=recipe.tile.changed(size=8))
    nine = [Example(0, 5, (Path(sys.argv[1]),)), Example(1, 4, (Path(sys.argv[2]),))]
    state = Path(folder, "state.npz")
    encoder, head, history = fine_tune(recipe, 2, nine, nine, None, state, "mixed_float16", two)
assert all(np.isfinite(weights).all() for weights in encoder.get_weights() + head.get_weights())
assert history[0]["loss"] != history[1]["loss"]
