"""Panels of tiles and slides, as the three papers print them."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

import lymph_tf
from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.seen_cases import CaseMarks
from lymph_tf.report.drawing import drawing, wrapped
from lymph_tf.report.tables import write_csv
from lymph_tf.settings.schema import Recipe
from lymph_tf.workflows.results import Run

Rows = Mapping[str, Sequence[Array]]
_TITLE_WIDTH, _TITLE_LETTERS, _GAP = 1.6, 18, 0.08  # inches, letters, inches
_TILES_READ = 8  # of a slide, since its first tiles lie on the edge of the tissue


def save_figure(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    print(f"Saved {path}")


def save_panel(path: Path, rows: Rows, note: str, side: float = 1.5) -> None:
    """Save titled rows of pictures as SVG, each in a square of `side` inches."""
    across, step = max(map(len, rows.values()), default=0), side + _GAP
    if not across:
        print(f"{path.name} is not drawn: no case has a picture for it.")
        return
    width = _TITLE_WIDTH + max(3, across) * step
    note_lines = wrapped(note, int(12 * width))
    with drawing(width, len(rows) * step + 0.2 * len(note_lines) + 0.2) as canvas:
        canvas.figure.set_dpi(200)
        for down, (title, pictures) in enumerate(rows.items()):
            top = _GAP + down * step
            canvas.text(0.1, top + side / 2, wrapped(title, _TITLE_LETTERS))
            for number, picture in enumerate(pictures):
                panel = canvas.axes(_TITLE_WIDTH + number * step, top, side, side)
                panel.imshow(picture, interpolation="none")
                panel.set_axis_off()
        canvas.text(0.1, len(rows) * step + 0.1 * len(note_lines) + 0.1, note_lines)
    save_figure(path, canvas.svg)


def write_sheet(path: Path, cases: Sequence[Case]) -> Path:
    """Write some cases as a sheet of their own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = (
        {"case_id": case.id, "path": source.path, "label": case.label}
        | {"mpp": source.mpp, "regions": source.regions, "region": source.region}
        for case in cases
        for source in case.sources
    )
    write_csv(path, rows)
    return path


def first_of_each_class(cases: Sequence[Case], count: int) -> list[Case]:
    """Return `count` cases of each class, in the sheet's order, so that none is picked by eye."""
    labels = sorted({case.label for case in cases})
    return [case for label in labels for case in [c for c in cases if c.label == label][:count]]


def unseen_cases(run: Run, cases: Sequence[Case]) -> list[Case]:
    """Return the cases that the saved model was not fitted to."""
    seen = Bundle.load(run.model).seen_cases()
    return [case for case in cases if not seen.recognise(CaseMarks(case.id, []))]


def example_tiles(cases: Sequence[Case], recipe: Recipe, count: int = 4) -> Rows:
    """Return one tile from each of the first cases of each class."""
    rows: dict[str, list[Array]] = {}
    for case in first_of_each_class(cases, count):
        source = case.sources[0]
        try:
            tiles = lymph_tf.read_tiles(
                source.path,
                recipe=recipe,
                mpp=source.mpp or source.fallback_mpp,
                regions=source.regions,
                region=source.region,
            )
            found = [pixels for _, pixels in islice(tiles, _TILES_READ)]
        except lymph_tf.InputError as error:
            print(f"No example from case {case.id}: {error}")
        else:
            rows.setdefault(case.label, []).extend(found[-1:])
    return rows


def tile_and_overlay(figure: Path) -> tuple[Array, Array]:
    """Split a figure of `explain` or `nuclei` into its first and its last square."""
    pixels = np.asarray(Image.open(figure).convert("RGB"))
    return pixels[:, : len(pixels)], pixels[:, -len(pixels) :]


def explained_tiles(
    run: Run, sheet: Path, method: str, out: Path, options: Mapping[str, Any]
) -> pd.DataFrame:
    """Map each case's most telling tile. Each row gains its `pixels` and its `overlay`."""
    done = lymph_tf.explain(
        run.model, sheet, out, method=method, tiles=1, overwrite=True, **options
    )
    pictures = [tile_and_overlay(out / figure) for figure in done.tiles["figure"]]
    return done.tiles.assign(
        pixels=[tile for tile, _ in pictures], overlay=[overlay for _, overlay in pictures]
    )


def paired_rows(tiles: pd.DataFrame, by: str, overlay_title: str) -> Rows:
    """Give each class a row of tiles, and below it a row of their overlays."""
    rows = {}
    for name, own in tiles.groupby(by):
        rows[str(name)] = list(own["pixels"])
        rows[f"{name}: {overlay_title}"] = list(own["overlay"])
    return rows
