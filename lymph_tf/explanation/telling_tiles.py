"""What `explain` and `nuclei` share: a closer look at the tiles of a case that weigh most."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from lymph_tf.errors import InputError, SlideError
from lymph_tf.extraction.tiling import Reading
from lymph_tf.inference.predictor import CaseRows, judge
from lymph_tf.inference.results import Findings, Place
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.model.bundle import Bundle
from lymph_tf.model.rule import UNFAMILIAR
from lymph_tf.report.pages import SECTION, rooted, write_page
from lymph_tf.store.names import case_file_name

_SMALLEST_PATCH = (
    0.3  # of a tile's side. No call is made here, so a small patch may be mirrored out
)


@dataclass(frozen=True)
class Site:
    """One case's folder: `inside` the output folder, for now under `staged`."""

    staged: Path
    inside: str

    def file(self, name: str) -> Path:
        (self.staged / self.inside).mkdir(parents=True, exist_ok=True)
        return self.staged / self.inside / name


@dataclass
class Look:
    row: dict[str, Any]  # of cases.csv
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    found: Any = None  # whatever the method returned


Method = Callable[[Findings, list[Place], Site], Any]


def close_reading(bundle: Bundle, model: object, tiles: int) -> Reading:
    if not bundle.encoder:
        raise InputError(f"{model}: was trained on feature files. Give a model that reads pixels.")
    if tiles < 1:
        raise InputError(f"--tiles {tiles}: give 1 or more.")
    settings = bundle.facts.recipe.tile
    return Reading(
        settings.changed(min_cover=min(settings.min_cover, _SMALLEST_PATCH)), bundle.filter
    )


def look_closely(
    method: Method,
    cases: Sequence[CaseRows],
    bundle: Bundle,
    tiles: int,
    site: Site,
    space: Workspace,
) -> list[Look]:
    task = partial(_look, method, bundle, tiles, site)
    results = space.jobs.map(task, cases, "Looking at tiles", alone=space.on_gpu)
    return [
        Look(_row(case.id, "failed", "", str(r), 0), [f"{case.id}: {r}"])
        if isinstance(r, SlideError)
        else r
        for case, r in zip(cases, results, strict=True)
    ]


def _row(case_id: str, status: str, leader: str, reason: str, tiles: int) -> dict[str, Any]:
    return {
        "case_id": case_id,
        "status": status,
        "class": leader,
        "reason": reason,
        "n_tiles": tiles,
    }


def _look(method: Method, bundle: Bundle, tiles: int, site: Site, case: CaseRows) -> Look:
    if any(row.source.is_features for row in case.rows):
        raise SlideError("it is given as features, not pixels. Give the slide")
    findings = judge(case, bundle)
    if not findings.pooled:
        row = _row(case.id, findings.status, "", "; ".join(findings.reasons), 0)
        return Look(row, findings.lost, findings.notes)
    places = [findings.place(number) for number in findings.pooled.ranking()[:tiles]]
    found = method(
        findings, places, Site(site.staged, f"{site.inside}/cases/{case_file_name(case.id)}")
    )
    doubts = [reason for reason in findings.reasons if reason == UNFAMILIAR] + findings.lost
    row = _row(case.id, "done", findings.leader, "; ".join(doubts), len(places))
    return Look(row, findings.lost, findings.notes, found)


def caption(place: Place) -> str:
    row = place.row()
    return f"{Path(row['path']).name}, x {row['x']}, y {row['y']}"


def write_index(site: Site, looks: Sequence[Look], **context: Any) -> None:
    def section(look: Look) -> str:
        path = site.staged / site.inside / "cases" / case_file_name(look.row["case_id"]) / SECTION
        root = "/".join(".." for _ in site.inside.split("/"))
        return rooted(path.read_text("utf-8"), root) if path.exists() else ""

    cases = [(look.row, section(look)) for look in looks]
    write_page(site.file("index.html"), "sections.html", cases=cases, **context)
