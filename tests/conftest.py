"""Shared fixtures. Every slide here is synthetic, and every cache is the test run's own."""

import os
from pathlib import Path

import pytest
from helpers import CALLS, KINDS, SMALL, TUNED, VOTE, once, tiny_encoder, write_sheet

import lymph_tf


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One folder for all of pytest-xdist's processes."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def own_cache(shared):
    os.environ["LYMPH_TF_CACHE"] = str(shared / "cache")


@pytest.fixture(scope="session")
def sheet(shared):
    """Fifteen slides of three classes, with `new/` and a small encoder beside them."""

    def make(folder):
        (folder / "new").mkdir()
        rows = []
        for kind in KINDS:
            for seed in range(1, 6):
                lymph_tf.draw_slide(folder / f"{kind}{seed}.tif", kind, seed, (512, 384))
                rows.append((f"{kind}{seed}", f"{kind}{seed}.tif", kind))
        for kind in (*KINDS, "stroma"):
            lymph_tf.draw_slide(folder / "new" / f"{kind}.tif", kind, 0, (512, 384))
        write_sheet(folder / "cases.csv", rows)
        tiny_encoder().save(folder / "tiny.keras")

    return once(shared / "cohort", make) / "cases.csv"


@pytest.fixture(scope="session")
def new(sheet):
    return sheet.parent / "new"


@pytest.fixture(scope="session")
def small(sheet):
    """Overrides that make any recipe run in seconds."""
    return SMALL | {"model.backbone": str(sheet.parent / "tiny.keras")}


def trained(folder, sheet, recipe, overrides):
    once(folder, lambda _: lymph_tf.train(sheet, folder / "run", recipe=recipe, set=overrides))
    return lymph_tf.train(sheet, folder / "run", recipe=recipe, set=overrides)


@pytest.fixture(scope="session")
def vote_run(shared, sheet, small):
    return trained(shared / "vote", sheet, "default", small | VOTE)


@pytest.fixture(scope="session")
def attention_run(shared, sheet, small):
    short = {"train.epochs": 40, "train.learning_rate": 0.0005, "tile.min_nuclei": 2}
    short["train.views"] = 0
    return trained(
        shared / "attention", sheet, "dlbcl-mil", small | short | CALLS | {"split.folds": 2}
    )


@pytest.fixture(scope="session")
def tuned_run(shared, sheet):
    return trained(shared / "tuned", sheet, "fl-resnet", TUNED)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("LYMPH_TF_DATA"):
        pytest.skip("LYMPH_TF_DATA is not set")
    return Path(os.environ["LYMPH_TF_DATA"]).absolute()
