"""Hashes of what each sheet row points at, so that results belong to content and not to names."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.extraction.large_slides import Generation, LargeSlide
from lymph_tf.jobs.faults import one_row
from lymph_tf.jobs.progress import progress
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.slides.readers.formats import companions
from lymph_tf.slides.source import Source
from lymph_tf.store import keys
from lymph_tf.store.cache import Cache, Stamp, key_of

_CHANGED = "it changed while it was being read. Repeat the command once it has been copied whole"


@dataclass(frozen=True)
class Fingerprint:
    key: str  # covers everything of the row that a result depends on
    contents: tuple[str, ...] = ()  # of each file and region, whatever its name
    error: str = ""
    stamps: str = ""  # a hash of its files' sizes and times, taken before they were read
    was_recent: bool = False  # then the times cannot be trusted to show a further change
    identity: str = ""  # of its files alone, whatever their names, scale and annotations
    generations: tuple[Generation, ...] = ()  # of its large slides, which are not hashed whole

    @contextmanager
    def logging_reads(self) -> Iterator[None]:
        """Enclose all reading of a row's pixels for a result, and end before that is stored."""
        with ExitStack() as logs:
            for generation in self.generations:
                logs.enter_context(generation.logging_reads())
            yield

    def require_unchanged(self, source: Source, cache: Cache) -> None:
        """Raise unless the row still holds what was hashed. Call it after reading the row."""
        try:
            same = key_of(_stamps(source)) == self.stamps
        except OSError:
            same = False
        if not same or (self.was_recent and _fingerprint(source, cache).key != self.key):
            raise SlideError(_CHANGED)


Fingerprints = dict[Source, Fingerprint]


def take_fingerprints(cases: Sequence[Case], space: Workspace) -> Fingerprints:
    """Hash every row of the cases. A row that cannot be read gets an error in place of a key."""
    sources = list(dict.fromkeys(source for case in cases for source in case.sources))
    moved = _moved_slides(sources, space.cache)
    space.jobs.here().map(LargeSlide.inherit, moved, "Recognising moved slides", spread=True)
    fingerprints = {}
    with progress("Hashing files", len(sources)) as show:
        for done, source in enumerate(sources, 1):
            try:
                with one_row():
                    fingerprints[source] = _fingerprint(source, space.cache)
            except SlideError as error:
                fingerprints[source] = Fingerprint("", error=str(error))
            show(done, "")
    return fingerprints


def key_of_cases(cases: Iterable[Case], fingerprints: Fingerprints) -> str:
    """Hash the cases as outputs show them: by their ids, their paths and their content."""
    return key_of(
        [
            (case.id, [(str(source.path), fingerprints[source].key) for source in case.sources])
            for case in cases
        ]
    )


def content_of(path: Path, cache: Cache) -> str:
    """Hash a slide by what its copies share: all of its bytes, or a large one's mark."""
    large = LargeSlide.at(path, cache)
    return large.mark if large else hash_whole(path, cache)


def hash_whole(path: Path, cache: Cache) -> str:
    """Hash every byte of a slide, with the other files that hold its pixels."""
    return key_of([cache.digest(part) for part in (path, *companions(path))])


def whole_contents(sources: Iterable[Source], cache: Cache) -> list[str]:
    """Return the rows' `Fingerprint.contents` as format 1 stored them, from every byte."""
    contents: list[str] = []
    for source in sources:
        with suppress(SlideError, OSError):  # it is reported when the fingerprint is taken
            hashes = [hash_whole(path, cache) for path in source.files()]
            contents += _with_outline(hashes, source, cache)
    return contents


def _with_outline(hashes: Sequence[str], source: Source, cache: Cache) -> tuple[str, ...]:
    outline = cache.digest(source.regions) if source.regions else None, source.region
    return tuple(key_of(own, outline) for own in hashes)


def identity_of(path: Path, cache: Cache) -> str:
    """Return the `Fingerprint.identity` of a slide, a folder of patches or a feature file."""
    return key_of([content_of(file, cache) for file in Source(path).files()])


def _moved_slides(sources: Sequence[Source], cache: Cache) -> list[LargeSlide]:
    """Find the large slides whose earlier results may have been made under another name."""
    moved = {}
    for source in sources:
        with suppress(SlideError, OSError):  # it is reported when the fingerprint is taken
            for slide in _large_slides(source, source.files(), cache).values():
                if slide.may_inherit():
                    moved[slide.stamps] = slide
    return list(moved.values())


def _large_slides(source: Source, files: Sequence[Path], cache: Cache) -> dict[Path, LargeSlide]:
    paths = filter(None, (*files, source.slide))
    return {path: slide for path in paths if (slide := LargeSlide.at(path, cache))}


def _stamps(source: Source) -> list[Stamp]:
    paths = [part for path in source.files() for part in (path, *companions(path))]
    if source.regions:
        paths.append(source.regions)
    if source.slide:
        paths.append(source.slide)
    return [Stamp.of(path) for path in paths]


def _fingerprint(source: Source, cache: Cache) -> Fingerprint:
    try:
        stamps, files = _stamps(source), source.files()
        was_recent = any(stamp.is_recent for stamp in stamps)
        hashes = [content_of(path, cache) for path in files]
        contents = _with_outline(hashes, source, cache)
        picture = (content_of(source.slide, cache),) if source.slide else ()
        generations = tuple(s.generation() for s in _large_slides(source, files, cache).values())
    except SlideError as error:
        return Fingerprint("", error=str(error))
    except OSError as error:
        if not error.filename or cache.root in Path(error.filename).parents:
            raise  # the fault is the cache's, and not this row's
        name = "it" if error.filename == str(source.path) else Path(error.filename).name
        return Fingerprint("", error=f"{name} cannot be read ({error.strerror}). Check the path")
    names = _telling_names(source, files)
    versions = contents + picture + tuple(generation.key for generation in generations)
    key = keys.source(versions, names, source.mpp, source.fallback_mpp)
    return Fingerprint(key, contents, "", key_of(stamps), was_recent, key_of(hashes), generations)


def _telling_names(source: Source, files: Sequence[Path]) -> list[str]:
    """Return those parts of a row's file names on which its tiles depend."""
    if source.path.is_dir():
        return [path.relative_to(source.path).as_posix() for path in files]
    # The extension picks the reader, and QuPath writes an exported tile's place in brackets.
    return [source.path.suffix.lower(), *re.findall(r"\[[^\]]*x=[^\]]*\]", source.path.name)]
