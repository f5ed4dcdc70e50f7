"""Finds tissue that is listed twice. Under two cases it leaks, and under one it counts double."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.extraction.fingerprints import content_of, hash_whole
from lymph_tf.settings.schema import TileSettings
from lymph_tf.slides.filters.baseline import tissue_mask
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import Cache

_BLANK_BELOW = 0.01  # share of tissue
_TOUCHING = 0.05  # the circles round neighbouring TMA cores may overlap by this share
_CONTAINED = 0.95


@dataclass(frozen=True)
class _Listed:
    """One file, as one row of the sheet lists it."""

    case_id: str
    source: Source
    path: Path


@dataclass(frozen=True)
class _Overlap:
    """Two listings of one file, and how much of the smaller one's area the larger has too."""

    smaller: _Listed
    larger: _Listed
    share: float


def find_copies(cases: Sequence[Case], settings: TileSettings, cache: Cache) -> list[str]:
    """Return a problem for each piece of tissue that two cases share."""

    def spans_cases(group: Sequence[_Listed]) -> bool:
        return len({listed.case_id for listed in group}) > 1

    problems = []
    for copies in _identical_files(cases, spans_cases, cache):
        for overlap in _overlaps(copies, settings):
            one, other = overlap.smaller, overlap.larger
            if one.case_id != other.case_id and overlap.share > _TOUCHING:
                relation = "overlaps" if one.source.regions else "is identical to"
                problems.append(
                    f"{_named(one)}: {relation} {_named(other)}, yet belongs to case "
                    f"{one.case_id!r} and to case {other.case_id!r}. Keep it under one case."
                )
    return problems


def without_repeats(
    cases: Sequence[Case], settings: TileSettings, cache: Cache
) -> tuple[list[Case], list[str]]:
    """Return the cases with each piece of tissue listed once, and a note for each repeat."""
    distinct, notes = [], []
    for case in cases:
        repeats: dict[_Listed, _Listed] = {}
        if len(case.sources) > 1 or case.sources[0].is_folder:
            for copies in _identical_files([case], lambda group: len(group) > 1, cache):
                overlaps = _overlaps(copies, settings)
                repeats |= {o.smaller: o.larger for o in overlaps if o.share >= _CONTAINED}
        notes += [
            f"{_named(repeat, short=True)}: repeats {_named(first, short=True)} of case "
            f"{case.id!r}, so it counts once"
            for repeat, first in repeats.items()
        ]
        distinct.append(_without(case, list(repeats)) if repeats else case)
    return distinct, notes


def _without(case: Case, repeats: Sequence[_Listed]) -> Case:
    sources = []
    for source in case.sources:
        own = frozenset(listed.path for listed in repeats if listed.source == source)
        if not own:
            sources.append(source)
        elif len(own) < len(source.files()):
            sources.append(replace(source, repeats=own))
    return replace(case, sources=tuple(sources))


def _named(listed: _Listed, short: bool = False) -> str:
    name = listed.path.name if short else str(listed.path)
    return f"{name}, region {listed.source.region!r}" if listed.source.region else name


def _identical_files(
    cases: Sequence[Case], matters: Callable[[Sequence[_Listed]], bool], cache: Cache
) -> list[list[_Listed]]:
    """Group files by content, and keep the groups that matter. Only files of one size are read."""
    by_size = defaultdict(list)
    for case in cases:
        for source in case.sources:
            with suppress(SlideError, OSError):  # reported when the source is opened
                for path in source.files():
                    by_size[path.stat().st_size].append(_Listed(case.id, source, path))
    identical: list[list[_Listed]] = []
    for same_size in filter(matters, by_size.values()):
        for alike in filter(matters, _split_by(content_of, same_size, cache)):
            # Large slides are known by a few blocks, which is too little to refuse one for.
            identical += filter(matters, _split_by(hash_whole, alike, cache))
    return [group for group in identical if not _are_blank_patches(group)]


def _split_by(
    hashing: Callable[[Path, Cache], str], group: list[_Listed], cache: Cache
) -> list[list[_Listed]]:
    if len({listed.path for listed in group}) == 1:  # as for the cores of one TMA
        return [group]
    by_hash = defaultdict(list)
    for listed in group:
        with suppress(OSError):
            by_hash[hashing(listed.path, cache)].append(listed)
    return list(by_hash.values())


def _overlaps(copies: Sequence[_Listed], settings: TileSettings) -> Iterator[_Overlap]:
    """Compare the listings of one file by the areas that they select, however those are named."""
    whole = [listed for listed in copies if not listed.source.regions or listed.source.is_features]
    if whole:
        yield from (_Overlap(listed, whole[0], 1.0) for listed in copies if listed is not whole[0])
        return
    from shapely import STRtree

    outlines = {}
    with suppress(SlideError), open_slide(copies[0].path) as slide:
        for listed in copies:
            with suppress(SlideError):  # reported when the source is opened
                outlines[listed] = listed.source.outline_on(slide, settings, [])
    drawn = [(listed, outline) for listed, outline in outlines.items() if outline and outline.area]
    drawn.sort(key=lambda pair: -pair[1].area)
    tree = STRtree([outline for _, outline in drawn])
    for number, (listed, outline) in enumerate(drawn):
        for larger, other in (drawn[n] for n in sorted(tree.query(outline)) if n < number):
            yield _Overlap(listed, larger, outline.intersection(other).area / outline.area)


def _are_blank_patches(group: Sequence[_Listed]) -> bool:
    """Exported patches of bare glass are identical by nature, and are never used."""
    if any(listed.path == listed.source.path for listed in group):
        return False
    with suppress(SlideError), open_slide(group[0].path) as slide:
        return bool(tissue_mask(slide.read(slide.bounds, 32, 32)).mean() < _BLANK_BELOW)
    return False
