"""GeoJSON that QuPath imports, in its coordinates and with class colours."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.extraction.extracted import ExtractedSlide
from lymph_tf.inference.results import CaseResult
from lymph_tf.report.colours import Colour, class_colour

_NUCLEUS_COLOUR = (0, 230, 230)
_UNFAMILIAR_COLOUR = (90, 90, 90)


class Nucleus(NamedTuple):
    outline: Array  # in level-0 pixels
    measures: dict[str, float]


def write_geojson(
    path: Path,
    result: CaseResult,
    slide: ExtractedSlide,
    span: slice,
    nuclei: Iterable[Nucleus] = (),
) -> None:
    """Write one slide's tiles, which are `span` of its case's. Loose patches lie on no slide."""
    origin = slide.survey.origin  # QuPath measures from the corner of the scanned area
    if origin is None or not len(slide.kept):
        return
    outlined = (_nucleus(nucleus, origin) for nucleus in nuclei)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        separator = "\n"
        for feature in chain(_tiles(result, slide, span, origin), outlined):
            file.write(separator + json.dumps(feature))
            separator = ",\n"
        file.write("\n]}\n")


def _nucleus(nucleus: Nucleus, origin: tuple[float, float]) -> dict[str, Any]:
    ring = (nucleus.outline - origin).round(2).tolist()
    return _feature(ring, "detection", "Nucleus", _NUCLEUS_COLOUR, nucleus.measures)


def _tiles(
    result: CaseResult, slide: ExtractedSlide, span: slice, origin: tuple[float, float]
) -> Iterator[dict[str, Any]]:
    classes, columns = result.rule.classes, result.tile_columns()
    scores = np.column_stack([values[span] for values in columns.values()])
    tiles = zip(
        (slide.kept["place"] - (*map(int, origin), 0, 0)).tolist(),
        result.tile_classes()[span].tolist(),
        result.familiar[span].tolist(),
        scores.round(9).tolist(),
        slide.kept["nuclei"].tolist(),
        strict=True,
    )
    for (x, y, width, height), own, is_familiar, values, nuclei in tiles:
        ring = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]]
        measures = dict(zip(columns, values, strict=True))
        if nuclei >= 0:
            measures["nuclei"] = nuclei
        if is_familiar:
            yield _feature(ring, "tile", classes[own], class_colour(own), measures)
        else:
            yield _feature(ring, "tile", "Unfamiliar", _UNFAMILIAR_COLOUR, measures)


def _feature(
    ring: list[Any], kind: str, name: str, colour: Colour, measures: dict[str, float]
) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
        "properties": {
            "objectType": kind,
            "classification": {"name": name, "color": colour},
            "measurements": measures,
        },
    }
