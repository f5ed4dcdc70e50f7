"""File names made from users' text, which can never steer a path."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lymph_tf.store.cache import key_of
from lymph_tf.store.paths import as_text


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "_", text).lstrip(".-")[:100] or "_"


def case_file_name(case_id: str) -> str:
    """Depends on the id alone, so separate commands agree on it."""
    return f"{_plain(case_id)[:40]}-{key_of(case_id)[:8]}"


def unique_file_names(texts: Sequence[str]) -> list[str]:
    """The texts themselves where safe; those that would clash get their position appended."""
    names = [_plain(text) for text in texts]
    uses = Counter(name.lower() for name in names)
    return [
        name if uses[name.lower()] == 1 else f"{name}~{number}"
        for number, name in enumerate(names, 1)
    ]


def distinct_titles(paths: Iterable[Path]) -> dict[Path, str]:
    """Name each file for readers, with as many of its folders as tell it from the others."""
    titles: dict[Path, str] = {}
    waiting, depth = set(paths), 1
    while waiting:
        tails = {path: path.parts[-depth:] for path in waiting}
        uses = Counter(tails.values())
        for path, tail in tails.items():
            if uses[tail] == 1:
                titles[path] = as_text(Path(*tail).as_posix()).lstrip("/")
        waiting, depth = waiting - set(titles), depth + 1
    return titles
