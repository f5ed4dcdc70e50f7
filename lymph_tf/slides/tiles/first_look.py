"""What is decided of a source before any tile is read: its glass, its stain, and its kind."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lymph_tf.errors import SlideError
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.baseline import Baseline, find_baseline, reduced
from lymph_tf.slides.filters.fill import without_fill
from lymph_tf.slides.filters.quality import Verdict, screen_tile
from lymph_tf.slides.filters.staining import is_immunostain, require_brightfield, shows_dab
from lymph_tf.slides.readers.slide import Box, Pixels, Slide, resize
from lymph_tf.slides.tiles.open_files import OpenFiles
from lymph_tf.slides.tiles.overview import Overview, make_overview

_SAMPLED_PATCHES = 12  # enough to meet some glass, and little beside reading a case
_PATCH_SIDE = 96  # pixels, at which glass is still flat and tissue is not
_MOST_STEP = 8  # a larger file is averaged first, so as to read little of it
_HUE_SIDE = 32  # pixels, which are enough to count hues


class FirstLook(NamedTuple):
    """A source's own colours, and whether they are an immunostain's."""

    baseline: Baseline
    immunostain: bool = False


def look_at_slide(
    slide: Slide, area: Box, tile_side: float, settings: SettledTiles
) -> tuple[Overview, FirstLook]:
    """Picture a level-0 area as its tiles will be coloured, and judge its colours."""
    overview = make_overview(slide, area, tile_side)
    require_brightfield(overview.pixels)
    pixels = as_tiled(slide, overview.pixels, settings)
    return Overview(pixels, overview.area), _judge_colours(pixels, settings)


def look_at_patches(files: OpenFiles, numbers: list[int], settings: SettledTiles) -> FirstLook:
    """Judge a folder's colours from a fixed sample of its small files."""
    scanned, pictures = [], []
    for position in np.linspace(0, len(numbers) - 1, min(len(numbers), _SAMPLED_PATCHES)):
        # A damaged patch is reported when its tiles are read.
        with suppress(SlideError), files.borrow(numbers[int(position)]) as part:
            scanned.append(_sampled(part.slide))
            pictures.append(as_tiled(part.slide, scanned[-1], settings))
    if not pictures:
        return FirstLook(Baseline())
    require_brightfield(np.hstack(scanned))
    baseline, immunostain = _judge_colours(np.hstack(pictures), settings)
    # The patches may be of several slides, so no one stain is taken for the standard of all.
    return FirstLook(Baseline(baseline.glass), immunostain)


def _sampled(slide: Slide) -> Pixels:
    """Picture a patch by some of its pixels, since their averages would hide its light gaps."""
    step = int(np.clip(min(slide.bounds[2:]) // _PATCH_SIDE, 1, _MOST_STEP))
    pixels = slide.read(slide.bounds, step * _PATCH_SIDE, step * _PATCH_SIDE)
    return np.ascontiguousarray(pixels[::step, ::step])


def screen_patch(
    tile: Pixels, settings: SettledTiles, source_mpp: float, look: FirstLook
) -> Verdict:
    """Screen a tile of a folder, which may be of another slide than the sample was."""
    baseline = look.baseline if look.baseline.could_light(tile) else Baseline()
    verdict = screen_tile(tile, settings, source_mpp, baseline)
    if verdict == Verdict.BACKGROUND or not settings.artifacts:
        return verdict
    if look.immunostain or shows_dab(baseline.balanced(resize(tile, _HUE_SIDE, _HUE_SIDE))):
        return Verdict.IMMUNOSTAIN
    return verdict


def as_tiled(slide: Slide, pixels: Pixels, settings: SettledTiles) -> Pixels:
    """Whiten a slide's black fill, and apply the recipe's colour policy."""
    pixels = without_fill(pixels)
    return slide.to_srgb(pixels) if settings.colour == "srgb" else pixels


def _judge_colours(picture: Pixels, settings: SettledTiles) -> FirstLook:
    baseline = find_baseline(picture)
    immunostain = settings.artifacts and is_immunostain(baseline.balanced(reduced(picture)))
    return FirstLook(baseline, immunostain)
