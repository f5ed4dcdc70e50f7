import json
import shutil
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from helpers import (
    KINDS,
    cli,
    square,
    tiles_of,
    tissue,
    write_geojson,
    write_sheet,
    write_tiff,
)

import lymph_tf


@pytest.mark.parametrize("run", ["vote_run", "attention_run"])
def test_like_tissue_is_called_and_other_tissue_is_not(run, request, new, tmp_path):
    found = lymph_tf.predict(request.getfixturevalue(run).model, new, tmp_path)
    cases = found.cases.set_index("case_id")
    assert cases.loc[list(KINDS), "prediction"].tolist() == list(KINDS)
    assert (
        cases.loc["stroma", "status"] == "review"
        and "unfamiliar tissue" in cases.loc["stroma", "reason"]
    )
    assert cases.filter(regex="^p_").sum(axis=1).tolist() == pytest.approx([1] * 4)
    if run == "attention_run":
        assert found.tiles.groupby("case_id")[
            "attention_follicular"
        ].sum().tolist() == pytest.approx([1] * 4)
        assert found.tiles["nuclei"].min() >= 2


def test_bad_slides_fail_alone_and_can_be_mended(vote_run, new, tmp_path):
    slides = shutil.copytree(new, tmp_path / "slides")
    (slides / "empty.svs").touch()
    (slides / "notes.docx").touch()
    write_tiff(slides / "blank.tif", np.full((256, 256, 3), 243, np.uint8))
    write_tiff(slides / "crumb.tif", tissue()[:128, :128])
    done = cli("predict", vote_run.model, slides, "-o", tmp_path / "out")
    assert (
        done.returncode == 3
        and "notes.docx" in done.stderr
        and "empty.svs: it is empty" in done.stderr
    )
    cases = lymph_tf.predict(vote_run.model, slides, tmp_path / "out").cases.set_index("case_id")
    assert len(cases) == 7 and cases.loc["empty", "status"] == "failed"
    assert all("too little tissue" in reason for reason in cases.loc[["blank", "crumb"], "reason"])
    shutil.copy(new / "follicular.tif", slides / "empty.svs")
    assert cli("predict", vote_run.model, slides, "-o", tmp_path / "out").returncode == 0


def test_the_sheets_scale_outranks_the_files_and_the_option_does_not(vote_run, tmp_path, caplog):
    path = write_tiff(tmp_path / "a.tif", tissue())
    by_option = lymph_tf.predict(vote_run.model, path, tmp_path / "one", mpp=0.25)
    sheet = write_sheet(tmp_path / "a.csv", [("a", path, 0.25)], ("case_id", "path", "mpp"))
    by_sheet = lymph_tf.predict(vote_run.model, sheet, tmp_path / "two")
    assert (by_option.tiles["width"][0], by_sheet.tiles["width"][0]) == (64, 128)
    assert "used the file's own 0.5" in caplog.text


def test_a_changed_slide_or_annotation_is_read_again(vote_run, tmp_path):
    sheet = write_sheet(
        tmp_path / "a.csv", [("a", "a.tif", "a.geojson")], ("case_id", "path", "regions")
    )
    seen = []
    for kind, side in (("small-cell", 256), ("large-cell", 256), ("large-cell", 320)):
        write_tiff(tmp_path / "a.tif", tissue(kind))
        write_geojson(tmp_path / "a.geojson", ([square(0, 0, side)], {}))
        cases = lymph_tf.predict(vote_run.model, sheet, tmp_path / "out", overwrite=True).cases
        seen.append((cases.filter(regex="^p_").idxmax(axis=1)[0][2:], cases["n_tiles"][0]))
    assert seen == [("small-cell", 16), ("large-cell", 16), ("large-cell", 25)]


def test_predict_check_and_evaluate_never_load_tensorflow(vote_run, sheet, small, tmp_path):
    for name in ("tensorflow", "keras"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('loaded')")
    script = (
        f"import lymph_tf as l; l.check({str(sheet)!r}, set={small!r}); "
        f"assert not l.predict({str(vote_run.model)!r}, {str(sheet)!r}, 'out', "
        "cache='c', device='cpu').failures; "
        f"l.evaluate('out', {str(sheet)!r})"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert len(metrics["trained_on"]) == 15 and "trained on 15" in metrics["warnings"][0]
    assert not any(b"follicular1" in path.read_bytes() for path in vote_run.model.iterdir())


def test_evaluate_separates_seen_cases_and_lists_what_it_cannot_score(
    vote_run, sheet, new, tmp_path
):
    rows = [(k, new / f"{k}.tif", k.upper()) for k in KINDS] + [
        ("renamed", sheet.with_name("follicular1.tif"), "large-cell")
    ]
    lymph_tf.predict(
        vote_run.model, table := write_sheet(tmp_path / "a.csv", rows), tmp_path / "out"
    )
    metrics = lymph_tf.evaluate(
        tmp_path / "out", write_sheet(table, [*rows, ("absent", "x", KINDS[0])])
    ).metrics
    assert (
        metrics["trained_on"] == {"renamed": "same file"} and "absent" in metrics["not_scored"][0]
    )
    assert (
        metrics["case"]["all"]["accuracy"]["value"],
        metrics["unseen"]["all"]["accuracy"]["value"],
    ) == (0.75, 1)


def test_quick_reads_few_tiles_for_the_same_answer(vote_run, attention_run, tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.tile(tissue("large-cell"), (3, 3, 1)))
    full, quick = (
        lymph_tf.predict(vote_run.model, path, tmp_path / str(q), quick=q) for q in (False, True)
    )
    assert quick.cases["prediction"][0] == full.cases["prediction"][0] == "large-cell"
    assert (
        len(quick.tiles)
        == quick.cases["n_tiles"][0]
        == 864 - quick.cases["n_tiles_unread"][0]
        < 200
    )
    both = quick.tiles.merge(full.tiles, on=["x", "y"])
    assert both["p_follicular_x"].tolist() == pytest.approx(
        both["p_follicular_y"].tolist(), abs=1e-4
    )
    with pytest.raises(lymph_tf.InputError, match="one unread tile"):
        lymph_tf.predict(attention_run.model, path, tmp_path / "refused", quick=True)


def test_geojson_returns_to_the_same_pixels_on_a_slide_with_bounds(vote_run, tmp_path):
    pixels, path = tissue(), tmp_path / "sparse.tif"
    blocks = (
        zlib.compress(pixels[y : y + 64, x : x + 64].tobytes()) if x >= 128 and y >= 192 else b""
        for y in range(0, 512, 64)
        for x in range(0, 768, 64)
    )
    write_tiff(
        path, blocks, shape=pixels.shape, dtype="u1", compression="zlib", description="JANE-DOE"
    )
    found = lymph_tf.predict(vote_run.model, path, tmp_path / "out")
    exported = json.loads((tmp_path / "out/qupath/sparse.geojson").read_text())["features"]
    assert exported[0]["geometry"]["coordinates"] == [square(0, 0, 64)]
    assert exported[0]["properties"]["classification"]["color"]
    # As if a pathologist had drawn round each of those tiles in QuPath.
    drawn = write_geojson(
        tmp_path / "drawn.geojson", *((t["geometry"]["coordinates"], {}) for t in exported)
    )
    places = list(zip(found.tiles["x"], found.tiles["y"], strict=True))
    assert [box[:2] for box in tiles_of(path, regions=drawn)] == places
    assert "JANE-DOE" in tifffile.TiffFile(path).pages[0].description
    assert not any(
        b"JANE" in file.read_bytes() for file in found.folder.rglob("*") if file.is_file()
    )
