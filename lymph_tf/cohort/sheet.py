"""The rows of a label sheet, as labs write them."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lymph_tf.cohort.table import read_table
from lymph_tf.errors import InputError
from lymph_tf.settings.schema import MAX_MPP, MIN_MPP
from lymph_tf.slides.readers.formats import FEATURES, IMAGES
from lymph_tf.slides.source import Source

# Earlier names win. A patient outranks a case: two biopsies of one person must not be split.
_COLUMNS = {
    "case_id": ("caseid", "patientid", "patient", "case"),
    "path": ("path", "slidepath", "filepath", "filename", "file", "slide", "slideid", "image"),
    "label": ("label",),
    "mpp": ("mpp", "mppumpx", "mppμmpx"),
    "regions": ("regions",),
    "region": ("region",),
    "site": ("site",),
    "split": ("split",),
}
_PATIENT_NAMES = ("patientid", "patient")
_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}


@dataclass(frozen=True)
class Row:
    """One source, and what the user says of it."""

    case_id: str  # empty if the input names no cases
    source: Source
    where: str  # for messages
    label: str = ""
    site: str = ""
    split: str = ""
    patient: str = ""


def fold_text(text: str) -> str:
    """Return a key that is equal for spellings that differ only in letter case or spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def read_sheet(
    path: Path, problems: list[str], needs: Collection[str], label_column: str | None = None
) -> list[Row]:
    """Read the rows of a sheet that must have the columns in `needs`.

    Faults of single rows are added to `problems`. A fault of the whole file is raised.
    """
    first, *body = read_table(path, lambda cells: len(_find_columns(cells, label_column)))
    header = first.cells
    columns = _require_columns(path, header, needs, label_column)
    if not body:
        raise InputError(f"{path}: lists no cases. Add a row for each slide.")
    files_by_stem = cache(_files_by_stem)
    rows = []
    for number, cells in body:
        if cells == header:  # two sheets pasted together
            continue
        where = f"{path}, row {number}"
        values = _values(cells, columns)
        faults = list(_faults(values, "case_id" in columns, "path" in needs))
        if any(cells[len(header) :]):
            faults.append(
                "it has more cells than the header. Quote any value with a separator in it"
            )
        problems += [f"{where}: {fault}." for fault in faults]
        if not faults:
            source = _source(values, path.parent, files_by_stem)
            rows.append(_row(values, source, where))
    labels = _commonest_spellings(row.label for row in rows)
    sites = _commonest_spellings(row.site for row in rows)
    return [replace(row, label=labels[row.label], site=sites[row.site]) for row in rows]


def _header_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold_text(name))


def _find_columns(header: list[str], label_column: str | None) -> dict[str, list[int]]:
    """Map each known column to the places in the header that bear its name."""
    keys = [_header_key(name) for name in header]
    wanted = _COLUMNS | {"patient": _PATIENT_NAMES}
    if label_column:
        wanted["label"] = (_header_key(label_column),)
    return {
        column: [place for place, key in enumerate(keys) if key == name]
        for column, names in wanted.items()
        if (name := next((name for name in names if name in keys), None))
    }


def _require_columns(
    path: Path, header: list[str], needs: Collection[str], label_column: str | None
) -> dict[str, int]:
    """Map each known column to its place, and refuse one that is missing or named twice."""
    columns = _find_columns(header, label_column)
    present = ", ".join(name for name in header if name)
    if "path" in needs and "path" not in columns:
        raise InputError(f"{path}: has no path column, only {present}. Add one.")
    if ("label" in needs or label_column) and "label" not in columns:
        raise InputError(
            f"{path}: has no {label_column or 'label'} column, only {present}. "
            "Name it with --label-column."
        )
    for places in columns.values():
        if len(places) > 1:
            raise InputError(f"{path}: has two columns named {header[places[0]]}. Rename one.")
    return {column: places[0] for column, places in columns.items()}


def _values(cells: list[str], columns: dict[str, int]) -> dict[str, str]:
    """Return a row's text by column, with an empty text for whatever it lacks."""
    values: dict[str, str] = defaultdict(str)
    for column, place in columns.items():
        if place >= len(cells):
            continue
        text = cells[place]
        if column in ("label", "mpp", "regions", "split") and fold_text(text) in _NO_VALUE:
            continue
        # A path must keep the form of its accents, or it names another file.
        values[column] = text if column == "path" else unicodedata.normalize("NFC", text)
    return values


def _faults(values: dict[str, str], has_ids: bool, needs_path: bool) -> Iterator[str]:
    if has_ids and not values["case_id"]:
        yield "the case id is empty. Fill it in on every row"
    if needs_path and not values["path"]:
        yield "the path is empty. Fill it in, or delete the row"
    if "\0" in values["path"] + values["regions"]:
        yield "the path holds a NUL character. Type it again"
    if values["mpp"] and not MIN_MPP <= (_microns(values["mpp"]) or 0) <= MAX_MPP:
        yield (
            f"mpp {values['mpp']!r} is not a plausible pixel size. Give µm/px between {MIN_MPP} "
            f"and {MAX_MPP:g}"
        )
    if values["split"] and fold_text(values["split"]) not in _SPLITS:
        yield f"split {values['split']!r} is unknown. Write train, validation or test"
    if values["region"] and not values["regions"]:
        yield f"region {values['region']!r} has no annotation file. Name one in the regions column"


def _source(
    values: dict[str, str], folder: Path, files_by_stem: Callable[[Path], dict[str, list[Path]]]
) -> Source:
    file = _located(values["path"], folder)
    if not os.path.exists(file):  # other tools list a slide without its extension
        named = files_by_stem(file.parent)[file.name]
        if len(named) == 1:
            file = named[0]
    regions = _located(values["regions"], folder) if values["regions"] else None
    return Source(
        file, mpp=_microns(values["mpp"]), regions=regions, region=values["region"] or None
    )


def _row(values: dict[str, str], source: Source, where: str) -> Row:
    return Row(
        values["case_id"],
        source,
        where,
        label=values["label"],
        site=values["site"],
        split=_SPLITS.get(fold_text(values["split"]), ""),
        patient=values["patient"],
    )


def _microns(text: str) -> float | None:
    """Read a number that may have a decimal comma and a unit."""
    try:
        return float(re.sub(r"[uμ]m(/px|/pixel)?$", "", fold_text(text)).replace(",", "."))
    except ValueError:
        return None


def _located(text: str, folder: Path) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(text.strip('"').replace("\\", "/"))))


def _files_by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    if os.path.isdir(folder):
        for path in folder.iterdir():
            if path.suffix.lower() in IMAGES | FEATURES:
                found[path.stem].append(path)
    return found


def _commonest_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each spelling to the commonest one that differs from it only in case or spacing."""
    uses = Counter(texts)
    commonest: dict[str, str] = {}
    for text in sorted(uses, key=lambda text: (-uses[text], text)):
        commonest.setdefault(fold_text(text), " ".join(text.split()))
    return {text: commonest[fold_text(text)] for text in uses}
