"""Opens every input's header, and settles a recipe's tile scale from what it finds."""

import math
import statistics
from collections.abc import Sequence
from functools import partial

from lymph_tf.errors import SlideError
from lymph_tf.jobs.pool import Jobs
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.schema import Recipe, TileSettings
from lymph_tf.settings.settled import ScaledRecipe, SettledTiles, settle
from lymph_tf.slides.features import FeatureKind, feature_kind
from lymph_tf.slides.source import Extent, Source, measure

Header = Extent | tuple[FeatureKind, int] | SlideError
_MPP, _FINEST_KEPT = 0.5, 0.4  # 20x; a scan of about that scale is read as it is
_SIZE, _SIZES = 224, range(96, 257)


def read_headers(
    sources: Sequence[Source], settings: TileSettings, space: Workspace
) -> dict[Source, Header]:
    jobs = Jobs(space.jobs.workers, None, space.jobs.variables)  # too light to send to a cluster
    return dict(
        zip(sources, jobs.map(partial(_header, settings), sources, "Opening files"), strict=True)
    )


def _header(settings: TileSettings, source: Source) -> Extent | tuple[FeatureKind, int]:
    if not source.path.exists():
        raise SlideError("no such file or folder. Check the path, which is relative to the sheet")
    return feature_kind(source.path) if source.is_features else measure(source, settings)


def settle_scale(recipe: Recipe, headers: Sequence[Header]) -> ScaledRecipe:
    extents = [header for header in headers if isinstance(header, Extent)]
    mpp, size, model = recipe.tile.mpp, recipe.tile.size, recipe.model
    if mpp == "auto":
        typical = statistics.median_high(extent.mpp for extent in extents) if extents else _MPP
        mpp = _MPP if typical < _FINEST_KEPT else float(f"{typical:.4g}")
    if size == "auto":
        size = _SIZE
        if extents:
            width = statistics.median_low(extent.width for extent in extents) / mpp
            height = statistics.median_low(extent.height for extent in extents) / mpp
            size = _fitting_size(round(width), round(height))
        # A pretrained network sees the nuclei of small, coarse tiles better when they are enlarged.
        known = BACKBONES.get(model.backbone)
        if known and not known.input_size and model.input_size == "auto" and size < 0.75 * _SIZE:
            model = model.changed(input_size=min(_SIZE, 2 * size))
    tile = settle(recipe.tile, SettledTiles, mpp=mpp, size=size)
    return settle(recipe, ScaledRecipe, tile=tile, model=model)


def _fitting_size(width: int, height: int) -> int:
    """Small images get the largest tile that wastes little of them."""
    short = min(width, height)
    if short >= 4 * _SIZE:
        return _SIZE
    sizes = [short // count for count in range(1, 10) if short // count in _SIZES]

    def covered(size: int) -> float:
        return math.prod(side // size * size / side for side in (width, height))

    best = max(map(covered, sizes), default=0)
    return next((size for size in sizes if covered(size) >= best - 0.1), max(32, short))
