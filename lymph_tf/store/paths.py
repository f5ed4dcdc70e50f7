"""Paths as users give them."""

import os
from pathlib import Path

from lymph_tf.errors import InputError

PathLike = str | os.PathLike[str]


def absolute(path: PathLike) -> Path:
    """Expand `~` and `..` without following links, so that messages show what the user typed."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def as_text(name: PathLike) -> str:
    """Return a file's name as text that any table or page can hold.

    Bytes that are not UTF-8, as in a Latin-1 name, are spelled out, so two names stay two.
    """
    return os.fspath(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def require_room_for_folder(folder: Path, option: str) -> None:
    """Refuse a folder that cannot be made, because a file or a dead link stands in its way."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.exists(nearest):
        raise InputError(
            f"{nearest}: is a link to {os.readlink(nearest)}, which is not there. Connect that "
            f"drive or mend the link, or give another {option}."
        )
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file. Give {option} a folder.")
