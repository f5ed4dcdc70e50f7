"""The references are PyTorch's outputs, written by evaluate/references/timm_references.py."""

import keras
import numpy as np
import pytest
from helpers import ROOT, tissue
from nets.references import gaps_from_reference

import lymph_tf
from lymph_tf.nets import export
from lymph_tf.nets.checkpoint import open_keras
from lymph_tf.nets.inference import KerasEncoder, tf
from lymph_tf.nets.layers import Grey
from lymph_tf.runtime import tuning
from lymph_tf.runtime.graph import Graph, core, disagreement, probe_tiles
from lymph_tf.runtime.rewrite import rewritten

TIMM = ROOT / "tests/fixtures/timm"
SIZES = dict.fromkeys(["resnet18", "resnet34", "resnet50", "regnety_032", "swin_tiny"], 224)
SIZES |= {
    "convnext_tiny": 256,
    "efficientnet_b0": 224,
    "efficientnet_b1": 240,
    "efficientnet_b3": 300,
}


def assert_equals_timm(model, name, stem):
    assert max(gaps_from_reference(model, TIMM / "features.npz", name, stem)) < 1e-4


@pytest.mark.parametrize("name", SIZES)
def test_pretrained_features_equal_timms(tmp_path, name):
    assert_equals_timm(lymph_tf.backbone(name, SIZES[name]), name, tmp_path / "net")


@pytest.mark.parametrize("name", sorted(path.name for path in TIMM.iterdir() if path.is_dir()))
def test_transformers_equal_timms_after_saving(tmp_path, name):
    lymph_tf.backbone(str(TIMM / name), 32).save(tmp_path / "saved.keras")
    assert_equals_timm(open_keras(tmp_path / "saved.keras"), name, tmp_path / "net")


def test_weights_of_another_network_are_refused():
    with pytest.raises(lymph_tf.InputError, match="not weights of resnet18"):
        lymph_tf.backbone("resnet18", 32, str(TIMM / "plain/model.safetensors"))


def test_a_file_that_would_run_code_is_refused(tmp_path):
    keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Lambda(lambda x: x)]).save(
        tmp_path / "a.keras"
    )
    with pytest.raises(lymph_tf.InputError, match="loads safely"):
        lymph_tf.backbone(str(tmp_path / "a.keras"), 32)


def convolutions():
    layers = [keras.layers.Conv2D(64, 3, padding="same", activation="relu") for _ in range(3)]
    return keras.Sequential(
        [keras.Input((18, 18, 3)), *layers, keras.layers.GlobalAveragePooling2D()]
    )


def test_an_export_that_disagrees_is_not_kept(tmp_path, monkeypatch):
    convert = export._convert
    monkeypatch.setattr(
        export, "_convert", lambda f, spec: convert(lambda x: 1.01 * f(x) + 0.01, spec)
    )
    with pytest.raises(lymph_tf.InputError, match="differs from Keras"):
        export.export_encoder(convolutions(), tmp_path / "net")
    assert not list(tmp_path.iterdir())


def test_winograd_and_the_gpu_path_give_the_exports_answers(tmp_path, monkeypatch):
    export.export_encoder(convolutions(), tmp_path / "net")
    plain, tiles = core().read_model(tmp_path / "net.xml"), probe_tiles(18, 7)
    expected = np.concatenate(list(Graph(plain).stream(tiles)))
    fast = rewritten(plain)
    assert [node.get_type_name() for node in fast.get_ops()].count("Convolution") == 1
    for encoder in (Graph(fast, 2), KerasEncoder(tmp_path / "net.keras")):
        assert (
            np.abs(np.concatenate(list(encoder.stream(tiles))) - expected).max()
            < 1e-4 * expected.max()
        )
    export.export_encoder(convolutions(), tmp_path / "other")
    monkeypatch.setattr(tuning, "rewritten", lambda _: core().read_model(tmp_path / "other.xml"))
    monkeypatch.setattr(tuning, "_LEAST_GAIN", 0)
    chosen = tuning.open_graph(tmp_path / "net.xml", 1, tmp_path / "memos")
    assert (np.concatenate(list(chosen.stream(tiles))) == expected).all()


def test_a_gpu_that_runs_out_of_memory_gets_smaller_batches(tmp_path):
    convolutions().save(tmp_path / "net.keras")
    encoder, tiles = KerasEncoder(tmp_path / "net.keras"), probe_tiles(18, 70)
    expected, forward = np.concatenate(list(encoder.stream(tiles))), encoder._forward

    def within(room):
        def limited(batch):
            if len(batch) > room:
                raise tf.errors.ResourceExhaustedError(None, None, "out of memory")
            return forward(batch)

        encoder._forward = limited
        return list(encoder.stream(tiles))

    batches = within(20)
    assert [len(batch) for batch in batches] == [16, 16, 16, 16, 6]
    assert np.concatenate(batches) == pytest.approx(expected, rel=1e-4, abs=1e-4)
    with pytest.raises(lymph_tf.InputError, match="even with one tile"):
        within(0)


def test_the_gpu_path_reloads_a_backbone_in_a_new_process(tmp_path):
    keras.backend.clear_session()
    export.export_encoder(lymph_tf.backbone("resnet18", 32), tmp_path / "net")
    keras.backend.clear_session()
    tiles, graph = probe_tiles(32, 3), Graph(core().read_model(tmp_path / "net.xml"))
    (found,) = KerasEncoder(tmp_path / "net.keras").stream(tiles)
    assert found.shape[1] > 512
    exported = np.concatenate(list(graph.stream(tiles)))
    assert found == pytest.approx(exported, abs=1e-3) and disagreement(found, exported) <= 1e-4


def test_grey_input_is_about_normal_whatever_the_stains_strength():
    tile = tissue()[:224, :224].astype("f4")
    faint, strong = Grey()(255 * (np.stack([tile, tile]) / 255) ** [[[[0.6]]], [[[1.4]]]]).numpy()
    assert np.percentile(faint, (16, 50, 84)) == pytest.approx((-1, 0, 1), abs=0.2)
    assert np.abs(faint - strong).mean() < 0.1
    assert np.corrcoef(faint[..., 0].ravel(), tile[..., 0].ravel())[0, 1] > 0.8
    assert np.abs(Grey()(np.full((1, 8, 8, 3), 243, "f4"))).max() < 1e-2
