"""Unpacks an annotation file, and hands it to the reader of its format."""

import gzip
import json
import warnings
import zipfile
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO

from defusedxml import ElementTree

from lymph_tf.errors import SlideError
from lymph_tf.slides.annotations import ANNOTATION_SUFFIXES
from lymph_tf.slides.annotations.drawing import Drawing
from lymph_tf.slides.annotations.qupath import read_geojson
from lymph_tf.slides.annotations.xml_formats import read_xml

MAX_BYTES = 256 * 2**20
_FORMATS = "QuPath GeoJSON, ASAP XML, Aperio XML or NDPA"
_GZIP, _ZIP = b"\x1f\x8b", b"PK"
_PIECE = 2**20


class NotAnnotationsError(SlideError):
    """The file is sound, but of another kind."""


def read_drawing(path: Path) -> Drawing:
    """Read an annotation file, packed or not. Raises `SlideError` if that cannot be done."""
    try:
        status = path.stat()
        drawing = _read(path, status.st_size, status.st_ctime_ns)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise SlideError(
            f"its annotations {path.name} cannot be read ({error.strerror}). Check the path"
        ) from error
    except Exception as error:  # zlib, the two parsers and GEOS each have errors of their own
        cause = str(error)
        if isinstance(error, AttributeError | LookupError | TypeError):
            cause = "a shape is incomplete"
        raise SlideError(
            f"its annotations {path.name} cannot be read ({cause}). Export them again as {_FORMATS}"
        ) from error
    if drawing is None:
        raise NotAnnotationsError(
            f"its annotations {path.name} are in no known format. Export them as {_FORMATS}"
        )
    return drawing


@lru_cache(maxsize=2)  # a tissue microarray asks once for each core
def _read(path: Path, size: int, changed: int) -> Drawing | None:
    unpacked = _unpack(path)
    if unpacked is None:
        return None
    name, data = unpacked
    if name.lower().endswith((".xml", ".ndpa")):
        return read_xml(ElementTree.fromstring(data))
    with warnings.catch_warnings(action="ignore"):  # shapely warns of NaN, which is refused
        return read_geojson(json.loads(data))


def _unpack(path: Path) -> tuple[str, bytes] | None:
    """Return the name and bytes of the file, or of the annotation file that is packed in it."""
    with path.open("rb") as file:
        start = file.peek()[:2]
        if start == _GZIP:
            with gzip.GzipFile(fileobj=file) as packed:
                return path.name.lower().removesuffix(".gz"), _read_within_limit(packed)
        if start != _ZIP:
            return path.name, _read_within_limit(file)
        with zipfile.ZipFile(file) as archive:
            names = list(filter(_is_annotation_member, archive.namelist()))
            if len(names) > 1:
                raise ValueError(f"the archive holds {len(names)} annotation files, not one")
            if not names:
                return None
            with archive.open(names[0]) as member:
                return names[0], _read_within_limit(member)


def _is_annotation_member(name: str) -> bool:
    hidden = PurePosixPath(name).name.startswith(".")  # macOS adds one beside each file
    return name.lower().endswith(ANNOTATION_SUFFIXES) and not hidden


def _read_within_limit(file: IO[bytes] | gzip.GzipFile) -> bytes:
    data = bytearray()
    while piece := file.read(_PIECE):
        data += piece
        if len(data) > MAX_BYTES:
            raise ValueError(f"over the limit of {MAX_BYTES // 2**20} MB; leave out the detections")
    return bytes(data)
