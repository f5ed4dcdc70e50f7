import openpyxl
import pytest

from lymph_tf import InputError
from lymph_tf.cohort import table
from lymph_tf.cohort.cases import read_labelled
from lymph_tf.cohort.layout import Layout

CLEAN = """case_id,path,label,mpp
007,s/a.svs,FL,0.5
7,s/b.svs,FL,0.5
NA,s/c.svs,CLL,0.25
1e3,s/d.svs,FL,0.5
"""
AS_SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "Our cohort, 2026\n,,,\n" + CLEAN.replace("\n7", "\n\n,,,\n7"),
    "headings": CLEAN.replace("case_id,path,label,mpp", "Case ID,PATH,Label ,MPP"),
    "other tools": CLEAN.replace("case_id,path", "patient,slide"),
    "spaces": CLEAN.replace(",", " , "),
    "Windows paths": CLEAN.replace("/", "\\"),
    "label spelling": CLEAN.replace("d.svs,FL", "d.svs,f l"),
}


def read(path, text=None, **options):
    if text is not None:
        path.write_bytes(text.encode())
    problems = []
    cases = read_labelled(path, Layout(**options), problems).cases
    return [(c.id, c.label, c.sources[0].path, c.sources[0].mpp) for c in cases], problems


def expected(folder):
    rows = zip(("007", "7", "NA", "1e3"), ("FL", "FL", "CLL", "FL"), "abcd", strict=True)
    return [
        (i, label, folder / f"s/{n}.svs", 0.25 if n == "c" else 0.5) for i, label, n in rows
    ], []


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_sheet_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    assert read(tmp_path / "a.csv", AS_SAVED[form]) == expected(tmp_path)


def test_a_workbook_keeps_ids_as_they_are_shown(tmp_path):
    book = openpyxl.Workbook()
    for line in ["Cohort", *CLEAN.splitlines()]:
        book.active.append(line.split(","))
    book.active["A3"] = book.active["A4"] = 7
    book.active["A3"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == expected(tmp_path)


def test_the_label_column_can_be_named(tmp_path):
    with pytest.raises(InputError, match="--label-column"):
        read(tmp_path / "a.csv", CLEAN.replace("label", "Diagnosis"))
    assert read(tmp_path / "a.csv", label_column="diagnosis") == expected(tmp_path)


def test_rows_without_case_ids_must_be_declared_patients(tmp_path):
    assert "--rows-are-patients" in read(tmp_path / "a.csv", "path,label\na.svs,FL\n")[1][0]
    assert not read(tmp_path / "a.csv", rows_are_patients=True)[1]


def test_every_faulty_row_is_reported(tmp_path):
    _, problems = read(
        tmp_path / "a.csv", CLEAN + "7,e.svs,CLL,\n,f.svs,FL,\n9,g.svs,FL,352\nna,h.svs,,\n"
    )
    for cause in ("more than one label", "case id is empty", "plausible", "letter case"):
        assert sum(cause in problem for problem in problems) == 1


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="limit of 3 rows"):
        read(tmp_path / "a.csv", CLEAN)


def labels(lab, cells):
    rows = "".join(f'P{number},{number}.svs,"{cell}"\n' for number, cell in enumerate(cells))
    cases = lab.read(lab.write("a.csv", "case_id,path,label\n" + rows)).cases
    assert not lab.problems
    return [case.label for case in cases]


@pytest.mark.parametrize(
    "mark",
    [
        "",
        "[Not Available]",
        "[Discrepancy]",
        "'--",
        "--",
        "-",
        "–",
        "N/A",
        "#REF!",
        "<NA>",
        ".",
        "Not Applicable",
        "not evaluated",
        "#NV",
        "[ ]",
    ],
)
def test_a_case_without_a_label_is_left_out_and_listed(lab, mark):
    assert labels(lab, ["FL", mark, "MCL"]) == ["FL", "MCL"]
    assert lab.told("no label") == ["P1"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["1.0", "1.0", "1", "0", "0,0"], ["1", "1", "1", "0", "0"]),
        (["1.1", "1.10", "10", "1,000"], ["1.1", "1.10", "10", "1,000"]),
        (["+", "-", "-", "−", "'--"], ["+", "-", "-", "-"]),
        (["'+", "'-"], ["+", "-"]),
        (["2+", "-", "NA"], ["2+", "-"]),
        (["[0-5]", "None"], ["[0-5]", "None"]),
    ],
)
def test_which_labels_are_one_class(lab, cells, classes):
    assert labels(lab, cells) == classes


def test_a_column_with_no_label_at_all_is_an_error(lab):
    with pytest.raises(InputError, match="no case has a label"):
        labels(lab, ["", "NA"])


def test_other_columns_are_carried_but_for_those_that_identify(lab):
    text = """case_id,path,label,Age,Sex,Block,Patient name,DOB
1,a.svs,FL,61,F,B1,Ada,1960-01-01
1,b.svs,FL,,F,A1,Ada,1960-01-01
2,c.svs,FL,[Not Available],M,A1,Bo,1970-01-01
"""
    assert [case.columns for case in lab.read(lab.write("a.csv", text)).cases] == [
        {"Age": "61", "Sex": "F", "Block": "A1 | B1"},
        {"Age": "", "Sex": "M", "Block": "A1"},
    ]
    assert lab.told("identify") == ["Patient name", "DOB"]


def test_a_numbering_column_beside_paths_is_not_taken_for_patients(lab):
    lab.read(lab.write("a.csv", "id,path,label\n1,a.svs,FL\n"))
    assert "--id-column" in lab.problems[0]
