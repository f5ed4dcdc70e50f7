"""The XML of ASAP, of Aperio's ImageScope and of Hamamatsu's NDP.view."""

from typing import Any

import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lymph_tf.slides.annotations.drawing import (
    Drawing,
    Frame,
    Shape,
    folded,
    require_finite,
    untangled,
)

_Point = tuple[float, float]
_EXCLUSION_GROUPS = {"exclusion", "_2"}  # what CAMELYON calls the holes in its outlines
_APERIO_ELLIPSE = "2"
_APERIO_ARROW_AND_RULER = ("3", "4")


def read_xml(root: Any) -> Drawing | None:
    """Read the areas that a person drew. Return None for XML of any other kind."""
    if root.tag == "ASAP_Annotations":
        return _asap(root)
    if root.tag == "annotations":
        return _ndpa(root)
    if root.tag == "Annotations" or root.find(".//Annotation//Region") is not None:
        return _aperio(root)
    return None


def _number(text: str) -> float:
    number = float(text.replace(",", "."))  # some regional settings write decimal commas
    require_finite([number])
    return number


def _points(element: Any, tag: str) -> list[_Point]:
    return [(_number(point.get("X")), _number(point.get("Y"))) for point in element.iter(tag)]


def _ellipse(centre: _Point, width: float, height: float) -> BaseGeometry:
    circle = shapely.Point(centre).buffer(0.5, quad_segs=32)
    return affinity.scale(circle, abs(width), abs(height))


def _asap(root: Any) -> Drawing:
    drawing = Drawing(Frame.SLIDE)
    parents = {group.get("Name"): group.get("PartOfGroup") for group in root.iter("Group")}
    for item in root.iter("Annotation"):
        if item.get("Type", "").lower() not in ("polygon", "rectangle", "spline"):
            continue
        points = _points(item, "Coordinate")
        if len(points) < 3:
            drawing.open_lines += 1
            continue
        groups = [item.get("PartOfGroup", "")]
        while (parent := parents.get(groups[-1])) not in (None, "None", *groups):
            groups.append(parent)
        negative = not _EXCLUSION_GROUPS.isdisjoint(map(folded, groups))
        area = untangled(shapely.Polygon(points))
        drawing.add(Shape(area, item.get("Name", ""), tuple(groups), negative=negative))
    return drawing


def _aperio(root: Any) -> Drawing:
    drawing = Drawing(Frame.SLIDE)
    for number, layer in enumerate(root.iter("Annotation")):
        for region in layer.iter("Region"):
            points, kind = _points(region, "Vertex"), region.get("Type", "0")
            if kind in _APERIO_ARROW_AND_RULER or len(points) < 2:
                continue
            if len(points) > 2:
                area = untangled(shapely.Polygon(points))
            elif kind == _APERIO_ELLIPSE:  # given by two corners of its box
                (left, top), (right, bottom) = points
                centre = (left + right) / 2, (top + bottom) / 2
                area = _ellipse(centre, right - left, bottom - top)
            else:
                drawing.open_lines += 1
                continue
            name = region.get("Text") or region.get("DisplayId") or region.get("Id", "")
            negative = region.get("NegativeROA") == "1"
            drawing.add(Shape(area, name, (layer.get("Name", ""),), number, negative))
    return drawing


def _ndpa(root: Any) -> Drawing:
    """Read an NDPA file. It has no classes, so a shape's title serves as name and as class."""

    def position(element: Any) -> _Point:
        return _number(element.findtext("x")), _number(element.findtext("y"))

    drawing = Drawing(Frame.STAGE)
    for view in root.iter("ndpviewstate"):
        title = (view.findtext("title") or "").strip()
        for item in view.iter("annotation"):
            if item.get("type") == "circle":
                diameter = 2 * _number(item.findtext("radius"))
                drawing.add(Shape(_ellipse(position(item), diameter, diameter), title, (title,)))
            elif item.get("type") == "freehand":
                points = [position(point) for point in item.iter("point")]
                marked_open = item.findtext("closed", "1").strip() == "0"
                if len(points) < 3 or (marked_open and points[0] != points[-1]):
                    drawing.open_lines += 1
                else:
                    drawing.add(Shape(untangled(shapely.Polygon(points)), title, (title,)))
    return drawing
