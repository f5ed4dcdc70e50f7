"""A table of results that a page can show and a CSV file can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.evaluation.results import Estimate, Record
from lymph_tf.report.tables import write_csv

Cell = str | int | float | Estimate | None


@dataclass(frozen=True)
class Column:
    """`key` heads the column in a file, and `title` on a page."""

    key: str
    title: str


@dataclass(frozen=True)
class Table:
    """Rows of cells under columns."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]

    @classmethod
    def titled(cls, titles: Mapping[str, str], rows: Sequence[Sequence[Cell]]) -> "Table":
        """Make a table from each column's key and title."""
        return cls([Column(key, title) for key, title in titles.items()], rows)

    @classmethod
    def of_records(cls, records: Sequence[Record]) -> "Table":
        """Make a table with a row for each record, and a column for each field."""
        titles = {key: key for key in dict(records[0])} if records else {}
        return cls.titled(titles, [list(vars(record).values()) for record in records])

    def is_text(self, place: int) -> bool:
        """Whether a column holds words, and not numbers."""
        return any(isinstance(row[place], str) for row in self.rows)

    def save(self, path: Path) -> None:
        """Write CSV. A column of estimates gains `_low` and `_high` columns for its intervals."""
        with_intervals = [
            any(isinstance(row[place], Estimate) for row in self.rows)
            for place in range(len(self.columns))
        ]

        def flat(row: Sequence[Cell]) -> dict[str, Cell]:
            cells: dict[str, Cell] = {}
            for column, has_interval, cell in zip(self.columns, with_intervals, row, strict=True):
                ends = (cell.value, cell.low, cell.high) if isinstance(cell, Estimate) else None
                cells[column.key], low, high = ends or (cell, None, None)
                if has_interval:
                    cells |= {f"{column.key}_low": low, f"{column.key}_high": high}
            return cells

        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, map(flat, self.rows))
