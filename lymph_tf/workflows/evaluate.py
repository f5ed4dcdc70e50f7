"""Scores predictions against labels: a local validation, with the training report's audit."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from lymph_tf.cohort.cases import Case, read_labels
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.spelling import fold_label
from lymph_tf.errors import InputError, refuse
from lymph_tf.evaluation.assessment import assess_validation
from lymph_tf.evaluation.inputs import Answers, Appearance, Thumbnail, read_tile_probabilities
from lymph_tf.report.pages import splice
from lymph_tf.report.score_pages import write_validation_page
from lymph_tf.report.tables import THUMBNAILS, TILES, read_csv
from lymph_tf.slides.tiles.survey import THUMBNAIL
from lymph_tf.store.output import Output
from lymph_tf.store.paths import PathLike
from lymph_tf.workflows.answering import BATCH_FACTS
from lymph_tf.workflows.batch import tell_notes
from lymph_tf.workflows.options import ScoringOptions, verb
from lymph_tf.workflows.results import Scored

_PAGE = "report/evaluation.html"
_LINK = '<p><a href="evaluation.html">Scores against the labels</a></p>'


@verb
def evaluate(out: PathLike, sheet: PathLike, **options: Unpack[ScoringOptions]) -> Scored:
    """Score predictions against labels, in `metrics.json` and `report/evaluation.html`.

    Args:
        out: The folder that `predict` wrote, which gets both files.
        sheet: A CSV, TSV or xlsx file with `case_id` and `label`, or a folder for each class.
    """
    folder = Path(out).expanduser().absolute()
    table = read_csv(folder / "cases.csv")
    classes = [name[2:] for name in table if name.startswith("p_")]
    if len(classes) < 2 or not {"case_id", "status"} <= set(table):
        raise InputError(f"{folder}: holds no predictions. Give the folder that `predict` wrote.")
    facts = json.loads(path.read_bytes()) if (path := folder / BATCH_FACTS).exists() else {}
    listed = _as_reported(read_labels(sheet, Layout.of(options)), classes, facts, sheet)
    predicted = set(table["case_id"])
    cases = [case for case in listed if case.id in predicted]
    if not cases:
        raise InputError(
            f"{sheet}: labels none of the cases in {folder / 'cases.csv'}, such as "
            f"{min(predicted, default='')!r}. Use the same case ids in both."
        )
    ids = {case.id for case in cases}
    notes = [
        f"Case {case_id!r} has no label, so it is not scored" for case_id in sorted(predicted - ids)
    ]
    notes += [
        f"Case {case.id!r} has no prediction, so it is not scored"
        for case in listed
        if case.id not in ids
    ]
    tell_notes(notes)

    tiles = read_tile_probabilities(folder / TILES)
    metrics = assess_validation(
        Answers(table, tiles, classes, facts.get("triage_class")),
        cases,
        Appearance(facts.get("colours", {}), _thumbnails(folder)),
        trained_on=facts.get("trained_on", {}),
        leaks="fold" in table and facts.get("leaks", False),  # of a run's own test cases
        not_scored=notes,
    )
    name = "evaluation.json" if "fold" in table else "metrics.json"  # a run keeps its own scores
    output = Output(folder, "evaluate", [name, _PAGE], overwrite=True)
    with output.staging() as staged:
        metrics.save(staged / name)
        write_validation_page(staged / _PAGE, metrics)
        output.publish(staged, "scores")
    if (index := folder / "report/index.html").exists():
        splice(index, "evaluation", _LINK)
    return Scored(folder, folder / _PAGE, (), name)


def _as_reported(
    cases: list[Case], classes: list[str], facts: dict[str, Any], sheet: PathLike
) -> list[Case]:
    names = facts.get("reported_as", {}) | {name: name for name in classes}
    reported = {fold_label(name): to for name, to in names.items()}
    refuse(
        f"{sheet}: the model has no class {case.label!r}. Use one of {', '.join(names)}, or leave "
        "the label empty to skip the case."
        for case in cases
        if case.label and fold_label(case.label) not in reported
    )
    return [replace(case, label=reported[fold_label(case.label)]) for case in cases if case.label]


def _thumbnails(folder: Path) -> list[Thumbnail]:
    if not (folder / THUMBNAILS).exists():
        return []
    rows = pd.read_parquet(folder / THUMBNAILS).drop_duplicates(["case_id", "path"])
    return [
        Thumbnail(case_id, path, np.frombuffer(grey, np.uint8).reshape(THUMBNAIL, THUMBNAIL))
        for case_id, path, grey in rows.itertuples(index=False)
    ]
