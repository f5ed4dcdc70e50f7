"""A row that cannot be reached fails alone, and a case with no tiles says why."""

import errno
import os

import numpy as np
import pytest
from helpers import tissue, write_sheet, write_tiff

import lymph_tf


def tile(inputs, out, size=64):
    scale = {"tile.mpp": 0.5, "tile.size": size}
    return lymph_tf.tile(inputs, out, set=scale, workers=1).cases.set_index("case_id")


@pytest.mark.parametrize("size", [64, "auto"])
def test_a_path_that_the_system_refuses_fails_only_its_row(tmp_path, size):
    write_tiff(tmp_path / "a.tif", tissue()[:256, :256])
    rows = [("good", "a.tif"), ("bad", "x" * 300 + ".tif")]
    sheet = write_sheet(tmp_path / "cases.csv", rows, ("case_id", "path"))
    cases = tile(sheet, tmp_path / "out", size)
    assert cases.status.to_dict() == {"good": "tiled", "bad": "failed"}
    assert os.strerror(errno.ENAMETOOLONG) in cases.reason["bad"]


def test_a_subfolder_that_cannot_be_opened_is_a_failed_row(tmp_path, monkeypatch):
    (locked := tmp_path / "slides/locked").mkdir(parents=True)
    write_tiff(tmp_path / "slides/a.tif", tissue()[:128, :128])
    scandir = os.scandir

    def refusing(path):  # permissions do not stop root, who may run the tests
        if path == str(locked):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    cases = tile(locked.parent, tmp_path / "out")
    assert cases.status.to_dict() == {"a": "tiled", "locked": "failed"}

    monkeypatch.undo()
    write_tiff(locked / "b.tif", tissue()[:128, :192])
    assert tile(locked.parent, tmp_path / "out").status.to_dict() == {"a": "tiled", "b": "tiled"}


def test_a_broken_link_among_the_inputs_fails_only_its_row(tmp_path):
    write_tiff(tmp_path / "a.tif", tissue()[:128, :128])
    (tmp_path / "b.tif").symlink_to("gone.tif")
    cases = tile(sorted(tmp_path.glob("*.tif")), tmp_path / "out")
    assert cases.status.to_dict() == {"a": "tiled", "b": "failed"}


@pytest.mark.parametrize(("side", "why"), [(128, "no tissue"), (40, "smaller than one tile")])
def test_a_case_with_no_tiles_has_its_reason_in_the_table(tmp_path, side, why):
    slide = write_tiff(tmp_path / "glass.tif", np.full((side, side, 3), 243, np.uint8))
    assert why in tile(slide, tmp_path / "out").reason["glass"]
