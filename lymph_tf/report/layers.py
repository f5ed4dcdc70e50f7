"""The overlays of a case: what each shows, its legend, and the colour that it gives each tile."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.model.pooling.protocol import Wording
from lymph_tf.report.colours import DROPPED, UNFAMILIAR, class_colour, css, heat
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.survey import Tiles

_CLASSES, _HEAT, _UNFAMILIAR, _DROPPED = "classes", "heat", "unfamiliar", "dropped"


@dataclass(frozen=True)
class Layer:
    name: str
    title: str
    swatches: dict[str, str] = field(default_factory=dict)  # the CSS colour of each legend entry
    ramp: tuple[str, str] | None = None  # the words at the ends of a heatmap's legend
    # Violet under a translucent colour shifts its hue: green then reads as blue.
    greys_tissue: bool = True
    note: str = ""


@dataclass(frozen=True)
class TileMarks:
    """One slide's tiles that are not glass. The other arrays have a row for each kept tile."""

    tiles: Tiles
    shown_as: Array  # the number of its class
    heat: Array  # from 0 to 255, for each class
    familiar: Array
    has_say: Array  # the familiar tiles, or all if the case has none

    @classmethod
    def of_judged(cls, tiles: Tiles, shown_as: Array, heat: Array) -> "TileMarks":
        """Mark tiles of which every kept one is familiar."""
        every = np.ones(len(shown_as), bool)
        return cls(tiles, shown_as, heat, every, every)

    @property
    def kept(self) -> Array:
        """The kept tiles' places in `tiles`."""
        return np.flatnonzero(self.tiles["verdict"] == Verdict.KEPT)

    def colours(self, layer: str) -> Array:
        """Return each tile's RGBA on a layer. It is transparent if the layer passes it over."""
        table = np.zeros((len(self.tiles), 4), np.uint8)
        judged = self.kept[self.has_say]
        if layer == _DROPPED:
            for verdict, colour in DROPPED.items():
                table[self.tiles["verdict"] == verdict] = (*colour, 255)
            return table
        if layer == _UNFAMILIAR:
            table[self.kept[~self.familiar]] = (*UNFAMILIAR, 255)
            return table
        if layer == _CLASSES:
            palette = np.array([class_colour(number) for number in range(self.heat.shape[1])])
            table[self.kept] = (*UNFAMILIAR, 255)
            table[judged, :3] = palette[self.shown_as[self.has_say]]
        else:
            table[judged, :3] = heat(self.heat[self.has_say, int(layer.removeprefix(_HEAT))] / 255)
        table[judged, 3] = 255
        return table


def score_layers(
    classes: Sequence[str], words: Wording, any_set_aside: bool = False
) -> list[Layer]:
    """List the layers of a case that was scored: each tile's class, and a heatmap for each."""
    swatches = {name: css(class_colour(number)) for number, name in enumerate(classes)}
    if any_set_aside:
        swatches["unfamiliar, with no say"] = css(UNFAMILIAR)
    ends = words.coolest, words.hottest
    return [Layer(_CLASSES, "Class of each tile", swatches)] + [
        Layer(f"{_HEAT}{number}", f"{words.tile_score} {name}", ramp=ends)
        for number, name in enumerate(classes)
    ]


def unfamiliar_layer(familiar: Array) -> Layer:
    swatches = {"unlike the training tissue": css(UNFAMILIAR)}
    if familiar.all():
        return Layer(_UNFAMILIAR, "Unfamiliar tiles", greys_tissue=False, note="There are none.")
    return Layer(_UNFAMILIAR, "Unfamiliar tiles", swatches, greys_tissue=False)


def dropped_layer(counts: dict[Verdict, int]) -> Layer:
    swatches = {verdict.words: css(shade) for verdict, shade in DROPPED.items() if counts[verdict]}
    note = "" if swatches else "No tissue was dropped."
    return Layer(_DROPPED, "Dropped tiles", swatches, greys_tissue=False, note=note)
