"""Combines a file's shapes into the one area of a slide that is to be tiled."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import shapely
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from lymph_tf.errors import SlideError
from lymph_tf.settings.schema import TileSettings
from lymph_tf.slides.annotations.drawing import Drawing, Frame, Shape, folded
from lymph_tf.slides.annotations.files import read_drawing
from lymph_tf.slides.readers.slide import Slide

_MOST_LISTED = 20  # names in one message


def read_outline(
    path: Path, slide: Slide, region: str | None, settings: TileSettings, notes: list[str]
) -> BaseGeometry:
    """Read the area to tile, in level-0 pixels from the slide's top left.

    Whatever was drawn but has no effect is added to `notes`.
    """
    drawing = read_drawing(path)
    _require_usable(path, drawing, slide)
    if drawing.open_lines:
        notes.append(
            f"{path.name} has open lines ({drawing.open_lines}), which enclose nothing and were "
            "left out. Close any that is meant as an outline"
        )
    to_pixels = _to_pixels(path, drawing.frame, slide)

    def union(shapes: Sequence[Shape]) -> BaseGeometry:
        merged = shapely.union_all([shape.geometry for shape in shapes])
        return affinity.affine_transform(merged, to_pixels)

    negatives = [shape for shape in drawing.shapes if shape.negative]
    drawn = [_cut(shape, negatives) for shape in drawing.shapes if not shape.negative]
    holes = [shape for shape in drawn if shape.is_of(settings.exclude)]
    areas = [shape for shape in drawn if not shape.is_of(settings.exclude)]
    layers = {shape.layer for shape in drawn}
    alone = [shape for shape in negatives if shape.layer not in layers]
    if not areas:  # only what to leave out was drawn
        holes += alone
    elif alone:
        notes.append(
            f"{path.name} has negative regions ({len(alone)}) in a layer with no area to cut "
            "them from. Move them to the layer that they belong to"
        )
    x, y, width, height = slide.bounds
    outline: BaseGeometry = shapely.box(x, y, x + width, y + height)
    if region:
        outline &= union(_named(path, areas, region))
    if settings.include:
        outline &= union(_of_classes(path, areas, settings.include))
    elif areas and not region:
        outline &= union(_present(path, areas, "every core"))
    if not outline.area:
        raise SlideError(
            f"its annotations {path.name} enclose none of it. Check that they are its own"
        )
    return outline - union(holes) if holes else outline


def _require_usable(path: Path, drawing: Drawing, slide: Slide) -> None:
    if not drawing.shapes:
        raise SlideError(
            f"its annotations {path.name} hold no drawn area: open lines, points, tiles and "
            "detections do not count. Draw closed outlines"
        )
    if len(slide.scenes) > 1:
        raise SlideError(
            f"it has {len(slide.scenes)} scenes, and its annotations {path.name} do not say which "
            "they were drawn on. Export that scene as a file of its own"
        )


def _to_pixels(path: Path, frame: Frame, slide: Slide) -> list[float]:
    """Work out the affine map, in shapely's order, from a file's coordinates to level 0."""
    if frame is Frame.SLIDE:
        return [1, 0, 0, 1, 0, 0]
    if frame is Frame.SCANNED_AREA:
        return [1, 0, 0, 1, slide.bounds.x, slide.bounds.y]
    if slide.stage_centre is None or slide.mpp is None or not all(slide.mpp):
        raise SlideError(
            f"its annotations {path.name} are measured on the scanner's stage, and it does not say "
            "where it lay there. Give the NDPI file that they were drawn on"
        )
    across, down = (1 / (1000 * mpp) for mpp in slide.mpp)
    left = slide.levels[0].width / 2 - slide.stage_centre[0] * across
    top = slide.levels[0].height / 2 - slide.stage_centre[1] * down
    return [across, 0, 0, down, left, top]


def _cut(shape: Shape, negatives: Sequence[Shape]) -> Shape:
    """Cut its own layer's negative regions out of a shape, unless it is an island in one."""
    own = [negative.geometry for negative in negatives if negative.layer == shape.layer]
    if not own:
        return shape
    touching = shapely.intersects(own, shape.geometry).nonzero()[0]
    holes = [own[n] for n in touching if not own[n].contains_properly(shape.geometry)]
    return replace(shape, geometry=shape.geometry - shapely.union_all(holes))


def _named(path: Path, areas: Sequence[Shape], region: str) -> list[Shape]:
    named = [shape for shape in areas if shape.name == region]
    if not named:
        named = [shape for shape in areas if folded(shape.name) == folded(region)]
    if not named:
        raise _not_found(path, f"region named {region!r}", {shape.name for shape in areas})
    return _present(path, named, f"the core {region!r}")


def _of_classes(path: Path, areas: Sequence[Shape], classes: Sequence[str]) -> list[Shape]:
    chosen = [shape for shape in areas if shape.is_of(classes)]
    if not chosen:
        known = {name for shape in areas for name in shape.classes}
        raise _not_found(path, f"class {' or '.join(classes)} (tile.include)", known)
    return _present(path, chosen, "every core of that class")


def _present(path: Path, shapes: Sequence[Shape], which: str) -> list[Shape]:
    """Leave out the cores that are marked as missing."""
    present = [shape for shape in shapes if not shape.missing]
    if not present:
        raise SlideError(
            f"its annotations {path.name} mark {which} as missing. Delete the row, or the mark"
        )
    return present


def _not_found(path: Path, wanted: str, known: set[str]) -> SlideError:
    listed = ", ".join(sorted(known - {""})[:_MOST_LISTED]) or "none"
    return SlideError(f"its annotations {path.name} have no {wanted}. Use one of: {listed}")
