"""What one sheet row points at, and its physical scale."""

import os
import statistics
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lymph_tf.errors import ScaleError, SlideError
from lymph_tf.settings.schema import MIN_MPP, TileSettings
from lymph_tf.settings.settled import Scale, SettledTiles
from lymph_tf.slides.readers.formats import FEATURES, find_images, open_slide
from lymph_tf.slides.readers.slide import Box, Slide

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

MAX_SIDE = 1_000_000
MOST_UNREADABLE = 0.25  # past this share, the tiles that are left may not speak for the slide
MOST_NOTES = 20  # a folder can have a note for each of thousands of files
_SAME_SCALE = 0.02  # scanners state one objective's pixel size to within this


@dataclass(frozen=True)
class Source:
    """A slide, an image, a folder of patches or a feature file."""

    path: Path
    mpp: float | None = None  # overrides the file's
    fallback_mpp: float | None = None  # serves where the file's is missing or implausible
    regions: Path | None = None
    region: str | None = None
    slide: Path | None = None  # of a feature file: the slide that its map is drawn on
    repeats: frozenset[Path] = frozenset()  # of a folder: copies of other files, which are skipped

    @property
    def is_features(self) -> bool:
        return self.path.suffix.lower() in FEATURES

    @property
    def is_folder(self) -> bool:
        """Unlike `Path.is_dir`, it never raises: a path that is out of reach fails when read."""
        return os.path.isdir(self.path)

    def files(self) -> list[Path]:
        """List the images of a folder, or else the one file."""
        if not self.is_folder:
            return [self.path]
        if not (found := find_images(self.path)[0]):
            raise SlideError("the folder holds no images. Check the path")
        return [path for path in found if path not in self.repeats]

    def outline_on(
        self, slide: Slide, settings: TileSettings, notes: list[str]
    ) -> "BaseGeometry | None":
        """Read the annotated area in level-0 pixels. Return None if there are no annotations."""
        if not self.regions:
            return None
        from lymph_tf.slides.annotations.outline import read_outline

        return read_outline(self.regions, slide, self.region, settings, notes)

    def scale_of(self, slide: Slide, notes: list[str]) -> tuple[float, float]:
        """Choose the microns per level-0 pixel, across and down. It is never a guess."""
        stated = slide.mpp
        if stated and all(MIN_MPP <= value <= slide.coarsest_mpp for value in stated):
            return self._reconcile(stated, notes)
        if given := self.mpp or self.fallback_mpp:
            return given, given
        cause = "its pixel size is unknown"
        if stated:
            cause = f"its pixel size of {stated[0]:.4g} µm/px is implausible"
        raise ScaleError(f"{cause}. Give the true µm/px with --mpp or in the sheet's mpp column")

    def _reconcile(self, stated: tuple[float, float], notes: list[str]) -> tuple[float, float]:
        """Choose between the file's plausible pixel size and the user's."""
        across, down = stated
        if self.mpp:
            if abs(down / across - 1) > _SAME_SCALE:  # oblong pixels stay oblong
                return self.mpp, self.mpp * (down / across)
            return self.mpp, self.mpp
        if self.fallback_mpp and abs(across / self.fallback_mpp - 1) > _SAME_SCALE:
            notes.append(
                f"used the file's own {across:.4g} µm/px, not --mpp {self.fallback_mpp:g}; "
                "a sheet's mpp column overrides a file"
            )
        return stated


@dataclass(frozen=True)
class Part:
    """One open file of a source, with its microns per pixel. Use it in a `with` statement."""

    slide: Slide
    mpp: tuple[float, float]

    @classmethod
    def open(cls, source: Source, path: Path, notes: list[str]) -> Self:
        """Open one of the source's files, and add to `notes` what the user should be told."""
        with ExitStack() as on_failure:
            slide = on_failure.enter_context(open_slide(path))
            if max(slide.levels[0][:2]) > MAX_SIDE:
                raise SlideError(f"it is over the limit of {MAX_SIDE:,} pixels a side. Crop it")
            part = cls(slide, source.scale_of(slide, notes))
            notes += slide.notes
            on_failure.pop_all()
        return part

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.slide.close()


def area_of(slide: Slide, outline: "BaseGeometry | None") -> Box:
    """Find the level-0 rectangle that holds the outline, or else all that was scanned."""
    if outline is None or outline.is_empty:
        return slide.bounds
    left, top, right, bottom = outline.bounds
    return Box(left, top, right - left, bottom - top)


def require_fine_enough(mpp: float, settings: SettledTiles) -> None:
    """Refuse a scan that would have to be enlarged more than the recipe allows."""
    wanted = settings.scale.mpp
    if mpp / wanted > settings.max_enlargement * 1.001:
        raise SlideError(
            f"its {mpp:.3g} µm/px would be enlarged {mpp / wanted:.1f}x to reach {wanted:g}. "
            f"Use a finer scan, or train with --set tile.mpp={mpp:.3g} or a larger "
            "tile.max_enlargement"
        )


def require_mostly_readable(unreadable: int, total: int, notes: list[str]) -> None:
    """Refuse a source of which too much is damaged."""
    if unreadable > MOST_UNREADABLE * total:
        example = f" ({notes[0]})" if notes else ""
        raise SlideError(f"{unreadable} of {total} tiles cannot be read{example}. Copy it again")


@dataclass(frozen=True)
class Extent:
    """What planning needs to know of a source, from headers alone. Lengths are microns."""

    mpp: float
    width: float
    height: float
    files: int
    notes: tuple[str, ...]

    def grid_tiles(self, scale: Scale) -> int:
        """Count the tiles that its files have room for, glass and all."""
        across, down = (max(1, int(s / scale.microns + 0.01)) for s in (self.width, self.height))
        return self.files * across * down


def measure(source: Source, settings: TileSettings) -> Extent:
    """Read a source's headers for its coarsest pixel size and its typical width and height."""
    notes: list[str] = []
    sizes = []
    files = source.files()
    for path in files:
        try:
            part = Part.open(source, path, notes)
        except SlideError as error:
            if path == source.path or isinstance(error, ScaleError):
                raise
            notes.insert(0, f"{path.name}: {error}")
            continue
        with part:
            area = area_of(part.slide, source.outline_on(part.slide, settings, notes))
        sizes.append((max(part.mpp), area.width * part.mpp[0], area.height * part.mpp[1]))
    require_mostly_readable(len(files) - len(sizes), len(files), notes)
    scales, widths, heights = zip(*sizes, strict=True)
    typical = statistics.median(widths), statistics.median(heights)
    return Extent(max(scales), *typical, len(sizes), tuple(dict.fromkeys(notes))[:MOST_NOTES])
