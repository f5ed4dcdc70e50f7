"""Tells one row's trouble, which fails that row, from trouble that every row would meet."""

import errno
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lymph_tf.errors import InputError, SlideError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Readers turn these into a slide's own error, so what is left is about a folder that we write in.
_CANNOT_WRITE = (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST)
_IN_CACHE = re.compile(r"lymph-tf-[a-z]+[/\\](\.part-|[0-9a-f]{32})")
_IN_STAGING = re.compile(r"\.lymph-tf[/\\][\w-]+\.staging")
_FOLDERS = re.compile(r"""(?<![\w.])(?:[A-Za-z]:)?[/\\][^'"\n]*[/\\]""")
_MOST_QUOTED = 200  # characters of a library's message


@contextmanager
def one_row() -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into that row's `SlideError`."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except MemoryError as error:
        raise SlideError(
            "it needs more memory than is free. Crop it, or use --workers 1"
        ) from error
    except Exception as error:
        if _is_full(error):
            raise OSError(errno.ENOSPC, str(error)) from error
        if isinstance(error, OSError) and _is_our_folders_fault(error):
            raise
        raise SlideError(
            f"it could not be processed ({_cause(error)}). Export or copy it again; if other "
            "programs open it, please report this"
        ) from error


def explain_os_error(error: OSError) -> str:
    """Say what stopped a whole command, and what to do about it."""
    place = error.filename or "the output or cache folder"
    cause = os.strerror(error.errno) if error.errno else str(error)
    if error.errno in _NO_ROOM:
        remedy = "Free some space, or choose another folder with -o or --cache"
    elif error.errno == errno.ENOENT and _IN_CACHE.search(str(error)):
        return (
            f"{error.filename or 'A cached file'}: {cause}. The cache was deleted, or a part of "
            "it. Repeat the command; if this recurs, first run `lymph-tf cache --clear`."
        )
    elif error.errno == errno.ENOENT:
        remedy = "It was moved or deleted, or its drive is disconnected. Put it back"
    elif error.errno in _CANNOT_WRITE:
        remedy = "Choose a writable folder with -o or --cache"
    else:
        remedy = "Check that its drive is connected and writable"
    return f"{place}: {cause}. {remedy}, and repeat the command. Finished work is kept."


def _is_full(error: Exception) -> bool:
    """Whether a library has met a full disk, and raised an error of its own for it."""
    return not isinstance(error, OSError) and os.strerror(errno.ENOSPC) in str(error)


def _is_our_folders_fault(error: OSError) -> bool:
    if error.errno in _NO_ROOM + _CANNOT_WRITE or os.strerror(errno.ENOSPC) in str(error):
        return True
    return bool(_IN_CACHE.search(str(error)) or _IN_STAGING.search(str(error)))


def _cause(error: Exception) -> str:
    """Describe an error for a report, which gets shared, and so without any folder's name."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    text = " ".join(_FOLDERS.sub("", str(error)).split())[:_MOST_QUOTED]
    return f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}: {text}"
