"""Tells large slides apart without reading them whole.

A slide's *mark* hashes a few of its blocks. Copies share it, so it says "the same slide", but it
can miss an edit, and no result is cached under it. Results belong to a *generation*: one file, for
as long as the file system says that it is untouched. A file that has been moved or touched takes
over its old generation only if every pixel that was ever read under it reads the same.
"""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import xxhash
from filelock import FileLock

from lymph_tf.errors import SlideError
from lymph_tf.slides.readers.formats import FEATURES, FLAT, companions, open_slide
from lymph_tf.slides.readers.read_log import ReadLog, watching
from lymph_tf.store.atomic import writing
from lymph_tf.store.cache import Cache, Stamp, key_of

# Models and reviews store marks, so neither this limit nor the blocks can change.
LARGE = 32 * 2**20  # bytes; less is hashed whole in a third of a second, even over a network
# Scanners compress, so changing a tile's length moves every later block. These come to 1% of the
# smallest large slide, and take under a second from a spinning disk.
_BLOCKS, _BLOCK_BYTES = 64, 4096
_OWNER = "owner.json"


@dataclass(frozen=True)
class Generation:
    """The results of one large slide's file, as a folder that logs what they were made from."""

    path: Path  # the slide
    folder: Path

    @property
    def key(self) -> str:
        return self.folder.name

    @contextmanager
    def logging_reads(self) -> Iterator[None]:
        """Log what the block reads of the slide, unless the block fails."""
        with watching(self.path) as log:
            yield
        with writing(self.folder / f"reads-{uuid.uuid4().hex}.json") as partial:
            log.save(partial)


@dataclass(frozen=True)
class LargeSlide:
    path: Path
    parts: tuple[Path, ...]  # every file that holds its pixels
    stamps: tuple[Stamp, ...]  # one for each part
    cache: Cache

    @classmethod
    def at(cls, path: Path, cache: Cache) -> Self | None:
        """Return the slide at `path`, or None if it is small or is always read whole."""
        if path.suffix.lower() in FLAT | FEATURES:
            return None
        parts = (path, *companions(path))
        stamps = tuple(map(Stamp.of, parts))
        if sum(stamp.size for stamp in stamps) < LARGE:
            return None
        return cls(path, parts, stamps, cache)

    @property
    def mark(self) -> str:
        """A hash of the sizes of its files, and of blocks spread evenly through each."""
        return _mark(self.parts, self.stamps)

    def generation(self) -> Generation:
        """Return the generation that this file owns, or else start a new one."""
        with self._locked():
            folder = self._own_folder()
            if folder is None:
                earlier = [other.name for other in self._generations()]
                folder = self._home / key_of(self.mark, self.stamps, earlier)
            self._own(folder)
        return Generation(self.path, folder)

    def may_inherit(self) -> bool:
        """Whether it has no generation yet, and one with its mark has lost its file."""
        return self._own_folder() is None and any(map(_is_orphan, self._generations()))

    def inherit(self) -> None:
        """Take over a generation that has lost its file, if this file would read the same."""
        for folder in filter(_is_orphan, self._generations()):
            logs = sorted(folder.glob("reads-*"))
            with suppress(SlideError), open_slide(self.path) as slide:
                if ReadLog.load(logs).holds_for(slide):
                    with self._locked():
                        if _is_orphan(folder) and logs == sorted(folder.glob("reads-*")):
                            self._own(folder)
                            return

    @property
    def _home(self) -> Path:
        return self.cache.entry("digests", self.mark)

    def _locked(self) -> FileLock:
        self._home.mkdir(parents=True, exist_ok=True)
        return FileLock(self._home / "lock")

    def _generations(self) -> list[Path]:
        return sorted(owner.parent for owner in self._home.glob(f"*/{_OWNER}"))

    def _own_folder(self) -> Path | None:
        return next((f for f in self._generations() if _owner(f)[1] == self.stamps), None)

    def _own(self, folder: Path) -> None:
        with writing(folder / _OWNER) as partial:
            partial.write_text(json.dumps([list(map(str, self.parts)), self.stamps]))


def _owner(folder: Path) -> tuple[Sequence[Path], tuple[Stamp, ...]]:
    parts, stamps = json.loads((folder / _OWNER).read_bytes())
    return list(map(Path, parts)), tuple(Stamp(*stamp) for stamp in stamps)


def _is_orphan(folder: Path) -> bool:
    """Whether a generation's file is no longer where it was, or as it was."""
    parts, stamps = _owner(folder)
    try:
        return tuple(map(Stamp.of, parts)) != stamps
    except OSError:
        return True


@lru_cache(maxsize=4096)  # one command asks for a slide's mark several times
def _mark(parts: tuple[Path, ...], stamps: tuple[Stamp, ...]) -> str:
    # Nothing is read while a write could still pass without changing a stamp.
    time.sleep(max(stamp.seconds_to_settle for stamp in stamps))
    sizes = [stamp.size for stamp in stamps]
    return key_of(sizes, list(map(_hash_blocks, parts, sizes)))


def _hash_blocks(path: Path, size: int) -> str:
    digest = xxhash.xxh3_128()
    last = max(0, size - _BLOCK_BYTES)
    starts = sorted({last * number // (_BLOCKS - 1) for number in range(_BLOCKS)})
    if size <= _BLOCKS * _BLOCK_BYTES:
        starts = list(range(0, size, _BLOCK_BYTES))
    with path.open("rb", buffering=0) as file:
        for start in starts:
            file.seek(start)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()
