"""The one prediction path: from a case's features to its call or review."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lymph_tf.extraction.encoders import head_outputs
from lymph_tf.extraction.extract import Extracted
from lymph_tf.inference.results import Findings, SlideFindings
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.familiarity import TILES_PER_CASE, Reference
from lymph_tf.model.rule import TOO_LITTLE, pool, reasons_for_review
from lymph_tf.slides.features import read_bag
from lymph_tf.slides.filters.quality import Verdict


@dataclass(frozen=True)
class CaseRows:
    id: str
    rows: tuple[Extracted, ...]
    names: tuple[str, ...]  # for each row's files; unique in the batch


def survey_case(case: CaseRows) -> list[SlideFindings]:
    return [
        SlideFindings(row.source, name, None if row.error else row.survey(), row.error)
        for row, name in zip(case.rows, case.names, strict=True)
    ]


def judge(case: CaseRows, bundle: Bundle) -> Findings:
    slides, rule = survey_case(case), bundle.facts.rule
    lost = Findings(case.id, slides).lost
    if len(lost) == len(slides):
        return Findings(case.id, slides, rule, reasons=lost, failed=True)
    if not any(len(slide.kept) for slide in slides):
        return Findings(
            case.id, slides, rule, reasons=[f"{TOO_LITTLE}: {_why_empty(slides)}", *lost]
        )
    files = [row.features for row in case.rows if not row.error]
    pooled = pool(head_outputs(bundle.head, files), rule)
    sample = read_bag(files, TILES_PER_CASE, early=True)
    strangeness = Reference.load(bundle.reference).strangeness(sample)
    reasons = reasons_for_review(pooled, strangeness, rule) + lost
    return Findings(case.id, slides, rule, pooled, strangeness, reasons)


def _why_empty(slides: Sequence[SlideFindings]) -> str:
    verdicts = np.concatenate([slide.survey.tiles["verdict"] for slide in slides if slide.survey])
    if not len(verdicts):
        return "smaller than one tile"
    telling = verdicts[verdicts > Verdict.OUTSIDE_ANNOTATION]
    commonest = Verdict(int(np.bincount(telling if len(telling) else verdicts).argmax()))
    return f"no tile is usable ({commonest.words})"
