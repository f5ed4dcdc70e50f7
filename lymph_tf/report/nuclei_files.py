"""Writes a case's outlined nuclei: figures, GeoJSON and its section of the pages."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lymph_tf.explanation.morphometry import CASE_MEASURES, MEASURES
from lymph_tf.explanation.nuclei import TileNuclei
from lymph_tf.inference.results import CaseResult
from lymph_tf.report.geojson import Nucleus, write_geojson
from lymph_tf.report.pages import SECTION, write_page
from lymph_tf.report.sections import StagedFolder, caption
from lymph_tf.report.tile_figures import outline_figure
from lymph_tf.slides.tiles.survey import to_jpeg

TILE_COLUMNS = ("case_id", "tile", "path", "x", "y", "width", "height", "nuclei", "figure")
NUCLEUS_COLUMNS = ["case_id", "path", "tile", "x", "y", "on_edge", *MEASURES]


@dataclass(frozen=True)
class NucleiRows:
    """One case's share of the tables."""

    medians: dict[str, float]
    tiles: list[dict[str, Any]]
    nuclei: pd.DataFrame


def write_nuclei(
    folder: StagedFolder,
    result: CaseResult,
    tiles: Sequence[TileNuclei],
    medians: dict[str, float],
    model_key: str,
) -> NucleiRows:
    """Write one case's files into its `folder`, and its slides' GeoJSON beside the others'."""
    rows, tables, figures = [], [], []
    for rank, found in enumerate(tiles, 1):
        figure, count = f"{rank}.jpg", len(found.table)
        picture = outline_figure(found.pixels, found.outlines, found.table["on_edge"].to_numpy())
        folder.file(figure).write_bytes(to_jpeg(picture))
        row = {"case_id": result.case.id, "tile": rank, **found.tile.location()}
        rows.append(row | {"nuclei": count, "figure": folder.link(figure)})
        tables.append(found.table.assign(case_id=result.case.id, path=row["path"], tile=rank))
        text = f"{caption(found.tile)}: {count} nuclei"
        figures.append({"figure": folder.link(figure), "caption": text})
    for slide, span in result.case.spans():
        own = [n for found in tiles if found.tile.slide is slide for n in _outlined(found)]
        target = folder.staged / "nuclei/qupath" / f"{slide.name}.geojson"
        write_geojson(target, result, slide, span, own)
    write_page(
        folder.file(SECTION),
        SECTION,
        model=model_key,
        title="Nuclear morphometry",
        about="Medians over the nuclei outlined in yellow. The edge cuts those in grey.",
        measures={title: medians[name] for name, title in CASE_MEASURES.items()},
        figures=figures,
    )
    return NucleiRows(medians, rows, pd.concat(tables, ignore_index=True)[NUCLEUS_COLUMNS])


def _outlined(found: TileNuclei) -> Iterator[Nucleus]:
    measured = found.table[list(MEASURES)].round(4).to_dict("records")
    for outline, values in zip(found.outlines_on_slide, measured, strict=True):
        defined = {name: value for name, value in values.items() if not math.isnan(value)}
        yield Nucleus(outline, defined)
