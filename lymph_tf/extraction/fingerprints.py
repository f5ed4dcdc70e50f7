"""Hashes of what each sheet row points at, and the search for the same file under two cases."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.cases import Case
from lymph_tf.errors import SlideError
from lymph_tf.jobs.progress import progress
from lymph_tf.jobs.workspace import Workspace
from lymph_tf.slides.filters.quality import tissue_mask
from lymph_tf.slides.readers.formats import companions, open_slide
from lymph_tf.slides.source import Source
from lymph_tf.store.cache import Cache, key_of

_WORTH_A_WORKER = 512 * 2**20


@dataclass(frozen=True)
class Fingerprint:
    key: str  # covers everything of the row that a result depends on
    contents: tuple[str, ...] = ()  # of each file and region, whatever its name
    error: str = ""


def fingerprint(cases: Sequence[Case], space: Workspace) -> dict[Source, Fingerprint]:
    sources = list(dict.fromkeys(source for case in cases for source in case.sources))
    large = [path for path in {s.path for s in sources} if _is_large_and_new(path, space.cache)]
    space.jobs.map(_hash_ahead, [(path, space.cache) for path in large], "Hashing large slides")
    prints = {}
    with progress("Hashing files", len(sources)) as show:
        for done, source in enumerate(sources, 1):
            prints[source] = _fingerprint(source, space.cache)
            show(done, "")
    return prints


def key_of_cases(cases: Iterable[Case], prints: dict[Source, Fingerprint]) -> str:
    return key_of([(c.id, [(str(s.path), prints[s].key) for s in c.sources]) for c in cases])


def _is_large_and_new(path: Path, cache: Cache) -> bool:
    with suppress(OSError):
        return path.stat().st_size > _WORTH_A_WORKER and not cache.remembers(path)
    return False


def _hash_ahead(task: tuple[Path, Cache]) -> None:
    with suppress(OSError):  # it is reported when the fingerprint is taken
        task[1].digest(task[0])


def _content(path: Path, cache: Cache) -> str:
    return key_of([cache.digest(part) for part in (path, *companions(path))])


def _fingerprint(source: Source, cache: Cache) -> Fingerprint:
    try:
        files = source.files()
        outline = source.regions and cache.digest(source.regions), source.region
        contents = tuple(key_of(_content(path, cache), outline) for path in files)
    except SlideError as error:
        return Fingerprint("", error=str(error))
    except OSError as error:
        if cache.root in Path(error.filename or cache.root / "memo").parents:
            raise
        name = "it" if error.filename == str(source.path) else error.filename
        return Fingerprint("", error=f"{name} cannot be read ({error.strerror}). Check the path")
    # Names count because an exported tile's name gives its place.
    start = len(str(source.path if source.path.is_dir() else source.path.parent))
    names = [str(path)[start:] for path in files]
    return Fingerprint(key_of(contents, names, source.mpp, source.fallback_mpp), contents)


def find_copies(cases: Sequence[Case], cache: Cache) -> list[str]:
    """A problem for each file and region that two cases share. Only files of one size are read."""
    by_size = defaultdict(list)
    for case in cases:
        for source in case.sources:
            with suppress(SlideError, OSError):  # reported when the source is opened
                for path in source.files():
                    by_size[path.stat().st_size].append((case.id, source, path))
    problems = []
    for group in by_size.values():
        if len({case_id for case_id, _, _ in group}) < 2:
            continue
        seen: dict[str, list[tuple[str, Path, object]]] = defaultdict(list)
        for case_id, source, path in group:
            with suppress(OSError):
                outline = source.regions and (source.region or cache.digest(source.regions))
                content = _content(path, cache)
                for other_id, other_path, other_outline in seen[content]:
                    overlap = outline == other_outline or not outline or not other_outline
                    if other_id != case_id and overlap:
                        if path == source.path or not _is_blank(path):
                            problems.append(
                                f"{path}: is identical to {other_path}, yet belongs to case "
                                f"{case_id!r} and to case {other_id!r}. Keep it under one case."
                            )
                        break
                else:
                    seen[content].append((case_id, path, outline))
    return problems


def _is_blank(path: Path) -> bool:
    """Exported patches of bare glass are identical by nature, and are never used."""
    with suppress(SlideError):
        slide = open_slide(path)
        return bool(tissue_mask(slide.read(slide.bounds, 32, 32)).mean() < 0.01)
    return False
