"""The outputs of `tile` and `embed`: a file and a preview per slide, and the tables."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lymph_tf.extraction.sharding import SHARD
from lymph_tf.inference.predictor import CaseRows, survey_case
from lymph_tf.inference.results import Findings
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.report.overlays import preview
from lymph_tf.report.pages import write_page
from lymph_tf.report.tables import TilePart, write_csv, write_tiles
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.features import FeatureKind, describe_features
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.tiles.survey import to_jpeg
from lymph_tf.store.names import case_file_name

_REASONS = {v: v.name.lower() for v in Verdict if v != Verdict.NOT_DRAWN}
Listed = tuple[dict[str, Any], list[dict[str, Any]], list[str]]  # the case, its slides, its notes


def write_listing(
    staged: Path,
    cases: Sequence[CaseRows],
    settings: SettledTiles,
    kind: FeatureKind | None,
    notes: list[str],
    space: Workspace,
) -> list[str]:
    """Shards, or features of `kind`. Adds the slides' notes to `notes`, and returns failures."""
    for folder in ("features" if kind else "shards", "previews", "parts"):
        (staged / folder).mkdir()
    listed = space.jobs.all(partial(_list_case, staged, settings, kind), cases, "Writing")
    slides = [slide for _, own, _ in listed for slide in own]
    notes += [note for _, _, own in listed for note in own]
    write_csv(staged / "cases.csv", (case for case, _, _ in listed))
    write_csv(staged / "counts.csv", slides)
    write_tiles(staged, (TilePart.take(staged / "parts" / case_file_name(c.id)) for c in cases))
    write_page(
        staged / "report/index.html",
        "slides.html",
        title="Features" if kind else "Tiles",
        settings=settings,
        rows=slides,
        columns=[c for c in _REASONS.values() if c == "kept" or any(slide[c] for slide in slides)],
        notes=notes,
    )
    return [f"{Path(slide['path']).name}: {slide['reason']}" for slide in slides if slide["reason"]]


def _list_case(
    staged: Path, settings: SettledTiles, kind: FeatureKind | None, case: CaseRows
) -> Listed:
    findings = Findings(case.id, survey_case(case))
    slides = []
    for row, slide in zip(case.rows, findings.slides, strict=True):
        counts = slide.counts()
        slides.append(
            {
                "case_id": case.id,
                "path": str(row.source.path),
                "name": slide.name,
                "reason": row.error,
            }
            | {column: counts[verdict] for verdict, column in _REASONS.items()}
        )
        if not slide.survey:
            continue
        (staged / "previews" / f"{slide.name}.jpg").write_bytes(to_jpeg(preview(slide.survey)))
        if kind:
            target = shutil.copyfile(row.features, staged / "features" / f"{slide.name}.h5")
            describe_features(target, slide.survey, kind, settings.scale.size)
        else:
            shutil.copyfile(row.folder / SHARD, staged / "shards" / f"{slide.name}.tfrecord")
    TilePart.of(findings, bool(settings.min_nuclei)).put(staged / "parts" / case_file_name(case.id))
    done = "embedded" if kind else "tiled"
    summary = {
        "case_id": case.id,
        "status": "failed" if len(findings.lost) == len(slides) else done,
        "reason": "; ".join(findings.lost),
        "n_tiles": findings.counts()[Verdict.KEPT],
    }
    return summary, slides, findings.notes
