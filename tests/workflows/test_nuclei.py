import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import once, run_script, write_sheet, write_tiff

import lymph_tf


def discs(radius, seed, side=256):
    """Synthetic nuclei at 0.25 µm/px, and their labels."""
    labels, random = np.zeros((side, side), np.uint16), np.random.default_rng(seed)
    for number, place in enumerate(np.ndindex(side // 42, side // 42), 1):
        cv2.circle(
            labels,
            (np.multiply(place, 42) + random.integers(19, 24, 2)).tolist(),
            radius,
            number,
            -1,
        )
    pixels = np.where(labels[..., None], (80, 50, 140), (225, 160, 205)) + random.normal(
        0, 8, (side, side, 1)
    )
    return pixels.clip(0, 255).astype(np.uint8), labels


@pytest.fixture(scope="module")
def stardist(shared):
    def make(folder):
        for name in ("images", "labels"):
            (folder / name).mkdir()
        for number in range(8):
            pixels, labels = discs(10 + number % 7, number, 128)
            cv2.imwrite(str(folder / f"images/{number}.png"), pixels[..., ::-1])
            cv2.imwrite(str(folder / f"labels/{number}.png"), labels)
        run_script(
            "train/stardist_model.py",
            folder / "images",
            folder / "labels",
            "--mpp",
            0.25,
            "--epochs",
            3,
            "--steps",
            50,
            "-o",
            folder / "model",
        )

    return once(shared / "stardist", make) / "model"


def test_nuclei_are_measured_compared_and_exported(vote_run, stardist, tmp_path):
    rows = [
        (n, write_tiff(tmp_path / f"{n}.tif", discs(11 + 4 * (n % 2), n)[0], 0.25), "ab"[n % 2])
        for n in range(4)
    ]
    for half in (rows[:2], rows[2:]):  # the second command adds its cases to the comparison
        sheet = write_sheet(tmp_path / "a.csv", half)
        done = lymph_tf.nuclei(vote_run.model, sheet, tmp_path / "out", stardist=stardist, tiles=2)
    area = done.cases.groupby("group")["area_um2"].mean()
    assert area["a"] < area["b"] and done.cases["nuclei_per_tile"].between(8, 10).all()
    assert done.table("tests").set_index("measure").loc["area_um2", "cliffs_delta"] == -1
    assert len(done.table("nuclei")) == done.tiles["nuclei"].sum() and len(done.tiles) == 8
    features = json.loads((done.folder / "qupath/0.geojson").read_text())["features"]
    outlines = [
        f["geometry"]["coordinates"][0]
        for f in features
        if f["properties"]["objectType"] == "detection"
    ]
    x, y = np.mean(outlines, axis=1).astype(int).T
    assert discs(11, 0)[1][y, x].all()


def test_groups_that_the_model_made_get_no_p_values(vote_run, stardist, new, tmp_path):
    slides = [new / "small-cell.tif", new / "large-cell.tif"]
    done = lymph_tf.nuclei(vote_run.model, slides, tmp_path, stardist=stardist, tiles=1)
    tests = done.table("tests")
    assert len(tests) and tests.filter(regex="^[pq]_").isna().all(axis=None)
    assert "No p-values are given" in done.report.read_text()


def test_missing_weights_are_an_error(vote_run, stardist, new, tmp_path):
    (tmp_path / "empty").mkdir()
    shutil.copy(stardist / "config.json", tmp_path / "empty")
    with pytest.raises(lymph_tf.InputError, match="no trained StarDist model"):
        lymph_tf.nuclei(vote_run.model, new, tmp_path / "out", stardist=tmp_path / "empty")
