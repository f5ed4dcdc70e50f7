"""Recipes whose `auto` values have been decided for one cohort.

Code that needs a decided value takes one of these types, so it cannot be handed `auto`.
"""

from typing import Any, NamedTuple, TypeVar

from lymph_tf.settings.schema import Recipe, Section, SplitSettings, TileSettings, TrainSettings

_Settled = TypeVar("_Settled", bound=Section)


def settle(settings: Section, kind: type[_Settled], **decided: Any) -> _Settled:
    """Copy `settings` into the settled type `kind`, with the `decided` values filled in."""
    return kind.model_validate(settings.model_dump() | decided)


class Scale(NamedTuple):
    """A square tile: `size` pixels of `mpp` microns each."""

    mpp: float
    size: int

    @property
    def microns(self) -> float:
        return self.mpp * self.size


class SettledTiles(TileSettings):
    mpp: float
    size: int

    @property
    def scale(self) -> Scale:
        return Scale(self.mpp, self.size)


class SettledTraining(TrainSettings):
    max_tiles_per_case: int | None


class SettledSplit(SplitSettings):
    folds: int


class ScaledRecipe(Recipe):
    """A recipe that is ready for tiling and embedding."""

    tile: SettledTiles


class SettledRecipe(ScaledRecipe):
    """A recipe that is ready for training."""

    train: SettledTraining
    split: SettledSplit
