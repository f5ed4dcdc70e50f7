"""Groups sheets, slides and folders into cases."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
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
_MOST_NAMED = 10  # files in one message; the report lists them all
log = logging.getLogger("lymph_tf")


@dataclass(frozen=True)
class Case:
    """One patient: their slides, and what the sheet says of them."""

    id: str
    sources: tuple[Source, ...]
    label: str = ""
    site: str = ""
    split: str = ""


def gather(
    inputs: Inputs, mpp: float | None = None, label_column: str | None = None
) -> tuple[list[Case], list[Path]]:
    """Return the cases in any mix of sheets, slides and folders, and the files skipped."""
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    rows: list[Row] = []
    skipped: list[Path] = []
    problems: list[str] = []
    for path in map(absolute, inputs):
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
    refuse(problems)
    if not rows:
        raise InputError("No input. Give a sheet, a slide or a folder.")
    if skipped:
        names = ", ".join(path.name for path in skipped[:_MOST_NAMED])
        if len(skipped) > _MOST_NAMED:
            names += f" and {len(skipped) - _MOST_NAMED} more"
        log.warning("Skipped, not slides: %s", names)
    return _group(_named(rows), mpp, []), skipped


def read_labelled(
    sheet: PathLike,
    problems: list[str],
    *,
    mpp: float | None = None,
    label_column: str | None = None,
    rows_are_patients: bool = False,
) -> list[Case]:
    """Return the cases of a training sheet, and add every fault that is found to `problems`."""
    path = absolute(sheet)
    rows = read_sheet(path, problems, ["path", "label"], label_column)
    if not rows_are_patients and not all(row.case_id for row in rows):
        problems.append(
            f"{path}: has no case_id column, so one patient could end up in both training and "
            "testing. Add one, or pass --rows-are-patients if every row is a different patient."
        )
    rows = _named(rows)
    problems += _separable_patients(rows)
    cases = _group(rows, mpp, problems)
    problems += [
        f"{path}: case {case.id!r} has no label. Fill it in, or delete its rows."
        for case in cases
        if not case.label
    ]
    return cases


def read_labels(sheet: PathLike, label_column: str | None) -> list[Case]:
    """Return the cases of a sheet for scoring, whose files need not be listed or present."""
    problems: list[str] = []
    rows = read_sheet(absolute(sheet), problems, ["label"], label_column)
    cases = _group(_named(rows), None, problems)
    refuse(problems)
    return cases


def _separable_patients(rows: Sequence[Row]) -> Iterator[str]:
    """Describe each way in which one patient seems to stand under two case ids."""
    id_by_spelling: dict[str, str] = {}
    id_by_patient: dict[str, str] = {}
    for row in rows:
        other = id_by_spelling.setdefault(fold_text(row.case_id), row.case_id)
        if other != row.case_id:
            yield (
                f"{row.where}: case ids {other!r} and {row.case_id!r} differ only in letter case "
                "or spacing. Spell them alike if they are one patient, and apart if not."
            )
        other = id_by_patient.setdefault(row.patient, row.case_id)
        if row.patient and other != row.case_id:
            yield (
                f"{row.where}: patient {row.patient!r} has cases {other!r} and {row.case_id!r}, "
                "which a split could separate. Give them one case_id."
            )


def _named(rows: Sequence[Row]) -> list[Row]:
    """Name each row that has no case id after its file, with as much path as tells it apart."""
    choices = {row.source: _possible_ids(row.source) for row in rows if not row.case_id}
    uses = Counter(name for names in choices.values() for name in set(map(fold_text, names)))
    uses.update({fold_text(row.case_id) for row in rows})
    chosen = {
        source: next((name for name in names if uses[fold_text(name)] == 1), names[-1])
        for source, names in choices.items()
    }
    return [replace(row, case_id=row.case_id or chosen[row.source]) for row in rows]


def _possible_ids(source: Source) -> list[str]:
    """List the names that a source could go by, shortest first."""
    path = source.path
    names = [path.stem, path.name, f"{path.parent.name}/{path.name}", str(path)]
    if source.region:
        return [f"{name} {source.region}" for name in names]
    return names


def _group(rows: Sequence[Row], mpp: float | None, problems: list[str]) -> list[Case]:
    """Join the rows of each case. `mpp` serves the files that state no pixel size."""
    if mpp is not None and not MIN_MPP <= mpp <= MAX_MPP:
        raise InputError(f"--mpp {mpp:g} is implausible. Give µm/px, {MIN_MPP} to {MAX_MPP:g}.")
    rows_by_case = defaultdict(list)
    for row in rows:
        rows_by_case[row.case_id].append(row)
    return [
        Case(
            case_id,
            tuple(dict.fromkeys(replace(row.source, fallback_mpp=mpp) for row in own)),
            label=_agreed("label", {row.label for row in own}, own[-1], problems),
            site=_agreed("site", {row.site for row in own}, own[-1], problems),
            split=_agreed("split", {row.split for row in own}, own[-1], problems),
        )
        for case_id, own in rows_by_case.items()
    ]


def _agreed(column: str, values: set[str], last: Row, problems: list[str]) -> str:
    """Return the one value that a case's rows give in a column, or add a problem."""
    given = sorted(values - {""})
    if len(given) > 1:
        problems.append(
            f"{last.where}: case {last.case_id!r} has more than one {column} "
            f"({', '.join(given)}). Give all of its rows the same {column}."
        )
    return given[0] if given else ""
