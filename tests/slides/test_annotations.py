import json
import zipfile

import pytest
from helpers import square, tiles_of, tissue, write_geojson, write_tiff

from lymph_tf import InputError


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
