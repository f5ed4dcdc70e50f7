"""Foundation models. The fixtures are tiny random twins, saved as each model is published."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT
from nets.references import gaps_from_reference
from safetensors.numpy import load_file, save_file

import lymph_tf
from lymph_tf.extraction.headers import settle_scale
from lymph_tf.settings.encoders import departures
from lymph_tf.settings.foundation import FOUNDATION_MODELS, foundation_model
from lymph_tf.slides.source import Extent
from lymph_tf.store.tensors import open_tensors
from lymph_tf.store.weights import find_weights, transformer_shape

TWINS = ROOT / "tests/fixtures/foundation"
REFERENCES = TWINS / "features.npz"
EXPORTED = ("prov_gigapath", "virchow2", "midnight")  # between them, every kind of layer


@pytest.fixture
def tiny(monkeypatch):
    """Shrink every entry to its twin's size. All else about it stays."""
    for name, entry in FOUNDATION_MODELS.items():
        hidden = 24 if entry.shape.mlp == "gelu" else 12
        shape = replace(entry.shape, width=6, depth=2, heads=2, hidden=hidden)
        monkeypatch.setitem(FOUNDATION_MODELS, name, replace(entry, shape=shape))


def shape_of(backbone, weights="imagenet", **more):
    chosen = {"backbone": backbone, "weights": weights, **more}
    model = lymph_tf.load_recipe(set={"model": chosen}).model
    return transformer_shape(model, find_weights(model))


def edited(name, folder, **pretrained_cfg):
    shutil.copytree(TWINS / name, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    config.get("pretrained_cfg", {}).update(pretrained_cfg)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("name", FOUNDATION_MODELS)
def test_each_entry_equals_its_reference_library(name, tiny, tmp_path):
    folder = TWINS / name
    if name != "h0_mini":  # the rest must not need their config's normalisation
        folder = edited(name, tmp_path / name, mean=[0, 0, 0], std=[1, 1, 1])
        (folder / "preprocessor_config.json").unlink(missing_ok=True)
    model = lymph_tf.backbone(name, 256 if name == "prov_gigapath" else 224, str(folder))
    export_to = tmp_path / "net" if name in EXPORTED else None
    assert max(gaps_from_reference(model, REFERENCES, name, export_to)) < 1e-4


@pytest.mark.parametrize("name", ["virchow", "kaiko_l14", "hibou_l"])
def test_a_folder_brings_its_own_output_size_and_normalisation(name):
    model = lymph_tf.backbone(str(TWINS / name))
    assert max(gaps_from_reference(model, REFERENCES, name)) < 1e-4


@pytest.mark.parametrize("hub_id", ["facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_real_checkpoints_equal_transformers(hub_id, tmp_path):
    model, name = lymph_tf.backbone(hub_id), hub_id.split("/")[1]
    assert max(gaps_from_reference(model, REFERENCES, name, tmp_path / "net")) < 1e-4


def test_the_table_gives_the_published_sizes():
    millions = {name: round(m.shape.parameters / 1e6) for name, m in FOUNDATION_MODELS.items()}
    published = {"uni": 303, "uni2_h": 681, "virchow": 631, "h_optimus_0": 1135, "h0_mini": 86}
    assert published.items() <= millions.items()
    virchow2 = FOUNDATION_MODELS["virchow2"].shape
    assert virchow2.features == 2560 and virchow2.gflop == pytest.approx(340, abs=2)


@pytest.mark.parametrize("spelling", ["UNI2-h", "hf-hub:mahmoodlab/uni2-h", "uni2_h@Ab12"])
def test_a_model_is_known_by_name_or_hub_id(spelling):
    assert foundation_model(spelling).name == "uni2_h"


@pytest.mark.parametrize(
    ("name", "twin", "cause"),
    [
        ("virchow2", "virchow", "number of registers is 0, not 4"),
        ("virchow2", "h_optimus_0", "positions for the class and register tokens is False"),
        ("uni", "kaiko_b16", "layer scale"),
    ],
)
def test_another_models_checkpoint_is_refused(name, twin, cause, tiny):
    with pytest.raises(lymph_tf.InputError, match=f"not the weights of {name}.*{cause}"):
        shape_of(name, TWINS / twin)


@pytest.mark.parametrize(
    ("tensor", "value", "cause"),
    [
        ("blocks.1.norm2.bias", None, "no tensor blocks.1.norm2.bias"),
        ("blocks.1.attn.q_norm.weight", np.ones(3, "f4"), "no place for"),
        ("blocks.1.mlp.fc2.weight", np.ones((6, 5), "f4"), r"shape \(6, 5\), not \(6, 12\)"),
    ],
)
def test_one_wrong_tensor_is_refused(tensor, value, cause, tmp_path):
    path = edited("virchow2", tmp_path) / "model.safetensors"
    tensors = load_file(path) | {tensor: value}
    save_file({name: values for name, values in tensors.items() if values is not None}, path)
    with pytest.raises(lymph_tf.InputError, match=cause):
        shape_of(tmp_path)


def test_a_bare_architectures_normalisation_is_not_believed(tiny, tmp_path):
    folder = edited("uni", tmp_path, mean=[0.5] * 3, std=[0.5] * 3)
    with pytest.raises(lymph_tf.InputError, match=r"model\.backbone=uni and model\.weights="):
        shape_of(folder)
    stated = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    assert shape_of(folder).normalisation.std == (0.25,) * 3


def test_any_multiple_of_the_patch_can_be_the_input():
    assert shape_of(TWINS / "midnight", input_size=448).grid == 32
    with pytest.raises(lymph_tf.InputError, match="patches of 14 px"):
        shape_of(TWINS / "midnight", input_size=256)


def test_a_torch_file_is_read_in_every_type_and_layout():
    tensors, numbers = open_tensors(TWINS / "odd.bin"), np.arange(12).reshape(3, 4)
    for name in ("half", "bfloat", "parameter"):
        assert (tensors.read(name) == numbers).all()
    assert (tensors.read("view") == numbers[1:, 1:].T).all()


def test_a_torch_file_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with zipfile.ZipFile(tmp_path / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"weight": MakesAFolder()}))
    with pytest.raises(lymph_tf.InputError, match=r"would run \w+\.mkdir"):
        shape_of(tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["uni/pytorch_model.bin", "virchow2/model.safetensors"])
def test_half_a_file_is_refused(name, tmp_path):
    whole = (TWINS / name).read_bytes()
    (tmp_path / os.path.basename(name)).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(lymph_tf.InputError, match="Download it again"):
        shape_of(tmp_path)


@pytest.mark.parametrize(
    ("recipe", "chosen", "scale", "input"),
    [
        ("default", {}, (0.5, 224), "pretrained"),
        ("dlbcl-mil", {"model.backbone": "MahmoodLab/UNI"}, (0.5, 224), "pretrained"),
        ("default", {"model.backbone": "prov-gigapath"}, (0.5, 256), "pretrained"),
        ("dlbcl-mil", {"tile.mpp": 1, "model.input": "grey"}, (1, 224), "grey"),
    ],
)
def test_one_setting_is_enough_and_the_users_own_still_count(recipe, chosen, scale, input):
    slide = Extent(mpp=0.46, width=9000, height=9000, files=1, notes=())
    settled = settle_scale(
        lymph_tf.load_recipe(recipe, {"model.backbone": "uni"} | chosen), [slide]
    )
    assert settled.tile.scale == scale
    assert (settled.model.input, settled.model.features) == (input, "last")
    assert len(departures(settled)) == (2 if input == "grey" else 0)


@pytest.mark.parametrize(("mpp", "side", "scale"), [(1, 9000, (1, 112)), (0.5, 80, (0.5, 160))])
def test_coarse_or_small_images_get_as_much_of_the_field_as_they_have(mpp, side, scale):
    recipe = lymph_tf.load_recipe(set={"model.backbone": "uni"})
    assert settle_scale(recipe, [Extent(mpp, side, side, 1, ())]).tile.scale == scale


def test_check_finds_a_wrong_checkpoint_and_plans_from_the_real_shape(sheet, monkeypatch):
    for name in ("virchow2", "resnet18"):
        with pytest.raises(lymph_tf.InputError, match=f"weights of {name}"):
            lymph_tf.check(sheet, set={"model": {"backbone": name, "weights": TWINS / "virchow2"}})
    untrained = {"model.backbone": "virchow2", "model.weights": "random"}
    monkeypatch.setattr("lymph_tf.extraction.encoders.free_memory", lambda: 13e9)
    assert lymph_tf.check(sheet, set=untrained, device="cpu").costs.network.gflop > 330
    monkeypatch.setattr("lymph_tf.extraction.encoders.free_memory", lambda: 8e9)
    with pytest.raises(lymph_tf.InputError, match=r"needs about 12\.0 GB"):
        lymph_tf.check(sheet, set=untrained, device="cpu")


def test_recipes_lists_each_model_with_its_terms_and_cost():
    command = [sys.executable, "-m", "lymph_tf", "recipes"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    (row,) = (line for line in lines if line.startswith("virchow2"))
    assert " ".join(row.split()) == "virchow2 CC BY-NC-ND yes 341 3.4 paige-ai/Virchow2"
