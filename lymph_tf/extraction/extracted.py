"""Slides and cases whose tiles, shards or features lie in the cache."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import ScaleError, SlideError, refuse
from lymph_tf.extraction.fingerprints import Fingerprint
from lymph_tf.model.seen_cases import CaseMarks
from lymph_tf.settings.settled import SettledTiles
from lymph_tf.slides.filters.quality import Verdict
from lymph_tf.slides.readers.slide import Pixels
from lymph_tf.slides.source import Source
from lymph_tf.slides.tiles.survey import Survey, Tiles, new_tiles
from lymph_tf.slides.tiles.tiler import read_again
from lymph_tf.store.cache import key_of
from lymph_tf.store.names import distinct_titles, unique_file_names

FEATURES, SHARD = "features.h5", "tiles.tfrecord"


@dataclass(frozen=True)
class ExtractedSlide:
    """One sheet row's folder in the cache, or why it has none."""

    source: Source
    fingerprint: Fingerprint
    folder: Path
    error: str = ""
    lacks_scale: bool = False
    is_unsettled: bool = False  # whether it is part of a sample that did not settle its case
    name: str = ""  # for its output files; unique in the batch
    file_title: str = ""  # for readers: its file's name, with the folders that tell it apart

    @property
    def title(self) -> str:
        """What messages and pages call it."""
        return f"{self.file_title or self.source.path.name} {self.source.region or ''}".strip()

    @property
    def features(self) -> Path:
        return self.source.path if self.source.is_features else self.folder / FEATURES

    @property
    def shard(self) -> Path:
        return self.folder / SHARD

    @cached_property
    def survey(self) -> Survey:
        """The record of its tiles. A slide with an error has none."""
        return Survey.load(self.folder)

    @cached_property
    def kept(self) -> Tiles:
        return new_tiles(0) if self.error else self.survey.kept

    @cached_property
    def paths(self) -> list[Path]:
        """Its files: one, unless it is a folder of patches."""
        return self.survey.paths(self.source.path)

    def counts(self) -> dict[Verdict, int]:
        return dict.fromkeys(Verdict, 0) if self.error else self.survey.counts()

    def failed(self, error: SlideError) -> "ExtractedSlide":
        """Return this slide with an error, which names no folder, since reports get shared."""
        return replace(
            self, error=self.without_folders(str(error)), lacks_scale=isinstance(error, ScaleError)
        )

    def without_folders(self, text: str) -> str:
        """Shorten the paths of this row's files in a message to their names."""
        for path in filter(None, (self.source.regions, self.source.slide, self.source.path)):
            text = text.replace(str(path), path.name)
        return text


ExtractedSlides = dict[Source, ExtractedSlide]


class KeptTile(NamedTuple):
    slide: ExtractedSlide
    record: Any  # its row of the slide's survey

    @property
    def path(self) -> Path:
        return self.slide.paths[int(self.record["file"])]

    @property
    def title(self) -> str:
        """What pages call its file."""
        patches = self.slide.survey.files
        return f"{self.slide.title}/{patches[self.record['file']]}" if patches else self.slide.title

    def pixels(self, mpp: float, settings: SettledTiles) -> Pixels:
        """Read it again as it was scanned, at any scale."""
        return read_again(self.slide.source, self.slide.survey, self.record, mpp, settings)

    def location(self) -> dict[str, Any]:
        """Return its `path`, and its `x`, `y`, `width` and `height` in level-0 pixels."""
        x, y, width, height = self.record["place"].tolist()
        return {"path": str(self.path), "x": x, "y": y, "width": width, "height": height}


@dataclass(frozen=True)
class ExtractedCase:
    """A case's tiles are numbered through the kept tiles of its readable slides, in order."""

    id: str
    slides: tuple[ExtractedSlide, ...]

    @property
    def readable(self) -> list[ExtractedSlide]:
        return [slide for slide in self.slides if not slide.error]

    @property
    def failures(self) -> list[str]:
        """A message for each slide that could not be used."""
        return [f"{slide.title}: {slide.error}" for slide in self.slides if slide.error]

    @property
    def notes(self) -> list[str]:
        return [
            f"{slide.title}: {slide.without_folders(note)}"
            for slide in self.readable
            for note in (*slide.survey.notes, *slide.survey.losses())
        ]

    @property
    def colour(self) -> list[float]:
        """The mean RGB of the kept tiles; zeros if there are none."""
        colours = np.concatenate([slide.kept["colour"] for slide in self.slides])
        return [round(float(total) / max(1, len(colours)), 2) for total in colours.sum(axis=0)]

    def counts(self) -> dict[Verdict, int]:
        every = [slide.counts() for slide in self.slides]
        return {verdict: sum(counts[verdict] for counts in every) for verdict in Verdict}

    def marks(self) -> CaseMarks:
        """Return what a model that was trained on this case would know it by."""
        contents = [content for slide in self.slides for content in slide.fingerprint.contents]
        # A feature file that was saved again has other bytes, but the same sketch.
        contents += [key_of(slide.survey.sketch) for slide in self.readable if slide.survey.sketch]
        thumbnails = [picture for slide in self.readable for picture in slide.survey.thumbnails]
        return CaseMarks(self.id, contents, thumbnails)

    def spans(self) -> list[tuple[ExtractedSlide, slice]]:
        """Return each readable slide, with the numbers that its tiles have in the case."""
        spans, start = [], 0
        for slide in self.readable:
            spans.append((slide, slice(start, start + len(slide.kept))))
            start += len(slide.kept)
        return spans

    def tile(self, number: int) -> KeptTile:
        for slide, span in self.spans():
            if number < span.stop:
                return KeptTile(slide, slide.kept[number - span.start])
        raise IndexError(number)

    def failed(self, error: SlideError) -> "ExtractedCase":
        """Return this case with every slide failed."""
        return replace(self, slides=tuple(slide.failed(error) for slide in self.slides))


def by_case(cases: Sequence[Case], slides: Mapping[Source, ExtractedSlide]) -> list[ExtractedCase]:
    """Group slides into their cases, and name each slide's output files."""
    return with_file_names(
        ExtractedCase(case.id, tuple(slides[source] for source in case.sources)) for case in cases
    )


def with_file_names(cases: Iterable[ExtractedCase]) -> list[ExtractedCase]:
    """Give each slide a title, and a name for its output files, that no other of these has."""
    cases = list(cases)
    names = iter(unique_file_names([_stem(slide.source) for c in cases for slide in c.slides]))
    titles = distinct_titles(slide.source.path for case in cases for slide in case.slides)

    def named(slide: ExtractedSlide) -> ExtractedSlide:
        return replace(slide, name=next(names), file_title=titles[slide.source.path])

    return [replace(case, slides=tuple(map(named, case.slides))) for case in cases]


def _stem(source: Source) -> str:
    stem = source.path.name if source.is_folder else source.path.stem
    return f"{stem}_{source.region}" if source.region else stem


def require_some_scale(cases: Sequence[ExtractedCase]) -> None:
    """Raise if no input has a pixel size, since then the command was wrong and not a slide."""
    slides = [slide for case in cases for slide in case.slides]
    if all(slide.lacks_scale for slide in slides):
        refuse(f"{slide.source.path}: {slide.error}." for slide in slides)
