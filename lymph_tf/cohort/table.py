"""Finds the table in a CSV, TSV or xlsx file, with every cell as text."""

import csv
import io
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from lymph_tf.errors import InputError

SHEETS = {".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods"}
_WORKBOOKS = {".xlsx", ".xlsm"}
_UNREAD_FORMATS = {".xls", ".ods"}  # recognised, so that the message can say how to save them
# A row for each patch of a large cohort fits, and the table still sits easily in memory.
MAX_ROWS = 500_000
MAX_BYTES = 200 * 2**20
_HEADER_WITHIN = 50  # filled rows; a title and notes above the header take far fewer

CountKnown = Callable[[list[str]], float]


class Line(NamedTuple):
    """One row of cells."""

    number: int  # as a spreadsheet shows it
    cells: list[str]


class _Candidate(NamedTuple):
    """A table as it reads with one separator, or on one worksheet."""

    known_columns: float
    lines: Iterator[Line]


def read_table(path: Path, count_known: CountKnown) -> list[Line]:
    """Return the header and the filled rows below it.

    The header is the row in which `count_known` finds the most column names.
    """
    try:
        table = list(itertools.islice(_best_candidate(path, count_known).lines, MAX_ROWS + 2))
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except Exception as error:  # a damaged workbook makes its reader raise almost anything
        raise InputError(
            f"{path}: cannot be read as a sheet ({error}). Save it as CSV UTF-8 or as xlsx."
        ) from error
    if len(table) > MAX_ROWS + 1:
        raise InputError(
            f"{path}: over the limit of {MAX_ROWS:,} rows. List a folder per case, not each patch."
        )
    return table


def _best_candidate(path: Path, count_known: CountKnown) -> _Candidate:
    if path.suffix.lower() in _UNREAD_FORMATS:
        raise ValueError("this format is not read")
    _require_small(path, path.stat().st_size)
    is_workbook = path.suffix.lower() in _WORKBOOKS
    grids = _worksheets(path) if is_workbook else _with_each_separator(path)
    candidates = [found for grid in grids if (found := _from_header(grid, count_known))]
    if not candidates:
        raise InputError(
            f"{path}: no header row found. Name the columns case_id, path and label, or give your "
            "own headings with --id-column and --label-column."
        )
    most = max(candidate.known_columns for candidate in candidates)
    best = [candidate for candidate in candidates if candidate.known_columns == most]
    if is_workbook and len(best) > 1:
        raise InputError(f"{path}: several worksheets list cases. Keep one in this file.")
    return best[0]


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES // 2**20} MB. Split the sheet.")


def _from_header(grid: Iterable[list[str]], count_known: CountKnown) -> _Candidate | None:
    """Skip to the likeliest header, if any row names a known column."""
    lines = (Line(number, [cell.strip() for cell in row]) for number, row in enumerate(grid, 1))
    filled = (line for line in lines if any(line.cells))
    top = list(itertools.islice(filled, _HEADER_WITHIN))
    counts = [count_known(line.cells) for line in top]
    if not any(counts):
        return None
    header = counts.index(max(counts))
    return _Candidate(counts[header], itertools.chain(top[header:], filled))


def _with_each_separator(path: Path) -> Iterator[Iterable[list[str]]]:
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
    """Return a cell as the spreadsheet shows it: a number formatted as 007 is the id 007."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        if re.fullmatch("0+", cell.number_format or ""):
            return str(int(value)).zfill(len(cell.number_format))
        return str(int(value))
    return str(value).removesuffix(" 00:00:00")  # a date without a time
