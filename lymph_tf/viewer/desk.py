"""One output folder, open for review: its cases, their pictures and their reviews."""

import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lymph_tf.errors import InputError, SlideError
from lymph_tf.slides.tiles.survey import to_jpeg
from lymph_tf.store.cache import Cache, Stamp
from lymph_tf.store.paths import PathLike
from lymph_tf.viewer.cases import StoredCase, find_output, read_cases
from lymph_tf.viewer.comparing import Comparison
from lymph_tf.viewer.finder import Finder
from lymph_tf.viewer.history import History
from lymph_tf.viewer.library import Library, ShownTile
from lymph_tf.viewer.pictures import Picture, open_picture, picture_names
from lymph_tf.viewer.pyramid import TILE
from lymph_tf.viewer.review_store import ReviewStore

_OPEN_PICTURES = 3  # the one in view, and those that its evidence or a second tab needs
_KEPT_TILES = 1500  # as JPEG, some 30 MB; browsers are told to store no patient's image
_KEPT_LIBRARY_TILES = 200  # each costs the opening of a slide
_JPEG_QUALITY = 85


class Desk:
    """It follows the folder when the batch grows or is replaced. Threads may share it."""

    def __init__(self, out: PathLike, cache: Cache, library: Library | None = None) -> None:
        self.folder, self.library = find_output(out), library
        self.store = ReviewStore(self.folder)
        self.finder = Finder(cache, self.store.slide_folders())
        self.history = History(self.store, self.finder)
        self.history.refresh()
        self._reading, self._opening = threading.Lock(), threading.Lock()
        self._stamp, self._cases = self._table_stamp(), read_cases(self.folder)
        self._forget_pictures()

    @property
    def cases(self) -> dict[str, StoredCase]:
        """Every case, by its key."""
        with self._reading:
            stamp = self._table_stamp()
            # The table is the last file of a batch to arrive, and is absent until then.
            if stamp and stamp != self._stamp:
                self._stamp, self._cases = stamp, read_cases(self.folder)
                self._forget_pictures()
            return self._cases

    def picture(self, key: str, number: int) -> Picture:
        """Open an entry of a case's menu of pictures."""
        with self._opening:  # the many requests of a first view must not each open the slide
            return self._open(key, number)

    def look_in(self, folder: PathLike) -> Path:
        """Look for moved slides under a folder, from now on."""
        path = self.finder.add_folder(folder)
        self._forget_pictures()
        return path

    def remember_folder(self, path: Path) -> None:
        with suppress(InputError):  # a folder that is read-only can still be viewed
            self.store.add_slide_folder(path)

    def _forget_pictures(self) -> None:
        self._open = lru_cache(_OPEN_PICTURES)(self._open_picture)
        self.tile = lru_cache(_KEPT_TILES)(self._draw_tile)
        self.library_tile = lru_cache(_KEPT_LIBRARY_TILES)(self._show_library_tile)
        self.comparison = lru_cache(_OPEN_PICTURES)(self._compare)

    def _open_picture(self, key: str, number: int) -> Picture:
        case = self._cases[key]
        name = picture_names(case.record.slides)[number]
        slide = case.record.slides[name.slide]
        return open_picture(slide, case.map_of(name.slide), name.file, self.finder)

    def _draw_tile(self, key: str, number: int, zoom: int, column: int, row: int) -> bytes:
        pyramid = self.picture(key, number).pyramid
        box = pyramid.tile_box(min(zoom, pyramid.full_zoom), column, row)
        return to_jpeg(pyramid.draw(box, TILE, TILE), _JPEG_QUALITY)

    def _compare(self, key: str) -> Comparison:
        case, library = self._cases[key], self._require_library()
        return Comparison(case, library, self.finder, lambda n: self.picture(key, n))

    def _show_library_tile(self, number: int) -> ShownTile:
        return self._require_library().show_tile(number, self.finder)

    def _require_library(self) -> Library:
        if not self.library:
            raise SlideError("there is no library. Start `view` with --library RUN")
        return self.library

    def _table_stamp(self) -> Stamp | None:
        with suppress(OSError):
            return Stamp.of(self.folder / "cases.csv")
        return None
