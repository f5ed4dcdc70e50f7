"""Folders as sheets, ids from file names, and the files that lie beside a slide."""

import os

import pydicom
import pytest
from helpers import square, write_geojson

from lymph_tf import InputError
from lymph_tf.cohort.cases import gather
from lymph_tf.cohort.layout import Layout


def ids(inputs, **options):
    return [case.id for case in gather(inputs, Layout(**options)).cases]


def test_class_folders_wait_until_the_user_says_what_a_patient_is(lab):
    lab.files("FL/P1_A.svs", "FL/P1_B.svs", "MCL/P2_A.svs", "loose.svs")
    with pytest.raises(InputError, match=r"--rows-are-patients.*--group-by"):
        lab.read(lab.root)
    cases = lab.read(lab.root, rows_are_patients=True).cases
    assert [(c.id, c.label) for c in cases] == [("P1_A", "FL"), ("P1_B", "FL"), ("P2_A", "MCL")]
    assert lab.told("no class's folder") == ["loose.svs"]
    for rule in ("prefix", r"P\d+", r"(\w+)_[AB]"):
        lab.read(lab.root, group_by=rule)
        assert lab.names() == {"P1": ["P1_A.svs", "P1_B.svs"], "P2": ["P2_A.svs"]}
        assert ids(lab.root / "FL", group_by=rule) == ["P1"]


def test_a_patients_own_folder_is_never_taken_apart(lab):
    lab.files("FL/1/a.svs", "FL/1/HE/b.svs", "FL/2/a.png", "FL/2/b.png", "MCL/1/a.svs")
    lab.read(lab.root, rows_are_patients=True)
    assert lab.names() == {"FL/1": ["a.svs", "b.svs"], "2": ["2"], "MCL/1": ["a.svs"]}
    lab.read(lab.root, group_by="folder")
    assert "more than one label" in lab.problems[0]


@pytest.mark.parametrize("rule", ["patient", "P(\\d"])
def test_a_rule_that_does_not_fit_lists_the_choices(lab, rule):
    lab.files("P1.svs")
    with pytest.raises(InputError, match="Give file"):
        ids(lab.root, group_by=rule)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["case.1.a.svs", "twin.svs", "twin.tif"], ["case.1.a", "twin.svs", "twin.tif"]),
        (["P1/HE/scan.tif", "P2/HE/scan.tif"], ["P1/HE/scan.tif", "P2/HE/scan.tif"]),
        (["a b.svs", "a_b.svs"], ["a b.svs (1)", "a_b.svs (2)"]),
        (["B.ome.tif"], ["B"]),
        (
            [os.fsdecode(b"M\xf6ller.svs"), os.fsdecode(b"M\xfcller.svs")],
            [r"M\xf6ller", r"M\xfcller"],
        ),
    ],
)
def test_ids_from_file_names_are_short_and_distinct(lab, files, expected):
    lab.files(*files)
    assert ids(lab.root) == expected


def test_a_sheet_may_leave_out_the_extension(lab):
    lab.files("B.ome.tif", "C.mrxs", "C/Data0000.dat", "D.1.SVS", "E.svs", "E.ndpi")
    lab.read(lab.write("a.csv", "patient,slide,label\n1,B,x\n2,C,x\n3,D.1,x\n4,B.ome,x\n"))
    assert lab.names() == {
        "1": ["B.ome.tif"],
        "2": ["C.mrxs"],
        "3": ["D.1.SVS"],
        "4": ["B.ome.tif"],
    }
    lab.read(lab.write("a.csv", "patient,slide,label\n1,E,x\n"))
    assert "E.ndpi or E.svs" in lab.problems[0]


def test_an_annotation_file_beside_its_slide_is_used_and_named(lab):
    lab.files("a.svs", "b.ome.tif", "c.svs", "d.svs")
    for name in ("a.geojson", "b.ome.tif.geojson"):
        write_geojson(lab.root / name, ([square(0, 0, 9)], {}))
    lab.write("c.xml", "<ScanInfo><Objective>20</Objective></ScanInfo>")
    cohort = gather(lab.root, Layout())
    regions = [case.sources[0].regions for case in cohort.cases]
    assert regions == [lab.root / "a.geojson", lab.root / "b.ome.tif.geojson", None, None]
    assert lab.told("Annotation files", cohort) == ["a.geojson", "b.ome.tif.geojson"]
    assert lab.told("not slides", cohort) == ["c.xml"]


def test_the_regions_column_outranks_the_file_beside(lab):
    lab.files("a.svs")
    write_geojson(lab.root / "a.geojson", ([square(0, 0, 9)], {}))
    sheet = lab.write("a.csv", "case,path,regions\n1,a.svs,\n2,a.svs,x.geojson\n3,a.svs,none\n")
    regions = [case.sources[0].regions for case in gather(sheet, Layout()).cases]
    assert regions == [lab.root / "a.geojson", lab.root / "x.geojson", None]


def test_two_annotation_files_fail_their_own_slide_alone(lab):
    lab.files("a.svs", "b.svs")
    for name in ("a.geojson", "a.svs.geojson"):
        write_geojson(lab.root / name, ([square(0, 0, 9)], {}))
    cohort = gather(lab.root, Layout())
    assert [source.path.name for source in cohort.faults] == ["a.svs"] and len(cohort.cases) == 2


def test_a_feature_file_may_name_the_slide_that_it_was_made_from(lab):
    sheet = lab.write("a.csv", "case,path,slide\n1,a.h5,s/a.svs\n2,b.svs,B1\n")
    pictures = [case.sources[0].slide for case in gather(sheet, Layout()).cases]
    assert pictures == [lab.root / "s/a.svs", None]


def test_the_files_of_one_dicom_series_are_one_source(lab):
    for name, series in (("a", "1.2.3"), ("b", "1.2.3"), ("c", "1.2.3"), ("d", "1.2.4")):
        file = pydicom.Dataset()
        file.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
        file.SOPInstanceUID, file.SeriesInstanceUID = f"1.9.{ord(name)}", series
        file.save_as(lab.root / f"{name}.dcm", implicit_vr=True, enforce_file_format=True)
    lab.read(lab.write("a.csv", "case,path,label\n" + "".join(f"1,{n}.dcm,FL\n" for n in "abcd")))
    assert lab.names() == {"1": ["a.dcm", "d.dcm"]}
    assert ids(lab.write("a.csv", "path\na.dcm\nb.dcm\nc.dcm\n")) == ["a"]
