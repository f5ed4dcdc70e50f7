"""Finds the same tissue listed under two cases, which a split could put on both of its sides."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.extraction.fingerprints import content_of
from lymph_tf.slides.filters.baseline import tissue_mask
from lymph_tf.slides.readers.formats import open_slide
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import Cache

_BLANK_BELOW = 0.01  # share of tissue


@dataclass(frozen=True)
class _Listed:
    """One file, as one row of the sheet lists it."""

    case_id: str
    source: Source
    path: Path


def find_copies(cases: Sequence[Case], cache: Cache) -> list[str]:
    """Return a problem for each file and region that two cases share."""
    problems = []
    for copies in _identical_files(cases, cache):
        for number, later in enumerate(copies):
            earlier = next((e for e in copies[:number] if _shares_tissue(e, later, cache)), None)
            if earlier:
                problems.append(
                    f"{later.path}: is identical to {earlier.path}, yet belongs to case "
                    f"{later.case_id!r} and to case {earlier.case_id!r}. Keep it under one case."
                )
    return problems


def _identical_files(cases: Sequence[Case], cache: Cache) -> list[list[_Listed]]:
    """Group the files that several cases list by content. Only files of one size are read."""
    by_size = defaultdict(list)
    for case in cases:
        for source in case.sources:
            with suppress(SlideError, OSError):  # reported when the source is opened
                for path in source.files():
                    by_size[path.stat().st_size].append(_Listed(case.id, source, path))
    by_content = defaultdict(list)
    for group in filter(_spans_cases, by_size.values()):
        for listed in group:
            with suppress(OSError):
                by_content[content_of(listed.path, cache)].append(listed)
    shared = filter(_spans_cases, by_content.values())
    return [group for group in shared if not _are_blank_patches(group)]


def _spans_cases(group: Sequence[_Listed]) -> bool:
    return len({listed.case_id for listed in group}) > 1


def _shares_tissue(one: _Listed, other: _Listed, cache: Cache) -> bool:
    if one.case_id == other.case_id:
        return False
    if not one.source.regions or not other.source.regions:
        return True
    with suppress(OSError):
        first = one.source.region or cache.digest(one.source.regions)
        return first == (other.source.region or cache.digest(other.source.regions))
    return False


def _are_blank_patches(group: Sequence[_Listed]) -> bool:
    """Exported patches of bare glass are identical by nature, and are never used."""
    if any(listed.path == listed.source.path for listed in group):
        return False
    with suppress(SlideError), open_slide(group[0].path) as slide:
        return bool(tissue_mask(slide.read(slide.bounds, 32, 32)).mean() < _BLANK_BELOW)
    return False
