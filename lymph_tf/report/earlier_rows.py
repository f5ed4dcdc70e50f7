"""Carries into a staged table what only the published one has, or only the user's sheet."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from lymph_tf.cohort.cases import Case
from lymph_tf.cohort.spelling import unguarded
from lymph_tf.report.tables import THUMBNAILS, TILES, as_cell
from lymph_tf.report.tile_table import TableWriter
from lymph_tf.store.atomic import writing

TILE_TABLES = (TILES, THUMBNAILS)
# Readers of `cases.csv` give these a meaning wherever they find them.
_OUR_COLUMNS = {"fold", "label", "leading", "differential", "site"}
_OUR_PREFIXES = ("p_", "votes_", "class_", "sheet_")


def add_earlier_tiles(staged: Path, folder: Path, case_ids: Collection[str]) -> None:
    """Put the published rows of these cases before the rows of the staged Parquet tables."""
    if not case_ids:
        return
    import pyarrow as pa
    import pyarrow.compute as pc

    wanted = pa.array(sorted(case_ids), pa.string())
    for name in TILE_TABLES:
        with writing(staged / name) as partial, closing(TableWriter(partial)) as writer:
            for rows in _row_groups(folder / name):
                writer.add(rows.filter(pc.is_in(rows["case_id"], wanted)))
            if (staged / name).exists():
                for rows in _row_groups(staged / name):
                    writer.add(rows)


def _row_groups(path: Path) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        for number in range(file.num_row_groups):
            yield file.read_row_group(number)


def add_sheet_columns(table: Path, cases: Sequence[Case]) -> None:
    """Append the sheet's other columns, such as age and sex, to a table with a `case_id`."""
    headings = list(dict.fromkeys(heading for case in cases for heading in case.columns))
    if not headings:
        return
    with table.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    columns_by_id = {case.id: case.columns for case in cases}
    place = header.index("case_id")
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header + [as_cell(_heading_beside(name, header)) for name in headings])
        for row in rows:
            own = columns_by_id.get(row[place]) or columns_by_id.get(unguarded(row[place]), {})
            writer.writerow(row + [as_cell(own.get(name, "")) for name in headings])


def _heading_beside(heading: str, header: Sequence[str]) -> str:
    """Return a sheet's heading in a form that cannot be taken for one of ours."""
    key = heading.lower()
    if key in header or key in _OUR_COLUMNS or key.startswith(_OUR_PREFIXES):
        return f"sheet_{heading}"
    return heading
