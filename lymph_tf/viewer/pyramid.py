"""Draws any part of a picture at any size, in its true place, for the viewer's square tiles."""

import math
from typing import TYPE_CHECKING

import cv2
import numpy as np

from lymph_tf.slides.filters.fill import without_fill
from lymph_tf.slides.readers.slide import UNSCANNED, Box, CorruptBlockError, Level, Pixels, Slide

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

TILE = 256
_PIECE_PIXELS = 2**22  # decoded at once; a slide that lacks coarse levels is read in pieces
_DAMAGED = (200, 200, 200)


class StoredOverview(Slide):
    """The small picture that an output folder holds, which shows `area` of level 0."""

    def __init__(self, pixels: Pixels, area: Box) -> None:
        self._pixels, self.bounds = pixels, area
        height, width = pixels.shape[:2]
        self.levels = [Level(width, height, area.width / width, area.height / height)]

    def close(self) -> None:
        """It holds no file."""

    def read(self, box: Box, width: int, height: int) -> Pixels:
        own = box._replace(x=box.x - self.bounds.x, y=box.y - self.bounds.y)
        return super().read(own, width, height)

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        return self._pixels[y : y + height, x : x + width]


class Pyramid:
    """Shows `area` of a slide, and of a core nothing that lies outside `core`."""

    def __init__(
        self,
        area: Box,
        slide: Slide | None,
        overview: StoredOverview | None,
        core: "BaseGeometry | None" = None,
    ) -> None:
        self.area, self._slide, self._overview, self._core = area, slide, overview, core
        # At zoom 0 one tile holds it all, and at this zoom a pixel is one of level 0.
        self.full_zoom = max(0, math.ceil(math.log2(max(area.width, area.height, 1) / TILE)))

    def tile_box(self, zoom: int, column: int, row: int) -> Box:
        side = TILE * 2 ** (self.full_zoom - zoom)
        return Box(column * side, row * side, side, side)

    def draw(self, box: Box, width: int, height: int) -> Pixels:
        """Draw a level-0 rectangle. What lies outside the picture is white."""
        pixels = np.full((height, width, 3), UNSCANNED, np.uint8)
        if source := self._source(box.width / width):
            _paste(pixels, box, source, _overlap(self.area, source.bounds))
        if self._core is not None:
            pixels[_outside(self._core, box, width, height)] = UNSCANNED
        return pixels

    def _source(self, shrink: float) -> Slide | None:
        """Prefer the overview where it serves, as a slide may have no level that is as coarse."""
        overview = self._overview
        if not self._slide or not overview:
            return self._slide or overview
        own = overview.levels[0].shrink_x
        margin = np.abs(np.subtract(overview.bounds, self.area)).max()
        return overview if own <= shrink and margin <= 2 * own else self._slide


def _overlap(first: Box, second: Box) -> Box:
    x, y = max(first.x, second.x), max(first.y, second.y)
    right = min(first.x + first.width, second.x + second.width)
    bottom = min(first.y + first.height, second.y + second.height)
    return Box(x, y, right - x, bottom - y)


def _paste(pixels: Pixels, box: Box, slide: Slide, area: Box) -> None:
    """Fill those of `pixels`, which stand for `box`, that lie in `area`."""
    across, down = box.width / pixels.shape[1], box.height / pixels.shape[0]
    seen = _overlap(box, area)
    left, right = (round((x - box.x) / across) for x in (seen.x, seen.x + seen.width))
    top, bottom = (round((y - box.y) / down) for y in (seen.y, seen.y + seen.height))
    level = max((own.shrink_x for own in slide.levels if own.shrink_x <= across), default=1)
    step = max(1, int(math.sqrt(_PIECE_PIXELS) * level / across))
    for y in range(top, bottom, step):
        for x in range(left, right, step):
            width, height = min(step, right - x), min(step, bottom - y)
            piece = Box(box.x + x * across, box.y + y * down, width * across, height * down)
            try:
                read = slide.to_srgb(without_fill(slide.read(piece, width, height)))
            except CorruptBlockError:
                read = np.array(_DAMAGED, np.uint8)
            pixels[y : y + height, x : x + width] = read


def _outside(core: "BaseGeometry", box: Box, width: int, height: int) -> Pixels:
    import shapely

    inside = np.zeros((height, width), np.uint8)
    zoom = np.array([width / box.width, height / box.height])
    for part in shapely.get_parts(core):
        corners = (shapely.get_coordinates(part.exterior) - box[:2]) * zoom - 0.5
        cv2.fillPoly(inside, [corners.round().astype(np.int32)], (1,))
    return np.asarray(inside == 0)
