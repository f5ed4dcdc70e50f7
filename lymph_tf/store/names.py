"""File names made from users' text, which can never steer a path."""

import re
from collections import Counter
from collections.abc import Sequence

from lymph_tf.store.cache import key_of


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
