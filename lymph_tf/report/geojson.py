"""GeoJSON that QuPath imports, in its coordinates and with class colours."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from lymph_tf.arrays import Array
from lymph_tf.inference.results import Findings, SlideFindings
from lymph_tf.report.colours import Colour, class_colour

Nucleus = tuple[Array, dict[str, float]]  # its outline in level-0 pixels, and its measures
_NUCLEUS_COLOUR = (0, 230, 230)


def write_geojson(
    path: Path,
    findings: Findings,
    slide: SlideFindings,
    scores: Array,
    nuclei: Iterable[Nucleus] = (),
) -> None:
    """Nothing is written for loose patches, which lie on no slide."""
    if not slide.survey or slide.survey.origin is None or not len(scores):
        return
    origin = slide.survey.origin  # QuPath measures from the corner of the scanned area
    outlined = (
        _feature(
            (outline - origin).round(2).tolist(), "detection", "Nucleus", _NUCLEUS_COLOUR, values
        )
        for outline, values in nuclei
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for number, feature in enumerate(chain(_tiles(findings, slide, scores, origin), outlined)):
            file.write(",\n"[not number :] + json.dumps(feature))
        file.write("\n]}\n")


def _tiles(
    findings: Findings, slide: SlideFindings, scores: Array, origin: tuple[float, float]
) -> Iterator[dict[str, Any]]:
    classes, columns = findings.classes, findings.score_columns
    boxes = (slide.kept["place"] - (*map(int, origin), 0, 0)).tolist()
    rows = zip(
        boxes,
        scores.argmax(axis=1).tolist(),
        scores.round(9).tolist(),
        slide.kept["nuclei"].tolist(),
        strict=True,
    )
    for (x, y, width, height), best, values, nuclei in rows:
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]]
        measured = dict(zip(columns, values, strict=True)) | (
            {"nuclei": nuclei} if nuclei >= 0 else {}
        )
        yield _feature(ring, "tile", classes[best], class_colour(best), measured)


def _feature(
    ring: list[Any], kind: str, name: str, colour: Colour, measured: dict[str, float]
) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
        "properties": {
            "objectType": kind,
            "classification": {"name": name, "color": colour},
            "measurements": measured,
        },
    }
