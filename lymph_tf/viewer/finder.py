"""Finds a slide where it was, or in a folder that the user points at, and checks that it is it."""

import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lymph_tf.errors import InputError, SlideError
from lymph_tf.extraction.fingerprints import identity_of
from lymph_tf.report.slide_record import SlideRecord, StoredFile
from lymph_tf.store.cache import Cache, key_of
from lymph_tf.store.paths import PathLike, absolute

_MOST_FILES = 200_000  # looked through in one folder, so that a whole disk is refused in seconds


class MissingSlideError(SlideError):
    """A slide is no longer where it was read, or another has taken its place."""


class Finder:
    """Threads may share it."""

    def __init__(self, cache: Cache, folders: Iterable[Path] = ()) -> None:
        self._cache, self._lock = cache, threading.Lock()
        self._folders = list(folders)
        self._listings: dict[Path, _Listing] = {}
        self._contents: dict[str, str] = {}  # by stamp

    def add_folder(self, folder: PathLike) -> Path:
        """Look under this folder too, from now on."""
        path = absolute(folder)
        if not os.path.isdir(path):
            raise InputError(f"{path}: no such folder. Give the folder that holds the slides.")
        listing = _Listing(path)
        with self._lock:
            self._folders.insert(0, path)
            self._listings[path] = listing
        return path

    def find(self, stored: StoredFile) -> Path:
        """Return where a file is now, or raise `MissingSlideError`."""
        if self._is_same(stored, stored.path):
            return stored.path
        for folder in list(self._folders):
            for path in self._listing(folder).candidates(stored):
                if self._is_same(stored, path):
                    return path
        if os.path.exists(stored.path):
            raise MissingSlideError(
                f"{stored.path} has changed since it was read. Give the folder that holds the "
                "earlier file, or predict again"
            )
        raise MissingSlideError(f"{stored.path} is no longer there. Give the folder that holds it")

    def identified(self, slide: SlideRecord) -> SlideRecord:
        """Hash a slide that was stored without a hash, if it can be found."""
        if slide.file.content:
            return slide
        with suppress(SlideError, OSError):
            now = StoredFile.at(self.find(slide.file))
            return replace(slide, file=replace(now, content=self._content(now)))
        return slide

    def _listing(self, folder: Path) -> "_Listing":
        with self._lock:
            if folder not in self._listings:
                self._listings[folder] = _Listing(folder)
            return self._listings[folder]

    def _is_same(self, stored: StoredFile, path: Path) -> bool:
        now = StoredFile.at(path)
        if not now.stamp or (stored.size and now.size != stored.size):
            return False
        if now.stamp == stored.stamp or not stored.content:
            return True
        with suppress(SlideError, OSError):
            return self._content(now) == stored.content
        return False

    def _content(self, file: StoredFile) -> str:
        key = key_of(str(file.path), file.stamp)
        if key not in self._contents:
            self._contents[key] = identity_of(file.path, self._cache)
        return self._contents[key]


class _Listing:
    """All that lies under a folder, by name and by size."""

    def __init__(self, folder: Path) -> None:
        self._by_name, self._by_size = defaultdict(list), defaultdict(list)
        paths = list(itertools.islice(_walk(folder), _MOST_FILES + 1))
        if len(paths) > _MOST_FILES:
            raise InputError(f"{folder}: holds over {_MOST_FILES:,} files. Give a folder in it.")
        for path in paths:
            self._by_name[path.name].append(path)
            with suppress(OSError):
                self._by_size[path.stat().st_size].append(path)

    def candidates(self, stored: StoredFile) -> list[Path]:
        """List the files that may be this one, the likeliest first."""

        def likeness(path: Path) -> int:
            pairs = zip(reversed(path.parts), reversed(stored.path.parts), strict=False)
            return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

        named = sorted(self._by_name.get(stored.path.name, []), key=likeness, reverse=True)
        if stored.content:  # its hash recognises it under any name
            return named + self._by_size.get(stored.size, [])
        is_doubtful = len(named) > 1 and likeness(named[0]) == likeness(named[1])
        return [] if is_doubtful else named[:1]


def _walk(folder: Path) -> Iterator[Path]:
    yield folder
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in folders + files)
