"""Write beside the target, then rename, so that nothing is ever seen half-written."""

import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_PARTIAL = ".part-"
_LOCK = ".lock"
_ABANDONED_SECONDS = 3600  # single files are written in moments, so they need no lock


def _partial_beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:12]}-{target.name}")


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """Yield a path that replaces `target` when the block succeeds."""
    partial = _partial_beside(target)
    try:
        yield partial
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yield a folder that becomes `target`, unless another process got there first."""
    partial = _partial_beside(target)
    with _owning(partial):
        partial.mkdir()
        yield partial
        try:
            partial.rename(target)
        except OSError:
            if not target.is_dir():
                raise


@contextmanager
def _owning(partial: Path) -> Iterator[None]:
    """Hold a partial folder's lock, which ends with its process, and remove both afterwards."""
    lock = Path(f"{partial}{_LOCK}")
    held = FileLock(lock, timeout=0)
    held.acquire()
    try:
        yield
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        held.release()
        lock.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Delete what killed processes left half-written in `folder`, and spare live ones' work."""
    names = os.listdir(folder) if folder.is_dir() else []
    for path in (folder / name for name in names if name.startswith(_PARTIAL)):
        with suppress(Timeout, OSError):
            if path.is_dir():
                with _owning(path):
                    pass
            elif _is_abandoned_file(path):
                path.unlink()


def _is_abandoned_file(path: Path) -> bool:
    guards_a_folder = path.name.endswith(_LOCK) and path.with_suffix("").is_dir()
    return not guards_a_folder and time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
