"""A record of all that was read from a slide, to prove later that a file would read the same."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash

from lymph_tf.jobs.worker import in_threads
from lymph_tf.slides.readers.slide import Box, CorruptBlockError, Pixels, Slide
from lymph_tf.store.cache import key_of

# All that a slide tells besides its pixels and its scenes.
_HEADER = ("levels", "bounds", "mpp", "coarsest_mpp", "icc", "stage_centre", "notes")
_DAMAGED = 0  # stands for the hash of pixels that cannot be decoded


class Read(NamedTuple):
    """A rectangle in one level's own pixels, with the hash of what it held."""

    level: int
    y: int  # before x, so that sorted reads follow the file
    x: int
    width: int
    height: int
    pixels: int


@dataclass(eq=False)
class ReadLog:
    """Hashes of a slide's header, and of each rectangle that was read from it."""

    headers: set[str] = field(default_factory=set)
    reads: set[Read] = field(default_factory=set)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"headers": list(self.headers), "reads": list(self.reads)}))

    @classmethod
    def load(cls, paths: list[Path]) -> Self:
        """Join several saved logs."""
        log = cls()
        for stored in (json.loads(path.read_bytes()) for path in paths):
            log.headers.update(stored["headers"])
            log.reads |= {Read(*read) for read in stored["reads"]}
        return log

    def holds_for(self, slide: Slide) -> bool:
        """Repeat every read on `slide`, and say whether each gives the same pixels."""

        def is_same(read: Read) -> bool:
            try:
                pixels = slide.read_level(read.level, read.x, read.y, read.width, read.height)
            except CorruptBlockError:
                return read.pixels == _DAMAGED
            return read.pixels == _hash_pixels(pixels)

        if self.headers != {_hash_header(slide)}:
            return False
        return all(in_threads(is_same, sorted(self.reads)))


_watched: dict[ReadLog, Path] = {}


@contextmanager
def watching(path: Path) -> Iterator[ReadLog]:
    """Log the reads of the slide at `path`, wherever this process opens it within the block."""
    log = ReadLog()
    _watched[log] = path
    try:
        yield log
    finally:
        del _watched[log]


def logged_if_watched(slide: Slide, path: Path) -> Slide:
    """Return a newly opened slide, made to log its reads if its file is being watched."""
    logs = [log for log, watched in list(_watched.items()) if watched == path]
    return _LoggedSlide(slide, logs) if logs else slide


class _LoggedSlide(Slide):
    def __init__(self, slide: Slide, logs: list[ReadLog]) -> None:
        self._slide, self._logs = slide, logs
        for name in _HEADER:
            setattr(self, name, getattr(slide, name))
        for log in logs:
            log.headers.add(_hash_header(slide))

    @property
    def scenes(self) -> list[Box]:
        return self._slide.scenes

    def close(self) -> None:
        self._slide.close()

    def limit_cache(self, size: int) -> None:
        self._slide.limit_cache(size)

    def read_level(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        hashed = _DAMAGED
        try:
            pixels = self._slide.read_level(level, x, y, width, height)
            hashed = _hash_pixels(pixels)
            return pixels
        finally:
            for log in self._logs:
                log.reads.add(Read(*map(int, (level, y, x, width, height, hashed))))


def _hash_header(slide: Slide) -> str:
    return key_of(repr([slide.scenes, *(getattr(slide, name) for name in _HEADER)]))


def _hash_pixels(pixels: Pixels) -> int:
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(pixels).data)
