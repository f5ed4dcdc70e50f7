"""Seeded property tests of the sheet reader and of matching. FUZZ_EXAMPLES runs them longer."""

import csv
import io
from contextlib import suppress
from pathlib import Path

import openpyxl
from hypothesis import given
from hypothesis import strategies as st
from properties import seeded

from lymph_tf import InputError
from lymph_tf.cohort.cases import gather
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.matching import match_files
from lymph_tf.cohort.naming import name_sources
from lymph_tf.cohort.spelling import fold_text
from lymph_tf.slides.source import Source

HEADINGS = ["case_id", "path", "label", "mpp", "regions", "region", "site", "split", "ID", "x", ""]
CELLS = st.sampled_from(["a", "a.svs", "1", "", "/", "..", "~x", "-", "+", "nan", "x" * 300])
NAMES = st.text("aAB12_- .é", min_size=1, max_size=6).filter(lambda name: name.strip("."))


def as_csv(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@seeded
@given(
    st.lists(st.text('ab7,;|"é ', min_size=1).map(lambda t: f"P{t}."), min_size=1, unique=True),
    st.sampled_from(",;\t|"),
)
def test_ids_come_back_as_they_were_written(lab, ids, separator):
    rows = [["case_id", "path"], *([case_id, f"{n}.svs"] for n, case_id in enumerate(ids))]
    cohort = gather(lab.write("a.csv", as_csv(rows, separator)), Layout())
    assert lab.names(cohort) == {case_id: [f"{n}.svs"] for n, case_id in enumerate(ids)}


@seeded
@given(
    st.lists(st.sampled_from(HEADINGS), max_size=5, unique=True),
    st.lists(st.lists(CELLS | st.text(max_size=5), max_size=7), max_size=4),
    st.booleans(),
)
def test_any_table_gives_cases_or_a_message(lab, headings, rows, apart):
    lab.files("slides/a.svs", "slides/1_a.svs")
    sheet = lab.write("a.csv", as_csv([["path", "label"][apart:] + headings, *rows]))
    with suppress(InputError):
        cases = lab.read(sheet, slides=lab.root / "slides" if apart else None).cases
        assert all(case.id and case.label and case.sources for case in cases)
        assert len({case.id for case in cases}) == len(cases)


def workbook():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["case_id", "path"])
    book.active.append([7, "a.svs"])
    book.save(saved)
    return saved.getvalue()


SAVED = {"a.xlsx": workbook(), "a.csv": b'case_id,path\n7,"a.svs"\n'}


@seeded
@given(
    st.sampled_from(sorted(SAVED)),
    st.lists(st.tuples(st.integers(0, 9999), st.integers(0, 255)), max_size=4),
)
def test_a_damaged_file_gives_cases_or_a_message_that_names_it(lab, name, changes):
    damaged = bytearray(SAVED[name])
    for place, value in changes:
        damaged[place % len(damaged)] = value
    (lab.root / name).write_bytes(damaged)
    try:
        assert gather(lab.root / name, Layout()).cases
    except InputError as error:
        assert name in str(error)


@seeded
@given(
    st.lists(st.tuples(st.integers(1, 130), st.sampled_from(["", "_A1", " HE", "B2", "-2"]))),
    st.sets(st.integers(1, 130)),
)
def test_a_case_takes_all_of_its_own_slides_and_no_other(slides, listed):
    owner = {Path(f"S24-{number}{block}.svs"): number for number, block in slides}
    matches = match_files((f"S24-{number}" for number in listed), list(owner))
    found = {file: id_ for id_, files in matches.files_by_id.items() for file in files}
    assert found == {file: f"S24-{number}" for file, number in owner.items() if number in listed}
    assert not matches.doubts


@seeded
@given(st.lists(NAMES), st.sets(NAMES))
def test_every_file_is_matched_doubted_or_left_whatever_the_order(ids, names):
    files = [Path(f"{name}.svs") for name in sorted(names)]
    matches = match_files(ids, files)
    matched = [file for own in matches.files_by_id.values() for file in own]
    assert sorted([*matched, *matches.doubts, *matches.unmatched]) == sorted(files)
    assert match_files(reversed(ids), files) == matches


@seeded
@given(st.lists(st.lists(NAMES, min_size=1, max_size=3)), st.lists(NAMES))
def test_names_are_distinct_and_never_absolute(paths, taken):
    sources = [Source(Path("/", *parts[:-1], f"{parts[-1]}.svs")) for parts in paths]
    names = name_sources(sources, taken)
    keys = {fold_text(name) for name in names.values()}
    assert len(keys) == len(set(sources)) and keys.isdisjoint(map(fold_text, taken))
    assert not any(name.startswith("/") for name in names.values())
