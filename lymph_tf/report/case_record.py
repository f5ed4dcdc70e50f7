"""All that is shown of one case. Its page is made from this, and the workbench reads it back."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from lymph_tf.extraction.extracted import ExtractedSlide
from lymph_tf.inference.results import CaseResult
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.decision import LEAST_FAMILIAR_SHARE, tiles_with_a_say
from lymph_tf.report.answer import Answer, Tested, describe
from lymph_tf.report.layers import Layer, TileMarks, dropped_layer, score_layers, unfamiliar_layer
from lymph_tf.report.record_files import WORKBENCH, load_arrays, save_record
from lymph_tf.report.slide_record import SlideRecord
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.survey import new_tiles

RECORDS = f"{WORKBENCH}/cases"
EVIDENCE_TILES = 6  # for the leading class, and as many against: one row on a desktop


@dataclass(frozen=True)
class EvidenceTile:
    slide: int  # its place among the case's slides
    kept: int  # its place among that slide's kept tiles
    supports: bool  # the leading class
    favours: int  # the number of its own class
    score: str


@dataclass(frozen=True)
class CaseRecord:
    id: str
    classes: list[str]
    answer: Answer
    slides: list[SlideRecord]
    layers: list[Layer]
    evidence: list[EvidenceTile]


@dataclass(frozen=True)
class SlideMap:
    """A slide's tiles, and the small picture that their `view` refers to."""

    marks: TileMarks
    overview: bytes  # JPEG; empty if there are no pixels


def record_case(
    result: CaseResult, bundle: Bundle, tested: Tested | None
) -> tuple[CaseRecord, list[SlideMap]]:
    """Gather what is shown of a case, and a map for each of its slides."""
    case, classes = result.case, result.rule.classes
    record = CaseRecord(
        id=case.id,
        classes=classes,
        answer=describe(result, bundle, tested),
        slides=[SlideRecord.of(slide, bundle.facts.recipe.tile) for slide in case.slides],
        layers=[*_score_layers(result), dropped_layer(case.counts())] if case.readable else [],
        evidence=_evidence(result),
    )
    return record, _maps(result)


def save_case(path: Path, record: CaseRecord, maps: list[SlideMap]) -> None:
    arrays = {}
    for number, own in enumerate(maps):
        arrays[f"{number}.overview"] = np.frombuffer(own.overview, np.uint8)
        arrays |= {f"{number}.{f.name}": getattr(own.marks, f.name) for f in fields(TileMarks)}
    save_record(path, record, arrays)


def load_map(path: Path, slide: int) -> SlideMap:
    """Read back one slide's map from its case's file."""
    arrays = load_arrays(path, f"{slide}.")
    marks = TileMarks(*(arrays[f"{slide}.{f.name}"] for f in fields(TileMarks)))
    return SlideMap(marks, arrays[f"{slide}.overview"].tobytes())


def _score_layers(result: CaseResult) -> list[Layer]:
    if not result.pooled:
        return []
    layers = score_layers(
        result.rule.classes, result.pooling.wording, not result.pooled.has_say.all()
    )
    if result.rule.max_tile_distance is None:
        return layers
    # The first layer is the one that shows, and classes mean little on unfamiliar tissue.
    if result.familiar.mean() < LEAST_FAMILIAR_SHARE:
        return [unfamiliar_layer(result.familiar), *layers]
    return [*layers, unfamiliar_layer(result.familiar)]


def _maps(result: CaseResult) -> list[SlideMap]:
    shown_as, heat = result.tile_classes(), np.zeros((0, len(result.rule.classes)))
    if result.pooled:
        heat = result.pooling.heat(result.pooled)
    heat = np.round(255 * np.nan_to_num(heat).clip(0, 1)).astype(np.uint8)
    scores = shown_as.astype(np.uint16), heat, result.familiar, tiles_with_a_say(result.familiar)
    maps, start = [], 0
    for slide in result.case.slides:
        span = slice(start, start + len(slide.kept))
        tiles = new_tiles(0) if slide.error else slide.survey.tiles
        tissue = tiles[tiles["verdict"] != Verdict.BACKGROUND]
        marks = TileMarks(tissue, *(values[span] for values in scores))
        maps.append(SlideMap(marks, slide.survey.overview if _has_picture(slide) else b""))
        start = span.stop
    return maps


def _has_picture(slide: ExtractedSlide) -> bool:
    return not slide.error and (not slide.source.is_features or bool(slide.source.slide))


def _evidence(result: CaseResult) -> list[EvidenceTile]:
    pooled = result.pooled
    if not pooled:
        return []
    chosen = result.pooling.evidence(pooled, EVIDENCE_TILES)
    starts = np.cumsum([0, *(len(slide.kept) for slide in result.case.slides)])
    tiles = []
    for supports, numbers in ((True, chosen.supporting), (False, chosen.opposing)):
        for number in numbers:
            slide = int(np.searchsorted(starts, number, "right")) - 1
            favours = int(pooled.leaning[number].argmax())
            score = result.pooling.wording.tile_caption.format(
                100 * pooled.tile_scores[number, favours]
            )
            tiles.append(EvidenceTile(slide, number - int(starts[slide]), supports, favours, score))
    return tiles
