"""What one sheet row points at, and its physical scale."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.errors import ScaleError, SlideError
from lymph_tf.settings.schema import MIN_MPP, TileSettings
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.readers.formats import FEATURES, find_images, open_slide
from lymph_tf.slides.readers.slide import Slide

MAX_SIDE = 1_000_000
MOST_UNREADABLE = 0.25
_SAME_SCALE = 0.02


@dataclass(frozen=True)
class Source:
    """A slide, an image, a folder of patches or a feature file."""

    path: Path
    mpp: float | None = None  # overrides the file's
    fallback_mpp: float | None = None  # serves where the file's is missing or implausible
    regions: Path | None = None
    region: str | None = None

    @property
    def is_features(self) -> bool:
        return self.path.suffix.lower() in FEATURES

    def files(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        if not (found := find_images(self.path)[0]):
            raise SlideError("the folder holds no images. Check the path")
        return found

    def scale_of(self, slide: Slide, notes: list[str]) -> tuple[float, float]:
        """Microns per level-0 pixel, across and down. Never a guess."""
        stated = slide.mpp
        plausible = (
            stated if stated and all(MIN_MPP <= v <= slide.coarsest_mpp for v in stated) else None
        )
        if self.mpp:
            oblong = plausible[1] / plausible[0] if plausible else 1
            return self.mpp, self.mpp * (oblong if abs(oblong - 1) > _SAME_SCALE else 1)
        if plausible:
            if self.fallback_mpp and abs(plausible[0] / self.fallback_mpp - 1) > _SAME_SCALE:
                notes.append(
                    f"used the file's own {plausible[0]:.4g} µm/px, not --mpp "
                    f"{self.fallback_mpp:g}; a sheet's mpp column overrides a file"
                )
            return plausible
        if self.fallback_mpp:
            return self.fallback_mpp, self.fallback_mpp
        cause = f"its pixel size of {stated[0]:.4g} µm/px is implausible" if stated else ""
        raise ScaleError(
            f"{cause or 'its pixel size is unknown'}. Give the true µm/px with --mpp or in the "
            "sheet's mpp column"
        )


@dataclass(frozen=True)
class Part:
    """One opened file of a source."""

    slide: Slide
    mpp: tuple[float, float]

    @classmethod
    def open(cls, source: Source, path: Path, notes: list[str]) -> "Part":
        slide = open_slide(path)
        if max(slide.levels[0][:2]) > MAX_SIDE:
            raise SlideError(f"it is over the limit of {MAX_SIDE:,} pixels a side. Crop it")
        return cls(slide, source.scale_of(slide, notes))


def require_fine_enough(mpp: float, settings: SettledTiles) -> None:
    wanted = settings.scale.mpp
    if mpp / wanted > settings.max_enlargement * 1.001:
        raise SlideError(
            f"its {mpp:.3g} µm/px would be enlarged {mpp / wanted:.1f}x to reach {wanted:g}. "
            f"Use a finer scan, or train with --set tile.mpp={mpp:.3g} or a larger "
            "tile.max_enlargement"
        )


def require_mostly_readable(unreadable: int, total: int, notes: list[str]) -> None:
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


def measure(source: Source, settings: TileSettings) -> Extent:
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
        _, _, width, height = part.slide.bounds
        if source.regions:
            from lymph_tf.slides.annotations import read_outline

            left, top, right, bottom = read_outline(
                source.regions, part.slide.bounds, source.region, settings.include, settings.exclude
            ).bounds
            width, height = right - left, bottom - top
        sizes.append((max(part.mpp), width * part.mpp[0], height * part.mpp[1]))
    require_mostly_readable(len(files) - len(sizes), len(files), notes)
    scales, widths, heights = zip(*sizes, strict=True)
    typical = statistics.median(widths), statistics.median(heights)
    return Extent(max(scales), *typical, len(sizes), tuple(dict.fromkeys(notes))[:20])
