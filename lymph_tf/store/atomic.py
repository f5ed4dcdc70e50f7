"""Write beside the target, then rename, so that nothing is ever seen half-written."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _beside(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    return target.with_name(f".part-{uuid.uuid4().hex[:12]}-{target.name}")


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """Yields a path that replaces `target` when the block succeeds."""
    partial = _beside(target)
    try:
        yield partial
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Yields a folder that becomes `target`, unless another process got there first."""
    partial = _beside(target)
    partial.mkdir()
    try:
        yield partial
        try:
            partial.rename(target)
        except OSError:
            if not target.is_dir():
                raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
