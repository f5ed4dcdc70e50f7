"""A cached result is used again exactly when everything that made it is the same."""

import logging
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, tissue, write_bag, write_sheet, write_tiff

import lymph_tf
from lymph_tf.extraction.headers import settle_scale
from lymph_tf.model.bundle import Bundle
from lymph_tf.store import keys
from lymph_tf.store.atomic import building
from lymph_tf.store.cache import Cache

MODEL = ROOT / "tests/fixtures/format_1/model"


@pytest.fixture
def work(caplog):
    """Runs a function, and says whether it read any slide's tiles."""
    caplog.set_level(logging.INFO, "lymph_tf")

    def reads_tiles(function, *arguments, **options):
        caplog.clear()
        function(*arguments, **options)
        return "Embedding" in caplog.text or "Drawing" in caplog.text

    return reads_tiles


def after_hashing(monkeypatch, module, action):
    take = sys.modules[module].take_fingerprints

    def take_and_then_act(*arguments):
        fingerprints = take(*arguments)
        action()
        return fingerprints

    monkeypatch.setattr(f"{module}.take_fingerprints", take_and_then_act)


@pytest.mark.parametrize("quick", [False, True])
def test_a_slide_replaced_after_hashing_never_answers_for_the_original(
    quick, tmp_path, monkeypatch
):
    slide = write_tiff(tmp_path / "a.tif", tissue("small-cell"))
    untouched = shutil.copy(slide, tmp_path / "untouched.tif")

    def predicted(path, out, cache):
        return lymph_tf.predict(MODEL, path, tmp_path / out, quick=quick, cache=tmp_path / cache)

    expected = predicted(untouched, "expected", "own cache").cases["p_small-cell"][0]
    with monkeypatch.context() as patch:
        after_hashing(
            patch, "lymph_tf.workflows.batch", lambda: write_tiff(slide, tissue("large-cell"))
        )
        assert "changed while it was being read" in predicted(slide, "swapped", "c").failures[0]
    assert predicted(untouched, "later", "c").cases["p_small-cell"][0] == expected


def test_a_feature_file_replaced_after_it_was_checked_leaves_no_fit_behind(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    bags = [random.normal(n % 2, size=(9, 4)) for n in range(8)]
    rows = [(n, write_bag(tmp_path / f"{n}.h5", bag), n % 2) for n, bag in enumerate(bags)]
    sheet, train = write_sheet(tmp_path / "a.csv", rows), lymph_tf.train
    run_fits = sys.modules["lymph_tf.training.growth"].run_fits

    def swap_and_fit(*arguments):
        for number, bag in enumerate(bags):
            write_bag(tmp_path / f"{number}.h5", -bag)
        run_fits(*arguments)

    monkeypatch.setattr("lymph_tf.training.growth.run_fits", swap_and_fit)
    with pytest.raises(lymph_tf.InputError, match="changed while it was being read"):
        train(sheet, tmp_path / "run", set={"split.folds": 1}, cache=tmp_path / "c")
    assert not [path for path in tmp_path.glob("c/*fits/*/*") if path.is_file()]


def test_a_renamed_slide_is_not_read_again_unless_its_name_places_it(tmp_path, work):
    def reads(name):
        path = write_tiff(tmp_path / name, tissue())
        return work(lymph_tf.predict, MODEL, path, tmp_path / f"{name}-out", cache=tmp_path / "c")

    assert reads("a.tif")
    assert not reads("renamed.tif")
    assert reads("a [x=512,y=0,w=768,h=512].tif")


def test_explain_uses_the_features_that_predict_made(tmp_path, work):
    arguments = MODEL, write_tiff(tmp_path / "a.tif", tissue()), tmp_path / "out"
    assert work(lymph_tf.predict, *arguments, cache=tmp_path / "c")
    assert not work(lymph_tf.explain, *arguments, method="occlusion", tiles=1, cache=tmp_path / "c")


@pytest.mark.parametrize("quick", [False, True])
def test_a_new_tiling_version_reaches_the_later_stages(quick, tmp_path, work, monkeypatch):
    slide = write_tiff(tmp_path / "a.tif", tissue())

    def reads(out):
        return work(
            lymph_tf.predict, MODEL, slide, tmp_path / out, quick=quick, cache=tmp_path / "c"
        )

    assert reads("first") and not reads("second")
    monkeypatch.setattr(keys, "_TILING_VERSION", -1)
    assert reads("third")


def test_a_fit_in_another_precision_is_another_fit(sheet, small, monkeypatch):
    from lymph_tf.extraction.fingerprints import take_fingerprints
    from lymph_tf.jobs.workspace import Workspace
    from lymph_tf.training import growth
    from lymph_tf.training.cohort import extract_cohort

    plan, space = lymph_tf.check(sheet, recipe="fl-resnet", set=small), Workspace.of()
    cohort = extract_cohort(plan, take_fingerprints(plan.cases, space), space)
    on_cpu = growth.plan_fits(cohort, space)[0]
    monkeypatch.setattr(growth, "training_precision", lambda *_: "mixed_float16")
    assert on_cpu.precision == "float32"
    assert growth.plan_fits(cohort, space)[0].folder != on_cpu.folder


def test_the_keys_that_stored_files_carry_are_those_of_version_0_1_0():
    recipe = settle_scale(lymph_tf.load_recipe("dlbcl-mil"), [])
    encoder = keys.encoder(recipe.model, 256, "weights")
    assert encoder == "d250d7e5555622b692324358516a0a43"
    assert keys.feature_variant(encoder, recipe.tile) == "5486e399"
    assert Bundle.load(MODEL).name == "tiny.keras with vote, model c5a0df00"


def test_the_next_command_removes_a_killed_runs_folders_and_spares_a_live_ones(tmp_path):
    stage = Cache.at(tmp_path / "c").stage("features")
    killed = (
        "import os, pathlib, sys; from lymph_tf.store.atomic import building\n"
        "with building(pathlib.Path(sys.argv[1])) as f: (f / 'half').touch(); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", killed, stage / "dead"])
    assert os.listdir(stage)
    with building(stage / "live"):
        lymph_tf.tile(
            write_tiff(tmp_path / "a.tif", tissue()), tmp_path / "out", cache=stage.parent
        )
    assert os.listdir(stage) == ["live"]
