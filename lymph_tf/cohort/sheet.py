"""The rows of a label sheet, as labs write them."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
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
_SETS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SETS |= dict.fromkeys(("val", "valid", "validation"), "validation")
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}


@dataclass(frozen=True)
class Row:
    case_id: str  # empty if the input names no cases
    source: Source
    where: str  # for messages
    label: str = ""
    site: str = ""
    split: str = ""
    patient: str = ""


def fold_text(text: str) -> str:
    """Equal for spellings that differ only in letter case or spacing."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())


def _header_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", fold_text(name))


def _find_columns(header: list[str], label_column: str | None) -> dict[str, list[int]]:
    keys = [_header_key(name) for name in header]
    wanted = _COLUMNS | ({"label": (_header_key(label_column),)} if label_column else {})
    return {
        column: [place for place, key in enumerate(keys) if key == name]
        for column, names in (wanted | {"patient": ("patientid", "patient")}).items()
        if (name := next((name for name in names if name in keys), None))
    }


def read_sheet(
    path: Path, problems: list[str], needs: Iterable[str], label_column: str | None = None
) -> list[Row]:
    """Faults of single rows are added to `problems`; a fault of the whole file is raised."""
    (_, header), *body = read_table(path, lambda cells: len(_find_columns(cells, label_column)))
    columns = _find_columns(header, label_column)
    for column in (*needs, *(["label"] if label_column else [])):
        if column not in columns:
            is_label = column == "label"
            raise InputError(
                f"{path}: has no {label_column or column if is_label else column} column, only "
                f"{', '.join(filter(None, header))}. "
                + ("Name it with --label-column." if is_label else "Add one.")
            )
    if twice := [header[places[0]] for places in columns.values() if len(places) > 1]:
        raise InputError(f"{path}: has two columns named {twice[0]}. Rename one.")
    if not body:
        raise InputError(f"{path}: lists no cases. Add a row for each slide.")
    listing = cache(_files_by_stem)
    rows = []
    for number, cells in body:
        if cells == header:  # two sheets pasted together
            continue
        where = f"{path}, row {number}"
        value: dict[str, str] = defaultdict(str)
        value |= {
            column: unicodedata.normalize("NFC", cells[place]) if column != "path" else cells[place]
            for column, (place,) in columns.items()
            if place < len(cells)
        }
        for column in ("label", "mpp", "regions", "split"):
            value[column] = "" if fold_text(value[column]) in _NO_VALUE else value[column]
        faults = _faults(value, "case_id" in columns, "path" in needs)
        if any(cells[len(header) :]):
            faults.append(
                "it has more cells than the header. Quote any value with a separator in it"
            )
        problems += [f"{where}: {fault}." for fault in faults]
        if faults:
            continue
        file = _located(value["path"], path.parent)
        if not os.path.exists(file) and len(named := listing(file.parent)[file.name]) == 1:
            file = named[0]  # other tools list a slide without its extension
        regions = _located(value["regions"], path.parent) if value["regions"] else None
        source = Source(file, _number(value["mpp"]), None, regions, value["region"] or None)
        split = _SETS.get(fold_text(value["split"]), "")
        rows.append(
            Row(
                value["case_id"],
                source,
                where,
                value["label"],
                value["site"],
                split,
                value["patient"],
            )
        )
    labels, sites = _spellings(r.label for r in rows), _spellings(r.site for r in rows)
    return [replace(row, label=labels[row.label], site=sites[row.site]) for row in rows]


def _faults(value: dict[str, str], has_ids: bool, needs_path: bool) -> list[str]:
    checks = {
        "the case id is empty. Fill it in on every row": has_ids and not value["case_id"],
        "the path is empty. Fill it in, or delete the row": needs_path and not value["path"],
        "the path holds a NUL character. Type it again": "\0" in value["path"] + value["regions"],
        f"mpp {value['mpp']!r} is not a plausible pixel size. Give µm/px between {MIN_MPP} and "
        f"{MAX_MPP:g}": value["mpp"] and not MIN_MPP <= (_number(value["mpp"]) or 0) <= MAX_MPP,
        f"split {value['split']!r} is unknown. Write train, validation or test": value["split"]
        and fold_text(value["split"]) not in _SETS,
        f"region {value['region']!r} has no annotation file. Name one in the regions column": (
            value["region"] and not value["regions"]
        ),
    }
    return [fault for fault, found in checks.items() if found]


def _number(text: str) -> float | None:
    try:
        return float(re.sub(r"[uμ]m(/px|/pixel)?$", "", fold_text(text)).replace(",", "."))
    except ValueError:
        return None


def _located(text: str, folder: Path) -> Path:
    return Path(os.path.abspath(folder / os.path.expanduser(text.strip('"').replace("\\", "/"))))


def _files_by_stem(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for path in folder.iterdir() if os.path.isdir(folder) else ():
        if path.suffix.lower() in IMAGES | FEATURES:
            found[path.stem].append(path)
    return found


def _spellings(texts: Iterable[str]) -> dict[str, str]:
    """Maps each spelling to the commonest one that differs from it only in case or spacing."""
    uses = Counter(texts)
    commonest: dict[str, str] = {}
    for text in sorted(uses, key=lambda text: (-uses[text], text)):
        commonest.setdefault(fold_text(text), " ".join(text.split()))
    return {text: commonest[fold_text(text)] for text in uses}
