"""CSV that spreadsheets cannot mistake for formulas, and the Parquet tables of tiles."""

import csv
import pickle
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.inference.results import Findings
from lymph_tf.slides.tiles.survey import THUMBNAIL

if TYPE_CHECKING:
    import pandas as pd

TILES, THUMBNAILS = "tiles.parquet", "report/thumbnails.parquet"
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")
_TEXT = (
    "case_id",
    "status",
    "prediction",
    "reason",
    "path",
    "set",
    "label",
    "class",
    "group",
    "name",
)
_ROW_GROUP = 250_000


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return f"'{value}" if _FORMULA.match(value) else value
        return "" if value != value else value

    if not columns:
        rows = list(rows)
        columns = list(rows[0])
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows(
            chain([columns], ([cell(row[c]) for c in columns] for row in rows))
        )


def write_frame(path: Path, table: "pd.DataFrame") -> None:
    columns = list(table.columns)
    write_csv(
        path,
        (dict(zip(columns, row, strict=True)) for row in table.itertuples(index=False)),
        columns,
    )


def read_csv(path: Path) -> "pd.DataFrame":
    """One of our tables, with ids and labels as the text that they were."""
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


@dataclass(frozen=True)
class TilePart:
    """One case's share of the tile table, and a small grey picture of each file for the audit."""

    case_id: str
    paths: list[str]
    file: Array  # per tile, into `paths`
    columns: dict[str, Array]
    thumbnails: Array

    @classmethod
    def of(cls, findings: Findings, counted: bool, fold: int | None = None) -> "TilePart":
        paths: list[str] = []
        files, pictures = [np.zeros(0, np.int32)], [np.zeros((0, THUMBNAIL, THUMBNAIL), np.uint8)]
        boxes, scores = [np.zeros((0, 5), np.int64)], [np.zeros((0, len(findings.classes)))]
        for slide, own in findings.per_slide():
            assert slide.survey
            files.append(slide.kept["file"] + len(paths))
            paths += map(str, slide.paths)
            pictures.append(slide.survey.thumbnails)
            boxes.append(np.column_stack([slide.kept["place"], slide.kept["nuclei"]]))
            scores.append(own)
        names = ("x", "y", "width", "height", "nuclei")[: 4 + counted]
        columns = dict(zip(names, np.concatenate(boxes).T, strict=False))
        columns |= dict(zip(findings.score_columns, np.concatenate(scores).T, strict=True))
        if fold is not None:
            columns["fold"] = np.full(len(columns["x"]), fold)
        return cls(
            findings.case_id, paths, np.concatenate(files), columns, np.concatenate(pictures)
        )

    # Parts pass from a worker to its parent through the run's private staging folder.
    def put(self, path: Path) -> None:
        path.write_bytes(pickle.dumps(self))

    @classmethod
    def take(cls, path: Path) -> "TilePart":
        part: TilePart = pickle.loads(path.read_bytes())
        path.unlink()
        return part


def write_tiles(folder: Path, parts: Iterable[TilePart]) -> None:
    """Streams the parts, so that memory does not grow with the batch."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    # `pa.array` would import pandas, which takes longer than predicting on a patch.
    def numbers(values: Array) -> Any:
        data = pa.py_buffer(np.ascontiguousarray(values))
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])

    def blobs(kind: Any, values: Sequence[bytes]) -> Any:
        ends = np.cumsum([0, *map(len, values)], dtype=np.int32)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(values))]
        return pa.Array.from_buffers(kind, len(values), buffers)

    def texts(values: Sequence[str], rows: Iterable[int] | Array | None = None) -> Any:
        encoded = [value.encode(errors="replace") for value in values]
        return blobs(pa.string(), encoded if rows is None else [encoded[row] for row in rows])

    def tables(part: TilePart) -> dict[str, Any]:
        tiles = {
            "case_id": texts([part.case_id] * len(part.file)),
            "path": texts(part.paths, part.file),
        }
        files = {"case_id": texts([part.case_id] * len(part.paths)), "path": texts(part.paths)}
        pictures = blobs(pa.binary(), [picture.tobytes() for picture in part.thumbnails])
        tiles |= {name: numbers(values) for name, values in part.columns.items()}
        return {
            name: pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
            for name, columns in ((TILES, tiles), (THUMBNAILS, files | {"grey": pictures}))
        }

    (folder / THUMBNAILS).parent.mkdir(exist_ok=True)
    writers: dict[str, Any] = {}
    waiting: dict[str, list[Any]] = {TILES: [], THUMBNAILS: []}
    rows = 0

    def flush() -> None:
        for name, batches in waiting.items():
            if batches and name not in writers:
                writers[name] = stack.enter_context(
                    pq.ParquetWriter(folder / name, batches[0].schema)
                )
            if batches:
                writers[name].write_table(pa.Table.from_batches(batches))
            batches.clear()

    with ExitStack() as stack:
        for part in parts:
            for name, batch in tables(part).items():
                waiting[name].append(batch)
            if (rows := rows + len(part.file)) > _ROW_GROUP:
                flush()
                rows = 0
        flush()
