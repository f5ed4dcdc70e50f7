"""A folder of patches has no overview, so its first tiles are pictured side by side."""

import math
from typing import Any

import numpy as np

from lymph_tf.slides.readers.slide import UNSCANNED, Pixels, resize
from lymph_tf.slides.tiles.survey import Tiles

_MOST_TILES = 1024  # more would be too small to see
_WIDTH = 1536
_ASPECT = 1.5


def blank_sheet(tiles: Tiles, candidates: Tiles, tile_size: int) -> Pixels:
    """Give the first candidates a place on a sheet, which is filled as they are read."""
    shown = candidates[:_MOST_TILES]
    across = max(1, math.ceil(math.sqrt(_ASPECT * len(shown))))
    cell = min(tile_size, _WIDTH // across)
    rows, columns = np.divmod(np.arange(len(shown)), across)
    tiles["view"] = np.nan
    tiles["view"][shown] = cell * np.column_stack([columns, rows, np.ones((len(rows), 2))])
    return np.full((cell * (rows.max(initial=0) + 1), cell * across, 3), UNSCANNED, np.uint8)


def paste(sheet: Pixels, record: Any, tile: Pixels) -> None:
    """Draw a tile at its place on the sheet, if it has one."""
    if not np.isnan(record["view"][0]):
        x, y, cell, _ = map(int, record["view"])
        sheet[y : y + cell, x : x + cell] = resize(tile, cell, cell)
