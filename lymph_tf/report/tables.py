"""CSV that spreadsheets cannot mistake for formulas."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lymph_tf.errors import InputError
from lymph_tf.store.paths import as_text

if TYPE_CHECKING:
    import pandas as pd

TILES, THUMBNAILS = "tiles.parquet", "report/thumbnails.parquet"
BATCH_FACTS = "report/batch.json"
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_TEXT = (
    "case_id",
    "status",
    "prediction",
    "reason",
    "path",
    "set",
    "label",
    "leading",
    "differential",
    "region",
    "class",
    "group",
    "name",
    "site",
    "column",
    "run_a",
    "run_b",
    "better",
)


def as_cell(value: Any) -> Any:
    """Return a value as a CSV file holds it: text that is never a formula, and NaN as nothing."""
    if isinstance(value, str):
        is_formula = _FORMULA.match(value) and value not in ("+", "-")  # a marker's two classes
        return f"'{as_text(value)}" if is_formula else as_text(value)
    return "" if isinstance(value, float) and math.isnan(value) else value


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Write rows, under `columns` or else under the first row's keys."""
    if not columns:
        rows = list(rows)
        columns = list(rows[0])
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            chain([columns], ([as_cell(row[c]) for c in columns] for row in rows))
        )


def write_frame(path: Path, table: "pd.DataFrame") -> None:
    """Write a DataFrame as `write_csv` writes rows."""
    columns = list(table.columns)
    write_csv(
        path,
        (dict(zip(columns, row, strict=True)) for row in table.itertuples(index=False)),
        columns,
    )


def read_csv(path: Path) -> "pd.DataFrame":
    """Read one of our tables, with ids and labels as the text that they were."""
    import pandas as pd

    def text(cell: str) -> str:
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell

    try:
        header = pd.read_csv(path, nrows=0).columns
        texts = [name for name in header if name in _TEXT or name.startswith("class_")]
        table = pd.read_csv(
            path,
            dtype=dict.fromkeys(texts, str),
            keep_default_na=False,
            na_values={name: [""] for name in header if name not in texts},
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Run the command that writes it."
        ) from error
    return table.assign(**{name: table[name].map(text) for name in texts})
