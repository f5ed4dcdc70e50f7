import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from helpers import (
    CALLS,
    KINDS,
    SMALL,
    TUNED,
    square,
    tissue,
    write_bag,
    write_geojson,
    write_sheet,
    write_tiff,
)

import lymph_tf
from lymph_tf.extraction.fingerprints import take_fingerprints
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.seen_cases import CaseMarks, SeenCases
from lymph_tf.training.cohort import extract_cohort
from lymph_tf.training.folds import train_models
from lymph_tf.training.splitting import split_cohort

WITH_REGIONS = ("case_id", "path", "label", "regions", "region")


def signs(results):
    return json.loads((results.folder / "report/batch.json").read_text())["trained_on"]


@pytest.fixture
def cores(tmp_path):
    write_tiff(tmp_path / "tma.tif", tissue())
    shapes = [
        ([square(x, 0, 192)], {"objectType": "tmaCore", "name": name})
        for name, x in (("A1", 0), ("A2", 192), ("again", 20))
    ]
    write_geojson(tmp_path / "cores.geojson", *shapes)

    def rows(*listed):
        return [
            (case_id, "tma.tif", "x", "cores.geojson" if region else "", region)
            for case_id, region in listed
        ]

    return lambda *listed: write_sheet(tmp_path / "a.csv", rows(*listed), WITH_REGIONS)


@pytest.mark.parametrize(
    ("other", "leaks"), [("a1", True), ("", True), ("again", True), ("A2", False)]
)
def test_one_core_cannot_pass_under_two_cases_however_it_is_named(cores, other, leaks, small):
    with pytest.raises(lymph_tf.InputError) as raised:  # in any case for its one class
        lymph_tf.check(cores(("p", "A1"), ("q", other)), set=small)
    assert ("Keep it under one case" in str(raised.value)) == leaks


def test_tissue_that_a_case_lists_twice_counts_once(vote_run, cores, tmp_path):
    def tiles(name, inputs):
        return lymph_tf.predict(vote_run.model, inputs, tmp_path / name, mpp=0.5).cases["n_tiles"][
            0
        ]

    assert tiles("cores", cores(("p", "A1"), ("p", "a1"), ("p", "A2"))) == 18
    assert tiles("whole", cores(("p", "A1"), ("p", ""))) == 96
    (patches := tmp_path / "patches").mkdir()
    for name in ("one.tif", "one (copy).tif"):
        shutil.copy(tmp_path / "tma.tif", patches / name)
    write_tiff(patches / "two.tif", tissue()[:64, :64])
    sheet = write_sheet(tmp_path / "b.csv", [("p", "patches", ""), ("p", "tma.tif", "")])
    assert tiles("copies", sheet) == 97


def test_a_slide_saved_again_is_recognised_and_a_shared_id_is_only_that(
    vote_run, sheet, new, tmp_path
):
    pixels = tifffile.imread(sheet.with_name("follicular1.tif"))
    again = write_tiff(tmp_path / "again.tif", np.rot90(pixels), compression="jpeg")
    rows = [("saved again", again, ""), ("follicular2", new / "follicular.tif", "")]
    rows += [(kind, new / f"{kind}.tif", "") for kind in KINDS[::2]]
    found = lymph_tf.predict(
        vote_run.model, write_sheet(tmp_path / "a.csv", rows), tmp_path / "out"
    )
    assert signs(found) == {"saved again": "same picture", "follicular2": "same id"}


def test_cases_that_the_starting_weights_saw_are_never_tested_and_never_forgotten(
    tuned_run, sheet, tmp_path
):
    seen = set(tuned_run.splits.query("set != 'test'")["case_id"])
    settings = SMALL | {"model.backbone": "resnet18", "model.weights": tuned_run.model}
    with pytest.raises(lymph_tf.InputError, match=f"trained on {len(seen)} of these cases"):
        lymph_tf.check(sheet, set=settings)

    repeated, forgotten, *_ = sorted(case_id for case_id in seen if "follicular" in case_id)
    rows = [("renamed", sheet.with_name(f"{repeated}.tif"), "follicular")]
    for kind in KINDS[:2]:
        for seed in range(11, 14):
            lymph_tf.draw_slide(tmp_path / f"{kind}{seed}.tif", kind, seed, (384, 320))
            rows.append((f"{kind}{seed}", f"{kind}{seed}.tif", kind))
    settings = TUNED | {"model.weights": tuned_run.model, "train.epochs": 1, "seed": 1}
    settings["train.learning_rate"] = 1e-9
    run = lymph_tf.train(
        write_sheet(tmp_path / "a.csv", rows), tmp_path / "run", recipe="fl-resnet", set=settings
    )
    assert run.splits.query("case_id == 'renamed'")["set"].tolist() == ["train"]
    before, after = (lymph_tf.load_keras(r.model)[0].get_layer("conv1") for r in (tuned_run, run))
    # A fine-tuning may scale a kernel down, so only its direction stays.
    directions = [(k := layer.kernel.numpy()) / np.linalg.norm(k) for layer in (before, after)]
    assert np.abs(np.subtract(*directions)).max() < 1e-6
    assert len(run.metrics["classes"]) == 2
    assert str(tuned_run.model) not in (run.model / "manifest.json").read_text()
    found = lymph_tf.predict(run.model, sheet.with_name(f"{forgotten}.tif"), tmp_path / "out")
    assert signs(found) == {forgotten: "same file"}


def test_cases_that_the_starting_weights_saw_do_not_count_towards_the_bound(tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(12):
        bag = write_bag(tmp_path / f"{number}.h5", random.normal(number % 2, 1, (8, 6)))
        rows.append((f"case{number}", bag, "ab"[number % 2]))
    sheet, space = write_sheet(tmp_path / "a.csv", rows), Workspace.of(tmp_path)
    plan = lymph_tf.check(sheet, set=CALLS | {"split.folds": 1})
    weights_saw = SeenCases().extended([CaseMarks(f"case{n}", []) for n in range(4)], "salt")
    plan = replace(plan, splitting=split_cohort(plan.cases, plan.recipe, weights_saw, space))
    cohort = extract_cohort(plan, take_fingerprints(plan.cases, space), space)
    facts = train_models(cohort, space).saved.bundle.facts
    assert (facts.cases, facts.rule.bound.cases) == (10, 6)
