"""The Parquet table of a batch's tiles, and the small pictures that its audit compares."""

import pickle
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.extraction.extracted import ExtractedCase
from lymph_tf.report.tables import THUMBNAILS, TILES
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.store.paths import as_text

_PARTS = "parts"
_ROW_GROUP = 250_000  # rows that are held in memory, some 20 MB


@dataclass(frozen=True)
class TilePart:
    """One case's share of the tables."""

    case_id: str
    paths: list[str]
    names: list[str]  # the same without their folders, since report/ gets shared
    thumbnails: list[bytes]  # one for each path
    sketches: list[list[int]]  # likewise
    file: Array  # for each tile, its place in `paths`
    columns: dict[str, Array]

    @classmethod
    def of(
        cls,
        case: ExtractedCase,
        settings: SettledTiles,
        scores: Mapping[str, Array],
        fold: int | None = None,
    ) -> "TilePart":
        paths: list[str] = []
        thumbnails: list[bytes] = []
        sketches: list[list[int]] = []
        files = [np.zeros(0, np.int32)]
        for slide in case.readable:
            files.append(slide.kept["file"] + len(paths))
            paths += map(str, slide.paths)
            thumbnails += [picture.tobytes() for picture in slide.survey.thumbnails]
            sketches += [slide.survey.sketch] * len(slide.paths)
        kept = np.concatenate([slide.kept for slide in case.slides])
        boxes = kept["place"].T.astype(np.int64)
        columns = dict(zip(("x", "y", "width", "height"), boxes, strict=True))
        if settings.min_nuclei:
            columns["nuclei"] = kept["nuclei"].astype(np.int64)
        columns |= scores
        if fold is not None:
            columns["fold"] = np.full(len(kept), fold)
        return cls(
            case.id, paths, _names(case), thumbnails, sketches, np.concatenate(files), columns
        )

    def put(self, staged: Path, name: str) -> None:
        """Leave it for `write_tile_tables`, so that no process holds every case's tiles."""
        (staged / _PARTS).mkdir(exist_ok=True)
        (staged / _PARTS / name).write_bytes(pickle.dumps(self))


def _names(case: ExtractedCase) -> list[str]:
    """Name each file of a case from its slide's own name down, and apart from the others."""
    uses = Counter(slide.source.path.name for slide in case.readable)
    names = []
    for slide in case.readable:
        root = slide.source.path
        top = Path(root.name if uses[root.name] == 1 else slide.name)
        names += [(top / path.relative_to(root)).as_posix() for path in slide.paths]
    return names


class TableWriter:
    """Appends rows to a Parquet file, a row group at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: Any = None
        self._waiting: list[Any] = []
        self._rows = 0

    def add(self, table: Any) -> None:
        self._waiting.append(table)
        self._rows += len(table)
        if self._rows > _ROW_GROUP:
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._writer:
            self._writer.close()

    def _flush(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self._waiting:
            self._writer = self._writer or pq.ParquetWriter(self._path, self._waiting[0].schema)
            self._writer.write_table(pa.concat_tables(self._waiting))
        self._waiting, self._rows = [], 0


def write_tile_tables(staged: Path, names: Iterable[str]) -> None:
    """Join the parts that were put under `names` into the two tables, and delete them."""
    import pyarrow as pa

    def texts(values: Iterable[str]) -> Any:
        return pa.array(map(as_text, values), pa.string())

    (staged / THUMBNAILS).parent.mkdir(exist_ok=True)
    with (
        closing(TableWriter(staged / TILES)) as tiles,
        closing(TableWriter(staged / THUMBNAILS)) as pictures,
    ):
        for path in (staged / _PARTS / name for name in names):
            part: TilePart = pickle.loads(path.read_bytes())  # the staging folder is private
            path.unlink()
            case_ids = texts([part.case_id] * len(part.paths))
            places = {
                "case_id": case_ids.take(part.file),
                "path": texts(part.paths).take(part.file),
            }
            tiles.add(pa.table(places | part.columns))
            files = {
                "case_id": case_ids,
                "path": texts(part.names),
                "grey": pa.array(part.thumbnails, pa.binary()),
                "sketch": pa.array(part.sketches, pa.list_(pa.uint64())),
            }
            pictures.add(pa.table(files))
