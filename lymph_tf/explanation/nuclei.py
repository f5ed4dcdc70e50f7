"""Outlines and measures the nuclei in a case's most telling tiles."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.explanation.morphometry import MEASURES, measure_nuclei
from lymph_tf.extraction.extracted import KeptTile
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.readers.slide import Pixels
from lymph_tf.store.cache import hash_file, key_of

WORKING_MPP = 0.25  # the scale of the images that StarDist's H&E model was trained on


class Segmenter(NamedTuple):
    """A StarDist model."""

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
    """Raise now if the model cannot be loaded, and not after the slides have been embedded."""
    _model(segmenter)


@dataclass(frozen=True)
class TileNuclei:
    tile: KeptTile
    pixels: Pixels  # at WORKING_MPP
    outlines: Array  # in those pixels
    outlines_on_slide: Array  # in level-0 pixels
    table: pd.DataFrame  # for each nucleus its centre `x` and `y`, `on_edge`, and the measures


def measure_tile(tile: KeptTile, settings: SettledTiles, segmenter: Segmenter) -> TileNuclei:
    """Outline and measure every nucleus of one tile."""
    from lymph_tf.nets.segmentation import outline_nuclei

    pixels, place = tile.pixels(WORKING_MPP, settings), tile.location()
    labels, outlines = outline_nuclei(_model(segmenter), pixels)
    zoom = np.divide((place["width"], place["height"]), pixels.shape[1::-1])
    on_slide = outlines * zoom + (place["x"], place["y"])
    x, y = on_slide.mean(axis=1).T.round(1)
    table = pd.DataFrame({"x": x, "y": y} | measure_nuclei(pixels, labels, outlines, WORKING_MPP))
    return TileNuclei(tile, pixels, outlines, on_slide, table)


def case_medians(tiles: Sequence[TileNuclei]) -> dict[str, float]:
    """Return the median of each measure over all nuclei, and the mean count in a tile."""
    nuclei = pd.concat([tile.table for tile in tiles])
    medians = {name: float(nuclei[name].astype(float).median()) for name in MEASURES}
    return medians | {"nuclei_per_tile": len(nuclei) / len(tiles)}
