"""Writes a case's saliency maps, their figures and its section of the pages."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lymph_tf.explanation.saliency import Method, SaliencyMap
from lymph_tf.inference.results import CaseResult
from lymph_tf.report.overlays import to_png
from lymph_tf.report.pages import SECTION, write_page
from lymph_tf.report.sections import StagedFolder, caption
from lymph_tf.report.tile_figures import saliency_figure

TILE_COLUMNS = ("case_id", "path", "x", "y", "width", "height", "class", "map", "figure")


def write_saliency(
    folder: StagedFolder,
    result: CaseResult,
    maps: Iterable[SaliencyMap],
    method: Method,
    model_key: str,
) -> list[dict[str, Any]]:
    """Write one case's files, and return its rows of `tiles.csv`."""
    rows, figures = [], []
    for rank, saliency in enumerate(maps, 1):
        raw, figure = f"{rank}.npy", f"{rank}.png"
        np.save(folder.file(raw), saliency.values)
        folder.file(figure).write_bytes(to_png(saliency_figure(saliency.pixels, saliency.values)))
        row = {"case_id": result.case.id, **saliency.tile.location(), "class": result.leading}
        rows.append(row | {"map": folder.link(raw), "figure": folder.link(figure)})
        text = caption(saliency.tile)
        if saliency.is_mirrored:
            text += "; smaller than a tile, so mirrored out"
        figures.append({"figure": folder.link(figure), "caption": text})
    write_page(
        folder.file(SECTION),
        SECTION,
        model=model_key,
        title=f"{method.title} for {result.leading}",
        about=f"The tile, its map, and both together. Red marks {method.meaning}.",
        measures={},
        figures=figures,
    )
    return rows
