"""A slide's tiles as arrays, for your own code."""

import logging
from collections.abc import Iterator

from lymph_tf.errors import InputError, SlideError
from lymph_tf.extraction.headers import settle_scale
from lymph_tf.inference.tile_filter import load_filter, make_tiling
from lymph_tf.settings.loading import Overrides, RecipeLike, load_recipe
from lymph_tf.slides.readers.slide import Box, Pixels
from lymph_tf.slides.source import Source, measure
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.paths import PathLike, absolute

log = logging.getLogger("lymph_tf")


def read_tiles(
    path: PathLike,
    *,
    recipe: RecipeLike = "default",
    set: Overrides = None,
    mpp: float | None = None,
    regions: PathLike | None = None,
    region: str | None = None,
) -> Iterator[tuple[Box, Pixels]]:
    """Yield each kept tile's level-0 box and RGB pixels, exactly as `predict` would read them.

    Args:
        path: A slide, an image, or a folder of patches.
        recipe: A shipped recipe's name, a YAML file, or a loaded recipe.
        set: Recipe keys to override, as in `{"tile.size": 64}`.
        mpp: The µm/px of a file that states none, or an implausible one.
        regions: An annotation file, outside whose regions nothing is read.
        region: The name of one region in that file, such as a TMA core.
    """
    source = Source(absolute(path), None, mpp, absolute(regions) if regions else None, region)
    chosen = load_recipe(recipe, set)
    try:
        settings = settle_scale(chosen, [measure(source, chosen.tile)]).tile
        tiling = make_tiling(settings, load_filter(settings))
        with Tiler(source, tiling.settings) as tiler:
            for tile in tiling.tiles(tiler, tiler.candidates):
                yield Box(*tiler.tiles["place"][tile.number].tolist()), tile.pixels
            survey = tiler.survey()  # raises if too much was unreadable
    except SlideError as error:
        raise InputError(f"{source.path}: {error}.") from error
    for note in (*survey.notes, *survey.losses()):
        log.warning("%s: %s.", source.path.name, note)
