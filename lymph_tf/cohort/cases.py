"""Groups sheets, slides and folders into cases."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lymph_tf.cohort.clinical import join_slides, locate_rows
from lymph_tf.cohort.files import Entry, Folders, Located, make_entries
from lymph_tf.cohort.folders import (
    list_slides,
    no_patients_named,
    rows_of_class_folders,
    rows_of_folder,
)
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.naming import case_of_file, name_sources
from lymph_tf.cohort.notices import Notice, Remarks
from lymph_tf.cohort.sheet import Row, read_sheet
from lymph_tf.cohort.spelling import fold_text
from lymph_tf.cohort.table import SHEETS
from lymph_tf.errors import InputError, refuse
from lymph_tf.slides.source import Source
from lymph_tf.store.paths import PathLike, absolute

Inputs = PathLike | Iterable[PathLike]
FEWEST_IN_A_CLASS = 3  # one each to train, validate and test on
REVIEWED_AT = "reviewed_at"  # the column that marks a sheet of reviews


@dataclass(frozen=True)
class Case:
    """One patient: their slides, and what the sheet says of them."""

    id: str
    sources: tuple[Source, ...]
    label: str = ""
    site: str = ""
    split: str = ""
    # The sheet's other columns, such as age and sex, by heading. A missing value is empty.
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Cohort:
    """The cases that were read, and what the user should know of how."""

    cases: list[Case]
    notices: list[Notice]
    unlabelled: tuple[str, ...] = ()  # the ids of cases that training leaves out
    faults: Mapping[Source, str] = field(default_factory=dict)  # of rows that must fail
    named_after_files: frozenset[str] = frozenset()  # the ids that the user did not give

    def summary(self) -> dict[str, str]:
        """Describe the cases that were left out for want of a label, as a titled line."""
        if not self.unlabelled:
            return {}
        return {"Left out": Notice("no label", self.unlabelled).brief()}

    @property
    def notes(self) -> list[str]:
        """The notices in full, for a report."""
        return [str(notice) for notice in self.notices]


def as_list(inputs: Inputs) -> list[PathLike]:
    """Return one input or several as a list."""
    return [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)


def gather(inputs: Inputs, layout: Layout) -> Cohort:
    """Read the cases in any mix of sheets, slides and folders."""
    paths = [absolute(path) for path in as_list(inputs)]
    if not paths:
        raise InputError("No input. Give a sheet, a slide or a folder.")
    if layout.slides_are_apart and not any(map(_is_sheet, paths)):
        raise InputError(
            "--slides and --slide-table find the slides of a table, and no input is one. Give a "
            "table, or give the folder itself as the input."
        )
    remarks, folders = Remarks(), Folders()
    located: list[Located] = []
    for path in paths:
        try:
            located += _rows_of_input(path, layout, folders, remarks)
        except InputError as error:
            remarks.problems += error.problems
    entries = _named(make_entries(located, layout.mpp, folders, remarks))
    refuse(remarks.problems)
    # No label, site or split has a say in a prediction, so rows that differ in one do no harm.
    cases = _group(entries, problems=[])
    return Cohort(
        cases,
        remarks.notices,
        faults={entry.source: entry.fault for entry in entries if entry.fault},
        named_after_files=frozenset(c.id for c in cases) - {item.row.case_id for item in located},
    )


def read_labelled(sheet: PathLike, layout: Layout, problems: list[str]) -> Cohort:
    """Read the labelled cases of a sheet or of a folder for each class, for training.

    Every fault that can be found is added to `problems`.
    """
    path = absolute(sheet)
    remarks, folders = Remarks(problems), Folders()
    if path.is_dir():
        located = _rows_of_classes(path, layout, folders, remarks)
    else:
        located = _rows_of_sheet(path, ["label"], layout, folders, remarks)
        has_ids = all(item.row.case_id for item in located)
        if not has_ids and not layout.rows_are_patients and not layout.group_by:
            problems.append(
                f"{path}: has no case_id column, so one patient could end up in both training and "
                "testing. Add one or name it with --id-column, or pass --rows-are-patients if "
                "every row is a different patient."
            )
    entries = _named(make_entries(located, layout.mpp, folders, remarks))
    problems += [f"{e.source.path}: {e.fault}." for e in entries if e.fault and e.row.label]
    problems += _separable_patients([entry.row for entry in entries])
    cases = _group(entries, problems)
    unlabelled = tuple(case.id for case in cases if not case.label)
    remarks.warn("Cases left out, as they have no label", unlabelled)
    if cases and len(unlabelled) == len(cases):
        raise InputError(
            *problems, f"{path}: no case has a label. Fill them in, or check --label-column."
        )
    labelled = _without_rare_verdicts([case for case in cases if case.label], remarks)
    return Cohort(labelled, remarks.notices, unlabelled)


def _without_rare_verdicts(cases: list[Case], remarks: Remarks) -> list[Case]:
    """Leave out the diagnoses of a sheet of reviews that have too few cases as yet.

    In any other sheet so rare a label may be a slip, and is refused.
    """
    sizes = Counter(case.label for case in cases)
    common = {label for label, size in sizes.items() if size >= FEWEST_IN_A_CLASS}
    if len(common) < 2 or not all(case.columns.get(REVIEWED_AT) for case in cases):
        return cases
    remarks.warn(
        f"Cases left out, as their diagnosis has fewer than {FEWEST_IN_A_CLASS} so far",
        [f"{case.id} ({case.label})" for case in cases if case.label not in common],
    )
    return [case for case in cases if case.label in common]


def read_labels(sheet: PathLike, layout: Layout) -> list[Case]:
    """Read the cases of a sheet for scoring, whose files need not be listed or present."""
    path = absolute(sheet)
    remarks, folders = Remarks(), Folders()
    if path.is_dir():
        located = rows_of_class_folders(path, _by_file(layout), folders, remarks)
    elif layout.slides_are_apart:
        located = _rows_of_sheet(path, ["label"], layout, folders, remarks)
    else:
        table = read_sheet(path, ["label"], layout, remarks)
        if not table.has("case_id") and not table.has("path"):
            raise InputError(f"{path}: has no case_id column. Name it with --id-column.")
        located = _grouped_by_name(locate_rows(table, folders, Remarks()), layout)
    entries = _named(make_entries(located, None, folders, Remarks()))  # its files are not read
    cases = _group(entries, remarks.problems)
    refuse(remarks.problems)
    return cases


def _by_file(layout: Layout) -> Layout:
    """Make each file a case, as `predict` does, unless the user has said otherwise."""
    return replace(layout, group_by=layout.group_by or "file")


def _is_sheet(path: Path) -> bool:
    return path.suffix.lower() in SHEETS and not path.is_dir()


def _rows_of_input(path: Path, layout: Layout, folders: Folders, remarks: Remarks) -> list[Located]:
    if not os.path.lexists(path):  # a broken link, as `*.svs` may give, fails only its row
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.is_dir():
        return rows_of_folder(path, list_slides(path, folders, remarks), layout.group_by)
    if _is_sheet(path):
        return _rows_of_sheet(path, [], layout, folders, remarks)
    return _grouped_by_name([Located(Row(str(path)), path)], layout)


def _rows_of_sheet(
    path: Path, needs: list[str], layout: Layout, folders: Folders, remarks: Remarks
) -> list[Located]:
    if layout.slides_are_apart:
        located = join_slides(read_sheet(path, needs, layout, remarks), layout, folders, remarks)
    else:
        sheet = read_sheet(path, ["path", *needs], layout, remarks)
        located = locate_rows(sheet, folders, remarks)
    return _grouped_by_name(located, layout)


def _rows_of_classes(
    root: Path, layout: Layout, folders: Folders, remarks: Remarks
) -> list[Located]:
    if layout.slides_are_apart or layout.label_column or layout.id_column:
        raise InputError(
            f"{root}: is a folder, whose subfolders are the classes. --slides, --slide-table, "
            "--label-column and --id-column are for a table. Give one, or leave them out."
        )
    located = rows_of_class_folders(root, layout, folders, remarks)
    if not layout.group_by and not layout.rows_are_patients:
        raise InputError(no_patients_named(root))
    return located


def _grouped_by_name(located: list[Located], layout: Layout) -> list[Located]:
    """Give the rows that have no case id the one that `--group-by` reads from their file."""
    if not layout.group_by:
        return located
    grouped = []
    for item in located:
        if not item.row.case_id:
            case_id = case_of_file(layout.group_by, Path(item.path.parent.name, item.path.name))
            item = item._replace(row=replace(item.row, case_id=case_id))
        grouped.append(item)
    return grouped


def _named(entries: Sequence[Entry]) -> list[Entry]:
    """Name each row that has no case id after its file."""
    nameless = [entry.source for entry in entries if not entry.row.case_id]
    if not nameless:
        return list(entries)
    names = name_sources(nameless, taken=(entry.row.case_id for entry in entries))
    return [
        entry._replace(row=replace(entry.row, case_id=entry.row.case_id or names[entry.source]))
        for entry in entries
    ]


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
                "which a split could separate. Give them one case_id, or name the patients' "
                "column with --id-column."
            )


def _group(entries: Sequence[Entry], problems: list[str]) -> list[Case]:
    """Join the rows of each case."""
    entries_by_case = defaultdict(list)
    for entry in entries:
        entries_by_case[entry.row.case_id].append(entry)
    return [_case(own, problems) for own in entries_by_case.values()]


def _case(entries: Sequence[Entry], problems: list[str]) -> Case:
    rows = [entry.row for entry in entries]
    return Case(
        rows[0].case_id,
        tuple(dict.fromkeys(entry.source for entry in entries)),
        label=_agreed("label", {row.label for row in rows}, rows[-1], problems),
        site=_agreed("site", {row.site for row in rows}, rows[-1], problems),
        split=_agreed("split", {row.split for row in rows}, rows[-1], problems),
        columns=_joined_columns(rows),
    )


def _agreed(column: str, values: set[str], last: Row, problems: list[str]) -> str:
    """Return the one value that a case's rows give in a column, or add a problem."""
    given = sorted(values - {""})
    if len(given) > 1:
        problems.append(
            f"{last.where}: case {last.case_id!r} has more than one {column} "
            f"({', '.join(given)}). Give all of its rows the same {column}."
        )
    return given[0] if given else ""


def _joined_columns(rows: Sequence[Row]) -> Mapping[str, str]:
    """Merge the other columns of a case's rows. Where they differ, as a block may, list each."""
    if len(rows) == 1:
        return rows[0].columns
    values = defaultdict(set)
    for row in rows:
        for name, text in row.columns.items():
            values[name].add(text)
    return {name: " | ".join(sorted(texts - {""})) for name, texts in values.items()}
