"""Which tiles count: the built-in filters, and then a learned one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.cohort.sheet import fold_text
from lymph_tf.errors import InputError
from lymph_tf.extraction.encoders import paired, run_encoder, run_head
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.rule import pool
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.slide import Pixels, mirror_out, resize
from lymph_tf.slides.tiles.tiler import Tile, Tiler
from lymph_tf.store.cache import key_of

_VERSION = 1  # raise it when the tiles of a slide would change


@dataclass(frozen=True)
class Reading:
    settings: SettledTiles
    filter: Bundle | None = None

    @classmethod
    def of(cls, settings: SettledTiles) -> "Reading":
        if not settings.filter_model:
            return cls(settings)
        bundle = Bundle.load(settings.filter_model)
        if bundle.facts.rule.pooling != "vote" or not bundle.encoder:
            raise InputError(
                f"{settings.filter_model}: is not a tile classifier. Give tile.filter_model a "
                "voting model that was trained on images."
            )
        known = {fold_text(name): name for name in bundle.facts.rule.classes}
        if unknown := [name for name in settings.filter_keep if fold_text(name) not in known]:
            raise InputError(
                f"{settings.filter_model}: has no class {unknown[0]!r}. Set tile.filter_keep to "
                f"some of: {', '.join(known.values())}."
            )
        keep = tuple(known[fold_text(name)] for name in settings.filter_keep)
        return cls(settings.changed(filter_model="filter", filter_keep=keep), bundle)

    @classmethod
    def for_model(cls, bundle: Bundle) -> "Reading":
        return cls(bundle.facts.recipe.tile, bundle.filter)

    @property
    def key(self) -> str:
        return key_of(_VERSION, self.settings, self.filter and self.filter.key)

    def tiles(
        self, tiler: Tiler, numbers: Array, also: Callable[[Pixels], Any] | None = None
    ) -> Iterator[Tile]:
        passed = tiler.read(numbers, also)
        return self._filtered(tiler, passed, self.filter) if self.filter else passed

    def _filtered(self, tiler: Tiler, tiles: Iterator[Tile], judge: Bundle) -> Iterator[Tile]:
        assert judge.encoder
        rule, own = judge.facts.rule, judge.facts.recipe.tile
        normalise, size = tiler.normaliser(own), own.scale.size
        side = max(1, round(self.settings.scale.microns / own.scale.mpp))
        starts = np.linspace(
            0, max(0, side - size), max(1, math.ceil(side / size - 0.2)), dtype=int
        )
        wanted = np.isin(rule.classes, self.settings.filter_keep)

        def at_its_scale(tile: Tile) -> list[Pixels]:
            whole = mirror_out(normalise(resize(tile.scanned, side, side)), size)
            return [whole[y : y + size, x : x + size] for y in starts for x in starts]

        for tile, features in paired(tiles, at_its_scale, run_encoder(judge.encoder)):
            if pool(run_head(judge.head)(features), rule).probabilities[wanted].sum() >= 0.5:
                yield tile
            else:
                tiler.tiles["verdict"][tile.number] = Verdict.LEARNED_FILTER
