"""Keeps a few of a source's files open, for the threads that read tiles from them."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lymph_tf.jobs.worker import threads
from lymph_tf.slides.source import Part, Source


class OpenFiles:
    """The files that were used last. A file is never closed while a thread has it on loan."""

    def __init__(self, source: Source, paths: Sequence[Path], notes: list[str]) -> None:
        self._source, self._paths, self._notes = source, paths, notes
        self._lock = threading.Lock()
        self._open: dict[int, Part] = {}  # the least recently used comes first
        self._loans: Counter[int] = Counter()
        self._room = 2 * threads()  # the file that each thread is reading, and its last

    @contextmanager
    def borrow(self, file: int) -> Iterator[Part]:
        """Lend the open file of that number."""
        with self._lock:
            part = self._open.pop(file, None)
            if part is None:
                part = Part.open(self._source, self._paths[file], self._notes)
            self._open[file] = part
            self._loans[file] += 1
        try:
            yield part
        finally:
            with self._lock:
                self._loans[file] -= 1
                self._close_spare()

    def close(self) -> None:
        """Close every file; one that is on loan is closed when it comes back."""
        with self._lock:
            self._room = 0
            self._close_spare()

    def _close_spare(self) -> None:
        for file in list(self._open):
            if len(self._open) > self._room and not self._loans[file]:
                self._open.pop(file).slide.close()
