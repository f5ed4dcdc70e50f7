"""The page of one case: the answer, its reasons, and the evidence."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import ExtractedSlide, KeptTile
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.colours import DROPPED, class_colour, css, heat
from lymph_tf.report.overlays import Canvas, to_png
from lymph_tf.report.pages import write_page
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.tiles.survey import to_jpeg

_MOST_SLIDES = 24  # each adds a few hundred kilobytes to the page
_EVIDENCE_TILES = 6  # one row on a desktop
_SHOWN_SIZE = 256  # pixels


@dataclass(frozen=True)
class Tested:
    """How a run tested a case."""

    fold: int
    label: str
    is_repeated: bool = False  # whether other folds test it too

    @property
    def suffix(self) -> str:
        """What tells its files from those of its other tests."""
        return f"-fold{self.fold}" if self.is_repeated else ""


@dataclass(frozen=True)
class _SlideView:
    slide: ExtractedSlide
    width: int
    height: int
    layers: dict[str, bytes]  # PNG overlays, by their names in the menu


@dataclass(frozen=True)
class _ShownTile:
    tile: KeptTile
    jpeg: bytes  # empty if there are no pixels to show
    favours: int
    score: float


def write_case_page(path: Path, result: CaseResult, bundle: Bundle, tested: Tested | None) -> None:
    """Write a self-contained page for one case."""
    counts, spans, pooled = result.case.counts(), result.case.spans(), result.pooled
    classes, warmth = result.tile_classes(), np.zeros((0, 0))
    supporting, opposing = [], []
    if pooled:
        warmth = result.pooling.heat(pooled)
        evidence = result.pooling.evidence(pooled, _EVIDENCE_TILES)

        def shown(number: int) -> _ShownTile:
            tile, favours = result.case.tile(number), int(pooled.leaning[number].argmax())
            jpeg = _picture(tile, bundle.facts.recipe.tile)
            return _ShownTile(tile, jpeg, favours, pooled.tile_scores[number, favours])

        supporting = [shown(number) for number in evidence.supporting]
        opposing = [shown(number) for number in evidence.opposing]
    write_page(
        path,
        "case.html",
        result=result,
        bundle=bundle,
        tested=tested,
        counts={verdict.words: count for verdict, count in counts.items() if count},
        dropped={v.words: css(colour) for v, colour in DROPPED.items() if counts[v]},
        views=[_view(slide, classes[span], warmth[span]) for slide, span in spans[:_MOST_SLIDES]],
        unshown=len(spans[_MOST_SLIDES:]),
        supporting=supporting,
        opposing=opposing,
    )


def _view(slide: ExtractedSlide, classes: Array, warmth: Array) -> _SlideView:
    canvas, layers = Canvas(slide.survey), {}
    if len(classes):
        palette = np.array([class_colour(number) for number in range(warmth.shape[1])])
        layers["classes"] = canvas.kept(palette[classes])
        for number, values in enumerate(warmth.T):
            layers[f"heat{number}"] = canvas.kept(heat(values))
    if any(slide.counts()[verdict] for verdict in DROPPED):
        layers["dropped"] = canvas.verdicts(DROPPED)
    pngs = {name: to_png(layer) for name, layer in layers.items()}
    return _SlideView(slide, canvas.width, canvas.height, pngs)


def _picture(tile: KeptTile, settings: SettledTiles) -> bytes:
    if not tile.slide.source.is_features:
        with suppress(SlideError, OSError):  # the slide may have been moved since it was read
            mpp = max(settings.mpp, settings.scale.microns / _SHOWN_SIZE)
            return to_jpeg(tile.pixels(mpp, settings))
    return b""
