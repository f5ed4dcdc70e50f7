"""The one prediction path: from a case's features to its call or review."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lymph_tf.bundle import Bundle
from lymph_tf.report.findings import Findings, SlideFindings
from lymph_tf.scoring.decision import TOO_LITTLE, Array, pool, reasons_for_review
from lymph_tf.scoring.familiarity import TILES_PER_CASE, Reference
from lymph_tf.slides.features import read_chunks
from lymph_tf.slides.quality import Verdict
from lymph_tf.stages.extract import Extracted
from lymph_tf.stages.networks import run_head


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
    total = sum(len(slide.kept) for slide in slides)
    lost = Findings(case.id, slides).lost
    if len(lost) == len(slides):
        return Findings(case.id, slides, rule, reasons=lost, failed=True)
    if not total:
        return Findings(
            case.id, slides, rule, reasons=[f"{TOO_LITTLE}: {_why_empty(slides)}", *lost]
        )
    sampled = np.zeros(total, bool)
    sampled[np.random.default_rng(0).permutation(total)[:TILES_PER_CASE]] = True
    outputs: list[Array] = []
    sample, start = [], 0
    for chunk in (c for row in case.rows if not row.error for c in read_chunks(row.features)):
        outputs.append(run_head(bundle.head)(chunk))
        sample.append(chunk[sampled[start : start + len(chunk)]])
        start += len(chunk)
    pooled = pool(np.concatenate(outputs), rule)
    strangeness = Reference.load(bundle.reference).strangeness(np.concatenate(sample))
    reasons = reasons_for_review(pooled, strangeness, rule) + lost
    return Findings(case.id, slides, rule, pooled, strangeness, reasons)


def _why_empty(slides: Sequence[SlideFindings]) -> str:
    verdicts = np.concatenate([slide.survey.tiles["verdict"] for slide in slides if slide.survey])
    if not len(verdicts):
        return "smaller than one tile"
    telling = verdicts[verdicts > Verdict.OUTSIDE_ANNOTATION]
    commonest = Verdict(int(np.bincount(telling if len(telling) else verdicts).argmax()))
    return f"no tile is usable ({commonest.words})"
