"""Outlines from QuPath GeoJSON, ASAP XML and Aperio XML."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import shapely
from defusedxml import ElementTree
from shapely import affinity
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.slide import Box

MAX_BYTES = 256 * 2**20
_DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, SyntaxError, RecursionError)


@dataclass(frozen=True)
class Shape:
    geometry: BaseGeometry
    name: str = ""
    classes: tuple[str, ...] = ()
    negative: bool = False
    detection: bool = False
    from_bounds: bool = False  # QuPath measures from the corner of the scanned area

    def is_of(self, classes: Sequence[str]) -> bool:
        return not {_key(name) for name in classes}.isdisjoint(map(_key, self.classes))


def _key(text: str) -> str:
    return " ".join(text.split()).casefold()


def read_outline(
    path: Path,
    bounds: Box,
    region: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> BaseGeometry:
    """The area to tile, in level-0 pixels from the slide's top left."""
    try:
        status = path.stat()
        shapes = _read_shapes(path, status.st_size, status.st_ctime_ns)
    except (*_DAMAGE, ShapelyError, zipfile.BadZipFile) as error:
        raise SlideError(
            f"its annotations {path} cannot be read ({error}). Export them again as QuPath "
            "GeoJSON, ASAP XML or Aperio XML"
        ) from error
    if not shapes:
        raise SlideError(f"its annotations {path} hold no area. Draw polygons, not points or lines")

    def union(chosen: Sequence[Shape]) -> BaseGeometry:
        merged = shapely.union_all([shape.geometry for shape in chosen])
        return affinity.translate(merged, bounds.x, bounds.y) if shapes[0].from_bounds else merged

    def require(chosen: list[Shape], wanted: str, present: set[str]) -> BaseGeometry:
        if not chosen:
            listed = ", ".join(sorted(present - {""})[:20]) or "none"
            raise SlideError(f"its annotations {path} have no {wanted}. Use one of: {listed}")
        return union(chosen)

    holes = [shape for shape in shapes if shape.negative or shape.is_of(exclude)]
    areas = [shape for shape in shapes if not shape.negative and not shape.is_of(exclude)]
    outline: BaseGeometry = shapely.box(
        bounds.x, bounds.y, bounds.x + bounds.width, bounds.y + bounds.height
    )
    if region:
        named = [shape for shape in areas if shape.name == region]
        named = named or [shape for shape in areas if _key(shape.name) == _key(region)]
        outline &= require(named, f"region named {region!r}", {shape.name for shape in areas})
    if include:
        classes = {name for shape in areas for name in shape.classes}
        chosen = [shape for shape in areas if shape.is_of(include)]
        outline &= require(chosen, f"class {' or '.join(include)} (tile.include)", classes)
    elif areas and not region:
        outline &= union([shape for shape in areas if not shape.detection] or areas)
    if not outline.area:
        raise SlideError(f"its annotations {path} enclose none of it. Check that they are its own")
    return outline - union(holes) if holes else outline


@lru_cache(maxsize=2)  # a tissue microarray asks once per core
def _read_shapes(path: Path, size: int, changed: int) -> list[Shape]:
    too_large = f"over the limit of {MAX_BYTES // 2**20} MB; leave out the detections"
    if size > MAX_BYTES:
        raise ValueError(too_large)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            member = max(archive.infolist(), key=lambda info: info.file_size)
            if member.file_size > MAX_BYTES:
                raise ValueError(too_large)
            data = archive.read(member)
    else:
        data = path.read_bytes()
    if path.suffix.lower() == ".xml":
        root = ElementTree.fromstring(data)
        shapes = _asap(root) if root.tag == "ASAP_Annotations" else _aperio(root)
    else:
        shapes = _qupath(json.loads(data))
    return [shape for shape in shapes if shape.geometry.area > 0]


def _valid(geometry: BaseGeometry) -> BaseGeometry:
    """Freehand outlines often cross themselves."""
    if geometry.is_valid:
        return geometry
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)


def _qupath(document: Any) -> Iterator[Shape]:
    features = document.get("features", [document]) if isinstance(document, dict) else document
    for feature in features:
        properties = feature.get("properties") or {}
        kind = properties.get("classification") or {}
        if isinstance(kind, str):
            kind = {"name": kind}
        parts = kind.get("names") or [part.strip() for part in kind.get("name", "").split(":")]
        role = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        if geometry := feature.get("geometry", feature):
            yield Shape(
                _valid(shapely.geometry.shape(geometry)),
                str(properties.get("name") or ""),
                (*parts, ": ".join(parts)),
                detection=role in ("detection", "cell", "PathDetectionObject", "PathCellObject"),
                from_bounds=True,
            )


def _points(element: Any, tag: str) -> list[tuple[float, ...]]:
    # Both programs write decimal commas under some regional settings.
    return [
        tuple(float(point.get(axis).replace(",", ".")) for axis in "XY")
        for point in element.iter(tag)
    ]


def _asap(root: Any) -> Iterator[Shape]:
    for item in root.iter("Annotation"):
        points = _points(item, "Coordinate")
        if item.get("Type", "").lower() in ("polygon", "rectangle", "spline") and len(points) > 2:
            group = item.get("PartOfGroup", "")
            yield Shape(_valid(shapely.Polygon(points)), item.get("Name", ""), (group,))


def _aperio(root: Any) -> Iterator[Shape]:
    for layer in root.iter("Annotation"):
        for region in layer.iter("Region"):
            points, kind = _points(region, "Vertex"), region.get("Type", "0")
            geometry: BaseGeometry
            if kind == "2" and len(points) == 2:  # an ellipse, by two corners of its box
                (left, top), (right, bottom) = points
                circle = shapely.Point((left + right) / 2, (top + bottom) / 2).buffer(0.5, 32)
                geometry = affinity.scale(circle, abs(right - left), abs(bottom - top))
            elif kind not in ("3", "4") and len(points) > 2:  # not an arrow or a ruler
                geometry = _valid(shapely.Polygon(points))
            else:
                continue
            name = region.get("Text") or region.get("DisplayId") or region.get("Id", "")
            yield Shape(geometry, name, (layer.get("Name", ""),), region.get("NegativeROA") == "1")
