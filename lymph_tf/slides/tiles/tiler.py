"""Streams the usable tiles of one source, and keeps the record of the others."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from lymph_tf.errors import ScaleError, SlideError
from lymph_tf.jobs.worker import in_threads, tell, threads
from lymph_tf.settings.schema import STAIN_TARGETS
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.colour.stain import Recolour, fit_stain
from lymph_tf.slides.filters.cellularity import count_nuclei
from lymph_tf.slides.filters.quality import Verdict, judge, require_brightfield
from lymph_tf.slides.readers.slide import (
    UNSCANNED,
    Box,
    CorruptBlockError,
    Pixels,
    mirror_out,
    resize,
)
from lymph_tf.slides.source import Part, Source, require_fine_enough, require_mostly_readable
from lymph_tf.slides.tiles import grid
from lymph_tf.slides.tiles.overview import Overview, make_overview
from lymph_tf.slides.tiles.survey import THUMBNAIL, Survey, Tiles, new_tiles, to_jpeg

_FEW_TILES = 64  # reading this many costs less than finding the glass first
_CONTACT_SHEET_TILES = 1024
_STAIN_SAMPLE = 48
_RUN = 16  # tiles that one thread reads in a row, sharing the file's blocks


class Tile(NamedTuple):
    number: int
    scanned: Pixels
    pixels: Pixels  # after stain normalisation
    extra: Any


def read_box(part: Part, box: Sequence[float], mpp: float, settings: SettledTiles) -> Pixels:
    """A level-0 rectangle at `mpp` microns per pixel, under the recipe's colour policy."""
    area = Box(*map(float, box))

    def side(pixels: float, own_mpp: float) -> int:
        whole_tile = abs(pixels - settings.scale.microns / own_mpp) <= 1
        return max(1, round((settings.scale.microns if whole_tile else pixels * own_mpp) / mpp))

    pixels = part.slide.read(area, side(area.width, part.mpp[0]), side(area.height, part.mpp[1]))
    return part.slide.to_srgb(pixels) if settings.colour == "srgb" else pixels


class Tiler:
    def __init__(self, source: Source, settings: SettledTiles) -> None:
        self._source, self._settings = source, settings
        self._files = source.files()
        self._is_folder = self._files != [source.path]
        self._notes: list[str] = []
        self._thumbnails = np.zeros((len(self._files), THUMBNAIL, THUMBNAIL), np.uint8)
        self._overview: Overview | None = None
        self._origins: set[tuple[str, float, float] | None] = set()
        self._part = lru_cache(2 * threads())(self._open)
        self.tiles: Tiles = np.concatenate([self._lay(n) for n in range(len(self._files))])
        self._picture = self._overview.pixels if self._overview else self._blank_contact_sheet()
        self._worth_reading = self.candidates
        if not len(self.tiles):
            self._notes.append(f"it is smaller than one tile of {settings.scale.microns:.0f} µm")

    def __enter__(self) -> "Tiler":
        return self

    def __exit__(self, *_: object) -> None:
        self._part.cache_clear()

    @property
    def candidates(self) -> Tiles:
        """The numbers of the tiles that have not been read yet."""
        return np.flatnonzero(self.tiles["verdict"] == Verdict.NOT_DRAWN)

    def read(self, numbers: Tiles, also: Callable[[Pixels], Any] | None = None) -> Iterator[Tile]:
        """The tiles among `numbers` that pass. `also` runs on each, in the reading threads."""
        normalise = self._normalise

        def visit(run: Tiles) -> list[Tile]:
            passed = []
            for number in run:
                if (scanned := self._judged(number)) is not None:
                    pixels = normalise(scanned)
                    passed.append(Tile(int(number), scanned, pixels, also and also(pixels)))
            return passed

        runs = [numbers[start : start + _RUN] for start in range(0, len(numbers), _RUN)]
        for done, passed in enumerate(in_threads(visit, runs), 1):
            yield from passed
            tell(done / len(runs))

    def normaliser(self, settings: SettledTiles) -> Recolour:
        """Fitted on the same tiles of this source, whichever are read afterwards."""
        target = settings.stain_target or STAIN_TARGETS[settings.stain]
        return fit_stain(settings.stain, target, [] if settings.stain == "none" else self._sample)

    def survey(self) -> Survey:
        verdicts = self.tiles["verdict"]
        corrupt = np.count_nonzero(verdicts == Verdict.CORRUPT)
        unseen = (Verdict.BACKGROUND, Verdict.OUTSIDE_ANNOTATION, Verdict.NOT_DRAWN)
        require_mostly_readable(int(corrupt), int(np.sum(~np.isin(verdicts, unseen))), self._notes)
        if corrupt:
            self._notes.append(f"{corrupt} of its tiles cannot be read")
        if self._is_folder:
            require_brightfield(self._picture)
        origin = next(iter(self._origins)) if len(self._origins) == 1 else None
        zoom = self._overview.area.width / self._picture.shape[1] if self._overview else None
        return Survey(
            self.tiles,
            to_jpeg(self._picture),
            self._thumbnails,
            [p.relative_to(self._source.path).as_posix() for p in self._files if self._is_folder],
            origin and origin[1:],
            zoom and zoom * self._part(0).mpp[0],
            sorted(set(self._notes))[:20],
        )

    @cached_property
    def _normalise(self) -> Recolour:
        return self.normaliser(self._settings)

    @cached_property
    def _sample(self) -> list[Pixels]:
        sample: list[Pixels] = []
        before = self.tiles.copy()
        for number in np.random.default_rng(0).permutation(self._worth_reading):
            if (tile := self._judged(number)) is not None:
                sample.append(tile)
            if len(sample) == _STAIN_SAMPLE:
                break
        self.tiles[:] = before
        return sample

    def _open(self, file: int) -> Part:
        return Part.open(self._source, self._files[file], self._notes)

    def _lay(self, file: int) -> Tiles:
        try:
            part = self._part(file)
        except SlideError as error:
            if not self._is_folder or isinstance(error, ScaleError):
                raise
            self._notes.append(f"{self._files[file].name}: {error}")
            tiles = new_tiles(1)
            tiles["file"], tiles["verdict"] = file, Verdict.CORRUPT
            return tiles
        settings, path = self._settings, self._files[file]
        require_fine_enough(max(part.mpp), settings)
        area, outline = part.slide.bounds, None
        if self._source.regions:
            from lymph_tf.slides.annotations import read_outline

            outline = read_outline(
                self._source.regions, area, self._source.region, settings.include, settings.exclude
            )
            if not outline.is_empty:  # a core's overview must not show other patients' cores
                left, top, right, bottom = outline.bounds
                area = Box(left, top, right - left, bottom - top)
        tiles = grid.lay_grid(part, settings, outline)
        tiles["file"] = file
        if grid.place_exported_tiles(tiles, path, part):
            self._origins.add((path.name.rpartition("[")[0], 0, 0))
        else:
            self._origins.add(None if self._is_folder else ("", *part.slide.bounds[:2]))
        if not self._is_folder or len(tiles) > _FEW_TILES:
            overview = make_overview(part.slide, area, settings.scale.microns / max(part.mpp))
            require_brightfield(overview.pixels)
            grid.find_on_overview(tiles, overview)
            if len(tiles) > _FEW_TILES:
                grid.skip_glass(tiles, overview, settings.min_tissue)
            self._thumbnails[file] = _thumbnail(overview.pixels)
            if not self._is_folder:
                shown = overview.pixels
                shown = part.slide.to_srgb(shown) if settings.colour == "srgb" else shown
                self._overview = Overview(shown, overview.area)
        return tiles

    def _blank_contact_sheet(self) -> Pixels:
        """A folder has no overview, so its first tiles are laid side by side as they are read."""
        shown = self.candidates[:_CONTACT_SHEET_TILES]
        across = max(1, math.ceil(math.sqrt(1.5 * len(shown))))
        cell = min(self._settings.scale.size, 1536 // across)
        rows, columns = np.divmod(np.arange(len(shown)), across)
        self.tiles["view"] = np.nan
        self.tiles["view"][shown] = cell * np.column_stack([columns, rows, np.ones((len(rows), 2))])
        return np.full((cell * (rows.max(initial=0) + 1), cell * across, 3), UNSCANNED, np.uint8)

    def _judged(self, number: int) -> Pixels | None:
        record, settings = self.tiles[number], self._settings
        mpp, size = settings.scale
        try:
            part = self._part(int(record["file"]))
            tile = mirror_out(read_box(part, record["box"], mpp, settings), size)[:size, :size]
            if self._is_folder:
                self._show(record, part, tile)
        except SlideError as error:
            if self._is_folder:
                self._notes.append(f"{self._files[record['file']].name}: {error}")
            elif not isinstance(error, CorruptBlockError):
                raise
            record["verdict"] = Verdict.CORRUPT
            return None
        verdict = judge(tile, settings, max(part.mpp))
        if verdict == Verdict.KEPT and settings.min_nuclei:
            record["nuclei"] = count_nuclei(tile, mpp)
            if record["nuclei"] < settings.min_nuclei:
                verdict = Verdict.FEW_NUCLEI
        record["verdict"], record["colour"] = verdict, np.round(cv2.mean(tile)[:3])
        return tile if verdict == Verdict.KEPT else None

    def _show(self, record: Any, part: Part, tile: Pixels) -> None:
        if not self._thumbnails[record["file"]].any():
            whole = part.slide.read(part.slide.bounds, THUMBNAIL, THUMBNAIL)
            self._thumbnails[record["file"]] = _thumbnail(whole)
        if not np.isnan(record["view"][0]):
            x, y, cell, _ = map(int, record["view"])
            self._picture[y : y + cell, x : x + cell] = resize(tile, cell, cell)


def _thumbnail(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(resize(pixels, THUMBNAIL, THUMBNAIL), cv2.COLOR_RGB2GRAY))


def read_again(
    source: Source, survey: Survey, tile: Any, mpp: float, settings: SettledTiles
) -> Pixels:
    """A surveyed tile as it was scanned, at any scale."""
    path = source.path / survey.files[tile["file"]] if survey.files else source.path
    return read_box(_last_opened(source, path, path.stat().st_ctime_ns), tile["box"], mpp, settings)


@lru_cache(maxsize=1)
def _last_opened(source: Source, path: Path, changed: int) -> Part:
    return Part.open(source, path, [])
