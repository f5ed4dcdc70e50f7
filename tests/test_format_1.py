"""What users stored with version 0.1.0 still opens. The fixtures must never be made again."""

import json
import os
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, SMALL, write_sheet
from scipy.special import softmax

import lymph_tf

STORED = ROOT / "tests/fixtures/format_1"
IMAGE = STORED / "synthetic.png"
ATTENTION = json.loads((STORED / "attention/expected.json").read_text())
CLASSES = ["follicular", "large-cell", "small-cell"]


def temperature(model):
    return json.loads((model / "manifest.json").read_text())["rule"]["temperature"]


def pixels_of(path):
    return np.array([tile for _, tile in lymph_tf.read_tiles(path, set=SMALL, mpp=0.5)], "f4")


def test_a_voting_bundle_gives_its_answers_exported_and_in_keras(tmp_path):
    expected = json.loads((STORED / "expected.json").read_text())
    found = lymph_tf.predict(STORED / "model", IMAGE, tmp_path, mpp=0.5)
    assert found.cases.filter(regex="^p_").iloc[0].to_dict() == pytest.approx(expected, abs=1e-4)
    assert found.cases["error_bound"].isna().all() and found.tiles["familiar"].all()

    encoder, head = lymph_tf.load_keras(STORED / "model")
    logits = head(encoder(pixels_of(IMAGE))).numpy() / temperature(STORED / "model")
    assert softmax(logits, axis=1).mean(axis=0) == pytest.approx([*expected.values()], abs=1e-4)


@pytest.mark.parametrize("given", [IMAGE, STORED / "attention/synthetic.h5"])
def test_an_attention_bundle_gives_its_answers_on_pixels_and_on_stored_features(given, tmp_path):
    found = lymph_tf.predict(STORED / "attention/model", given, tmp_path, mpp=0.5)
    row = found.cases.iloc[0][list(ATTENTION["case"])].to_dict()
    assert row == pytest.approx(ATTENTION["case"], abs=1e-4)
    for column in ["x", "y", *(f"attention_{name}" for name in CLASSES)]:
        assert found.tiles[column].tolist() == pytest.approx(ATTENTION["tiles"][column], abs=1e-4)


def test_an_attention_bundle_and_its_feature_file_agree_in_keras():
    """This encoder holds every layer class that lymph-tf defines, so none of them can move."""
    model = STORED / "attention/model"
    encoder, head = lymph_tf.load_keras(model)
    with h5py.File(STORED / "attention/synthetic.h5") as file:
        stored = file["features"][:]
    assert encoder(pixels_of(IMAGE)).numpy() == pytest.approx(stored, abs=1e-4)
    probabilities = softmax(head(stored[None]).numpy()[0] / temperature(model))
    expected = [ATTENTION["case"][f"p_{name}"] for name in CLASSES]
    assert probabilities == pytest.approx(expected, abs=1e-4)


def test_a_finished_batch_is_scored_and_its_model_still_gives_its_table(tmp_path):
    batch = shutil.copytree(STORED / "batch", tmp_path / "batch")
    stored = pd.read_csv(batch / "cases.csv", keep_default_na=False)
    labels = [("synthetic", "follicular"), ("large-cell", "small-cell")]
    sheet = write_sheet(tmp_path / "labels.csv", labels, ("case_id", "label"))
    assert lymph_tf.evaluate(batch, sheet).metrics["case"]["all"]["accuracy"]["value"] == 0.5

    slides = [IMAGE, STORED / "large-cell.tif"]
    again = lymph_tf.predict(STORED / "model", slides, tmp_path / "again", mpp=0.5)
    pd.testing.assert_frame_equal(again.cases[stored.columns], stored, atol=1e-4, check_dtype=False)

    encoder, head = lymph_tf.load_keras(STORED / "model")
    logits = head(encoder(pixels_of(slides[1]))).numpy() / temperature(STORED / "model")
    tiles = pd.read_parquet(batch / "tiles.parquet").query("case_id == 'large-cell'")
    assert softmax(logits, axis=1) == pytest.approx(tiles.filter(like="p_").to_numpy(), abs=1e-4)


def test_a_run_is_scored_again_and_its_recipe_loads(tmp_path):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    labels = [(f"{number:02}", "ab"[number % 2]) for number in range(8)]
    sheet = write_sheet(tmp_path / "labels.csv", labels, ("case_id", "label"))
    stored = json.loads((run / "metrics.json").read_text())["case"]["all"]["auc"]["value"]
    assert lymph_tf.evaluate(run, sheet).metrics["case"]["all"]["auc"]["value"] == stored
    assert lymph_tf.load_recipe(run / "recipe.yaml").split.folds == 2


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("manifest.json", b'"format": 1', b'"format": 99', "format 99, newer"),
        ("manifest.json", b'"size": 64', b'"size": 96', "manifest.json has changed"),
        ("head.xml", b"<", b" ", "head.xml has changed"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused_by_name(tmp_path, name, old, new, message):
    model = shutil.copytree(STORED / "model", tmp_path / "copy")
    (model / name).write_bytes((model / name).read_bytes().replace(old, new))
    with pytest.raises(lymph_tf.InputError, match=f"copy: .*{message}"):
        lymph_tf.predict(model, os.devnull, tmp_path / "out")
