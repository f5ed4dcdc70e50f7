"""Which of a table's ids a file is named after."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lymph_tf.cohort.naming import NoIdError, case_of_file
from lymph_tf.slides.readers.formats import bare_name

Words = tuple[str, ...]

_WORD = re.compile(r"[^\W_]+")
# A block or a stain may follow a number directly: S24-0012A1, S24-0012HE.
_WITH_BLOCK = re.compile(r"(.*\d)[a-z]{1,2}\d{0,2}")
# A bare number may be only the year of an accession, as 24 is of 24-0012, or start a DICOM UID.
_LONGER_NUMBER = re.compile(r"\d+(-\d{3}|\.\d)")
# An id counts in the middle of a name only if a block, a date or a scan's number cannot pass for
# it: it has this many characters, or this many if they are all digits.
_DISTINCTIVE, _DISTINCTIVE_NUMBER = 4, 7


@dataclass(frozen=True)
class Matches:
    """Every file is in exactly one of these."""

    files_by_id: dict[str, list[Path]]
    doubts: dict[Path, str]  # with the reason
    unmatched: list[Path]


def match_files(ids: Iterable[str], files: Sequence[Path], group_by: str | None = None) -> Matches:
    """Match ids to the names of files and of their folders; `files` are relative paths.

    An id must stand as whole words, whatever their case and whatever parts them. With `group_by`,
    that rule reads the id from each name.
    """
    index = _Index(ids)
    files_by_id = defaultdict(list)
    doubts = {}
    unmatched = []
    for file in files:
        if group_by:
            found = index.equal_to(_id_by_rule(group_by, file))
        else:
            found = sorted({id_ for name in _names(file) for id_ in index.within(name)})
        if not found:
            unmatched.append(file)
        elif len(found) > 1:
            doubts[file] = f"could belong to {' or to '.join(map(repr, found))}"
        elif not group_by and _is_part_of_a_number(found[0], file):
            doubts[file] = f"begins with {found[0]!r}, which may be only part of its number"
        else:
            files_by_id[found[0]].append(file)
    near = _near_misses(index.ids - files_by_id.keys(), unmatched)
    return Matches(dict(files_by_id), doubts | near, [f for f in unmatched if f not in near])


def words_of(text: str) -> Words:
    """Split a name at everything but letters and digits, in lower case."""
    return tuple(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


class _Index:
    """Ids by their words, so that matching a file costs the same however long the table is."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = {id_ for id_ in ids if id_}
        self._by_words: dict[Words, list[str]] = {}
        for id_ in sorted(self.ids):
            if words := words_of(id_):
                self._by_words.setdefault(words, []).append(id_)
        self._lengths = {len(words) for words in self._by_words}

    def equal_to(self, name: str) -> list[str]:
        if name in self.ids:
            return [name]
        return self._by_words.get(words_of(name), [])

    def within(self, name: str) -> list[str]:
        """List the ids in a name. One that is the whole name outranks any that is part of it."""
        if whole := self.equal_to(name):
            return whole
        words = words_of(name)
        return [
            id_
            for start in range(len(words))
            for length in self._lengths
            if start + length <= len(words)
            for part in _readings(words[start : start + length])
            if start == 0 or _is_distinctive(part)
            for id_ in self._by_words.get(part, ())
        ]


def _names(file: Path) -> list[str]:
    return [*file.parts[:-1], bare_name(file)]


def _readings(words: Words) -> Iterator[Words]:
    """Yield the words as they are, and without a block that is joined to the last one."""
    yield words
    if joined := _WITH_BLOCK.fullmatch(words[-1]):
        yield (*words[:-1], joined[1])


def _is_distinctive(words: Words) -> bool:
    text = "".join(words)
    if text.isdigit():
        return len(text) >= _DISTINCTIVE_NUMBER or (len(words) > 1 and len(text) > _DISTINCTIVE)
    return len(text) >= _DISTINCTIVE


def _is_part_of_a_number(id_: str, file: Path) -> bool:
    if not id_.isdigit() or id_ in file.parts:
        return False
    name = bare_name(file)
    return words_of(name)[:1] == (id_,) and bool(_LONGER_NUMBER.match(name))


def _id_by_rule(group_by: str, file: Path) -> str:
    try:
        return case_of_file(group_by, file) or bare_name(file)
    except NoIdError:
        return ""


def _near_misses(ids: set[str], files: Sequence[Path]) -> dict[Path, str]:
    """Pair files and ids, both left over, that differ only in leading zeros or in separators."""
    by_loose_key = {_loose_key(words_of(id_)): id_ for id_ in sorted(ids)}
    doubts = {}
    for file in files:
        for words in map(words_of, _names(file)):
            for end in range(1, len(words) + 1):
                if id_ := by_loose_key.get(_loose_key(words[:end])):
                    doubts[file] = f"nearly matches {id_!r}, but for zeros or separators"
    return doubts


def _loose_key(words: Words) -> Words:
    """Return the runs of letters and of digits, the latter without their leading zeros."""
    runs = re.findall(r"\d+|[^\d ]+", " ".join(words))
    return tuple(run.lstrip("0") for run in runs)
