"""Finds the table in a CSV, TSV or xlsx file, with every cell as text."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from lymph_tf.errors import InputError

SHEETS = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
MAX_ROWS = 500_000
MAX_BYTES = 200 * 2**20
_HEADER_WITHIN = 50

Numbered = tuple[int, list[str]]  # a row, with its number as a spreadsheet shows it
HeaderScore = Callable[[list[str]], int]


def read_table(path: Path, known: HeaderScore) -> list[Numbered]:
    """The header and the non-empty rows below it. `known` counts a row's known column names."""
    try:
        if path.suffix.lower() in (".xls", ".ods"):
            raise ValueError("this format is not read")
        _require_small(path, path.stat().st_size)
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        readings = _worksheets(path) if is_workbook else _separators(path)
        found = [best for rows in readings if (best := _from_header(rows, known))]
        if not found:
            raise InputError(
                f"{path}: no header row found. Name the columns case_id, path and label."
            )
        score, rows = max(found, key=lambda reading: reading[0])
        if is_workbook and sum(other == score for other, _ in found) > 1:
            raise InputError(f"{path}: several worksheets list cases. Keep one in this file.")
        table = list(itertools.islice(rows, MAX_ROWS + 2))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except (ValueError, KeyError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: cannot be read as a sheet ({error}). Save it as CSV UTF-8 or as xlsx."
        ) from error
    if len(table) > MAX_ROWS + 1:
        raise InputError(
            f"{path}: over the limit of {MAX_ROWS:,} rows. List a folder per case, not each patch."
        )
    return table


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES // 2**20} MB. Split the sheet.")


def _from_header(
    rows: Iterable[list[str]], known: HeaderScore
) -> tuple[int, Iterator[Numbered]] | None:
    cleaned = ((n, [cell.strip() for cell in row]) for n, row in enumerate(rows, 1))
    filled = (row for row in cleaned if any(row[1]))
    top = list(itertools.islice(filled, _HEADER_WITHIN))
    scores = [known(cells) for _, cells in top]
    if not any(scores):
        return None
    return max(scores), itertools.chain(top[scores.index(max(scores)) :], filled)


def _separators(path: Path) -> Iterator[Iterable[list[str]]]:
    text = path.read_text("utf-8-sig")
    for separator in ",;\t|":
        yield csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _worksheets(path: Path) -> Iterator[Iterable[list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _require_small(path, sum(member.file_size for member in archive.infolist()))
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some programs state them wrongly
            yield ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> str:
    """A number formatted as 007 is the id 007."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        digits = len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0
        return str(int(value)).zfill(digits)
    return "" if value is None else str(value).removesuffix(" 00:00:00")
