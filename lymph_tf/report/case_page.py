"""The page of one case: the answer, its reasons, and the evidence."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import SlideError
from lymph_tf.inference.results import Findings, SlideFindings
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.rule import Pooled
from lymph_tf.report.colours import DROPPED, class_colour, css, heat
from lymph_tf.report.overlays import Canvas, to_png
from lymph_tf.report.pages import write_page
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.tiles.survey import to_jpeg

_MOST_SLIDES = 24
_EVIDENCE = 6
_SHOWN_SIZE = 256


def write_case_page(
    path: Path, findings: Findings, bundle: Bundle, label: str, fold: int | None
) -> None:
    pooled, counts = findings.pooled, findings.counts()
    slides = list(findings.per_slide())
    ordered = np.sort(pooled.per_tile, axis=0) if pooled and pooled.votes is None else None
    support, against = _evidence(pooled) if pooled else ([], [])
    settings = bundle.facts.recipe.tile
    write_page(
        path,
        "case.html",
        case=findings,
        bundle=bundle,
        label=label,
        fold=fold,
        counts={verdict.words: count for verdict, count in counts.items() if count},
        dropped={v.words: css(colour) for v, colour in DROPPED.items() if counts[v]},
        views=[_view(slide, scores, ordered) for slide, scores in slides[:_MOST_SLIDES]],
        unshown=len(slides[_MOST_SLIDES:]),
        support=_tiles(findings, support, settings),
        against=_tiles(findings, against, settings),
    )


def _view(slide: SlideFindings, scores: Array, attention: Array | None) -> dict[str, Any]:
    """`attention` holds the whole case's weights in order, since a heatmap shows their ranks."""
    assert slide.survey
    canvas, layers = Canvas(slide.survey), {}
    if len(scores) and attention is None:
        palette = np.array([class_colour(number) for number in range(scores.shape[1])])
        layers["classes"] = canvas.kept(palette[scores.argmax(axis=1)])
    for number, values in enumerate(scores.T if len(scores) else ()):
        if attention is not None:
            ranks = sum(np.searchsorted(attention[:, number], values, s) for s in ("left", "right"))
            values = ranks / (2 * len(attention))
        layers[f"heat{number}"] = canvas.kept(heat(values))
    if any(slide.counts()[verdict] for verdict in DROPPED):
        layers["dropped"] = canvas.verdicts(DROPPED)
    return {
        "slide": slide,
        "width": canvas.width,
        "height": canvas.height,
        "layers": {name: to_png(layer) for name, layer in layers.items()},
    }


def _evidence(pooled: Pooled) -> tuple[list[int], list[int]]:
    """The tiles that weigh most for the leading class, and those that weigh most against it."""
    leaning, ranking = pooled.leaning[:, pooled.winner], pooled.ranking()
    if pooled.votes is not None:
        ranking, doubt = ranking[leaning[ranking] >= 0], -leaning
    else:
        doubt = -leaning * np.delete(pooled.per_tile, pooled.winner, axis=1).max(axis=1)
    support = ranking[:_EVIDENCE].tolist()
    doubters = np.argsort(-doubt, kind="stable")[: 2 * _EVIDENCE].tolist()
    return support, [n for n in doubters if leaning[n] < 0 and n not in support][:_EVIDENCE]


def _tiles(findings: Findings, numbers: list[int], settings: SettledTiles) -> list[dict[str, Any]]:
    tiles = []
    for number in numbers:
        assert findings.pooled
        place, jpeg = findings.place(number), b""
        if not place.slide.source.is_features:
            with suppress(SlideError, OSError):  # the slide may have been moved since it was read
                mpp = max(settings.scale.mpp, settings.scale.microns / _SHOWN_SIZE)
                jpeg = to_jpeg(place.pixels(mpp, settings))
        row, best = place.row(), int(findings.pooled.leaning[number].argmax())
        tiles.append(
            row
            | {"jpeg": jpeg, "file": Path(row["path"]).name, "favours": best}
            | {"scores": findings.pooled.per_tile[number]}
        )
    return tiles
