"""Shows or clears the cache."""

import os
from typing import NamedTuple

from lymph_tf.store.cache import Cache


class Stage(NamedTuple):
    folder: str
    entries: int
    bytes: int


def cache(*, clear: bool = False, cache: str | os.PathLike[str] | None = None) -> list[Stage]:
    """Return what the cache holds, or held before it was cleared. No run or model depends on it.

    Args:
        clear: Delete all of it.
        cache: The cache's folder, if it is not the user's own.
    """
    store = Cache.at(cache)
    stages = [Stage(str(store.stage(name)), entries, size) for name, entries, size in store.sizes()]
    if clear:
        store.clear()
    return stages
