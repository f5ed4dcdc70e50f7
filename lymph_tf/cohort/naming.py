"""Case ids for files that no sheet names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lymph_tf.cohort.spelling import fold_text
from lymph_tf.errors import InputError
from lymph_tf.slides.readers.formats import bare_name
from lymph_tf.slides.source import Source
from lymph_tf.store.paths import as_text

GROUP_BY_CHOICES = (
    "file (each file is a patient), folder (each subfolder is one), prefix (a name up to its first "
    r"underscore or space is one), or a regular expression for the id, such as 'S\d+-\d+'"
)
_PREFIX = r"^[^_ ]+"


def case_of_file(group_by: str, relative: Path) -> str:
    """Return the case that `--group-by` gives a file, from its path inside the user's folder.

    The id is empty where the file is a case of its own. It is an error if the rule does not fit.
    """
    word = group_by.strip().lower()
    if word == "file":
        return ""
    if word == "folder":
        return as_text(relative.parts[0]) if len(relative.parts) > 1 else ""
    try:
        found = re.search(_PREFIX if word == "prefix" else group_by, as_text(bare_name(relative)))
    except re.error as error:
        raise InputError(f"--group-by {group_by}: {error}. Give {GROUP_BY_CHOICES}.") from error
    case_id = found and found[1 if found.re.groups else 0]
    if not case_id:
        raise NoIdError(
            f"{relative}: --group-by {group_by} finds no id in this name. Give {GROUP_BY_CHOICES}."
        )
    return case_id


class NoIdError(InputError):
    """A file's name holds no id of the form that the user gave."""


def name_sources(sources: Sequence[Source], taken: Iterable[str]) -> dict[Source, str]:
    """Name each source after its file, with as little of its path as tells it apart.

    No name is one of those `taken`, and none is an absolute path, since reports get shared.
    """
    uses = Counter({fold_text(name) for name in taken})
    names: dict[Source, str] = {}
    waiting = list(dict.fromkeys(sources))
    detail = 0
    while waiting:
        tried = {source: _name(source, detail) for source in waiting}
        uses.update(fold_text(name) for name in tried.values())
        # Folders cannot tell apart the files of one folder, such as a.svs and A.svs.
        neighbours = Counter((s.path.parent, fold_text(name)) for s, name in tried.items())
        numbers: Counter[str] = Counter()
        waiting = []
        for source, name in tried.items():
            key = fold_text(name)
            is_hopeless = detail > 0 and neighbours[source.path.parent, key] > 1
            if uses[key] == 1:
                names[source] = name
            elif is_hopeless or detail >= len(source.path.parts) - 1:
                numbers[key] += 1
                names[source] = _numbered(name, numbers[key], uses)
            else:
                waiting.append(source)
        detail += 1
    return names


def _name(source: Source, detail: int) -> str:
    """Return a source's bare name, or the last `detail` parts of its path."""
    name = "/".join(source.path.parts[1:][-detail:]) if detail else bare_name(source.path)
    if source.region:
        return f"{as_text(name)} {source.region}"
    return as_text(name)


def _numbered(name: str, number: int, uses: Counter[str]) -> str:
    while uses[fold_text(f"{name} ({number})")]:
        number += 1
    uses[fold_text(f"{name} ({number})")] += 1
    return f"{name} ({number})"
