"""What makes fine-tuning learn, and the GPU's half precision, which a CPU can run too."""

import keras
import numpy as np
import pytest
from helpers import ROOT
from sklearn.metrics import log_loss

import lymph_tf
from lymph_tf.cohort.examples import Example
from lymph_tf.extraction.headers import settle_scale
from lymph_tf.nets import fine_tune as module
from lymph_tf.nets.classifier import linear_head
from lymph_tf.nets.epochs import make_optimizer
from lymph_tf.nets.export import export_encoder
from lymph_tf.nets.fine_tune import fine_tune, tf
from lymph_tf.nets.warm_start import fit_head, shrink_kernels
from lymph_tf.runtime.graph import probe_tiles
from lymph_tf.slides.tiles.shards import record
from lymph_tf.slides.tiles.survey import to_jpeg
from lymph_tf.store.weights import find_weights


def settled(name, chosen):
    return settle_scale(lymph_tf.load_recipe(name, {"tile.size": 32} | chosen), [])


@pytest.fixture
def cases(tmp_path):
    """Two classes that colour alone separates."""
    found = []
    for label in range(2):
        tiles = probe_tiles(32, 16)[label::2] // np.array([1, 1 + label, 1], np.uint8)
        path = tmp_path / f"{label}.tfrecord"
        path.write_bytes(b"".join(record(to_jpeg(tile), (0, 0, 32, 32)) for tile in tiles))
        found.append(Example(label, len(tiles), (path,)))
    return found


@pytest.fixture
def models(monkeypatch):
    """Gives the models that fine-tuning compiles."""
    compiled, original = [], module.compile_classifier

    def compile_and_keep(model, *arguments):
        original(model, *arguments)
        compiled.append(model)

    monkeypatch.setattr(module, "compile_classifier", compile_and_keep)
    return compiled


def test_shrinking_the_kernels_keeps_the_features():
    encoder, tiles = lymph_tf.backbone("resnet18", 32), probe_tiles(32, 4).astype("f4")
    kernel = encoder.get_layer("layer3.0.conv2").kernel
    before, size = encoder(tiles).numpy(), kernel.numpy().std()
    shrink_kernels(encoder)
    assert size > 0.2 and kernel.numpy().std() == pytest.approx((2 / (9 * 256)) ** 0.5, rel=0.05)
    assert encoder(tiles).numpy() == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("present", [(0, 2), (0, 1, 3)])
def test_the_head_starts_from_a_fit_even_if_a_class_is_missing(present):
    labels = np.tile(present, 30)
    features = 50 + np.eye(4)[labels] + np.random.default_rng(0).normal(0, 0.1, (len(labels), 4))
    batches = tf.data.Dataset.from_tensor_slices((features, labels, np.ones(len(labels)))).batch(10)
    head = linear_head(4, 4)
    fit_head(keras.Sequential([keras.Input((4,)), keras.layers.Identity()]), head, batches)
    assert log_loss(labels, keras.ops.softmax(head(features)).numpy(), labels=range(4)) < 0.3


def test_the_cosine_schedule_warms_up_and_ends_at_zero():
    recipe = lymph_tf.load_recipe("fine-tune", {"train.epochs": 10, "train.learning_rate": 1})
    optimizer, rates = make_optimizer(linear_head(2, 2), recipe, 10), []
    for step in (0, 5, 10, 55, 100):
        optimizer.iterations.assign(step)
        rates.append(float(optimizer.learning_rate))
    assert rates == pytest.approx([0, 0.5, 1, 0.5, 0], abs=1e-6)


def test_half_precision_scales_the_loss_and_resumes_exactly(cases, models, tmp_path):
    backbone = ROOT / "tests/fixtures/timm/registers"
    chosen = {"model.backbone": backbone, "train.batch_size": 4, "train.keep": "last"}

    def trained(epochs, checkpoint):
        recipe = settled("nhl-efficientnet", chosen | {"train.epochs": epochs})
        weights = find_weights(recipe.model)
        return fine_tune(recipe, 2, cases, cases, weights, tmp_path / checkpoint, "mixed_float16")

    whole, _, history = trained(4, "whole.npz")
    model = models[0]
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert model.get_layer("blocks.0.attn.qkv").compute_dtype == "float16"
    start = lymph_tf.backbone(str(backbone), 32).get_layer("patch_embed.proj").kernel.numpy()
    assert (whole.get_layer("patch_embed.proj").kernel.numpy() != start).mean() > 0.99
    trained(2, "halves.npz")
    resumed, _, resumed_history = trained(4, "halves.npz")
    assert resumed_history == history
    for one, other in zip(
        [*whole.weights, *model.optimizer.variables],
        [*resumed.weights, *models[-1].optimizer.variables],
        strict=True,
    ):
        assert (one.numpy() == other.numpy()).all()


def test_half_precision_reaches_the_first_layer_and_exports_float32(cases, models, tmp_path):
    tf.config.experimental.enable_tensor_float_32_execution(True)
    chosen = {"model.backbone": "efficientnet_b0", "model.input_size": 32, "train.epochs": 2}
    recipe = settled("nhl-efficientnet", chosen | {"train.batch_size": 4})
    encoder, _, _ = fine_tune(
        recipe, 2, cases, cases, find_weights(recipe.model), tmp_path / "s", "mixed_float16"
    )
    stem_momentum = models[0].optimizer.inner_optimizer._momentums[0].numpy()
    assert (stem_momentum != 0).mean() > 0.8
    assert {layer.compute_dtype for layer in encoder.layers} == {"float32"}
    export_encoder(encoder, tmp_path / "net")
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


@pytest.mark.parametrize("size", [32, 48])
def test_a_bundles_own_encoder_is_a_backbone(size, tmp_path):
    """It has layers of the names that a new encoder would be given."""
    keras.backend.clear_session()
    first = lymph_tf.backbone(str(ROOT / "tests/fixtures/timm/plain"), 48)
    first.save(tmp_path / "encoder.keras")
    keras.backend.clear_session()
    second, tiles = lymph_tf.backbone(str(tmp_path / "encoder.keras"), size), probe_tiles(size, 2)
    export_encoder(second, tmp_path / "net")
    expected = first(keras.ops.image.resize(tiles.astype("f4"), (48, 48)))
    assert second(tiles.astype("f4")).numpy() == pytest.approx(expected.numpy(), abs=1e-5)


def test_the_defaults_network_can_be_fine_tuned_and_exported(cases, tmp_path):
    short = {"train.epochs": 1, "train.batch_size": 4, "train.max_tiles_per_case": 100}
    recipe = settled("default", short | {"model.frozen": False})
    weights = find_weights(recipe.model)
    encoder, _, _ = fine_tune(recipe, 2, cases, cases, weights, tmp_path / "s", "float32")
    start = lymph_tf.backbone("convnext_short", 32).get_layer("stem.0").bias.numpy()
    assert (encoder.get_layer("stem.0").bias.numpy() != start).mean() > 0.9
    assert export_encoder(encoder, tmp_path / "net") == {"width": 1344, "early": 0}
