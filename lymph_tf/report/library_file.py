"""A run's labelled cases, with a few tiles of each, for the workbench to compare others with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.extraction.extracted import ExtractedCase
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.record_files import WORKBENCH, save_record
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.slides.features import read_chunks

LIBRARY = f"{WORKBENCH}/library.npz"
TILE = np.dtype([("case", "i4"), ("slide", "i4"), ("file", "i4"), ("box", "i4", 4)])
_TILES_IN_ALL = 12_000  # some 50 MB of features, which are searched in milliseconds
_TILES_PER_CASE = (2, 64)


@dataclass(frozen=True)
class LabelledCase:
    id: str
    label: str
    slides: list[SlideRecord]


@dataclass(frozen=True)
class LabelledCases:
    """Beside it lie the arrays `means` (a row for each case), `tiles` and their `features`."""

    cases: list[LabelledCase]


def write_library(
    staged: Path, cases: Sequence[ExtractedCase], labels: Mapping[str, str], bundle: Bundle
) -> None:
    """Write the library into a run's folder. The cases' features must be those of `bundle`."""
    cases = [case for case in cases if any(len(slide.kept) for slide in case.slides)]
    count = int(np.clip(_TILES_IN_ALL // max(1, len(cases)), *_TILES_PER_CASE))
    labelled, means, tiles, features = [], [], [], []
    for number, case in enumerate(cases):
        chosen = _spread_over_pixels(case, count)
        mean, rows = mean_and_rows([slide.features for slide in case.readable], chosen)
        slides = [SlideRecord.of(slide, bundle.facts.recipe.tile) for slide in case.readable]
        labelled.append(LabelledCase(case.id, labels[case.id], slides))
        means.append(mean)
        features.append(rows)
        for tile in map(case.tile, chosen.tolist()):
            slide = case.readable.index(tile.slide)
            tiles.append((number, slide, tile.record["file"], tile.record["box"]))
    arrays = {
        "means": np.array(means),
        "tiles": np.array(tiles, TILE),
        "features": np.concatenate(features),
    }
    save_record(staged / LIBRARY, LabelledCases(labelled), arrays)


def mean_and_rows(files: Sequence[Path], chosen: Array) -> tuple[Array, Array]:
    """Read feature files for their mean, and for the rows of these ascending numbers."""
    totals, rows, start = [], [], 0
    for chunk in (chunk for path in files for chunk in read_chunks(path)):
        totals.append(chunk.sum(axis=0, dtype=np.float64))
        rows.append(chunk[chosen[(chosen >= start) & (chosen < start + len(chunk))] - start])
        start += len(chunk)
    return (np.sum(totals, axis=0) / start).astype(np.float32), np.concatenate(rows)


def spread(numbers: Array, count: int) -> Array:
    """Pick up to `count` of these tile numbers, in ascending order and the same each time."""
    return np.sort(np.random.default_rng(0).permutation(numbers)[:count])


def _spread_over_pixels(case: ExtractedCase, count: int) -> Array:
    """Pick tiles that can be shown, which those of a bare feature file cannot."""
    shown = [
        np.arange(span.start, span.stop)
        for slide, span in case.spans()
        if (slide.source.slide or not slide.source.is_features) and (slide.kept["box"] >= 0).all()
    ]
    return spread(np.concatenate(shown), count) if shown else np.zeros(0, int)
