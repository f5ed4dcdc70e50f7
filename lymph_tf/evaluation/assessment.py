"""Scores a folder of predictions against labels, with the audit. For training and `evaluate`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lymph_tf.arrays import Array
from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.splits import Split
from lymph_tf.evaluation.audit import colour_shortcut, near_duplicates, site_shortcut
from lymph_tf.evaluation.summary import Predictions
from lymph_tf.report.tables import TILES

Picture = tuple[str, str, Array]  # a case id, a path and its thumbnail


def assess(
    folder: Path,
    table: pd.DataFrame,
    cases: Sequence[Case],
    classes: Sequence[str],
    triage: str | None,
) -> dict[str, Any]:
    """`cases` carry their labels as reported; `table` holds rows of `cases.csv` for them alone."""
    known = {case.id: case for case in cases}
    table = table.assign(
        label=[known[case_id].label for case_id in table["case_id"]],
        site=[known[case_id].site or "(none)" for case_id in table["case_id"]],
    )
    predictions = Predictions(table, classes)
    tiles = pd.DataFrame()
    if (folder / TILES).exists() and f"votes_{classes[0]}" in table:
        wanted = [*(k for k in ("case_id", "fold") if k in table), *(f"p_{c}" for c in classes)]
        tiles = pd.read_parquet(folder / TILES, columns=wanted)
    return {
        "classes": list(classes),
        "case": predictions.case_scores(),
        **predictions.tile_scores(tiles),
        "per_fold": predictions.scores_by("fold") if "fold" in table else {},
        "per_site": predictions.scores_by("site") if any(case.site for case in cases) else {},
        "triage": predictions.triage(triage) if triage else None,
        "curves": predictions.curves(),
    }


def audit(
    cases: Sequence[Case],
    splits: Sequence[Split],
    colours: Mapping[str, Sequence[float]],
    pictures: Sequence[Picture],
) -> dict[str, Any]:
    number = {case.id: n for n, case in enumerate(cases)}
    truth = np.unique([case.label for case in cases], return_inverse=True)[1]
    sites = np.array([case.site for case in cases])
    folds = [
        (
            np.array([number[c] for c in split.train], int),
            np.array([number[c] for c in split.test], int),
        )
        for split in splits
    ]
    owners = np.array([number[case_id] for case_id, _, _ in pictures])
    pairs = near_duplicates(np.array([p[2] for p in pictures]), owners) if pictures else []
    mean_colours = np.array([colours.get(case.id, (0, 0, 0)) for case in cases], float)
    return {
        "near_duplicates": [
            {
                "cases": [pictures[a][0], pictures[b][0]],
                "files": [Path(pictures[a][1]).name, Path(pictures[b][1]).name],
                "similarity": round(similarity, 3),
            }
            for a, b, similarity in pairs
        ],
        "images_compared": sum(bool(picture[2].any()) for picture in pictures),
        "colour": colour_shortcut(mean_colours, truth, folds),
        "site": site_shortcut(sites, truth, folds),
        "sites_kept_apart": all(not set(sites[a]) & set(sites[b]) for a, b in folds),
    }


def warnings_of(metrics: Mapping[str, Any]) -> list[str]:
    """What a reader must know before believing the scores."""
    found, seen = metrics["audit"], metrics.get("trained_on", ())
    warnings = [
        f"{name} alone predicts the label (balanced accuracy "
        f"{found[key]['balanced_accuracy']:.2f}, chance {found[key]['chance']:.2f}), so the "
        "scores may rest on this shortcut."
        for key, name in (("colour", "Mean colour"), ("site", "Site"))
        if found[key]["flagged"]
    ]
    others = {
        "The split leaks: tiles of one patient lie on both sides.": metrics["leaks"],
        f"Near-duplicate images lie under different cases ({len(found['near_duplicates'])} pairs); "
        "see the audit.": found["near_duplicates"],
        f"The model was trained on {len(seen)} of these cases, so the scores on all cases are "
        "inflated.": seen,
    }
    return [text for text, applies in others.items() if applies] + warnings


def write_metrics(path: Path, metrics: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(metrics, indent=1, allow_nan=False))
