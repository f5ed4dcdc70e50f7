"""What `explain` and `nuclei` share: a closer look at each case's most telling tiles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from lymph_tf.errors import InputError, SlideError
from lymph_tf.explanation.telling_tiles import cases_to_explain, require_pixels
from lymph_tf.extraction.extracted import ExtractedCase, KeptTile
from lymph_tf.inference.predictor import Predictor
from lymph_tf.inference.results import CaseResult
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.decision import UNFAMILIAR
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.batch import Batch

_Found = TypeVar("_Found")
Inspect = Callable[[CaseResult, list[KeptTile]], _Found]


@dataclass(frozen=True)
class Inspection(Generic[_Found]):
    case_id: str
    status: str
    reasons: list[str]
    leading: str = ""
    tiles: int = 0
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    found: _Found | None = None  # None if the case has no tile to look at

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


def inspect_cases(
    inspect: Inspect[_Found], batch: Batch, bundle: Bundle, tiles: int, space: Workspace
) -> list[Inspection[_Found]]:
    """Run `inspect`, in the workers, on the `tiles` most telling tiles of each case."""
    cases = cases_to_explain(batch.cases, batch.fingerprints, bundle, space)
    task = partial(_inspect_case, inspect, bundle, tiles)
    results = space.jobs.map(task, cases, "Looking at tiles", alone=space.on_gpu)
    inspections = []
    for case, result in zip(cases, results, strict=True):
        if isinstance(result, SlideError):
            result = Inspection(case.id, "failed", [str(result)], failures=[f"{case.id}: {result}"])
        inspections.append(result)
    return inspections


def _inspect_case(
    inspect: Inspect[_Found], bundle: Bundle, count: int, case: ExtractedCase
) -> Inspection[_Found]:
    require_pixels(case)
    result = Predictor(bundle).predict(case)
    tiles = result.telling_tiles(count)
    if not tiles:
        return Inspection(case.id, result.status, result.reasons, "", 0, case.failures, case.notes)
    doubts = [reason for reason in result.reasons if reason == UNFAMILIAR] + case.failures
    found = inspect(result, tiles)
    return Inspection(
        case.id, "done", doubts, result.leading, len(tiles), case.failures, case.notes, found
    )
