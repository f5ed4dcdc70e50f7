"""Adapting a received model. All cases are synthetic."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import CALLS, KINDS, ROOT, cli, once, write_bag, write_sheet
from scipy.special import softmax

import lymph_tf

STORED = ROOT / "tests/fixtures/format_1"
WIDTH = 24
NAMES = ["DLBCL", "FL", "MCL", "reactive"]
OTHER_LAB = 2.5 * np.eye(WIDTH)[1] + np.eye(WIDTH)[9]  # every case there looks more like FL
FEW_FOLDS = {"split.folds": 2}


def cohort(folder, name, classes, count, shift=0.0, spelled=None):
    folder.mkdir(exist_ok=True)
    random, rows = np.random.default_rng(list(name.encode())), []
    for label in classes:
        for number in range(count):
            centre = 3 + 2 * np.eye(WIDTH)[NAMES.index(label)] + 0.4 * random.normal(size=WIDTH)
            case_id = f"{name}-{label}-{number}"
            write_bag(folder / f"{case_id}.h5", centre + shift + random.normal(size=(20, WIDTH)))
            rows.append((case_id, folder / f"{case_id}.h5", (spelled or {}).get(label, label)))
    return write_sheet(folder / f"{name}.csv", rows)


def accuracy(model, sheet, out):
    """The share of each class's cases that lead with it."""
    cases = lymph_tf.predict(model, sheet, out).cases
    truth = cases["case_id"].str.split("-").str[1]
    return (cases["leading"] == truth).groupby(truth).mean()


@pytest.fixture(scope="session")
def received(shared):
    def make(folder):
        sheet = cohort(folder / "files", "home", NAMES[:3], 16)
        lymph_tf.train(sheet, folder / "run", set={"split.folds": 1})

    return once(shared / "received", make) / "run/model"


@pytest.fixture(scope="session")
def later(shared):
    """Further cases of the other lab, of all four classes."""
    folder = once(shared / "later", lambda folder: cohort(folder, "later", NAMES, 10, OTHER_LAB))
    return folder / "later.csv"


def test_five_cases_a_class_mend_a_shift_and_earn_no_bound(received, later, tmp_path):
    spelled = {"FL": "Follicular lymphoma", "MCL": "mantle"}
    sheet = cohort(tmp_path, "local", NAMES[:3], 5, OTHER_LAB, spelled)
    done = cli("adapt", received, sheet, "-o", tmp_path / "run", "--label-map", "mantle=MCL")
    assert done.returncode == 0 and "Before and after adapting" in done.stdout, done.stderr
    assert accuracy(received, later, tmp_path / "before")[NAMES[:3]].mean() < 0.7
    assert accuracy(tmp_path / "run", later, tmp_path / "after")[NAMES[:3]].mean() > 0.85

    reported = pd.read_csv(tmp_path / "run/tables/before_after.csv", index_col="measure")
    own = accuracy(received, sheet, tmp_path / "own").mean()
    assert reported["before"]["Balanced accuracy"] == pytest.approx(own, abs=1e-4)
    assert reported["after"]["Balanced accuracy"] > own
    assert "Before and after" in (tmp_path / "run/report/index.html").read_text()

    rules = [
        json.loads((m / "manifest.json").read_text())["rule"]
        for m in (received, tmp_path / "run/model")
    ]
    assert rules[0]["bound"] and not rules[1]["bound"] and "more cases" in rules[1]["no_calls"]
    after = pd.read_csv(tmp_path / "after/cases.csv")
    assert set(after["status"]) == {"review"} and after["familiar_share"].median() > 0.9


def test_a_class_is_added_and_one_without_local_cases_is_kept(received, later, tmp_path):
    sheet = cohort(tmp_path, "local", ["DLBCL", "FL", "reactive"], 6, OTHER_LAB)
    run = lymph_tf.adapt(received, sheet, tmp_path / "run", set=FEW_FOLDS)
    found = run.metrics["adaptation"]
    assert (found["added"], found["untested"]) == (["reactive"], ["MCL"])
    assert accuracy(run.model, later, tmp_path / "after").min() >= 0.7


def test_seen_cases_are_left_out_and_remembered(received, tmp_path):
    home = pd.read_csv(received.parents[1] / "files/home.csv")
    trained = pd.read_csv(received.parent / "splits.csv").query("set == 'train'")["case_id"]
    home = home[home["case_id"].isin(trained)]
    with h5py.File(home["path"].iloc[0]) as file:
        saved_again = write_bag(tmp_path / "again.h5", file["features"][:][::-1])
    local = pd.read_csv(cohort(tmp_path, "local", NAMES[:3], 4))
    rows = [*local.to_numpy(), ("x", saved_again, "DLBCL"), ("y", home["path"].iloc[-1], "MCL")]
    run = lymph_tf.adapt(
        received, write_sheet(tmp_path / "a.csv", rows), tmp_path / "run", set=FEW_FOLDS
    )
    assert set(run.splits["case_id"]) == set(local["case_id"])

    both = write_sheet(tmp_path / "b.csv", [*local.to_numpy(), *home.to_numpy()[::5]])
    lymph_tf.predict(run.model, both, tmp_path / "out")
    assert set(lymph_tf.evaluate(tmp_path / "out", both).metrics["trained_on"]) == set(
        pd.read_csv(both)["case_id"]
    )
    with pytest.raises(lymph_tf.InputError, match="has no others"):
        lymph_tf.adapt(run.model, both, tmp_path / "again")


def test_what_cannot_be_adapted_is_refused_with_the_remedy(received, sheet, tmp_path):
    local = cohort(tmp_path, "local", NAMES[:2], 3)
    for given, options, message in [
        (cohort(tmp_path, "new", ["reactive"], 3), {}, "none of the model's classes"),
        (cohort(tmp_path, "few", NAMES[:2], 2), {}, "at least 3 cases"),
        (local, {"set": {"tile.size": 96}}, "received model fixes"),
        (sheet, {}, "it is an image"),
    ]:
        with pytest.raises(lymph_tf.InputError, match=message):
            lymph_tf.adapt(received, given, tmp_path / "run", **options)
    with pytest.raises(lymph_tf.InputError, match="Give another folder"):
        lymph_tf.adapt(received, local, received.parent, overwrite=True)
    with pytest.raises(lymph_tf.InputError, match="lymph-tf adapt"):
        lymph_tf.check(local, set={"model.weights": received})


@pytest.fixture(scope="session")
def local_slides(shared):
    def make(folder):
        rows = []
        for kind, label in zip(KINDS, [*KINDS[:2], "blastoid"], strict=True):
            for seed in range(21, 25):
                lymph_tf.draw_slide(folder / f"{kind}{seed}.tif", kind, seed, (384, 256))
                rows.append((f"{kind}{seed}", f"{kind}{seed}.tif", label))
        write_sheet(folder / "cases.csv", rows)

    return once(shared / "local-slides", make) / "cases.csv"


@pytest.mark.parametrize("kind", ["model", "attention/model", "fine-tuned"])
def test_every_kind_of_model_adapts_and_agrees_with_keras(
    kind, local_slides, new, request, tmp_path
):
    model = request.getfixturevalue("tuned_run").model if kind == "fine-tuned" else STORED / kind
    shutil.copytree(model, tmp_path / "received")
    run = lymph_tf.adapt(
        tmp_path / "received", local_slides, tmp_path / "run", set=FEW_FOLDS | CALLS
    )
    shutil.rmtree(tmp_path / "received")
    # These small encoders hardly tell the other two classes apart from two cases each.
    assert run.metrics["case"]["all"]["per_class"]["blastoid"]["auc"]["value"] > 0.9
    assert run.metrics["adaptation"]["changes"]["brier"]["difference"]["value"] < 0

    found = lymph_tf.predict(run.model, new / "large-cell.tif", tmp_path / "out")
    assert found.cases["leading"][0] == "blastoid"
    encoder, head = lymph_tf.load_keras(run.model)
    tiles = lymph_tf.read_tiles(new / "large-cell.tif", recipe=run.folder / "recipe.yaml")
    features = encoder(np.array([pixels for _, pixels in tiles], "f4")).numpy()
    features = features[found.tiles["familiar"]]
    rule = json.loads((run.model / "manifest.json").read_text())["rule"]
    logits = head(features[None] if "attention" in kind else features).numpy()
    expected = softmax(logits / rule["temperature"], axis=1).mean(axis=0)
    ours = found.cases.loc[0, [f"p_{name}" for name in rule["reported_as"]]].to_numpy(float)
    assert ours == pytest.approx(expected, abs=1e-3)
