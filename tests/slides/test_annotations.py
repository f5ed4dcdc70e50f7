import gzip
import json
import zipfile

import cv2
import pytest
from helpers import square, tiles_of, tissue, write_geojson, write_tiff

from lymph_tf import InputError
from lymph_tf.slides.annotations import holds_annotations


@pytest.fixture
def slide(tmp_path):
    return write_tiff(tmp_path / "slide.tif", tissue())


def corners(slide, regions, overrides=(), **options):
    return {(b.x // 64, b.y // 64) for b in tiles_of(slide, overrides, regions=regions, **options)}


def test_tiles_stay_inside_the_outline_and_out_of_holes(slide, tmp_path):
    shape = [square(60, 60, 230), square(150, 150, 10)], {}
    expected = {(x, y) for x in (1, 2, 3) for y in (1, 2, 3)} - {(2, 2)}
    path = write_geojson(tmp_path / "a.geojson", shape)
    assert corners(slide, path) == expected
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.geojson", json.dumps(json.loads(path.read_text())["features"]))
    assert corners(slide, tmp_path / "a.zip") == expected


def test_classes_are_included_and_excluded(slide, tmp_path):
    path = write_geojson(
        tmp_path / "a.geojson",
        ([square(0, 0, 128)], {"classification": {"name": "Tumor"}}),
        ([square(256, 0, 64)], {"classification": "Stroma"}),
        ([square(0, 0, 20)], {"classification": {"names": ["Ignore*"]}}),
    )
    assert corners(slide, path) == {(1, 0), (0, 1), (1, 1), (4, 0)}
    assert corners(slide, path, {"tile.include": "stroma"}) == {(4, 0)}
    assert corners(slide, path, {"tile.exclude": "tumor, ignore*"}) == {(4, 0)}


def test_a_core_is_found_by_name_and_a_wrong_name_is_an_error(slide, tmp_path):
    cores = [
        ([square(128 * n, 0, 64)], {"objectType": "tmaCore", "name": f"A-{n}"}) for n in (1, 2)
    ]
    path = write_geojson(tmp_path / "a.geojson", *cores)
    assert corners(slide, path, region="A-2") == {(4, 0)}
    with pytest.raises(InputError, match=r"no region named 'B-1'.*A-1, A-2"):
        corners(slide, path, region="B-1")


def test_asap_and_aperio_xml(slide, tmp_path):
    def points(tag, *box):
        return "".join(f'<{tag} X="{x},0" Y="{y}"/>' for x, y in square(*box))

    (asap := tmp_path / "asap.xml").write_text(
        f'<ASAP_Annotations><Annotation Type="Polygon">{points("Coordinate", 64, 128, 64)}'
        "</Annotation></ASAP_Annotations>"
    )
    (aperio := tmp_path / "aperio.xml").write_text(
        f"<Annotations><Annotation><Region>{points('Vertex', 0, 0, 128)}</Region>"
        f'<Region NegativeROA="1">{points("Vertex", 70, 70, 9)}</Region></Annotation></Annotations>'
    )
    assert corners(slide, asap) == {(1, 2)}
    assert corners(slide, aperio) == {(0, 0), (1, 0), (0, 1)}


def test_a_damaged_file_is_named(slide, tmp_path):
    (path := tmp_path / "a.geojson").write_text('{"features": [')
    with pytest.raises(InputError, match=r"a\.geojson cannot be read.*Export"):
        corners(slide, path)


def vertices(tag, *box):
    return "".join(f'<{tag} X="{x}" Y="{y}"/>' for x, y in square(*box))


def test_a_negative_region_cuts_only_its_own_layer_and_spares_an_island(slide, tmp_path):
    def region(negative, *box):
        return f'<Region NegativeROA="{negative}">{vertices("Vertex", *box)}</Region>'

    first = region(0, 0, 0, 256) + region(1, 0, 60, 196) + region(0, 64, 64, 64)
    (path := tmp_path / "a.xml").write_text(
        f"<Annotations><Annotation>{first}</Annotation>"
        f"<Annotation>{region(0, 0, 192, 64)}</Annotation></Annotations>"
    )
    assert corners(slide, path) == {(1, 1), (0, 3)}


@pytest.mark.parametrize("group", ["Exclusion", "_2", "vessels"])
def test_camelyon_exclusions_are_holes(slide, tmp_path, group):
    def polygon(group, *box):
        points = vertices("Coordinate", *box)
        return f'<Annotation Type="Polygon" PartOfGroup="{group}">{points}</Annotation>'

    (path := tmp_path / "a.xml").write_text(
        f"<ASAP_Annotations>{polygon('Tumor', 0, 0, 128)}{polygon(group, 64, 64, 200)}"
        '<Group Name="vessels" PartOfGroup="Exclusion"/></ASAP_Annotations>'
    )
    assert corners(slide, path) == {(0, 0), (1, 0), (0, 1)}


def test_tiles_and_missing_cores_are_not_area(slide, tmp_path):
    tumour = {"classification": {"name": "Tumor"}}
    tile = [square(0, 0, 512)], tumour | {"objectType": "tile"}
    lost = [square(128, 0, 64)], {"objectType": "tmaCore", "name": "A-2", "isMissing": True}
    path = write_geojson(tmp_path / "a.geojson", ([square(0, 0, 64)], tumour), tile, lost)
    assert corners(slide, path) == corners(slide, path, {"tile.include": "Tumor"}) == {(0, 0)}
    with pytest.raises(InputError, match="'A-2' as missing"):
        corners(slide, path, region="A-2")
    with pytest.raises(InputError, match="tiles and detections do not count"):
        corners(slide, write_geojson(tmp_path / "b.geojson", tile))


def test_a_closed_line_is_an_outline_and_an_open_one_is_told_of(slide, tmp_path, caplog):
    lines = [square(0, 0, 64), square(128, 0, 64)[:-1]]
    features = [{"geometry": {"type": "LineString", "coordinates": line}} for line in lines]
    (path := tmp_path / "a.geojson.gz").write_bytes(gzip.compress(json.dumps(features).encode()))
    assert corners(slide, path) == {(0, 0)}
    assert "a.geojson.gz has open lines (1)" in caplog.text


def test_an_outline_that_holds_no_tile_says_so(slide, tmp_path, caplog):
    assert not corners(slide, write_geojson(tmp_path / "a.geojson", ([square(9, 9, 50)], {})))
    assert "none fits wholly inside its annotations" in caplog.text


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), 1e300])
def test_coordinates_must_be_numbers(slide, tmp_path, bad):
    ring = [[0, 0], [200, 0], [200, bad], [0, 200], [0, 0]]
    with pytest.raises(InputError, match=r"a\.geojson cannot be read \(a coordinate is not"):
        corners(slide, write_geojson(tmp_path / "a.geojson", ([ring], {})))


def test_ndpa_is_measured_in_nanometres_from_the_centre_of_the_glass(slide, tmp_path):
    options = [cv2.IMWRITE_JPEG_RST_INTERVAL, 16]
    options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    for name, step in (("scan", 1), ("map", 2)):
        cv2.imwrite(str(tmp_path / f"{name}.jpg"), tissue()[::step, ::step, ::-1], options)
    (scan := tmp_path / "a.vms").write_text(
        "[Virtual Microscope Specimen]\nNoLayers=1\nNoJpegColumns=1\nNoJpegRows=1\n"
        "ImageFile=scan.jpg\nMapFile=map.jpg\nPhysicalWidth=384000\nPhysicalHeight=256000\n"
        "XOffsetFromSlideCentre=5000000\nYOffsetFromSlideCentre=-2000000\n"
    )

    def position(x, y):
        return f"<x>{5000000 + (x - 384) * 500}</x><y>{-2000000 + (y - 256) * 500}</y>"

    points = "".join(f"<point>{position(*point)}</point>" for point in square(60, 124, 72)[:-1])
    (path := tmp_path / "a.vms.ndpa").write_text(
        '<annotations><ndpviewstate><title>node</title><annotation type="freehand">'
        f"<closed>1</closed><pointlist>{points}</pointlist></annotation></ndpviewstate>"
        f'<ndpviewstate><annotation type="circle">{position(608, 96)}<radius>25000</radius>'
        "</annotation></ndpviewstate></annotations>"
    )
    assert corners(scan, path) == {(1, 2), (9, 1)}
    assert corners(scan, path, region="node") == {(1, 2)}
    with pytest.raises(InputError, match="Give the NDPI file"):
        corners(slide, path)


@pytest.mark.parametrize(
    ("name", "text", "holds"),
    [
        ("a.xml", "<ScanInfo><Operator/></ScanInfo>", False),
        ("a.xml", "<Annotations><Annotation/></Annotations>", False),
        ("a.json", '{"scanner": "x"}', False),
        ("a.geojson", '{"type": "Point", "coordinates": [1, 2]}', False),
        ("a.geojson", '{"type": "LineString", "coordinates": [[1, 2], [3, 4]]}', True),
        ("a.geojson", json.dumps({"type": "Polygon", "coordinates": [square(0, 0, 9)]}), True),
        ("a.geojson", '{"features": [', True),
    ],
)
def test_which_files_beside_a_slide_are_its_annotations(tmp_path, name, text, holds):
    (tmp_path / name).write_text(text)
    assert holds_annotations(tmp_path / name) == holds
