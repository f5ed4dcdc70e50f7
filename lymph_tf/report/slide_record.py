"""What an output folder remembers of a slide, so that it can be found and recognised again."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lymph_tf.errors import SlideError
from lymph_tf.extraction.extracted import ExtractedSlide
from lymph_tf.settings.schema import TileSettings
from lymph_tf.slides.readers.formats import companions, open_slide
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import Stamp, key_of


@dataclass(frozen=True)
class StoredFile:
    """A slide, a folder of patches or a feature file, as it was when it was read."""

    path: Path
    content: str = ""  # its `Fingerprint.identity`; empty if it was not hashed
    size: int = 0
    stamp: str = ""  # while this holds, it need not be hashed again

    @classmethod
    def at(cls, path: Path, content: str = "") -> "StoredFile":
        try:
            files = Source(path).files()
            stamps = [Stamp.of(part) for file in files for part in (file, *companions(file))]
        except (OSError, SlideError):
            return cls(path, content)
        # The time of the last change is left out, since moving a file alters it.
        stamp = key_of([(own.size, own.inode, own.modified_ns) for own in stamps])
        return cls(path, content, stamps[0].size, stamp)


@dataclass(frozen=True)
class SlideRecord:
    """One row of the sheet that a case was read from."""

    title: str
    file: StoredFile
    picture: StoredFile | None = None  # the slide that a feature file was made from
    mpp: float | None = None
    fallback_mpp: float | None = None
    regions: Path | None = None
    region: str | None = None
    outline: str = ""  # of its annotations, as WKT in level-0 pixels
    patches: list[str] = field(default_factory=list)  # the files of a folder
    error: str = ""
    is_core: bool = False  # whether the rest of its file may be other patients' tissue

    @classmethod
    def of(cls, slide: ExtractedSlide, settings: TileSettings) -> "SlideRecord":
        source = slide.source
        return cls(
            title=slide.title,
            file=StoredFile.at(source.path, slide.fingerprint.identity),
            picture=StoredFile.at(source.slide) if source.slide else None,
            mpp=source.mpp,
            fallback_mpp=source.fallback_mpp,
            regions=source.regions,
            region=source.region,
            outline=_outline(source, settings),
            patches=[] if slide.error else slide.survey.files,
            error=slide.error,
            is_core=bool(source.region),
        )

    @property
    def source(self) -> Source:
        return Source(self.file.path, self.mpp, self.fallback_mpp, self.regions, self.region)

    @property
    def pixels(self) -> StoredFile | None:
        """The file that holds its pixels, if any does."""
        return self.picture if self.source.is_features else self.file


def _outline(source: Source, settings: TileSettings) -> str:
    """Read the outer edge of a source's annotations. It is empty if they cannot be read."""
    if not source.regions:
        return ""
    import shapely

    with suppress(SlideError, OSError), open_slide(source.slide or source.path) as slide:
        area = source.outline_on(slide, settings.changed(include=[]), [])
        parts = [part for part in shapely.get_parts(area) if part.area]
        filled = shapely.union_all([shapely.Polygon(part.exterior) for part in parts])
        return str(shapely.to_wkt(filled.simplify(0.5), rounding_precision=1)) if parts else ""
    return ""
