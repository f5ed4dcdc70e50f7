"""Groups sheets, slides and folders into cases."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lymph_tf.cohort.sheet import Row, fold_text, read_sheet
from lymph_tf.cohort.table import SHEETS
from lymph_tf.errors import InputError, refuse
from lymph_tf.settings.schema import MAX_MPP, MIN_MPP
from lymph_tf.slides.readers.formats import FEATURES, IMAGES, find_images
from lymph_tf.slides.source import Source
from lymph_tf.store.paths import PathLike, absolute

Inputs = PathLike | Iterable[PathLike]
log = logging.getLogger("lymph_tf")


@dataclass(frozen=True)
class Case:
    """One patient."""

    id: str
    sources: tuple[Source, ...]
    label: str = ""
    site: str = ""
    split: str = ""


def gather(
    inputs: Inputs, mpp: float | None = None, label_column: str | None = None
) -> tuple[list[Case], list[Path]]:
    """The cases in any mix of sheets, slides and folders, and the files that were skipped."""
    rows: list[Row] = []
    skipped: list[Path] = []
    problems: list[str] = []
    for path in map(absolute, [inputs] if isinstance(inputs, str | os.PathLike) else inputs):
        if not path.exists():
            problems.append(f"{path}: no such file or folder. Check the path.")
        elif path.is_dir():
            files, others = find_images(path, IMAGES | FEATURES)
            rows += [Row("", Source(file), str(file)) for file in files]
            skipped += others
            if not files:
                problems.append(f"{path}: holds no slides or images. Give a folder that does.")
        elif path.suffix.lower() in SHEETS:
            rows += read_sheet(path, problems, ["path"], label_column)
        else:
            rows.append(Row("", Source(path), str(path)))
    refuse(problems or ([] if rows else ["No input. Give a sheet, a slide or a folder."]))
    if skipped:
        more = f" and {len(skipped) - 10} more" if len(skipped) > 10 else ""
        log.warning("Skipped, not slides: %s%s", ", ".join(p.name for p in skipped[:10]), more)
    return _group(_named(rows), mpp, []), skipped


def read_labelled(
    sheet: PathLike,
    problems: list[str],
    *,
    mpp: float | None = None,
    label_column: str | None = None,
    rows_are_patients: bool = False,
) -> list[Case]:
    """The cases of a training sheet. Every fault that can be found is added to `problems`."""
    path = absolute(sheet)
    rows = read_sheet(path, problems, ["path", "label"], label_column)
    if not rows_are_patients and not all(row.case_id for row in rows):
        problems.append(
            f"{path}: has no case_id column, so one patient could end up in both training and "
            "testing. Add one, or pass --rows-are-patients if every row is a different patient."
        )
    rows = _named(rows)
    spelled: dict[str, str] = {}
    patients: dict[str, str] = {}
    for row in rows:
        if (other := spelled.setdefault(fold_text(row.case_id), row.case_id)) != row.case_id:
            problems.append(
                f"{row.where}: case ids {other!r} and {row.case_id!r} differ only in letter case "
                "or spacing. Spell them alike if they are one patient, and apart if not."
            )
        if row.patient and (other := patients.setdefault(row.patient, row.case_id)) != row.case_id:
            problems.append(
                f"{row.where}: patient {row.patient!r} has cases {other!r} and {row.case_id!r}, "
                "which a split could separate. Give them one case_id."
            )
    cases = _group(rows, mpp, problems)
    problems += [
        f"{path}: case {case.id!r} has no label. Fill it in, or delete its rows."
        for case in cases
        if not case.label
    ]
    return cases


def read_labels(sheet: PathLike, label_column: str | None) -> list[Case]:
    """Cases for scoring, whose files need not be listed or present."""
    problems: list[str] = []
    cases = _group(
        _named(read_sheet(absolute(sheet), problems, ["label"], label_column)), None, problems
    )
    refuse(problems)
    return cases


def _named(rows: Sequence[Row]) -> list[Row]:
    """A row without a case id is named after its file, with as much path as tells it apart."""
    choices = {
        row.source: [
            " ".join(filter(None, (name, row.source.region)))
            for path in [row.source.path]
            for name in (path.stem, path.name, f"{path.parent.name}/{path.name}", str(path))
        ]
        for row in rows
        if not row.case_id
    }
    uses = Counter(name for names in choices.values() for name in set(map(fold_text, names)))
    uses.update({fold_text(row.case_id) for row in rows})
    chosen = {
        source: next((name for name in names if uses[fold_text(name)] == 1), names[-1])
        for source, names in choices.items()
    }
    return [replace(row, case_id=row.case_id or chosen[row.source]) for row in rows]


def _group(rows: Sequence[Row], mpp: float | None, problems: list[str]) -> list[Case]:
    if mpp is not None and not MIN_MPP <= mpp <= MAX_MPP:
        raise InputError(f"--mpp {mpp:g} is implausible. Give µm/px, {MIN_MPP} to {MAX_MPP:g}.")
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.case_id].append(row)
    cases = []
    for case_id, own in grouped.items():
        facts = {}
        for column in ("label", "site", "split"):
            values = sorted({getattr(row, column) for row in own} - {""})
            facts[column] = values[0] if values else ""
            if len(values) > 1:
                problems.append(
                    f"{own[-1].where}: case {case_id!r} has more than one {column} "
                    f"({', '.join(values)}). Give all of its rows the same {column}."
                )
        sources = dict.fromkeys(replace(row.source, fallback_mpp=mpp) for row in own)
        cases.append(Case(case_id, tuple(sources), **facts))
    return cases
