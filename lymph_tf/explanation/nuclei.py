"""Outlines and measures the nuclei in a case's weightiest tiles."""

import importlib.util
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lymph_tf.errors import InputError
from lymph_tf.explanation.morphometry import CASE_MEASURES, MEASURES, measure_nuclei
from lymph_tf.explanation.telling_tiles import Site, caption
from lymph_tf.inference.results import Findings, Place
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.geojson import Nucleus, write_geojson
from lymph_tf.report.pages import SECTION, write_page
from lymph_tf.report.tile_figures import outline_figure
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.tiles.survey import to_jpeg
from lymph_tf.store.cache import hash_file, key_of

WORKING_MPP = 0.25


class Segmenter(NamedTuple):
    folder: Path | None  # None for the pretrained model
    key: str

    @classmethod
    def at(cls, folder: Path | None) -> "Segmenter":
        if not importlib.util.find_spec("stardist"):
            raise InputError(
                '`nuclei` needs StarDist. In the lymph-tf folder, run: pip install ".[stardist]"'
            )
        if not folder:
            return cls(None, "")
        if not (folder / "config.json").is_file() or not any(folder.glob("*.h5")):
            raise InputError(
                f"{folder}: holds no trained StarDist model. Give --stardist the folder with its "
                "config.json and its .h5 weights."
            )
        return cls(folder, key_of([hash_file(p) for p in sorted(folder.iterdir()) if p.is_file()]))


@lru_cache(maxsize=1)
def _model(segmenter: Segmenter) -> Any:
    from lymph_tf.nets.segmentation import open_stardist

    return open_stardist(segmenter.folder)


def try_loading(segmenter: Segmenter) -> None:
    _model(segmenter)


def measure_tiles(
    bundle: Bundle,
    settings: SettledTiles,
    segmenter: Segmenter,
    findings: Findings,
    places: list[Place],
    site: Site,
) -> tuple[dict[str, float], list[dict[str, Any]], pd.DataFrame]:
    """The case's medians, a row per tile, and a row per nucleus."""
    from lymph_tf.nets.segmentation import outline_nuclei

    tiles, tables, figures = [], [], []
    shapes: dict[str, list[Nucleus]] = defaultdict(list)
    for rank, place in enumerate(places, 1):
        pixels, row = place.pixels(WORKING_MPP, settings), place.row()
        labels, outlines = outline_nuclei(_model(segmenter), pixels)
        measured = measure_nuclei(pixels, labels, outlines, WORKING_MPP)
        zoom = np.divide((row["width"], row["height"]), pixels.shape[1::-1])
        on_slide = outlines * zoom + (row["x"], row["y"])
        x, y = on_slide.mean(axis=1).T.round(1)
        table = pd.DataFrame(
            {"case_id": findings.case_id, "path": row["path"], "tile": rank, "x": x, "y": y}
            | measured
        )
        tables.append(table)
        for outline, values in zip(
            on_slide, table[list(MEASURES)].round(4).to_numpy().tolist(), strict=True
        ):
            shapes[place.slide.name].append(
                (outline, {k: v for k, v in zip(MEASURES, values, strict=True) if v == v})
            )
        site.file(f"{rank}.jpg").write_bytes(
            to_jpeg(outline_figure(pixels, outlines, measured["on_edge"]))
        )
        figure = f"{site.inside}/{rank}.jpg"
        tiles.append(
            {
                "case_id": findings.case_id,
                "tile": rank,
                **row,
                "nuclei": len(table),
                "figure": figure,
            }
        )
        figures.append({"figure": figure, "caption": f"{caption(place)}: {len(table)} nuclei"})
    for slide, scores in findings.per_slide():
        write_geojson(
            site.staged / "nuclei/qupath" / f"{slide.name}.geojson",
            findings,
            slide,
            scores,
            shapes[slide.name],
        )
    nuclei = pd.concat(tables, ignore_index=True)
    medians = {name: float(nuclei[name].astype(float).median()) for name in MEASURES}
    medians["nuclei_per_tile"] = len(nuclei) / len(places)
    write_page(
        site.file(SECTION),
        SECTION,
        model=bundle.key,
        title="Nuclear morphometry",
        about="Medians over the nuclei outlined in yellow. The edge cuts those in grey.",
        measures={title: medians[name] for name, title in CASE_MEASURES.items()},
        figures=figures,
    )
    return medians, tiles, nuclei
