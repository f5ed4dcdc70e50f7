"""A clinical table, and slides that are found by their names or through a second table."""

import pytest

from lymph_tf import InputError
from lymph_tf.cohort.cases import gather, read_labels
from lymph_tf.cohort.layout import Layout


def match(lab, ids, files, heading="Accession", **options):
    lab.files(*(f"slides/{name}" for name in files))
    table = lab.write("table.csv", f"{heading},label\n" + "".join(f"{id_},FL\n" for id_ in ids))
    lab.read(table, slides=lab.root / "slides", **options)
    return lab.names()


def test_slides_join_the_case_that_they_are_named_after_and_the_rest_are_listed(lab):
    files = ["S24-0012_A1.svs", "S24-0012_B1.svs", "S24-13.svs", "S24-130.svs", "notes.docx"]
    assert match(lab, ["S24-0012", "S24-1", "S24-13"], files) == {
        "S24-0012": ["S24-0012_A1.svs", "S24-0012_B1.svs"],
        "S24-13": ["S24-13.svs"],
    }
    assert not lab.problems
    assert lab.told("no slide was found") == ["S24-1"]
    assert lab.told("match no case") == ["S24-130.svs"]
    assert lab.told("not slides") == ["notes.docx"]
    assert lab.told("matched")[0] == "S24-0012 (S24-0012_A1.svs + S24-0012_B1.svs)"


@pytest.mark.parametrize(
    ("case_id", "file"),
    [
        ("S24-12", "s24_12 HE.ndpi"),
        ("S24/12", "S24-12.ome.tif"),
        ("S24-12", "S24-12A1.svs"),
        ("S24-12", "HE_S24-12_2.svs"),
        ("S24-12", "2024/S24-12/scan.svs"),
        ("S24-12", "S24-12 - 2024-01-05 10.11.12.ndpi"),
        ("TCGA-FF-8041", "1f0e/TCGA-FF-8041-01Z-00-DX1.9a7b-44.svs"),
        ("12", "12-1.svs"),
        ("Müller 3", "Mu\u0308ller_3.h5"),
    ],
)
def test_ways_of_naming_a_slide(lab, case_id, file):
    assert match(lab, [case_id], [file]) == {case_id: [file.rpartition("/")[2]]}
    assert not lab.problems


def test_a_short_id_is_not_a_block_or_a_scan_number(lab):
    assert match(lab, ["1", "2", "A1"], ["1_2.svs", "2_A1.svs"]) == {
        "1": ["1_2.svs"],
        "2": ["2_A1.svs"],
    }


@pytest.mark.parametrize(
    ("ids", "file", "doubt"),
    [
        (["S24-1", "S24-1-2"], "S24-1-2_A.svs", "could belong to 'S24-1' or to 'S24-1-2'"),
        (["S24-1", "S24-2"], "S24-1_S24-2.svs", "could belong"),
        (["S24-1", "S24-2"], "S24-1/S24-2.svs", "could belong"),
        (["12"], "0012_A.svs", "nearly matches '12'"),
        (["24"], "24-0012.svs", "only part of its number"),
    ],
)
def test_a_doubtful_match_is_an_error(lab, ids, file, doubt):
    assert not match(lab, ids, [file])
    assert [doubt in problem for problem in lab.problems] == [True]


def test_a_rule_settles_a_doubt(lab):
    found = match(lab, ["S24-1", "S24-1-2"], ["S24-1-2_A.svs", "S24-1_A.svs"], group_by="prefix")
    assert found == {"S24-1": ["S24-1_A.svs"], "S24-1-2": ["S24-1-2_A.svs"]}


def test_no_match_at_all_shows_both_sides(lab):
    with pytest.raises(InputError, match=r"'P1'.*scan7\.svs"):
        match(lab, ["P1"], ["scan7.svs"])


def test_a_label_or_thumbnail_is_not_a_slide_of_the_case(lab):
    files = ["P1.svs", "P1.jpg", "P1.svs.png", "P1_label.png", "P1_mask.tif"]
    assert match(lab, ["P1"], files) == {"P1": ["P1.svs"]}


def test_a_folder_of_patches_is_one_source(lab):
    assert match(lab, ["P1"], ["P1/a.png", "P1/b.png"]) == {"P1": ["P1"]}


def test_slides_named_after_accessions_stay_with_their_patient(lab):
    lab.files("slides/24-0012.svs", "slides/24-0013.svs", "slides/24-0014.svs")
    table = lab.write(
        "t.csv", "Patient,Lab No,label\n24,24-0012,FL\n24,24-0013,FL\n7,24-0014,MCL\n"
    )
    lab.read(table, slides=lab.root / "slides")
    assert lab.names() == {"24": ["24-0012.svs", "24-0013.svs"], "7": ["24-0014.svs"]}
    assert not lab.problems


def test_two_columns_that_fit_alike_must_be_chosen_between(lab):
    lab.files("slides/1.svs", "slides/2.svs")
    table = lab.write("t.csv", "patient,Block No,label\n1,2,FL\n2,1,MCL\n")
    with pytest.raises(InputError, match="--id-column"):
        lab.read(table, slides=lab.root / "slides")
    cases = lab.read(table, slides=lab.root / "slides", id_column="block no").cases
    assert [(case.sources[0].path.name, case.label) for case in cases] == [
        ("2.svs", "FL"),
        ("1.svs", "MCL"),
    ]


def test_row_numbers_never_outvote_the_ids_in_the_same_names(lab):
    lab.files("slides/1_S24-7.svs", "slides/2_S24-7.svs", "slides/3_S24-8.svs")
    table = lab.write("t.csv", "No,patient,label\n1,S24-7,FL\n2,S24-8,MCL\n3,S24-9,CLL\n")
    with pytest.raises(InputError, match="--id-column"):
        lab.read(table, slides=lab.root / "slides")
    lab.read(table, slides=lab.root / "slides", id_column="patient")
    assert lab.names() == {"S24-7": ["1_S24-7.svs", "2_S24-7.svs"], "S24-8": ["3_S24-8.svs"]}


def test_names_may_hold_both_the_patient_and_the_accession(lab):
    lab.files("slides/P1_S24-1.svs", "slides/P1_S24-2.svs")
    table = lab.write("t.csv", "patient,Lab No,label\nP1,S24-1,FL\nP1,S24-2,FL\n")
    lab.read(table, slides=lab.root / "slides")
    assert lab.names() == {"P1": ["P1_S24-1.svs", "P1_S24-2.svs"]}


def test_one_patient_under_two_accessions_is_refused(lab):
    lab.files("slides/A-1.svs", "slides/A-2.svs")
    table = lab.write("t.csv", "Accession,MRN,label\nA-1,77,FL\nA-2,77,FL\n")
    lab.read(table, slides=lab.root / "slides")
    assert "a split could separate" in lab.problems[0]


def test_the_pair_of_tables_that_stamp_uses(lab):
    lab.files("features/x/a.h5", "features/b.h5", "features/c.h5", "features/z.h5")
    table = lab.write("clini.csv", "PATIENT,isMSIH,Age\nP1,yes,61\nP2,no,47\nP3,no,50\n")
    slides = lab.write("slide.csv", "PATIENT,FILENAME\nP1,a\nP1,b.h5\nP2,c.svs\nP2,d\nP9,z\n")
    cohort = lab.read(
        table, slides=lab.root / "features", slide_table=slides, label_column="ismsih"
    )
    assert lab.names() == {"P1": ["a.h5", "b.h5"], "P2": ["c.h5"]}
    assert [(c.label, c.columns) for c in cohort.cases] == [
        ("yes", {"Age": "61"}),
        ("no", {"Age": "47"}),
    ]
    assert lab.told("no slide was found") == ["P3"]
    assert lab.told("not found") == ["d"]
    assert lab.told("only the slide table") == ["P9"]
    assert not lab.problems


def test_a_name_that_two_files_bear_is_an_error(lab):
    lab.files("slides/x/a.svs", "slides/y/a.svs")
    lab.read(lab.write("t.csv", "case,slide,label\n1,a,FL\n2,y/a,FL\n"), slides=lab.root / "slides")
    assert ["could be x/a.svs or y/a.svs" in problem for problem in lab.problems] == [True]


def test_one_table_serves_prediction_and_scoring(lab):
    lab.files("slides/S-1_A.svs", "slides/S-2_A.svs")
    table = lab.write("t.csv", "Accession,Region,label\nS-1,North,FL\nS-2,South,\n")
    cases = gather(table, Layout(slides=lab.root / "slides")).cases
    assert [(c.id, c.columns) for c in cases] == [
        ("S-1", {"Region": "North"}),
        ("S-2", {"Region": "South"}),
    ]
    assert [(c.id, c.label) for c in read_labels(table, Layout())] == [
        ("S-1", "FL"),
        ("S-2", ""),
    ]


def test_a_table_with_only_its_own_headings_serves_prediction(lab):
    lab.files("slides/LY-1.svs", "slides/LY-2.svs")
    table = lab.write("t.csv", "Lymphoma cases\nStudy No.;Relapse\nLY/1;no\nLY/2;yes\n")
    cases = gather(table, Layout(slides=lab.root / "slides")).cases
    assert [(c.id, c.columns["Relapse"]) for c in cases] == [("LY/1", "no"), ("LY/2", "yes")]
