"""A batch grows, and nothing of the user's is lost when a command is repeated."""

import shutil

import pandas as pd
import pytest
from helpers import KINDS, ROOT, write_sheet

import lymph_tf
from lymph_tf import InputError

STORED = ROOT / "tests/fixtures/format_1"


@pytest.fixture
def slides(new, tmp_path):
    """A folder with two of the new slides."""
    (tmp_path / "slides").mkdir()
    for kind in ("follicular", "small-cell"):
        shutil.copy(new / f"{kind}.tif", tmp_path / "slides")
    return tmp_path / "slides"


def page_of(out, case_id):
    (page,) = out.glob(f"report/cases/{case_id}-*.html")
    return page.read_text()


def visible_files(out):
    names = (path.relative_to(out) for path in out.rglob("*") if path.is_file())
    return sorted(name for name in names if name.parts[0] != ".lymph-tf")


def test_a_grown_batch_equals_a_fresh_one_and_only_the_new_slide_is_read(vote_run, slides, new):
    out, empty_cache = slides.parent / "out", slides.parent / "cache"
    lymph_tf.predict(vote_run.model, slides, out)
    shutil.copy(new / "large-cell.tif", slides)
    grown = lymph_tf.predict(vote_run.model, slides, out, cache=empty_cache)
    assert len(list(empty_cache.glob("lymph-tf-features/*"))) == 1

    fresh = lymph_tf.predict(vote_run.model, slides, slides.parent / "fresh")
    assert visible_files(out) == visible_files(fresh.folder)
    for table in fresh.folder.glob("*.csv"):
        assert (out / table.name).read_text() == table.read_text()
    assert grown.report.read_text() == fresh.report.read_text()
    in_order = grown.tiles.sort_values("case_id", kind="stable", ignore_index=True)
    pd.testing.assert_frame_equal(in_order, fresh.tiles)
    sheet = write_sheet(
        slides.parent / "labels.csv", zip(KINDS, KINDS, strict=True), ("case", "label")
    )
    assert lymph_tf.evaluate(out, sheet).metrics == lymph_tf.evaluate(fresh.folder, sheet).metrics


def test_other_inputs_join_the_batch_and_only_overwrite_replaces(vote_run, slides, new, tmp_path):
    out = tmp_path / "out"
    lymph_tf.predict(vote_run.model, slides, out)
    slides.rename(tmp_path / "archived")
    (tmp_path / "day2").mkdir()
    namesake = shutil.copy(new / "large-cell.tif", tmp_path / "day2/follicular.tif")
    with pytest.raises(InputError, match=r"case 'follicular' from other slides.*--overwrite"):
        lymph_tf.predict(vote_run.model, namesake, out)
    with pytest.raises(InputError, match="other settings"):
        lymph_tf.predict(vote_run.model, new / "stroma.tif", out, quick=True)

    sheet = write_sheet(tmp_path / "a.csv", [("P9", namesake)], ("case_id", "path"))
    grown = lymph_tf.predict(vote_run.model, sheet, out)
    assert grown.cases["case_id"].tolist() == ["follicular", "small-cell", "P9"]
    assert set(grown.tiles["case_id"]) == {"follicular", "small-cell", "P9"}
    assert len(list(out.glob("qupath/*"))) == 3

    assert len(lymph_tf.predict(vote_run.model, sheet, out, overwrite=True).cases) == 1
    assert len(list(out.glob("qupath/*"))) == len(list(out.glob("report/cases/*.html"))) == 1


def test_a_deleted_table_is_made_again_for_the_earlier_cases_too(vote_run, slides, new, tmp_path):
    lymph_tf.predict(vote_run.model, slides, tmp_path / "out")
    (tmp_path / "out/tiles.parquet").unlink()
    grown = lymph_tf.predict(vote_run.model, new / "stroma.tif", tmp_path / "out")
    assert set(grown.tiles["case_id"]) == {"follicular", "small-cell", "stroma"}


def test_the_users_column_outlives_a_mended_slide(vote_run, slides, new, tmp_path, caplog):
    out = tmp_path / "out"
    (slides / "late.tif").touch()
    assert lymph_tf.predict(vote_run.model, slides, out).failures
    pd.read_csv(out / "cases.csv").assign(mine="seen").to_csv(out / "cases.csv", index=False)
    edited = (out / "cases.csv").read_text()
    (out / "reviews.sqlite").write_text("mine")

    shutil.copy(new / "large-cell.tif", slides / "late.tif")
    assert not lymph_tf.predict(vote_run.model, slides, out).failures
    (copy,) = (path for path in (out / "kept").rglob("*") if path.is_file())
    assert copy.read_text() == edited and str(copy) in caplog.text
    lymph_tf.predict(vote_run.model, new / "stroma.tif", out, overwrite=True)
    assert copy.read_text() == edited and (out / "reviews.sqlite").read_text() == "mine"


def test_a_batch_of_version_0_1_0_grows(new, tmp_path):
    out = shutil.copytree(STORED / "batch", tmp_path / "out")
    before = (out / "cases.csv").read_text()
    with pytest.raises(InputError, match="all of their cases"):
        lymph_tf.predict(STORED / "model", new / "stroma.tif", out)
    inputs = [STORED / "synthetic.png", STORED / "large-cell.tif", new / "stroma.tif"]
    with pytest.raises(InputError, match="same model"):
        lymph_tf.predict(STORED / "attention/model", inputs, out, mpp=0.5)
    cases = lymph_tf.predict(STORED / "model", inputs, out, mpp=0.5).cases
    assert cases["case_id"].tolist() == ["synthetic", "large-cell", "stroma"]
    assert [path.read_text() for path in out.glob("kept/*/cases.csv")] == [before]


def test_explain_adds_cases_by_id_or_slide_and_leaves_with_the_slide(vote_run, slides, new, caplog):
    out = slides.parent / "out"
    rows = [("P1", "follicular.tif"), ("P2", "small-cell.tif")]
    sheet = write_sheet(slides / "a.csv", rows, ("case_id", "path"))
    lymph_tf.predict(vote_run.model, sheet, out)

    def explain(what):
        return lymph_tf.explain(vote_run.model, what, out, method="occlusion", tiles=1)

    explain("P1")
    both = explain(slides / "small-cell.tif")
    assert both.tiles["case_id"].tolist() == ["P1", "P2"]
    assert both.report.read_text().count("<section") == 2
    assert "Occlusion for follicular" in page_of(out, "P1")
    with pytest.raises(InputError, match="no case of that id"):
        explain("P3")

    shutil.copy(new / "large-cell.tif", slides / "follicular.tif")
    lymph_tf.predict(vote_run.model, sheet, out, overwrite=True)
    assert "Occlusion for" not in page_of(out, "P1") and "case 'P1'" in caplog.text
    assert "Occlusion for small-cell" in page_of(out, "P2")
    explain("P1")
    assert "Occlusion for large-cell" in page_of(out, "P1")
    assert not (out / "kept").exists()


def test_tile_grows_too(slides, new, tmp_path):
    small = {"tile.mpp": 0.5, "tile.size": 64}
    lymph_tf.tile(slides, tmp_path / "out", set=small)
    grown = lymph_tf.tile(new / "stroma.tif", tmp_path / "out", set=small)
    assert len(grown.table("counts")) == len(list(grown.folder.glob("previews/*"))) == 3
    assert len(grown.tiles) == grown.cases["n_tiles"].sum()


def test_a_table_and_a_folder_give_columns_and_a_report_without_paths(vote_run, slides, tmp_path):
    (slides / "follicular.tif").rename(slides / "S24-1_A1.tif")
    (slides / "small-cell.tif").rename(slides / "S24-12_M\udcfcller.tif")
    (slides / "S24-2.tif").touch()
    (slides / "S24-1_B1.geojson").write_text("{")
    shutil.copy(slides / "S24-1_A1.tif", slides / "S24-1_B1.tif")
    rows = [("S24-1", 61, "alive"), ("S24-12", 47, "=1+1"), ("S24-2", "", ""), ("S24-3", 9, "")]
    table = write_sheet(tmp_path / "clinic.csv", rows, ("Accession", "Age", "status"))
    done = lymph_tf.predict(vote_run.model, table, tmp_path / "out", slides=slides)
    assert done.cases["case_id"].tolist() == ["S24-1", "S24-12", "S24-2"]
    assert done.cases["Age"][:2].tolist() == [61, 47] and done.cases["status"][2] == "failed"
    assert done.cases["sheet_status"][:2].tolist() == ["alive", "'=1+1"]
    assert "S24-3" in done.report.read_text()
    for path in (path for path in done.report.parent.rglob("*") if path.is_file()):
        is_table = path.suffix == ".parquet"
        text = pd.read_parquet(path).to_csv() if is_table else path.read_text(errors="ignore")
        assert str(tmp_path) not in text, path.name
