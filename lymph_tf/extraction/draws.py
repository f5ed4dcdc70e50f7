"""Draws a case's tiles in one seeded random order, so that every sample begins as a smaller one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import ExtractedSlide
from lymph_tf.extraction.tiling import Tiling
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.tiler import Tiler
from lymph_tf.store.cache import Cache


@dataclass
class SlideFailedError(Exception):
    """One slide of a case cannot be used. The others can be drawn again without it."""

    slide: ExtractedSlide
    error: SlideError


@contextmanager
def _blaming(slide: ExtractedSlide) -> Iterator[None]:
    try:
        yield
    except SlideError as error:
        raise SlideFailedError(slide, error) from error


class SlideReader(ABC):
    """Turns the drawn tiles of one open slide into its shard or its features."""

    def __init__(self, slide: ExtractedSlide, tiler: Tiler) -> None:
        self.slide, self.tiler = slide, tiler

    @abstractmethod
    def read(self, numbers: Array) -> None:
        """Read these tiles, and leave their verdicts in the tiler."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write what was made of the kept tiles, in the order of the grid."""


_Reader = TypeVar("_Reader", bound=SlideReader)


class CaseDraw(Generic[_Reader]):
    """Every tile of a case's slides has the same chance of coming next."""

    def __init__(self, readers: list[_Reader], seed: int) -> None:
        self.readers = readers
        places = [
            np.column_stack(np.broadcast_arrays(number, reader.tiler.candidates))
            for number, reader in enumerate(readers)
        ]
        self._order = np.random.default_rng(seed).permutation(np.concatenate(places))
        self._drawn = 0

    @property
    def population(self) -> int:
        return len(self._order)

    def draw(self, count: int) -> Array:
        """Read the next `count` tiles, and return the slide and the number of each, in order."""
        chosen = self._order[self._drawn : self._drawn + count]
        self._drawn += len(chosen)
        for number, reader in enumerate(self.readers):
            with _blaming(reader.slide):
                reader.read(np.sort(chosen[chosen[:, 0] == number, 1]))
        return np.asarray(chosen)

    def draw_until_kept(self, wanted: int) -> None:
        """Draw until about `wanted` tiles have passed the filters, or none is left."""
        while (kept := sum(map(_kept, self.readers))) < wanted and self._drawn < self.population:
            passing = (kept + 1) / (self._drawn + 1)
            # A short sample doubles at most, as its rate of passing is a poor guide.
            self.draw(min(math.ceil((wanted - kept) / passing), max(wanted, self._drawn)))

    def draws_to_cover_slides(self, each: int) -> int:
        """Return how many draws bring `each` tiles of every slide, or all of a smaller one."""
        turns = (np.flatnonzero(self._order[:, 0] == n)[:each] for n in range(len(self.readers)))
        return max((int(own[-1]) + 1 for own in turns if len(own)), default=0)

    def has_kept_of_each(self, wanted: int, most_tries: int) -> bool:
        """Whether every slide has `wanted` kept tiles, has none left, or has had its tries."""
        tries = np.bincount(self._order[: self._drawn, 0], minlength=len(self.readers))
        return all(
            _kept(reader) >= wanted or tried >= most_tries or not len(reader.tiler.candidates)
            for reader, tried in zip(self.readers, tries, strict=True)
        )

    def save(self, folder: Path, cache: Cache) -> None:
        """Write a subfolder for each slide, with its survey."""
        for reader in self.readers:
            (target := folder / reader.slide.folder.name).mkdir()
            with _blaming(reader.slide):
                reader.tiler.survey().save(target)
                reader.save(target)
                reader.slide.fingerprint.require_unchanged(reader.slide.source, cache)


def _kept(reader: SlideReader) -> int:
    return int(np.count_nonzero(reader.tiler.tiles["verdict"] == Verdict.KEPT))


def open_tiler(stack: ExitStack, slide: ExtractedSlide, tiling: Tiling) -> Tiler:
    """Open one slide of a case, until `stack` closes."""
    stack.enter_context(slide.fingerprint.logging_reads())
    with _blaming(slide):
        return stack.enter_context(Tiler(slide.source, tiling.settings))
