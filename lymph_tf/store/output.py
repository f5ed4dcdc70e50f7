"""An output folder that knows which files are ours, and never loses one that the user changed."""

import logging
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lymph_tf.errors import InputError, refuse
from lymph_tf.store.paths import require_room_for_folder
from lymph_tf.store.record import Record, digest_of

KEPT = "kept"
_MOST_NAMED = 5  # files in one message
log = logging.getLogger("lymph_tf")


class Output:
    """One command's share of a folder: the files and subfolders in `names`.

    Each command has a `slot` of its own, so that even `overwrite` spares another's results.
    A file that no command recorded, such as the database of reviews, is never touched.
    """

    def __init__(
        self, folder: str | os.PathLike[str], slot: str, names: Sequence[str], overwrite: bool
    ) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.overwrite = overwrite
        self._slot = slot
        self._record_path = Record.path(self.folder, slot)
        require_room_for_folder(self.folder, "-o")
        if not self._record_path.exists():
            self._refuse_foreign(name for name in names if _occupied(self.folder / name))

    def record(self) -> Record:
        """Read what this command has written here."""
        return Record.read(self.folder, self._slot)

    def finished(self, key: str, retry_key: str = "") -> bool:
        """Whether this very work is already here. Other finished work is an error.

        A batch in which slides failed may be run again, mended, under the same `retry_key`.
        """
        record = self.record()
        if not record.key:
            return False
        if record.key == key:
            return self.is_whole(record, record.files) and not record.retry_key
        if self.overwrite or (retry_key and retry_key == record.retry_key):
            return False
        raise self.occupied("from other inputs or settings")

    def is_whole(self, record: Record, names: Iterable[str]) -> bool:
        """Whether these files are there. Whoever asks to overwrite also wants edits undone."""
        if self.overwrite:
            return all(record.is_intact(self.folder, name) for name in names)
        return all((self.folder / name).exists() for name in names)

    def occupied(self, why: str, remedy: str = "Give another -o") -> InputError:
        """Return the error for finished results that only `overwrite` may replace."""
        return InputError(
            f"{self.folder}: holds finished results {why}. "
            f"{remedy}, or add --overwrite to replace them all."
        )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Yield a private folder to write in; `publish` moves its files into place."""
        self._record_path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._record_path.with_suffix(".lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.folder}: another lymph-tf is writing here. Wait, or give another -o."
            ) from None
        staged = self._record_path.with_suffix(".staging")
        try:
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir()
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)
            lock.release()

    def publish(
        self,
        staged: Path,
        key: str,
        retry_key: str = "",
        *,
        retain: Collection[str] = (),
        contents: Mapping[str, Any] | None = None,
    ) -> None:
        """Replace this command's files with the staged ones, apart from those to `retain`.

        `contents` is stored in the record, for the next command to build on.
        """
        before = self.record()
        new = {name: [digest_of(staged / name)] for name in files_under(staged)}
        old = set(before.files)
        self._refuse_foreign(n for n in new if n not in old and os.path.lexists(self.folder / n))
        # Where we would write just what we wrote before, the user's edits can stay in place.
        same = {name for name in new if self._repeats(before, name, new[name])}
        outgoing = old - same - (set(retain) - new.keys())
        self._keep_changed(before, outgoing)

        either = {name: before.digests.get(name, []) + new.get(name, []) for name in old | {*new}}
        replace(before, files=sorted(either), key="", digests=either).write(self.folder, self._slot)
        self._remove(outgoing)
        # Tables at the top arrive last, so whoever sees them can rely on the rest.
        for name in sorted(new.keys() - same, key=lambda name: "/" not in name):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(staged / name, self.folder / name)
        digests = {name: either[name] for name in old - outgoing} | new
        after = Record(sorted(digests), key, retry_key, digests, dict(contents or {}))
        after.write(self.folder, self._slot)

    def discard(self) -> None:
        """Remove this command's results."""
        record = self.record()
        self._keep_changed(record, record.files)
        self._remove(record.files)
        self._record_path.unlink(missing_ok=True)

    def _repeats(self, before: Record, name: str, digests: list[str]) -> bool:
        is_page = name.endswith(".html")  # its slots may hold what is no longer true
        if self.overwrite or is_page or before.digests.get(name) != digests:
            return False
        return (self.folder / name).is_file()

    def _keep_changed(self, record: Record, names: Iterable[str]) -> None:
        """Move the files that the user may have changed to a dated folder, and say so."""
        changed = sorted(
            name
            for name in names
            if os.path.lexists(self.folder / name) and not record.is_intact(self.folder, name)
        )
        if not changed:
            return
        kept = self._new_kept_folder()
        for name in changed:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            os.rename(self.folder / name, kept / name)
        if not record.digests:
            log.warning("The earlier version's results, with any changes of yours, are in %s", kept)
            return
        for name in changed[:_MOST_NAMED]:
            log.warning("You had changed %s, so your copy is kept as %s", name, kept / name)
        if len(changed) > _MOST_NAMED:
            log.warning("%d more changed files are kept in %s", len(changed) - _MOST_NAMED, kept)

    def _new_kept_folder(self) -> Path:
        folders = (self.folder / KEPT / f"{time.strftime('%Y-%m-%d')}-{n}" for n in count(1))
        return next(folder for folder in folders if not os.path.lexists(folder))

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.folder / name).parent.rmdir()

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        refuse(
            f"{self.folder / name}: exists, and this command did not write it. "
            "Move it, or give another -o."
            for name in names
        )


def files_under(folder: Path) -> list[str]:
    """List a folder's files by their paths from it."""
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)
