"""Whatever happens to a file's bytes, it is read or refused with a `SlideError`.

For a longer run: LYMPH_TF_TRIALS=2000 pytest tests/slides/test_damage.py
"""

import gzip
import json
import os
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import tifffile
from helpers import square, tissue, write_geojson, write_tiff
from PIL import Image

from lymph_tf.errors import SlideError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.source import Source, measure
from lymph_tf.slides.tiles.tiler import Tiler

TRIALS = int(os.environ.get("LYMPH_TF_TRIALS", 40))
SETTINGS = SettledTiles(mpp=0.5, size=64)
ODD_VALUES = [b"NaN", b"-1", b"1e308", b"0", b"null", b"[]", b"{}", b'"x"', b"", b"true", b"9" * 30]
pytestmark = pytest.mark.filterwarnings("ignore")  # libraries remark on the damage


def small():
    return tissue()[:64, :128]


def scenes(path):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for pixels in (small(), small()[:, :64]):
            facts = {"PhysicalSizeX": 0.5, "SignificantBits": 12}
            tiff.write(pixels * np.uint16(16), tile=(64, 64), compression="zlib", metadata=facts)


def aperio(path):
    layout = {"compression": "jpeg", "description": "Aperio Image Library\n128x64|MPP = 0.5"}
    write_tiff(path, small(), None, **layout)
    write_tiff(path, small()[::2, ::2], None, append=True, **layout)


SLIDES = {
    "tiled.tif": lambda path: write_tiff(path, small(), compression="jpeg"),
    "strips.tif": lambda path: write_tiff(path, small(), tile=None, rowsperstrip=16),
    "scenes.ome.tif": scenes,
    "aperio.svs": aperio,
    "flat.jpg": lambda path: Image.fromarray(small()).save(path, dpi=(50800, 50800)),
    "flat.png": lambda path: Image.fromarray(small()).save(path, dpi=(50800, 50800)),
}


def geojson(path):
    properties = {"name": "A", "classification": {"name": "Tumor"}, "isMissing": False}
    write_geojson(path, ([square(0, 0, 99), square(80, 9, 9)], properties))


def zipped(path):
    geojson(path)
    text = path.read_text()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a.geojson"), text, zipfile.ZIP_DEFLATED)


def gzipped(path):
    line = {"type": "LineString", "coordinates": square(0, 0, 99)}
    path.write_bytes(gzip.compress(json.dumps(line).encode(), mtime=0))


def points(template):
    return "".join(template.format(x, y) for x, y in square(0, 0, 99))


ANNOTATIONS = {
    "a.geojson": geojson,
    "a.geojson.zip": zipped,
    "a.geojson.gz": gzipped,
    "asap.xml": lambda path: path.write_text(
        '<ASAP_Annotations><Annotation Type="Polygon" PartOfGroup="_0">'
        + points('<Coordinate X="{}" Y="{}"/>')
        + "</Annotation></ASAP_Annotations>"
    ),
    "aperio.xml": lambda path: path.write_text(
        '<Annotations><Annotation><Region Type="0" NegativeROA="0">'
        + points('<Vertex X="{}" Y="{}"/>')
        + "</Region></Annotation></Annotations>"
    ),
    "a.ndpa": lambda path: path.write_text(
        '<annotations><ndpviewstate><annotation type="freehand"><closed>1</closed>'
        + points("<point><x>{}</x><y>{}</y></point>")
        + "</annotation></ndpviewstate></annotations>"
    ),
}


def damaged(data, chance):
    """Cut the file, put an odd value in place of a written one, or change a few bytes."""
    kind = chance.random()
    if kind < 0.1:
        return data[: chance.randrange(len(data))]
    if kind < 0.4 and (values := list(re.finditer(rb'(?<=[">\[ ])[\d.]+|"\w+"|\[[\d, ]+\]', data))):
        value = chance.choice(values)
        return data[: value.start()] + chance.choice(ODD_VALUES) + data[value.end() :]
    changed = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        reach = chance.choice([300, 300, len(data)])  # headers are at the start
        changed[chance.randrange(min(reach, len(data)))] = chance.randrange(256)
    return bytes(changed)


def is_read(source):
    with suppress(SlideError):
        measure(source, SETTINGS)
        with Tiler(source, SETTINGS) as tiler:
            for tile in tiler.read(tiler.candidates[:8]):
                assert tile.pixels.shape == (64, 64, 3) and tile.pixels.dtype == np.uint8
            tiler.survey()
        return True
    return False


@pytest.mark.parametrize("name", [*SLIDES, *ANNOTATIONS])
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    (SLIDES | ANNOTATIONS)[name](tmp_path / name)
    sound, refused = (tmp_path / name).read_bytes(), 0
    slide = write_tiff(tmp_path / "slide.tif", small())
    for seed in range(TRIALS):
        (path := tmp_path / f"{seed}-{name}").write_bytes(damaged(sound, random.Random(seed)))
        refused += not is_read(Source(path) if name in SLIDES else Source(slide, regions=path))
        path.unlink()
    assert refused
