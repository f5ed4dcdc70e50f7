"""Hamamatsu's VMS and VMU: a text file that lists the pictures of one slide, and its label."""

import os
from functools import lru_cache
from pathlib import Path, PureWindowsPath

SUFFIXES = (".vms", ".vmu")
_PART_KEYS = ("imagefile", "mapfile", "macroimage", "optimisationfile")
_MOST_BYTES = 2**20  # a real one has a few hundred


def listed_parts(index: Path) -> list[Path]:
    """List the files that a VMS or VMU file names, whether or not they exist."""
    try:
        with index.open("rb") as file:
            text = os.fsdecode(file.read(_MOST_BYTES))
    except OSError:
        return []
    entries = (line.partition("=") for line in text.replace("\0", "").splitlines())
    names = {
        PureWindowsPath(value.strip()).name
        for key, _, value in entries
        if key.strip().lower().startswith(_PART_KEYS)
    }
    return [index.parent / name for name in sorted(names - {""})]


def index_of(path: Path) -> Path | None:
    """Find the VMS or VMU file beside a picture that names it as one of its parts."""
    try:
        return _indexes(path.parent, path.parent.stat().st_mtime_ns).get(path.name.lower())
    except OSError:
        return None


@lru_cache(maxsize=64)  # a folder of patches asks once for each of thousands
def _indexes(folder: Path, changed: int) -> dict[str, Path]:
    names = sorted(name for name in os.listdir(folder) if name.lower().endswith(SUFFIXES))
    return {
        part.name.lower(): folder / name for name in names for part in listed_parts(folder / name)
    }
