"""A trained tile classifier as a further filter, and the tiling that a recipe or a model needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import InputError
from lymph_tf.extraction.extract import Embedding
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.inference.predictor import Predictor
from lymph_tf.model.bundle import Bundle, Net
from lymph_tf.model.pooling import pool
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.slide import Pixels, mirror_out, resize
from lymph_tf.slides.tiles.tiler import Tile, Tiler

_UNCOVERED = 0.2  # of the filter's own tile: a rim this narrow is not worth another row of them


@dataclass(frozen=True)
class LearnedFilter:
    """Keeps a tile if the classes in `tile.filter_keep` are together likelier than the others."""

    bundle: Bundle

    @property
    def key(self) -> str:
        return self.bundle.key

    @property
    def encoder(self) -> Net | None:
        return self.bundle.encoder

    def passing(
        self, tiles: Iterator[Tile], tiler: Tiler, settings: SettledTiles
    ) -> Iterator[Tile]:
        predictor, own = Predictor(self.bundle), self.bundle.facts.recipe.tile
        normalise, size = tiler.normaliser(own), own.size
        side = max(1, round(settings.scale.microns / own.mpp))
        across = max(1, math.ceil(side / size - _UNCOVERED))
        starts = np.linspace(0, max(0, side - size), across, dtype=int)
        wanted = np.isin(predictor.rule.classes, settings.filter_keep)

        def at_its_scale(tile: Tile) -> list[Pixels]:
            whole = mirror_out(normalise(resize(tile.scanned, side, side)), size)
            return [whole[y : y + size, x : x + size] for y in starts for x in starts]

        for tile, features in predictor.embed(tiles, at_its_scale):
            pooled = pool(predictor.outputs(features), predictor.rule)
            if pooled.probabilities[wanted].sum() >= 0.5:
                yield tile
            else:
                tiler.tiles["verdict"][tile.number] = Verdict.LEARNED_FILTER


def load_filter(settings: SettledTiles) -> Bundle | None:
    """Open and check the model that `tile.filter_model` names, if it names one."""
    if not settings.filter_model:
        return None
    bundle = Bundle.load(settings.filter_model)
    if not bundle.facts.recipe.model.classifies_tiles or not bundle.encoder:
        raise InputError(
            f"{settings.filter_model}: is not a tile classifier. Give tile.filter_model a "
            "model without attention that was trained on images."
        )
    classes = bundle.facts.rule.classes
    for name in settings.filter_keep:
        if fold_text(name) not in map(fold_text, classes):
            raise InputError(
                f"{settings.filter_model}: has no class {name!r}. Set tile.filter_keep to "
                f"some of: {', '.join(classes)}."
            )
    return bundle


def make_tiling(settings: SettledTiles, tile_filter: Bundle | None) -> Tiling:
    """Join tile settings and their filter. The result names no folder of this machine."""
    if not tile_filter:
        return Tiling(settings)
    spelled = {fold_text(name): name for name in tile_filter.facts.rule.classes}
    keep = tuple(spelled[fold_text(name)] for name in settings.filter_keep)
    portable = settings.changed(filter_model="filter", filter_keep=keep)
    return Tiling(portable, LearnedFilter(tile_filter))


def embedding_of(bundle: Bundle) -> Embedding:
    """Return how a trained model turns slides into features."""
    tiling = make_tiling(bundle.facts.recipe.tile, bundle.filter)
    return Embedding(tiling, bundle.encoder, bundle.facts.features)
