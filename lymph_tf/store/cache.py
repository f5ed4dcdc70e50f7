"""Results stored under a hash of everything that made them."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
import xxhash

from lymph_tf.store.atomic import writing

_STAGES = ("digests", "shards", "features", "quick", "fits", "encoders", "tuning")
# The prefix keeps `clear` away from a user's own folders, such as `features`.
STAGE_FOLDERS = {f"lymph-tf-{stage}" for stage in _STAGES}
_WORTH_REMEMBERING = 4 * 2**20
_CLOCK_TICK = 2.0  # seconds: a younger file could change again without its times showing it


def user_cache() -> Path:
    return Path(os.environ.get("LYMPH_TF_CACHE") or platformdirs.user_cache_dir("lymph-tf"))


def key_of(*parts: Any) -> str:
    """Settings objects are hashed whole, so a new setting cannot be left out of a key."""
    text = json.dumps(parts, sort_keys=True, default=lambda settings: settings.model_dump())
    return xxhash.xxh3_128_hexdigest(text.encode())


def hash_file(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


@dataclass(frozen=True)
class Cache:
    root: Path

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None = None) -> "Cache":
        return cls(Path(folder or user_cache()).expanduser().absolute())

    def entry(self, stage: str, *parts: Any) -> Path:
        assert stage in _STAGES
        return self.stage(stage) / key_of(*parts)

    def stage(self, stage: str) -> Path:
        return self.root / f"lymph-tf-{stage}"

    def digest(self, path: Path) -> str:
        """A hash of the whole file; a large one is read again only when its times change."""
        status = path.stat()
        if status.st_size < _WORTH_REMEMBERING:
            return hash_file(path)
        memo = self._memo(path)
        if memo.exists():
            return memo.read_text()
        settled = time.time() - status.st_ctime > _CLOCK_TICK
        digest = hash_file(path)
        if settled:
            with writing(memo) as partial:
                partial.write_text(digest)
        return digest

    def remembers(self, path: Path) -> bool:
        return self._memo(path).exists()

    def _memo(self, path: Path) -> Path:
        now = path.stat()
        return self.entry(
            "digests", str(path), now.st_size, now.st_ino, now.st_mtime_ns, now.st_ctime_ns
        )

    def sizes(self) -> Iterator[tuple[str, int, int]]:
        """Each stage that is present, with its number of entries and of bytes."""
        for stage in _STAGES:
            if (folder := self.stage(stage)).is_dir():
                files = (path for path in folder.rglob("*") if path.is_file())
                yield stage, len(os.listdir(folder)), sum(path.stat().st_size for path in files)

    def clear(self) -> None:
        for stage in _STAGES:
            if self.stage(stage).is_dir():
                shutil.rmtree(self.stage(stage))
