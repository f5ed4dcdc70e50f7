"""GeoJSON, as QuPath writes it."""

from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from lymph_tf.slides.annotations.drawing import Drawing, Frame, Shape, require_finite, untangled

# Objects that a program made. The long names are those of QuPath before 0.4.
_COMPUTED = ("detection", "cell", "tile", "PathDetectionObject", "PathCellObject", "PathTileObject")


def read_geojson(document: Any) -> Drawing | None:
    """Read the areas that a person drew. Return None for JSON of any other kind."""
    features = document if isinstance(document, list) else [document]
    if features and not any(map(_is_geojson, features)):
        return None
    if isinstance(document, dict):
        features = document.get("features", features)
    drawing = Drawing(Frame.SCANNED_AREA)
    for feature in features:
        properties = feature.get("properties") or {}
        role = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        described = feature.get("geometry", feature)
        if role in _COMPUTED or not described:
            continue
        area, open_lines = _enclosed(shapely.geometry.shape(described))
        drawing.open_lines += open_lines
        name, missing = str(properties.get("name") or ""), properties.get("isMissing") is True
        drawing.add(Shape(area, name, _classes(properties), missing=missing))
    return drawing


def _is_geojson(item: Any) -> bool:
    members = ("features", "geometry", "geometries", "coordinates")
    return isinstance(item, dict) and any(member in item for member in members)


def _classes(properties: dict[str, Any]) -> tuple[str, ...]:
    """List a class such as `Tumor: Positive` by each of its parts, and in full."""
    classification = properties.get("classification") or {}
    if isinstance(classification, str):
        classification = {"name": classification}
    parts = classification.get("names") or classification.get("name", "").split(":")
    parts = [part.strip() for part in parts]
    return (*parts, ": ".join(parts))


def _enclosed(geometry: BaseGeometry) -> tuple[BaseGeometry, int]:
    """Return the area that a geometry encloses, and the number of its lines that are open."""
    require_finite(shapely.get_coordinates(geometry))
    if isinstance(geometry, shapely.Polygon | shapely.MultiPolygon):
        return untangled(geometry), 0
    areas, open_lines = [], 0
    for part in shapely.get_parts(shapely.get_parts(geometry)):  # a collection can hold a multi
        if isinstance(part, shapely.Polygon):
            areas.append(untangled(part))
        elif isinstance(part, shapely.LineString):
            if part.is_closed and len(part.coords) > 3:
                areas.append(untangled(shapely.Polygon(part.coords)))
            else:
                open_lines += 1
    return shapely.union_all(areas), open_lines
