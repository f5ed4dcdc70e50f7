"""The default's network, against the whole ConvNeXt-Tiny, which test_backbones holds to timm."""

import keras
import numpy as np
import pytest
from helpers import tissue

import lymph_tf
from lymph_tf.nets.classifier import solved_head
from lymph_tf.nets.encoder import build_encoder
from lymph_tf.nets.export import export_encoder
from lymph_tf.nets.gradients import Gradients
from lymph_tf.nets.layers import Grey
from lymph_tf.runtime.graph import Graph, core, disagreement
from lymph_tf.settings.encoders import with_own_input
from lymph_tf.store.weights import find_weights

SIZE = 96
LAST_STAGE_SPREADS = slice(-384, None)


def encoder_of(*chosen):
    settings = lymph_tf.load_recipe(set=chosen).model
    return build_encoder(settings, SIZE, find_weights(settings))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    stem = tmp_path_factory.mktemp("network") / "encoder"
    export_encoder(encoder_of(), stem)
    return stem


@pytest.fixture(scope="module")
def whole():
    return encoder_of("model.backbone=convnext_tiny")


def embed(stem, tiles):
    return np.concatenate(list(Graph(core().read_model(stem.with_suffix(".xml"))).stream(tiles)))


def test_the_features_are_the_means_and_deviations_of_three_blocks(saved, whole):
    tiles = np.stack([tissue()[:SIZE, :SIZE], np.full((SIZE, SIZE, 3), 243, "u1")])
    blocks = [layer.output for layer in whole.layers if isinstance(layer, keras.layers.Add)]
    trunk = keras.Model(whole.get_layer("stem.0").input, [blocks[2], blocks[5], blocks[6]])
    maps = [x.numpy().astype(float) for x in trunk(-Grey()(tiles.astype("f4")))]
    expected = np.hstack([np.hstack([x.mean((1, 2)), x.std((1, 2))]) for x in maps])
    assert expected.shape == (2, 1344)
    assert disagreement(embed(saved, tiles), expected) < 1e-4


@pytest.mark.parametrize(
    ("backbone", "expected"),
    [("convnext_short", ("negative", "spread")), ("convnext_tiny", ("grey", "stages"))],
)
def test_the_released_backbones_keep_their_input_and_features(backbone, expected):
    model = with_own_input(lymph_tf.load_recipe(set={"model.backbone": backbone}).model)
    assert (model.input, model.features) == expected


def test_it_starts_from_a_bundle_of_the_whole_network_but_not_the_reverse(saved, whole, tmp_path):
    whole.save(tmp_path / "encoder.keras")
    short, name = encoder_of(f"model.weights={tmp_path}"), "stages.2.blocks.0.mlp.fc2"
    assert (short.get_layer(name).kernel.numpy() == whole.get_layer(name).kernel.numpy()).all()
    with pytest.raises(lymph_tf.InputError, match="holds convnext_short, not convnext_tiny"):
        encoder_of("model.backbone=convnext_tiny", f"model.weights={saved.parent}")


def test_both_saliency_maps_find_what_raises_the_spread(saved, tmp_path):
    tile = np.full((SIZE, SIZE, 3), 200, "u1")
    tile[64:, :32] = tissue()[:32, :32]
    kernel = np.zeros((1344, 2))
    kernel[LAST_STAGE_SPREADS, 0] = 1
    solved_head(kernel, np.zeros(2)).save(tmp_path / "head.keras")
    gradients = Gradients(saved.with_suffix(".keras"), tmp_path / "head.keras")
    coarse = gradients.gradcam(tile, np.array([1, -1]))
    assert coarse[64:, :32].mean() > 2 * coarse[16:48, 48:80].mean()
    fine = gradients.smoothgrad(tile, np.array([1, -1]))
    assert np.isfinite(fine).all() and np.ptp(fine) > 0
