"""The pictures of a case: each slide, or what is left of it, with its tiles in place."""

import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import simplejpeg

from lymph_tf.arrays import Array
from lymph_tf.errors import ScaleError, SlideError
from lymph_tf.report.case_record import SlideMap
from lymph_tf.report.layers import TileMarks
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.slides.readers.slide import Box, Slide
from lymph_tf.slides.source import Part, area_of
from lymph_tf.slides.tiles.survey import to_jpeg
from lymph_tf.viewer.finder import Finder, MissingSlideError
from lymph_tf.viewer.pyramid import Pyramid, StoredOverview

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

_CACHE_BYTES = 24 * 2**20  # of decoded blocks for each level: three screens full
_CROP_SIDE = 512  # pixels
_FEATURES_ONLY = "This is a feature file, so there is only a map of its tiles"
_UNKNOWN_CORE = "Its outline could not be read, and the rest of its file may be other patients'"


@dataclass(frozen=True)
class PictureName:
    """One entry of a case's menu of pictures."""

    title: str
    slide: int  # its place among the case's slides
    file: int | None  # of that slide's files; None for all of a folder's side by side


@dataclass(frozen=True)
class Picture:
    """An open picture. Its file is closed when the last request that uses it has ended."""

    pyramid: Pyramid
    marks: TileMarks
    boxes: Array  # of each tile, in the picture's pixels; NaN if it lies on another picture
    slide: Slide | None = None  # None if only what the output folder holds can be shown
    mpp: tuple[float, float] | None = None
    outline: "BaseGeometry | None" = None
    problem: str = ""
    is_missing: bool = False
    can_outline: bool = False

    def part(self) -> Part:
        """Return the open slide with its scale, for as long as this picture is kept."""
        if not self.slide or not self.mpp:
            raise SlideError("there are no pixels of a known size here")
        return Part(self.slide, self.mpp)

    def painted(self, layer: str) -> Array:
        """Return a row for each tile that a layer paints: its box, and its colour as one number."""
        colours = self.marks.colours(layer)
        shown = (colours[:, 3] > 0) & ~np.isnan(self.boxes[:, 0])
        packed = colours[shown, :3] @ np.array([2**16, 2**8, 1])
        return np.column_stack([self.boxes[shown], packed]).astype("<f4")

    def crop(self, box: Box) -> bytes:
        """Draw a rectangle as a small JPEG, never finer than it was scanned."""
        shrink = max(1.0, max(box.width, box.height) / _CROP_SIDE)
        width, height = (max(1, round(length / shrink)) for length in box[2:])
        return to_jpeg(self.pyramid.draw(box, width, height))


def picture_names(slides: list[SlideRecord]) -> list[PictureName]:
    names = []
    for number, slide in enumerate(slides):
        if not slide.patches:
            names.append(PictureName(slide.title, number, 0))
            continue
        names.append(PictureName(f"{slide.title} (patches side by side)", number, None))
        for file, patch in enumerate(slide.patches):
            names.append(PictureName(f"{slide.title}/{patch}", number, file))
    return names


def open_picture(record: SlideRecord, own: SlideMap, file: int | None, finder: Finder) -> Picture:
    """Open one file of a slide's record, or else show what the output folder holds of it."""
    if file is None:
        return _stored_map(own, "")
    if not record.pixels:
        return _stored_map(own, _FEATURES_ONLY)
    if record.is_core and not record.outline:
        return _stored_map(own, _UNKNOWN_CORE)
    tiles, outline = own.marks.tiles, outline_of(record)
    core = outline if record.is_core else None
    boxes = _known(tiles["box"], tiles["file"] == file)
    overview = None if record.patches else _placed_overview(own)
    try:
        slide = open_slide(_path_of(record, file, finder))
    except SlideError as error:
        is_missing = isinstance(error, MissingSlideError)
        area = overview.bounds if overview else _around(boxes)
        pyramid = Pyramid(area, None, overview, core)
        problem = str(error) if is_missing else f"It cannot be shown, as {error}"
        return Picture(pyramid, own.marks, boxes, None, None, outline, problem, is_missing)
    slide.limit_cache(_CACHE_BYTES)
    pyramid = Pyramid(area_of(slide, core), slide, overview, core)
    weakref.finalize(pyramid, slide.close)
    mpp = None
    with suppress(ScaleError):
        mpp = record.source.scale_of(slide, [])
    # These are the only sources whose annotations a sheet can name.
    can_outline = not record.patches and not record.picture and len(slide.scenes) == 1
    return Picture(pyramid, own.marks, boxes, slide, mpp, outline, can_outline=can_outline)


def outline_of(record: SlideRecord) -> "BaseGeometry | None":
    if not record.outline:
        return None
    import shapely

    return shapely.from_wkt(record.outline)


def _path_of(record: SlideRecord, file: int, finder: Finder) -> Path:
    path = finder.find(record.picture or record.file)
    return path / record.patches[file] if record.patches else path


def _stored_map(own: SlideMap, problem: str) -> Picture:
    """Show tiles where the overview has them: for a folder side by side, and not to scale."""
    boxes = _known(own.marks.tiles["view"])
    area, overview = _around(boxes), None
    if own.overview and not problem:
        pixels = simplejpeg.decode_jpeg(own.overview)
        area = Box(0, 0, pixels.shape[1], pixels.shape[0])
        overview = StoredOverview(pixels, area)
    return Picture(Pyramid(area, None, overview), own.marks, boxes, problem=problem)


def _placed_overview(own: SlideMap) -> StoredOverview | None:
    """Place the overview on level 0, by a tile whose place on both is known."""
    if not own.overview or not (own.marks.tiles["box"][:1, 2] > 0).any():
        return None
    pixels, tile = simplejpeg.decode_jpeg(own.overview), own.marks.tiles[0]
    shrink = tile["box"][2:] / tile["view"][2:].astype(float)
    corner = tile["box"][:2] - tile["view"][:2] * shrink
    area = np.round([*corner, *(shrink * pixels.shape[1::-1])], 1)
    return StoredOverview(pixels, Box(*area.tolist()))


def _known(boxes: Array, wanted: Array | bool = True) -> Array:
    """Replace with NaN each box that is not wanted, or that a feature file did not give."""
    return np.where(((boxes[:, 2] > 0) & wanted)[:, None], boxes, np.nan)


def _around(boxes: Array) -> Box:
    boxes = boxes[~np.isnan(boxes[:, 0])]
    if not len(boxes):
        return Box(0, 0, 1, 1)
    corner = boxes[:, :2].min(axis=0)
    size = np.maximum(1, (boxes[:, :2] + boxes[:, 2:]).max(axis=0) - corner)
    return Box(*corner.tolist(), *size.tolist())
