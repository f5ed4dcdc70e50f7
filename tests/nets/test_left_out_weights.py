"""A bundle names weights that may not be passed on, and leaves them out."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import SMALL
from safetensors.numpy import save_file

import lymph_tf
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.seen_cases import SeenCases
from lymph_tf.settings.foundation import FOUNDATION_MODELS
from lymph_tf.store.provenance import Pretrained


def random_checkpoint(path, seed):
    random, shapes = np.random.default_rng(seed), FOUNDATION_MODELS["kaiko_s16"].shape.tensors()
    tensors = {name: (random.random(shape, "f4") - 0.5) / 20 for name, shape in shapes.items()}
    save_file(
        {name: v + 1 if "norm" in name and "weight" in name else v for name, v in tensors.items()},
        path,
    )
    return path


def test_a_received_bundle_works_with_the_same_weights_and_no_others(
    sheet, new, tmp_path, monkeypatch
):
    weights = random_checkpoint(tmp_path / "own.safetensors", 0)
    chosen = {"model": {"backbone": "Kaiko-S16", "weights": weights, "input_size": 32}}
    run = lymph_tf.train(sheet, tmp_path / "run", set=SMALL | chosen | {"split.folds": 2})
    expected = lymph_tf.predict(run.model, new / "follicular.tif", tmp_path / "here").tiles
    received = shutil.copytree(run.model, tmp_path / "elsewhere/model")
    manifest = (received / "manifest.json").read_text()
    named = json.loads(manifest)["pretrained"]
    assert named["sha256"] == hashlib.sha256(weights.read_bytes()).hexdigest()
    assert named["name"] == "kaiko_s16" and str(tmp_path) not in manifest
    assert not list(run.folder.rglob("encoder.*"))

    monkeypatch.setenv("LYMPH_TF_CACHE", str(tmp_path / "another cache"))
    assert Bundle.load(run.model).encoder.left_out.find()[1] == weights  # by the run's recipe
    monkeypatch.setenv("LYMPH_TF_WEIGHTS", str(random_checkpoint(tmp_path / "b.safetensors", 1)))
    with pytest.raises(lymph_tf.InputError, match=rf"(?s){named['sha256']}.*another hash"):
        lymph_tf.predict(received, new / "follicular.tif", tmp_path / "there")
    monkeypatch.setenv("LYMPH_TF_WEIGHTS", str(weights))
    assert lymph_tf.load_keras(received)[0].output_shape == (None, 384)
    found = lymph_tf.predict(received, new / "follicular.tif", tmp_path / "there").tiles
    assert found.equals(expected)


def test_fine_tuned_weights_stay_beside_the_bundle(tuned_run, tmp_path):
    bundle = Bundle.load(tuned_run.model)
    named = Pretrained(name="uni", hub_id=None, revision=None, file="a", sha256="0", left_out=True)
    facts = bundle.facts.changed(pretrained=named)
    replace(bundle, facts=facts).save(tmp_path / "model", SeenCases())
    assert not list(tmp_path.glob("model/encoder.*"))
    assert Bundle.load(tmp_path).encoder.keras.read_bytes() == bundle.encoder.keras.read_bytes()
    shutil.rmtree(tmp_path / "restricted")
    with pytest.raises(lymph_tf.InputError, match="`restricted` beside it"):
        Bundle.load(tmp_path)


def test_a_run_keeps_its_tensorboard_logs(tuned_run):
    assert list(tuned_run.folder.glob("tensorboard/fold-0/validation/events.out.tfevents.*"))
