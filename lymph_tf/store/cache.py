"""The folder of finished work, in which each result is stored under its key."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import platformdirs
import xxhash

from lymph_tf.store.atomic import remove_abandoned, writing

Stage = Literal["digests", "surveys", "shards", "features", "quick", "fits", "encoders", "tuning"]
_STAGES: tuple[Stage, ...] = get_args(Stage)
# The prefix keeps `clear` away from a user's own folders, such as `features`.
STAGE_FOLDERS = {f"lymph-tf-{stage}" for stage in _STAGES}
_WORTH_REMEMBERING = 4 * 2**20  # bytes; a smaller file is hashed faster than a memo is written
_CLOCK_TICK = 2.0  # seconds: the coarsest file times in use, those of FAT and some shares
_FINE_TICK = 0.05  # seconds: more than the tick of any file system that keeps fractions of a second


def user_cache() -> Path:
    """Return the cache that serves when `--cache` names none."""
    return Path(os.environ.get("LYMPH_TF_CACHE") or platformdirs.user_cache_dir("lymph-tf"))


def key_of(*parts: Any) -> str:
    """Hash JSON values and settings. Settings count whole, so a new one cannot be left out."""
    text = json.dumps(parts, sort_keys=True, default=lambda settings: settings.model_dump())
    return xxhash.xxh3_128_hexdigest(text.encode())


def hash_file(path: Path) -> str:
    """Hash every byte of a file."""
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


class Stamp(NamedTuple):
    """What the file system says of a file. Any write to the file changes it."""

    size: int
    inode: int
    modified_ns: int
    changed_ns: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_recent(self) -> bool:
        """Whether the file could be written again without its times showing it."""
        return time.time() - self.changed_ns / 1e9 <= _CLOCK_TICK

    @property
    def seconds_to_settle(self) -> float:
        """How long to wait until a further write is sure to change the file's times."""
        if not self.is_recent:
            return 0
        keeps_fractions = self.changed_ns % 10**9 != 0
        return _FINE_TICK if keeps_fractions else _CLOCK_TICK


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None = None) -> "Cache":
        return cls(Path(folder or user_cache()).expanduser().absolute())

    def entry(self, stage: Stage, key: str) -> Path:
        """Return where a result belongs. `key` comes from `lymph_tf.store.keys`."""
        return self.stage(stage) / key

    def stage(self, stage: Stage) -> Path:
        return self.root / f"lymph-tf-{stage}"

    def digest(self, path: Path) -> str:
        """Hash a whole file. A large one is read again only when its stamp changes."""
        stamp = Stamp.of(path)
        if stamp.size < _WORTH_REMEMBERING:
            return hash_file(path)
        memo = self.entry("digests", key_of(str(path), *stamp))
        if memo.exists():
            return memo.read_text()
        was_recent = stamp.is_recent
        digest = hash_file(path)
        if not was_recent:
            with writing(memo) as partial:
                partial.write_text(digest)
        return digest

    def sizes(self) -> Iterator[tuple[Stage, int, int]]:
        """Yield each stage that is present, with its number of entries and of bytes."""
        for stage in _STAGES:
            if (folder := self.stage(stage)).is_dir():
                files = (path for path in folder.rglob("*") if path.is_file())
                yield stage, len(os.listdir(folder)), sum(path.stat().st_size for path in files)

    def tidy(self) -> None:
        """Delete what killed runs left half-written."""
        for stage in _STAGES:
            remove_abandoned(self.stage(stage))

    def clear(self) -> None:
        for stage in _STAGES:
            if self.stage(stage).is_dir():
                shutil.rmtree(self.stage(stage))
