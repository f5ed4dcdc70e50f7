"""A small picture of a slide, made piece by piece so that memory stays bounded."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lymph_tf.errors import SlideError
from lymph_tf.jobs.worker import in_threads
from lymph_tf.slides.readers.slide import Box, CorruptBlockError, Pixels, Slide, resize

_SIDE = 2048  # pixels: a screen's worth
_PIXELS_PER_TILE = 4  # each way, the fewest that show a tile to be glass
_LONGEST_SIDE = 32_000  # JPEG, and a browser's canvas, hold little more
_PIECE_PIXELS = 2**21  # what one thread decodes at a time
_UNREADABLE = (160, 130, 160)  # passes for tissue, so that the tiles there are tried and counted


@dataclass(frozen=True)
class Overview:
    pixels: Pixels
    area: Box  # what it shows, in level-0 pixels


def make_overview(slide: Slide, area: Box, tile_side: float) -> Overview:
    """Picture a level-0 `area` from the coarsest level that still shows each tile."""
    coarsest = min(max(area.width, area.height) / (_SIDE / 2), tile_side / _PIXELS_PER_TILE)
    number = max((n for n, v in enumerate(slide.levels) if v.shrink_x <= coarsest), default=0)
    level = slide.levels[number]
    left, top = int(area.x / level.shrink_x), int(area.y / level.shrink_y)
    across = max(1, min(round(area.width / level.shrink_x), level.width - left))
    down = max(1, min(round(area.height / level.shrink_y), level.height - top))
    shrink = math.ceil(max(across, down) / _SIDE)
    shrink = max(1, min(shrink, int(tile_side / _PIXELS_PER_TILE / level.shrink_x), across, down))
    shrink = max(shrink, math.ceil(max(across, down) / _LONGEST_SIDE))
    if shrink > min(across, down):
        raise SlideError(f"it is a strip only {min(area[2:]):.0f} pixels wide. Check the export")
    width, height = across // shrink, down // shrink
    pixels = np.full((height, width, 3), _UNREADABLE, np.uint8)
    rows = max(1, 256 // shrink)
    columns = max(1, _PIECE_PIXELS // (rows * shrink**2))

    def fill(corner: tuple[int, int]) -> None:
        y, x = corner
        piece = pixels[y : y + rows, x : x + columns]
        down, across = piece.shape[:2]
        with suppress(CorruptBlockError):
            full = slide.read_level(
                number, left + x * shrink, top + y * shrink, across * shrink, down * shrink
            )
            piece[:] = resize(full, across, down)

    corners = ((y, x) for y in range(0, height, rows) for x in range(0, width, columns))
    for _ in in_threads(fill, corners):
        pass
    covered = (left, top, width * shrink, height * shrink)
    return Overview(pixels, Box(*np.multiply(covered, (level.shrink_x, level.shrink_y) * 2)))
