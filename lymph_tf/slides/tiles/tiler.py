"""Streams the usable tiles of one source, and keeps the record of the others."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self

import cv2
import numpy as np

from lymph_tf.errors import ScaleError, SlideError
from lymph_tf.jobs.worker import in_threads, tell
from lymph_tf.settings.schema import STAIN_TARGETS
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.colour.stain import Recolour, fit_stain
from lymph_tf.slides.filters.cellularity import count_nuclei
from lymph_tf.slides.filters.quality import Verdict, screen_tile
from lymph_tf.slides.readers.slide import Box, CorruptBlockError, Pixels, mirror_out, resize
from lymph_tf.slides.source import (
    MOST_NOTES,
    Part,
    Source,
    area_of,
    require_fine_enough,
    require_mostly_readable,
)
from lymph_tf.slides.tiles import contact_sheet, grid
from lymph_tf.slides.tiles.damage import clearly_readable, count_damage
from lymph_tf.slides.tiles.first_look import (
    FirstLook,
    as_tiled,
    look_at_patches,
    look_at_slide,
    screen_patch,
)
from lymph_tf.slides.tiles.open_files import OpenFiles
from lymph_tf.slides.tiles.survey import THUMBNAIL, Survey, Tiles, new_tiles, to_jpeg

_FEW_TILES = 64  # reading this many costs less than finding the glass first
_STAIN_SAMPLE = 48  # tiles: enough pixels for stable percentiles, and read in a moment
_RUN = 16  # tiles that one thread reads in a row, sharing the file's blocks


class Tile(NamedTuple):
    """A tile that passed the filters. `number` is its row in `Tiler.tiles`."""

    number: int
    scanned: Pixels
    pixels: Pixels  # after stain normalisation
    extra: Any  # what the caller's `also` made of the pixels


def read_box(part: Part, box: Sequence[float], mpp: float, settings: SettledTiles) -> Pixels:
    """Read a level-0 rectangle at `mpp` microns per pixel, under the recipe's colour policy."""
    area = Box(*map(float, box))

    def side(pixels: float, own_mpp: float) -> int:
        microns = pixels * own_mpp
        if abs(pixels - settings.scale.microns / own_mpp) <= 1:  # a whole tile, but for rounding
            microns = settings.scale.microns
        return max(1, round(microns / mpp))

    pixels = part.slide.read(area, side(area.width, part.mpp[0]), side(area.height, part.mpp[1]))
    return as_tiled(part.slide, pixels, settings)


class Tiler:
    """Lays a grid over a source and reads its tiles. Use it in a `with` statement."""

    def __init__(self, source: Source, settings: SettledTiles) -> None:
        self._source, self._settings = source, settings
        self._files = source.files()
        self._is_folder = self._files != [source.path]
        self._notes: list[str] = []
        self._thumbnails = np.zeros((len(self._files), THUMBNAIL, THUMBNAIL), np.uint8)
        self._overview: Pixels | None = None
        self._overview_mpp: float | None = None
        self._origins: set[tuple[str, float, float] | None] = set()
        self._looks: dict[int, FirstLook] = {}  # by file; a folder's small files share one
        self._open_files = OpenFiles(source, self._files, self._notes)
        try:
            self.tiles: Tiles = np.concatenate([self._lay(n) for n in range(len(self._files))])
            self._look_at_patches()
        except BaseException:
            self.close()
            raise
        self._worth_reading = self.candidates
        if self._overview is None:
            self._picture = contact_sheet.blank_sheet(self.tiles, self.candidates, settings.size)
        else:
            self._picture = self._overview
        if not len(self.tiles):
            self._notes.append(f"it is smaller than one tile of {settings.scale.microns:.0f} µm")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the source's files."""
        self._open_files.close()

    @property
    def candidates(self) -> Tiles:
        """The numbers of the tiles that have not been read yet."""
        return np.flatnonzero(self.tiles["verdict"] == Verdict.NOT_DRAWN)

    def read(self, numbers: Tiles, also: Callable[[Pixels], Any] | None = None) -> Iterator[Tile]:
        """Yield the tiles among `numbers` that pass. The reading threads run `also` on each."""
        normalise = self._normalise

        def visit(run: Tiles) -> list[Tile]:
            passed = []
            for number in run:
                if (scanned := self._read_and_screen(number)) is not None:
                    pixels = normalise(scanned)
                    extra = also(pixels) if also else None
                    passed.append(Tile(int(number), scanned, pixels, extra))
            return passed

        runs = [numbers[start : start + _RUN] for start in range(0, len(numbers), _RUN)]
        for done, passed in enumerate(in_threads(visit, runs), 1):
            yield from passed
            tell(done / len(runs))

    def normaliser(self, settings: SettledTiles) -> Recolour:
        """Fit stain normalisation on a fixed sample of tiles, whichever are read afterwards."""
        target = settings.stain_target or STAIN_TARGETS[settings.stain]
        return fit_stain(settings.stain, target, [] if settings.stain == "none" else self._sample)

    def survey(self) -> Survey:
        """Sum up the tiles read so far. Raises `SlideError` if too many of them are damaged."""
        self._require_readable()
        if corrupt := np.count_nonzero(self.tiles["verdict"] == Verdict.CORRUPT):
            self._notes.append(f"{corrupt} of its tiles cannot be read")
        survey = Survey(self.tiles, to_jpeg(self._picture), self._thumbnails)
        survey.mpp, survey.notes = self._overview_mpp, sorted(set(self._notes))[:MOST_NOTES]
        if self._is_folder:
            survey.files = [path.relative_to(self._source.path).as_posix() for path in self._files]
        origin, *others = self._origins or [None]
        if origin and not others:
            survey.origin = origin[1:]
        return survey

    @cached_property
    def _normalise(self) -> Recolour:
        return self.normaliser(self._settings)

    @cached_property
    def _sample(self) -> list[Pixels]:
        sample: list[Pixels] = []
        with self._unrecorded():
            for number in np.random.default_rng(0).permutation(self._worth_reading):
                if (tile := self._read_and_screen(number)) is not None:
                    sample.append(tile)
                if len(sample) == _STAIN_SAMPLE:
                    break
        return sample

    @contextmanager
    def _unrecorded(self) -> Iterator[None]:
        """Forget afterwards that tiles were read, since nothing was made of them."""
        before = self.tiles.copy()
        try:
            yield
        finally:
            self.tiles[:] = before

    def _require_readable(self) -> None:
        """Fail exactly the slides that reading every tile would, though only some were read."""
        unread = np.random.default_rng(0).permutation(self.candidates)
        with self._unrecorded():
            start = 0
            while start < len(unread) and not clearly_readable(self.tiles):
                end = 2 * start + _RUN
                for number in np.sort(unread[start:end]):
                    self._read_and_screen(number)
                start = end
            require_mostly_readable(*count_damage(self.tiles), self._notes)

    def _lay(self, file: int) -> Tiles:
        """Lay one file's grid. A patch that does not open counts as one corrupt tile."""
        with ExitStack() as stack:
            try:
                part = stack.enter_context(self._open_files.borrow(file))
            except SlideError as error:
                if not self._is_folder or isinstance(error, ScaleError):
                    raise
                self._notes.append(f"{self._files[file].name}: {error}")
                tiles = new_tiles(1)
                tiles["file"], tiles["verdict"] = file, Verdict.CORRUPT
                return tiles
            return self._lay_open(file, part)

    def _lay_open(self, file: int, part: Part) -> Tiles:
        settings, path = self._settings, self._files[file]
        require_fine_enough(max(part.mpp), settings)
        outline = self._source.outline_on(part.slide, settings, self._notes)
        tiles = grid.lay_grid(part, settings, outline)
        tiles["file"] = file
        if grid.place_exported_tiles(tiles, path, part):
            self._origins.add((path.name.rpartition("[")[0], 0, 0))
        else:
            self._origins.add(None if self._is_folder else ("", *part.slide.bounds[:2]))
        if not self._is_folder or len(tiles) > _FEW_TILES:
            # A core's overview must not show other patients' cores.
            self._look_at_slide(file, part, area_of(part.slide, outline), tiles)
        return tiles

    def _look_at_slide(self, file: int, part: Part, area: Box, tiles: Tiles) -> None:
        """Make a file's overview, and mark the tiles that it shows are not worth reading."""
        settings = self._settings
        tile_side = settings.scale.microns / max(part.mpp)
        overview, look = look_at_slide(part.slide, area, tile_side, settings)
        self._looks[file] = look
        self._thumbnails[file] = _thumbnail(overview.pixels)
        grid.find_on_overview(tiles, overview)
        if len(tiles) > _FEW_TILES or look.immunostain:
            grid.skip_glass(tiles, overview, look.baseline, settings.min_tissue)
        if look.immunostain:
            tiles["verdict"][tiles["verdict"] == Verdict.NOT_DRAWN] = Verdict.IMMUNOSTAIN
            self._note_immunostain(file)
        if not self._is_folder:
            self._overview = overview.pixels
            self._overview_mpp = overview.area.width / overview.pixels.shape[1] * part.mpp[0]

    def _look_at_patches(self) -> None:
        """Judge the colours of a folder's small files together."""
        small = sorted(set(self.tiles["file"][self.candidates].tolist()) - set(self._looks))
        look = look_at_patches(self._open_files, small, self._settings)
        self._looks |= dict.fromkeys(small, look)

    def _read_and_screen(self, number: int) -> Pixels | None:
        """Read one tile and record its verdict. Return its pixels if it is kept."""
        record, settings = self.tiles[number], self._settings
        mpp, size = settings.scale
        try:
            with self._open_files.borrow(int(record["file"])) as part:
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
        verdict = self._screen(int(record["file"]), tile, max(part.mpp))
        if verdict == Verdict.KEPT and settings.min_nuclei:
            record["nuclei"] = count_nuclei(tile, mpp)
            if record["nuclei"] < settings.min_nuclei:
                verdict = Verdict.FEW_NUCLEI
        record["verdict"], record["colour"] = verdict, np.round(cv2.mean(tile)[:3])
        return tile if verdict == Verdict.KEPT else None

    def _screen(self, file: int, tile: Pixels, source_mpp: float) -> Verdict:
        if not self._is_folder:
            return screen_tile(tile, self._settings, source_mpp, self._looks[file].baseline)
        verdict = screen_patch(tile, self._settings, source_mpp, self._looks[file])
        if verdict == Verdict.IMMUNOSTAIN:
            self._note_immunostain(file)
        return verdict

    def _note_immunostain(self, file: int) -> None:
        subject = self._files[file].name if self._is_folder else "it"
        self._notes.append(f"{subject} is an immunostain, not H&E, so it was left out")

    def _show(self, record: Any, part: Part, tile: Pixels) -> None:
        """Add a folder's tile to its contact sheet, and its file to the thumbnails."""
        if not self._thumbnails[record["file"]].any():
            whole = part.slide.read(part.slide.bounds, THUMBNAIL, THUMBNAIL)
            self._thumbnails[record["file"]] = _thumbnail(whole)
        contact_sheet.paste(self._picture, record, tile)


def _thumbnail(pixels: Pixels) -> Pixels:
    return np.asarray(cv2.cvtColor(resize(pixels, THUMBNAIL, THUMBNAIL), cv2.COLOR_RGB2GRAY))


class Rereader:
    """Reads a source's surveyed tiles again, at any scale. Use it in a `with` statement."""

    def __init__(self, source: Source, survey: Survey, settings: SettledTiles) -> None:
        self._open_files = OpenFiles(source, survey.paths(source.path), [])
        self._settings = settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    def read(self, tile: Any, mpp: float) -> Pixels:
        """Read one record of `Survey.tiles` as it was scanned, at `mpp` microns per pixel."""
        with self._open_files.borrow(int(tile["file"])) as part:
            return read_box(part, tile["box"], mpp, self._settings)


def read_again(
    source: Source, survey: Survey, tile: Any, mpp: float, settings: SettledTiles
) -> Pixels:
    """Read one surveyed tile again. For many, a `Rereader` opens the slide only once."""
    with Rereader(source, survey, settings) as rereader:
        return rereader.read(tile, mpp)
