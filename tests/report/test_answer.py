"""The words and figures of a case's answer."""

import pytest
from helpers import tissue, write_sheet, write_tiff

import lymph_tf
from lymph_tf.report.percentages import percent_beside


@pytest.mark.parametrize(
    ("value", "threshold", "shown"),
    [(0.596, 0.6, "59.6%"), (0.59999, 0.6, "59.999%"), (3 / 5, 0.6, "60%"), (0.49, 0.6, "49%")],
)
def test_a_share_is_never_rounded_onto_its_threshold(value, threshold, shown):
    assert percent_beside(value, threshold) == shown


def test_the_pages_tell_of_each_slide_the_tissue_judged_and_the_models_record(vote_run, tmp_path):
    kinds = {"small-cell": 512, "large-cell": 192, "stroma": 128}
    rows = [
        ("a", write_tiff(tmp_path / f"{kind}.tif", tissue(kind)[:, :width]))
        for kind, width in kinds.items()
    ]
    sheet = write_sheet(tmp_path / "a.csv", rows, ("case_id", "path"))
    batch = lymph_tf.predict(vote_run.model, sheet, tmp_path / "out")
    page, familiar = next(batch.folder.glob("report/cases/*")).read_text(), batch.tiles["familiar"]
    assert f"which have no say: {(~familiar).sum()} of {len(familiar)}" in page
    assert "large-cell.tif says large-cell" in page and "Most of stroma.tif is unlike" in page
    assert '<img class="overlay" alt="" data-layer="unfamiliar"' in page
    assert "this model called" in page and "this model called" in batch.report.read_text()
