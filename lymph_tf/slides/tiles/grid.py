"""Where a file's tiles lie, and which of them are worth reading."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from lymph_tf.errors import SlideError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.baseline import Baseline, tissue_mask
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.slide import Box
from lymph_tf.slides.source import MAX_SIDE, Part
from lymph_tf.slides.tiles.overview import Overview
from lymph_tf.slides.tiles.survey import Tiles, new_tiles

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

MAX_TILES = 5_000_000
_ROUNDING = 0.01  # of a tile: a last one that is short by less is still whole
_GLASS_LENIENCE = 8  # sparse tissue fades on an overview, so this many times less is enough
_QUPATH_TILE = re.compile(r"\[(?:d=[\d.,]+?,)?x=(\d+),y=(\d+),w=(\d+),h=(\d+)[^\]]*\]")


def lay_grid(part: Part, settings: SettledTiles, outline: "BaseGeometry | None") -> Tiles:
    """Lay whole tiles from each scene's top left, so every scan of a section gets one grid."""
    step = settings.scale.microns / np.array(part.mpp)
    spans = [_span(scene, step, settings.min_cover, outline) for scene in part.slide.scenes]
    if sum(len(columns) * len(rows) for columns, rows in spans) > MAX_TILES:
        raise SlideError(f"it would give over {MAX_TILES:,} tiles. Raise tile.size or tile.mpp")
    boxes = []
    for scene, (columns, rows) in zip(part.slide.scenes, spans, strict=True):
        size = np.array(scene[2:])
        extent = np.minimum(np.round(step), size)
        cells = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
        corners = np.minimum(np.round(cells * step), size - extent) + scene[:2]
        boxes.append(np.column_stack([corners, np.broadcast_to(extent, corners.shape)]))
    tiles = new_tiles(sum(map(len, boxes)))
    tiles["box"] = tiles["place"] = np.concatenate(boxes)
    if outline is not None:
        import shapely

        x, y, width, height = tiles["box"].T
        shapely.prepare(outline)
        inside = shapely.covers(outline, shapely.box(x, y, x + width, y + height))
        tiles["verdict"][~inside] = Verdict.OUTSIDE_ANNOTATION
    return tiles


def _span(
    scene: Box, step: NDArray[np.float64], min_cover: float, outline: "BaseGeometry | None"
) -> tuple[range, range]:
    """Number the columns and rows of a scene's grid that the outline reaches."""
    fits = np.array(scene[2:]) / step
    first, last = np.zeros(2), np.floor(fits + _ROUNDING)
    last[(last == 0) & (fits >= min_cover)] = 1  # it will be mirrored out
    if outline is not None and not outline.is_empty:
        first = np.floor(np.array(outline.bounds[:2]) / step)
        first = np.clip(first, 0, np.maximum(last - 1, 0))  # one past the last tile still has one
        last = np.minimum(last, np.ceil(np.array(outline.bounds[2:]) / step))
    return range(int(first[0]), int(last[0])), range(int(first[1]), int(last[1]))


def place_exported_tiles(tiles: Tiles, path: Path, part: Part) -> bool:
    """Place a tile that QuPath exported where its name says. Tell whether the file is one."""
    if not (named := _QUPATH_TILE.search(path.name)):
        return False
    x, y, width, height = map(int, named.groups())
    if max(x, y, width, height) > MAX_SIDE:
        return False
    zoom = np.divide((width, height), part.slide.levels[0][:2])
    tiles["place"] = np.round(tiles["box"] * np.tile(zoom, 2)) + np.array([x, y, 0, 0])
    return True


def find_on_overview(tiles: Tiles, overview: Overview) -> None:
    """Record where each tile lies on the overview."""
    zoom = np.divide(overview.pixels.shape[1::-1], overview.area[2:])
    tiles["view"] = (tiles["box"] - np.array([*overview.area[:2], 0, 0])) * np.tile(zoom, 2)


def skip_glass(tiles: Tiles, overview: Overview, baseline: Baseline, min_tissue: float) -> None:
    """Mark the tiles that the overview shows to be glass. The rest are screened when read."""
    totals = cv2.integral(tissue_mask(baseline.balanced(overview.pixels)).view(np.uint8))
    limit = overview.pixels.shape[1::-1]
    left, top = np.floor(tiles["view"][:, :2]).astype(int).clip(0, limit).T
    right, bottom = (
        np.ceil(tiles["view"][:, :2] + tiles["view"][:, 2:]).astype(int).clip(0, limit).T
    )
    tissue = totals[bottom, right] - totals[top, right] - totals[bottom, left] + totals[top, left]
    glass = tissue < min_tissue / _GLASS_LENIENCE * (right - left) * (bottom - top)
    tiles["verdict"][glass & (tiles["verdict"] == Verdict.NOT_DRAWN)] = Verdict.BACKGROUND
