"""A large slide is known without being read whole, and never answers for other pixels."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from helpers import ROOT, tissue, write_sheet

import lymph_tf
from lymph_tf.cohort.cases import Case
from lymph_tf.extraction import large_slides
from lymph_tf.extraction.copies import find_copies
from lymph_tf.extraction.fingerprints import content_of, hash_whole, take_fingerprints
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.seen_cases import CaseMarks, SeenCases, load_seen_cases
from lymph_tf.settings.schema import TileSettings
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import Cache, hash_file, key_of

MODEL = ROOT / "tests/fixtures/format_1/model"


@pytest.fixture
def slide(tmp_path):
    """Uncompressed, so that an edit keeps its size, and padded with a hole until it is large."""
    path = tmp_path / "a.tif"
    resolution = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(path, tissue("small-cell"), tile=(256, 256), **resolution)
    os.truncate(path, 8 * large_slides.LARGE)
    return path


def edit_unseen(path):
    """Change tissue where the mark does not look, and put the modification time back."""
    before, cache = path.stat(), Cache(path.parent / "unused")
    mark = content_of(path, cache)
    with tifffile.TiffFile(path) as tiff:
        offsets = tiff.pages[0].dataoffsets
    with path.open("r+b") as file:
        for offset in offsets[1:]:
            file.seek(offset)
            file.write(np.ascontiguousarray(tissue("large-cell")[128:384, 128:384]).tobytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert content_of(path, cache) == mark and path.stat().st_size == before.st_size


@pytest.fixture
def predict(tmp_path, caplog):
    """Gives a slide's probability, and whether any of its tiles were embedded for it."""
    caplog.set_level("INFO", "lymph_tf")

    def run(path, quick=False, cache="cache"):
        caplog.clear()
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        cases = lymph_tf.predict(MODEL, path, out, quick=quick, cache=tmp_path / cache).cases
        embedded = "Embedding" in caplog.text or "Drawing" in caplog.text
        return cases["p_small-cell"][0], embedded

    return run


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("name", ["a.tif", "renamed.tif"])
def test_an_edit_that_hides_from_the_mark_is_never_answered_from_the_cache(
    slide, predict, name, quick
):
    before, _ = predict(slide, quick)
    edit_unseen(slide)
    edited = slide.rename(slide.with_name(name))
    after, _ = predict(edited, quick)
    assert after == predict(edited, quick, cache="empty")[0] != before


@pytest.mark.parametrize("quick", [False, True])
def test_a_slide_is_not_embedded_again_for_being_moved_or_touched(slide, predict, quick):
    answer, _ = predict(slide, quick)
    renamed = slide.rename(slide.with_name("renamed.tif"))
    assert predict(renamed, quick) == (answer, False)
    os.utime(renamed)
    assert predict(renamed, quick) == (answer, False)
    elsewhere = shutil.copy(renamed, slide.with_name("on another disk.tif"))
    renamed.unlink()
    assert predict(elsewhere, quick) == (answer, False)


def test_two_slides_with_one_mark_are_neither_mixed_up_nor_taken_for_copies(slide, tmp_path):
    other = shutil.copy(slide, tmp_path / "b.tif")
    cases = [Case(path.stem, (Source(path),)) for path in (slide, other)]
    cache = Cache(tmp_path / "cache")
    assert "is identical to" in find_copies(cases, TileSettings(), cache)[0]
    edit_unseen(other)
    assert not find_copies(cases, TileSettings(), cache)
    sheet = write_sheet(tmp_path / "a.csv", [("a", slide, ""), ("b", other, "")])
    answers = lymph_tf.predict(MODEL, sheet, tmp_path / "out", cache=cache.root).cases
    assert answers["p_small-cell"].nunique() == 2


def test_a_large_slide_is_hashed_whole_only_for_a_model_of_format_1(slide, tmp_path):
    def predicted(name, seen):
        replace(Bundle.load(MODEL), stored_key="").save(tmp_path / name, seen)
        out, cache = tmp_path / f"{name}-out", Cache(tmp_path / f"{name}-cache")
        lymph_tf.predict(tmp_path / name, slide, out, cache=cache.root)
        return json.loads((out / "report/batch.json").read_text())["trained_on"]

    content = key_of(key_of([hash_file(slide)]), (None, None))  # as 0.1.0 hashed a whole slide
    marks = SeenCases().extended([CaseMarks("another id", [content])], "salt").cohorts[0]
    (tmp_path / "stored.json").write_text(json.dumps(marks.masks))
    assert predicted("old", load_seen_cases(tmp_path / "stored.json", "salt")) == {"a": "same file"}
    assert predicted("new", SeenCases((marks,))) == {}


def test_a_large_slide_is_fingerprinted_without_being_hashed_whole(slide, tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr("lymph_tf.store.cache.hash_file", lambda p: hashed.append(p) or "")
    found = take_fingerprints([Case("a", (Source(slide),))], Workspace.of(tmp_path / "cache"))
    assert found[Source(slide)].key and slide not in hashed


def test_the_mark_that_stored_models_and_reviews_carry_does_not_change(tmp_path):
    path = tmp_path / "a.svs"
    path.write_bytes(np.arange(large_slides.LARGE // 4, dtype="<u4").tobytes())
    assert content_of(path, Cache(tmp_path)) == "1cf4ca0b966d87b822030c4f9010fbef"


def test_a_small_slide_keeps_the_hash_that_stored_models_know_it_by(slide, tmp_path):
    os.truncate(slide, large_slides.LARGE - 1)
    cache = Cache(tmp_path / "cache")
    assert content_of(slide, cache) == hash_whole(slide, cache) == key_of([hash_file(slide)])
