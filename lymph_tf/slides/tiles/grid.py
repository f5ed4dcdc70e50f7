"""Where a file's tiles lie, and which of them are worth reading."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from lymph_tf.errors import SlideError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.quality import Verdict, tissue_mask
from lymph_tf.slides.source import Part
from lymph_tf.slides.tiles.overview import Overview
from lymph_tf.slides.tiles.survey import Tiles, new_tiles

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

MAX_TILES = 5_000_000
_ROUNDING = 0.01  # of a tile: a last one that is short by less is still whole
_GLASS_LENIENCE = 8  # sparse tissue fades on an overview, so this many times less is enough
_QUPATH_TILE = re.compile(r"\[(?:d=[\d.,]+?,)?x=(\d+),y=(\d+),w=(\d+),h=(\d+)[^\]]*\]")


def lay_grid(part: Part, settings: SettledTiles, outline: "BaseGeometry | None") -> Tiles:
    """Lay whole tiles from the level-0 origin, so every scan of a section gets the same grid."""
    size = np.array(part.slide.levels[0][:2])
    step = settings.scale.microns / np.array(part.mpp)
    counts = np.floor(size / step + _ROUNDING)
    counts[(counts == 0) & (size / step >= settings.min_cover)] = 1  # it will be mirrored out
    first, last = np.zeros(2), counts
    if outline is not None and not outline.is_empty:
        first = np.floor(np.array(outline.bounds[:2]) / step)
        last = np.minimum(counts, np.ceil(np.array(outline.bounds[2:]) / step))
    if np.prod(np.maximum(last - first, 0)) > MAX_TILES:
        raise SlideError(f"it would give over {MAX_TILES:,} tiles. Raise tile.size or tile.mpp")
    columns, rows = np.meshgrid(np.arange(first[0], last[0]), np.arange(first[1], last[1]))
    tiles = new_tiles(columns.size)
    extent = np.minimum(np.round(step), size)
    corners = np.round(np.column_stack([columns.ravel(), rows.ravel()]) * step)
    tiles["box"][:, :2], tiles["box"][:, 2:] = np.minimum(corners, size - extent), extent
    tiles["place"] = tiles["box"]
    if outline is not None:
        import shapely

        x, y, width, height = tiles["box"].T
        shapely.prepare(outline)
        inside = shapely.covers(outline, shapely.box(x, y, x + width, y + height))
        tiles["verdict"][~inside] = Verdict.OUTSIDE_ANNOTATION
    return tiles


def place_exported_tiles(tiles: Tiles, path: Path, part: Part) -> bool:
    """Place a tile that QuPath exported where its name says. Tell whether the file is one."""
    if not (named := _QUPATH_TILE.search(path.name)):
        return False
    x, y, width, height = map(int, named.groups())
    zoom = np.divide((width, height), part.slide.levels[0][:2])
    tiles["place"] = np.round(tiles["box"] * np.tile(zoom, 2)) + np.array([x, y, 0, 0])
    return True


def find_on_overview(tiles: Tiles, overview: Overview) -> None:
    """Record where each tile lies on the overview."""
    zoom = np.divide(overview.pixels.shape[1::-1], overview.area[2:])
    tiles["view"] = (tiles["box"] - np.array([*overview.area[:2], 0, 0])) * np.tile(zoom, 2)


def skip_glass(tiles: Tiles, overview: Overview, min_tissue: float) -> None:
    """Mark the tiles that the overview shows to be glass. The rest are screened when read."""
    totals = cv2.integral(tissue_mask(overview.pixels).view(np.uint8))
    limit = overview.pixels.shape[1::-1]
    left, top = np.floor(tiles["view"][:, :2]).astype(int).clip(0, limit).T
    right, bottom = (
        np.ceil(tiles["view"][:, :2] + tiles["view"][:, 2:]).astype(int).clip(0, limit).T
    )
    tissue = totals[bottom, right] - totals[top, right] - totals[bottom, left] + totals[top, left]
    glass = tissue < min_tissue / _GLASS_LENIENCE * (right - left) * (bottom - top)
    tiles["verdict"][glass & (tiles["verdict"] == Verdict.NOT_DRAWN)] = Verdict.BACKGROUND
