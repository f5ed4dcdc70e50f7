"""The reviews of an output folder, in SQLite. An entry is never changed or deleted."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from lymph_tf.errors import InputError
from lymph_tf.report.record_files import from_json, to_json
from lymph_tf.report.slide_record import SlideRecord

STORE = "reviews.sqlite"
_FORMAT = 1
_PATIENCE = 30  # seconds to wait for another server's save
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS reviews (
    number INTEGER PRIMARY KEY,
    request TEXT NOT NULL UNIQUE,
    time TEXT NOT NULL,
    reviewer TEXT NOT NULL,
    case_id TEXT NOT NULL,
    diagnosis TEXT NOT NULL,
    comment TEXT NOT NULL,
    blind INTEGER NOT NULL,
    model_leading TEXT NOT NULL,
    model_status TEXT NOT NULL,
    slides TEXT NOT NULL
);
CREATE TRIGGER IF NOT EXISTS no_change BEFORE UPDATE ON reviews
    BEGIN SELECT RAISE(ABORT, 'a review is never changed: add a new one'); END;
CREATE TRIGGER IF NOT EXISTS no_deletion BEFORE DELETE ON reviews
    BEGIN SELECT RAISE(ABORT, 'a review is never deleted: add a new one'); END;
CREATE TABLE IF NOT EXISTS slide_folders (path BLOB PRIMARY KEY);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_INSERT = """
INSERT INTO reviews VALUES (
    NULL, :request, :time, :reviewer, :case_id, :diagnosis, :comment, :blind, :model_leading,
    :model_status, :slides
) ON CONFLICT (request) DO NOTHING
"""
Ring = list[tuple[float, float]]


@dataclass(frozen=True)
class ReviewedSlide:
    slide: SlideRecord
    outlines: list[Ring]  # of tumour, in level-0 pixels from the slide's top left


@dataclass(frozen=True)
class _Slides:
    slides: list[ReviewedSlide]


@dataclass(frozen=True)
class Review:
    request: str  # chosen by the page, so that a save that is sent twice is stored once
    time: str  # ISO 8601, in UTC
    reviewer: str
    case_id: str
    diagnosis: str  # empty for "cannot tell"
    comment: str
    blind: bool  # whether the model's answer was hidden
    model_leading: str
    model_status: str
    slides: list[ReviewedSlide]
    number: int = 0  # rises with each entry


class ReviewStore:
    """Threads and processes may share the file. It is made by the first save."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / STORE

    def add(self, review: Review) -> None:
        """Store a review. When this returns, it is on the disk."""
        values = asdict(review) | {"slides": to_json(_Slides(review.slides))}
        with self._connected() as database:
            database.executescript(_SCHEMA)
            database.execute(_INSERT, values)

    def after(self, number: int = 0) -> list[Review]:
        """Read the entries that follow the one of this number, the oldest first."""
        reviews = []
        for row in self._rows("SELECT * FROM reviews WHERE number > ? ORDER BY number", number):
            values = dict(row)
            values.update(blind=bool(row["blind"]), slides=from_json(_Slides, row["slides"]).slides)
            reviews.append(Review(**values))
        return reviews

    def add_slide_folder(self, folder: Path) -> None:
        """Remember a folder in which moved slides were found."""
        with self._connected() as database:
            database.executescript(_SCHEMA)
            database.execute("REPLACE INTO slide_folders VALUES (?)", [os.fsencode(folder)])

    def slide_folders(self) -> list[Path]:
        rows = self._rows("SELECT path FROM slide_folders ORDER BY rowid DESC")
        return [Path(os.fsdecode(row[0])) for row in rows]

    def _rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        if not self.path.exists():
            return []
        with self._connected() as database:
            has_tables = database.execute("PRAGMA user_version").fetchone()[0]
            return database.execute(query, values).fetchall() if has_tables else []

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            # The default journal stays: a write-ahead log does not work on a network share.
            with closing(sqlite3.connect(self.path, _PATIENCE, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                database.execute("PRAGMA synchronous = EXTRA")
                if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                    raise InputError(f"{self.path}: a newer lymph-tf wrote it. Upgrade lymph-tf.")
                yield database
        except sqlite3.OperationalError as error:
            raise InputError(
                f"{self.path}: cannot be used ({error}). Check that its folder is writable and "
                "has room."
            ) from error
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path}: is damaged ({error}). Restore a copy of it.") from error
