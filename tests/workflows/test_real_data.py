"""These need the public images named in docs/architecture.md, in the folder LYMPH_TF_DATA."""

import re

import pytest
from helpers import run_script, write_sheet

import lymph_tf


def test_ink_is_dropped_and_lymphoid_tissue_is_kept(data):
    clean = ["--clean", data / "iicbu", 1.1, 224, "--clean", data / "fl_reactive", 0.46, 224]
    printed = run_script("evaluate/accuracy/artifacts.py", data / "artifacts", *clean)
    for pattern, least in ((r"pen_\w+: drops", 0.95), ("keeps", 0.97)):
        counts = [
            tuple(map(int, pair)) for pair in re.findall(rf"{pattern} (\d+) of (\d+)", printed)
        ]
        assert sum(n for n, _ in counts) >= least * sum(total for _, total in counts) > 0


def test_the_count_follows_outlined_nuclei(data):
    printed = run_script(
        "evaluate/accuracy/cellularity.py", data / "monuseg/images", data / "monuseg/labels"
    )
    assert float(re.search(r"with sparse tiles .* r ([\d.]+)", printed)[1]) >= 0.8


def test_scanner_files_that_are_not_lymphoma_are_not_called(data, vote_run, tmp_path):
    cases = lymph_tf.predict(vote_run.model, data / "slides", tmp_path).cases
    assert cases["status"].tolist() == ["review", "failed", "failed"]
    assert "unfamiliar" in cases["reason"][0] and cases["n_tiles"][0] > 100


def test_the_audit_finds_the_colour_shortcut(data, small, tmp_path):
    rows = [
        (path, path.parent.name) for path in sorted((data / "fl_reactive").glob("*/*.jpg"))[::5]
    ]
    sheet = write_sheet(tmp_path / "a.csv", rows, ("path", "label"))
    run = lymph_tf.train(
        sheet, tmp_path / "run", set=small | {"split.folds": 2}, mpp=0.46, rows_are_patients=True
    )
    assert (
        run.metrics["audit"]["colour"]["flagged"]
        and "Mean colour alone predicts" in run.report.read_text()
    )


@pytest.mark.parametrize(
    "name", ["qupath/qupath-polygon.json", "asap/asap-polygon.xml", "aperio/*.xml"]
)
def test_real_annotation_exports_enclose_an_area(data, name):
    from lymph_tf.slides.annotations.files import read_drawing

    shapes = read_drawing(next((data / "annotations").glob(name))).shapes
    assert 0 < sum(shape.geometry.area for shape in shapes) < 1e11
