"""Predicts a batch of cases and writes their files, for `predict` and for a run's tests."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import ExtractedCase
from lymph_tf.extraction.fingerprints import whole_contents
from lymph_tf.inference.predictor import Predictor
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.report.answer import Tested
from lymph_tf.report.case_files import CaseSummary, write_case_files
from lymph_tf.report.tables import BATCH_FACTS, write_csv
from lymph_tf.report.tile_table import write_tile_tables
from lymph_tf.store.cache import Cache

SLIDE_SCORES = "slide_scores.csv"


@dataclass(frozen=True)
class Question:
    """One case, put to one model."""

    case: ExtractedCase
    bundle: Bundle
    tested: Tested | None = None


def answer_cases(
    questions: Sequence[Question], staged: Path, space: Workspace
) -> list[CaseSummary]:
    """Write `cases.csv`, `tiles.parquet`, `qupath/` and `report/cases/` into `staged`."""
    results = space.jobs.map(partial(_answer, staged, space.cache), questions, "Scoring")
    summaries = []
    for question, result in zip(questions, results, strict=True):
        if isinstance(result, SlideError):
            failed = Question(question.case.failed(result), question.bundle, question.tested)
            result = _answer(staged, space.cache, failed)
        summaries.append(result)
    write_tile_tables(staged, (summary.page for summary in summaries))
    write_case_tables(staged, summaries)
    return summaries


def write_case_tables(staged: Path, summaries: Sequence[CaseSummary]) -> None:
    """Write `cases.csv` and `slide_scores.csv`."""
    write_csv(staged / "cases.csv", (summary.row for summary in summaries))
    if slide_rows := [row for summary in summaries for row in summary.slide_rows]:
        write_csv(staged / SLIDE_SCORES, slide_rows)


def _answer(staged: Path, cache: Cache, question: Question) -> CaseSummary:
    result = Predictor(question.bundle).predict(question.case)
    seen = "" if question.tested else _recognise(question, cache)
    return write_case_files(staged, result, question.bundle, question.tested, seen)


def _recognise(question: Question, cache: Cache) -> str:
    seen, marks = question.bundle.seen_cases(), question.case.marks()
    if seen.needs_whole_hashes:
        large = [slide.source for slide in question.case.readable if slide.fingerprint.generations]
        marks = replace(marks, contents=[*marks.contents, *whole_contents(large, cache)])
    return seen.recognise(marks)


def write_batch_facts(staged: Path, bundle: Bundle, summaries: Sequence[CaseSummary]) -> None:
    """Write what `evaluate` needs beyond the tables, so that it can do without the model."""
    bound = bundle.facts.rule.bound
    facts = {
        "model": bundle.name,
        "reported_as": bundle.facts.rule.reported_as,
        "triage_class": bundle.facts.rule.triage_class,
        "leaks": bundle.facts.recipe.split.leaks,
        "max_error": bound.max_error if bound and bound.holds else None,
        "trained_on": {case.row["case_id"]: case.seen for case in summaries if case.seen},
        "colours": {summary.row["case_id"]: summary.colour for summary in summaries},
    }
    (staged / BATCH_FACTS).write_text(json.dumps(facts))
