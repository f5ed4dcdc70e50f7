"""Paths as users give them."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    """Expand `~` and `..` without following links, so that messages show what the user typed."""
    return Path(os.path.abspath(os.path.expanduser(path)))
