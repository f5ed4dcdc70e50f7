import h5py
import numpy as np
import pytest
from helpers import write_sheet

import lymph_tf


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Synthetic features whose weak signal takes many cases to learn, with one file copied."""
    folder, random, rows = tmp_path_factory.mktemp("learning"), np.random.default_rng(0), []
    bags = random.normal(size=(120, 1, 96)) + random.normal(size=(120, 8, 96))
    bags[1::2] += 0.3
    bags[1::2, :, ::2] -= 0.6
    for number, bag in enumerate([*bags.astype(np.float32), bags[0, ::-1].astype(np.float16)]):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["features"], file["coords"] = bag, 256 * np.column_stack([range(8), [0] * 8])
        rows.append((f"case{number}", f"{number}.h5", "ab"[number % 2]))
    sheet = write_sheet(folder / "cases.csv", rows)
    return lymph_tf.train(sheet, folder / "run", set={"split.folds": 2}, workers=1)


def test_the_curve_rises_to_about_the_runs_own_score(run):
    curve = run.metrics["learning_curve"]
    first, *_, last = curve["points"]
    assert (first["cases"], last["cases"]) == pytest.approx((15, 60), abs=1)
    assert first["auc"]["value"] + 0.05 < last["auc"]["value"] and curve["is_rising"]
    own = run.metrics["case"]["all"]["auc"]["value"]
    assert last["auc"]["value"] == pytest.approx(own, abs=0.04)
    assert any(step.startswith("More cases") for step in run.metrics["verdict"]["next_steps"])


def test_a_feature_file_that_was_saved_again_is_found_in_training_and_in_evaluate(run):
    evaluated = lymph_tf.evaluate(run.folder, run.folder.with_name("cases.csv"))
    for audit in (run.metrics["audit"], evaluated.metrics["audit"]):
        assert [set(pair["cases"]) for pair in audit["near_duplicates"]] == [{"case0", "case120"}]
        assert (audit["feature_files_compared"], audit["images_compared"]) == (121, 0)
