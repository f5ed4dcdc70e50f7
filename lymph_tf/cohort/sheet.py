"""The rows of a sheet, as labs write them."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from lymph_tf.cohort.header import Header, count_known, read_header
from lymph_tf.cohort.layout import Layout
from lymph_tf.cohort.notices import Remarks
from lymph_tf.cohort.spelling import (
    column_values,
    commonest_spellings,
    fold_text,
    is_missing,
    unguarded,
)
from lymph_tf.cohort.table import Line, read_table
from lymph_tf.errors import InputError
from lymph_tf.settings.schema import MAX_MPP, MIN_MPP

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "test": "test",
    "testing": "test",
}


@dataclass(frozen=True, slots=True)
class Row:
    """What the user says of one slide or one case. A text is empty where they say nothing."""

    where: str  # for messages
    case_id: str = ""
    label: str = ""
    site: str = ""
    split: str = ""
    patient: str = ""
    file: str = ""
    picture: str = ""  # the slide of a feature file
    mpp: float | None = None
    regions: str = ""
    region: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)  # all others, by their headings
    ids: tuple[str, ...] = ()  # its cell in each of `Header.ids`


@dataclass(frozen=True)
class Sheet:
    path: Path
    header: Header
    rows: list[Row]

    def has(self, column: str) -> bool:
        return column in self.header.known


def read_sheet(path: Path, needs: Collection[str], layout: Layout, remarks: Remarks) -> Sheet:
    """Read a sheet that must have the columns in `needs`.

    Faults of single rows are added to `remarks`. A fault of the whole file is raised.
    """
    first, *rest = read_table(path, partial(count_known, layout=layout))
    header = read_header(path, first.cells, needs, layout)
    lines = [line for line in rest if line.cells != first.cells]  # two sheets pasted together
    if not lines:
        raise InputError(f"{path}: lists no cases. Add a row for each slide.")
    remarks.tell("Columns that may identify a patient, and reach no output", header.identifying)
    known = {column: _known_column(column, lines, place) for column, place in header.known.items()}
    others = {name: _values(_texts(lines, place)) for name, place in header.others.items()}
    ids = [_texts(lines, place) for place in header.ids.values()]
    rows = []
    for index, line in enumerate(lines):
        where = f"{path}, row {line.number}"
        values = {column: texts[index] for column, texts in known.items()}
        faults = list(_faults(values, needs_path="path" in needs))
        if any(line.cells[len(header.names) :]):
            faults.append(
                "it has more cells than the header. Quote any value with a separator in it"
            )
        if faults:
            remarks.problems += [f"{where}: {fault}." for fault in faults]
            continue
        rows.append(
            Row(
                where,
                case_id=values.get("case_id", ""),
                label=values.get("label", ""),
                site=values.get("site", ""),
                split=_SPLITS[fold_text(values["split"])] if values.get("split") else "",
                patient=values.get("patient", ""),
                file=values.get("path", ""),
                picture=values.get("picture", ""),
                mpp=_microns(values["mpp"]) if values.get("mpp") else None,
                regions=values.get("regions", ""),
                region=values.get("region", ""),
                columns={name: texts[index] for name, texts in others.items()},
                ids=tuple(texts[index] for texts in ids),
            )
        )
    return Sheet(path, header, rows)


def _cells(lines: list[Line], place: int) -> list[str]:
    return [line.cells[place] if place < len(line.cells) else "" for line in lines]


def _texts(lines: list[Line], place: int) -> list[str]:
    return [unicodedata.normalize("NFC", unguarded(cell)) for cell in _cells(lines, place)]


def _values(texts: list[str]) -> list[str]:
    """Empty the cells of a column that stand for no value."""
    values = column_values(texts)
    return [values[text] for text in texts]


def _known_column(column: str, lines: list[Line], place: int) -> list[str]:
    """Return a column's cells, cleaned as suits what it holds."""
    if column == "path":
        return _cells(lines, place)  # with its accents in another form, it names another file
    if column in ("regions", "picture"):
        return ["" if is_missing(cell) else cell for cell in _cells(lines, place)]
    texts = _texts(lines, place)
    if column in ("label", "mpp", "split", "patient"):
        texts = _values(texts)
    if column in ("label", "site"):
        spelling = commonest_spellings(texts)
        return [spelling[text] for text in texts]
    return texts


def _faults(values: dict[str, str], needs_path: bool) -> Iterator[str]:
    if values.get("case_id") == "":
        yield "the case id is empty. Fill it in on every row"
    if needs_path and not values["path"]:
        yield "the path is empty. Fill it in, or delete the row"
    if any("\0" in values.get(column, "") for column in ("path", "regions", "picture")):
        yield "the path holds a NUL character. Type it again"
    if (mpp := values.get("mpp")) and not MIN_MPP <= (_microns(mpp) or 0) <= MAX_MPP:
        yield (
            f"mpp {mpp!r} is not a plausible pixel size. Give µm/px between {MIN_MPP} "
            f"and {MAX_MPP:g}"
        )
    if (split := values.get("split")) and fold_text(split) not in _SPLITS:
        yield f"split {split!r} is unknown. Write train, validation or test"


@lru_cache(maxsize=1024)  # a cohort has a few scales
def _microns(text: str) -> float | None:
    """Read a number that may have a decimal comma and a unit."""
    try:
        return float(re.sub(r"[uμ]m(/px|/pixel)?$", "", fold_text(text)).replace(",", "."))
    except ValueError:
        return None
