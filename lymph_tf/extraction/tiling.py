"""Which tiles of a slide count: those that pass the built-in filters, and then a learned one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from lymph_tf.arrays import Array
from lymph_tf.model.bundle import Net
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.readers.slide import Pixels
from lymph_tf.slides.tiles.tiler import Tile, Tiler
from lymph_tf.store import keys


class TileFilter(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def encoder(self) -> Net | None: ...

    def passing(
        self, tiles: Iterator[Tile], tiler: Tiler, settings: SettledTiles
    ) -> Iterator[Tile]:
        """Yield the tiles that it keeps, and mark the others in `tiler`."""


@dataclass(frozen=True)
class Tiling:
    settings: SettledTiles
    filter: TileFilter | None = None

    @property
    def key(self) -> str:
        return keys.tiling(self.settings, self.filter.key if self.filter else None)

    @property
    def encoder(self) -> Net | None:
        """The network that filters the tiles, if one does."""
        return self.filter.encoder if self.filter else None

    def tiles(
        self, tiler: Tiler, numbers: Array, also: Callable[[Pixels], Any] | None = None
    ) -> Iterator[Tile]:
        """Yield the tiles among `numbers` that count. `also` runs on each as it is read."""
        passed = tiler.read(numbers, also)
        return self.filter.passing(passed, tiler, self.settings) if self.filter else passed
