"""Opens every input's header, and settles a recipe's tile scale from what it finds."""

import math
import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from lymph_tf.errors import SlideError
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.settings.backbones import BACKBONES
from lymph_tf.settings.encoders import with_own_input
from lymph_tf.settings.foundation import FOUNDATION_MPP, FoundationModel, foundation_model
from lymph_tf.settings.schema import ModelSettings, Recipe, TileSettings
from lymph_tf.settings.settled import ScaledRecipe, SettledTiles, settle
from lymph_tf.slides.features import FeatureKind, feature_kind
from lymph_tf.slides.source import Extent, Source, measure

_USUAL_MPP = 0.5  # 20x
_FINEST_KEPT = 0.4  # a scan of about 20x is read as it is, to spare it resampling
_USUAL_SIZE = 224  # what the backbones were pretrained on
_FITTING_SIZES = range(96, 257)  # smaller tiles hold too few cells, and larger ones cost more
_TOLERATED_WASTE = 0.1  # the share of a small image that a larger tile may leave uncovered


@dataclass(frozen=True)
class FeatureHeader:
    kind: FeatureKind
    tiles: int


Header = Extent | FeatureHeader | SlideError


def read_headers(
    sources: Sequence[Source], settings: TileSettings, space: Workspace
) -> dict[Source, Header]:
    """Find what each row holds, or why it cannot be opened, without reading its pixels."""
    jobs = space.jobs.here()  # too light to send to a cluster
    headers = jobs.map(partial(_header, settings), sources, "Opening files")
    return dict(zip(sources, headers, strict=True))


def _header(settings: TileSettings, source: Source) -> Extent | FeatureHeader:
    try:
        source.path.stat()
    except FileNotFoundError as error:
        raise SlideError(
            "no such file or folder. Check the path, which is relative to the sheet"
        ) from error
    except OSError as error:
        raise SlideError(f"it cannot be read ({error.strerror}). Check the path") from error
    if source.is_features:
        if source.slide and not os.path.isfile(source.slide):
            raise SlideError(f"its slide {source.slide} does not exist. Check the path")
        return FeatureHeader(*feature_kind(source.path))
    return measure(source, settings)


def settle_scale(recipe: Recipe, headers: Iterable[Header]) -> ScaledRecipe:
    """Decide the pixel size and the tile size, where the recipe leaves them at `auto`."""
    extents = [header for header in headers if isinstance(header, Extent)]
    mpp, size, model = recipe.tile.mpp, recipe.tile.size, with_own_input(recipe.model)
    if published := foundation_model(model.backbone):
        mpp, size = _foundation_scale(published, recipe.tile, extents)
    if mpp == "auto":
        mpp = _cohort_mpp(extents)
    if size == "auto":
        size = _fitting_size(extents, mpp)
        model = _enlarging(model, size)
    tile = settle(recipe.tile, SettledTiles, mpp=mpp, size=size)
    return settle(recipe, ScaledRecipe, tile=tile, model=model)


def _foundation_scale(
    model: FoundationModel, tile: TileSettings, extents: Sequence[Extent]
) -> tuple[float, int]:
    """Cover the field that the model was trained on, as far as the scans allow."""
    mpp, size = tile.mpp, tile.size
    own_size = model.shape.input_size + 2 * model.shape.margin
    if mpp == "auto":
        mpp = FOUNDATION_MPP
        if _cohort_mpp(extents) > FOUNDATION_MPP * tile.max_enlargement:
            mpp = _cohort_mpp(extents)
            if size == "auto":  # fewer pixels, which the network enlarges
                own_size = max(32, round(own_size * FOUNDATION_MPP / mpp))
    if size == "auto":
        size = own_size
        if extents:
            short = statistics.median_low(min(e.width, e.height) for e in extents) / mpp
            if short < size * tile.min_cover:
                size = max(32, round(short))
    return mpp, size


def _cohort_mpp(extents: Sequence[Extent]) -> float:
    if not extents:
        return _USUAL_MPP
    typical = statistics.median_high(extent.mpp for extent in extents)
    return _USUAL_MPP if typical < _FINEST_KEPT else float(f"{typical:.4g}")


def _fitting_size(extents: Sequence[Extent], mpp: float) -> int:
    """Return the usual size, or for small images the largest that wastes little of them."""
    if not extents:
        return _USUAL_SIZE
    width = round(statistics.median_low(extent.width for extent in extents) / mpp)
    height = round(statistics.median_low(extent.height for extent in extents) / mpp)
    short = min(width, height)
    if short >= 4 * _USUAL_SIZE:
        return _USUAL_SIZE
    sizes = [short // count for count in range(1, 10) if short // count in _FITTING_SIZES]
    if not sizes:
        return max(32, short)

    def covered(size: int) -> float:
        return math.prod(side // size * size / side for side in (width, height))

    best = max(map(covered, sizes))
    return next(size for size in sizes if covered(size) >= best - _TOLERATED_WASTE)


def _enlarging(model: ModelSettings, size: int) -> ModelSettings:
    """Enlarge small, coarse tiles for a pretrained network, which then sees their nuclei better."""
    known = BACKBONES.get(model.backbone)
    takes_any_size = known is not None and not known.input_size
    if takes_any_size and model.input_size == "auto" and size < 0.75 * _USUAL_SIZE:
        return model.changed(input_size=min(_USUAL_SIZE, 2 * size))
    return model
