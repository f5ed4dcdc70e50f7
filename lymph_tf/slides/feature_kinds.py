"""What a feature file holds, and which files can be used together."""

import functools
import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from lymph_tf.errors import InputError

_SAME_SIDE = 0.05  # a nominal magnification gives a tile's side in microns no better than this


@dataclass(frozen=True)
class FeatureKind:
    """How features were made, as far as their file says. CLAM's files say nothing."""

    width: int  # 0 for a file without tiles that does not state it
    encoder: str
    variant: str = ""  # of our own files: a hash of the weights, the input and the tile scale
    early: int = 0  # the width of the earlier layers' features, which serve familiarity
    magnification: float | None = None
    tile_pixels: int | None = None
    tile_microns: float | None = None
    whole_slide: bool = False  # one vector stands for the slide

    def __str__(self) -> str:
        name = f"{self.encoder or 'an unnamed encoder'} {self.variant}".strip()
        text = f"{self.width} features from {name}"
        if self.whole_slide:
            text += " for the whole slide"
        if self.tile_pixels:
            text += f", on tiles of {self.tile_pixels} px"
        if self.magnification:
            text += f" at {self.magnification:g}x"
        elif self.tile_microns:
            text += f", {self.tile_microns:g} µm a side"
        return text

    def agrees_with(self, other: "FeatureKind") -> bool:
        """Say whether the two can be mixed. A scale that one does not state is no obstacle."""
        if not self.width or not other.width:
            return True
        return (
            (self.width, self.variant, self.early) == (other.width, other.variant, other.early)
            and self.whole_slide == other.whole_slide
            # A stored model may hold the name as it stood in its files.
            and plain_name(self.encoder) == plain_name(other.encoder)
            and _alike(self.magnification, other.magnification, _SAME_SIDE)
            and _alike(self.tile_pixels, other.tile_pixels, 0)
            and _alike(self.tile_microns, other.tile_microns, _SAME_SIDE)
        )

    def completed_by(self, other: "FeatureKind") -> "FeatureKind":
        """Add what `other`, which agrees with this kind, states and this one does not."""
        if not other.width:
            return self
        if not self.width:
            return other
        return replace(
            self,
            magnification=self.magnification or other.magnification,
            tile_pixels=self.tile_pixels or other.tile_pixels,
            tile_microns=self.tile_microns or other.tile_microns,
        )


def common_kind(files: Iterable[tuple[Path, FeatureKind]]) -> FeatureKind:
    """Return all that some files state of their features, and raise if they disagree."""
    examples: dict[FeatureKind, Path] = {}
    for path, kind in files:
        examples.setdefault(kind, path)
    for one, other in itertools.combinations(examples, 2):
        if not one.agrees_with(other):
            raise InputError(
                f"The rows are mixed: {examples[one]} holds {one}; {examples[other]} holds "
                f"{other}. Give features from one encoder, at one magnification and tile size."
            )
    return functools.reduce(FeatureKind.completed_by, examples)


def plain_name(extractor: str) -> str:
    """Drop what some versions of STAMP add to an encoder's name: its makers, and a hash."""
    return re.sub(r"^(mahmood|xiyuewang)-|-[0-9a-f]{8,}$", "", extractor)


def _alike(one: float | None, other: float | None, tolerance: float) -> bool:
    return one is None or other is None or math.isclose(one, other, rel_tol=tolerance)
