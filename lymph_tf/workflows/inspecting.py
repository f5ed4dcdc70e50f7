"""What `explain` and `nuclei` share: a closer look at each case's most telling tiles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from lymph_tf.errors import InputError, SlideError
from lymph_tf.explanation.telling_tiles import cases_to_explain, require_pixels
from lymph_tf.extraction.extracted import ExtractedCase, KeptTile
from lymph_tf.inference.predictor import Predictor
from lymph_tf.inference.results import CaseResult
from lymph_tf.inference.tile_filter import embedding_of
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.decision import UNFAMILIAR
from lymph_tf.store.paths import PathLike
from lymph_tf.store.record import Record
from lymph_tf.workflows.batch import Batch
from lymph_tf.workflows.succession import covers_old_pages

# From a case and its tiles to its share of the verb's tables, in plain values.
Inspect = Callable[[CaseResult, list[KeptTile]], dict[str, Any]]


@dataclass(frozen=True)
class Inspection:
    case_id: str
    status: str
    reasons: list[str]
    leading: str = ""
    tiles: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    found: dict[str, Any] = field(default_factory=dict)  # empty if the case has no tile to look at
    answer: str = "failed"  # the status that `predict` gives it
    all_reasons: list[str] = field(default_factory=list)  # for that; `reasons` bear on the tiles

    def row(self) -> dict[str, Any]:
        """Return its row of the verb's `cases.csv`."""
        return {
            "case_id": self.case_id,
            "status": self.status,
            "class": self.leading,
            "reason": "; ".join(self.reasons),
            "n_tiles": self.tiles,
        }


def load_for_inspection(model: PathLike, tiles: int) -> Bundle:
    """Open a model that reads pixels, and check the number of tiles to look at."""
    bundle = Bundle.load(model)
    if not bundle.encoder:
        raise InputError(f"{model}: was trained on feature files. Give a model that reads pixels.")
    if tiles < 1:
        raise InputError(f"--tiles {tiles}: give 1 or more.")
    return bundle


@dataclass(frozen=True)
class Inspecting:
    """The steps that both verbs share, as `growth.Verb` describes them."""

    bundle: Bundle
    tiles: int  # how many of each case's most telling tiles to look at
    space: Workspace
    tables = ()
    follows_predictions = True

    def extract(self, batch: Batch) -> list[ExtractedCase]:
        return cases_to_explain(batch.cases, batch.fingerprints, self.bundle, self.space)

    def restore(self, stored: Mapping[str, Any]) -> Inspection:
        return Inspection(**stored)

    def adopts(self, record: Record, folder: Path, case_ids: set[str]) -> bool:
        return covers_old_pages(record, folder, case_ids, self.bundle.key)

    def inspect_cases(self, inspect: Inspect, cases: Sequence[ExtractedCase]) -> list[Inspection]:
        """Run `inspect`, in the workers, on the most telling tiles of each case."""
        task = partial(_inspect_case, inspect, self.bundle, self.tiles)
        jobs = self.space.jobs.with_network(embedding_of(self.bundle).memory)
        results = jobs.map(task, cases, "Looking at tiles")
        inspections = []
        for case, result in zip(cases, results, strict=True):
            if isinstance(result, SlideError):
                why, failures = [str(result)], [f"{case.id}: {result}"]
                result = Inspection(case.id, "failed", why, failures=failures, all_reasons=why)
            inspections.append(result)
        return inspections


def _inspect_case(inspect: Inspect, bundle: Bundle, count: int, case: ExtractedCase) -> Inspection:
    require_pixels(case)
    result = Predictor(bundle).predict(case)
    tiles = result.telling_tiles(count)
    inspection = Inspection(
        case.id,
        result.status,
        result.reasons,
        failures=case.failures,
        notes=case.notes,
        answer=result.status,
        all_reasons=result.reasons,
    )
    if not tiles:
        return inspection
    doubts = [reason for reason in result.reasons if reason == UNFAMILIAR] + case.failures
    found = inspect(result, tiles)
    return replace(
        inspection,
        status="done",
        reasons=doubts,
        leading=result.leading,
        tiles=len(tiles),
        found=found,
    )
