"""An output folder that knows which files are ours, and whether a command finished in it."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lymph_tf.errors import InputError, refuse
from lymph_tf.store.atomic import writing

MARKER = ".lymph-tf"


class Output:
    """One command's share of a folder: the files and subfolders in `names`.

    Each command has a `slot` of its own, so that even `overwrite` spares another's results.
    """

    def __init__(
        self, folder: str | os.PathLike[str], slot: str, names: Sequence[str], overwrite: bool
    ) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._overwrite = overwrite
        self._record = self.folder / MARKER / f"{slot}.json"
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder}: is a file. Give -o a folder.")
        if not self._record.exists():
            self._refuse_foreign([name for name in names if _occupied(self.folder / name)])

    def finished(self, key: str, retry_key: str = "") -> bool:
        """Whether this very work is already here. Other finished work is an error.

        A batch in which slides failed may be run again, mended, under the same `retry_key`.
        """
        record = self._read()
        if not record.get("key"):
            return False
        if record["key"] == key:
            whole = all((self.folder / name).exists() for name in record["files"])
            return whole and not record["retry_key"]
        if self._overwrite or (retry_key and retry_key == record["retry_key"]):
            return False
        raise InputError(
            f"{self.folder}: holds finished results from other inputs or settings. "
            "Give another -o, or add --overwrite to replace them."
        )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A private folder to write in; `publish` moves its files into place."""
        self._record.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._record.with_suffix(".lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.folder}: another lymph-tf is writing here. Wait, or give another -o."
            ) from None
        staged = self._record.with_suffix(".staging")
        try:
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir()
            yield staged
        finally:
            shutil.rmtree(staged, ignore_errors=True)
            lock.release()

    def publish(self, staged: Path, key: str, retry_key: str = "") -> None:
        new = sorted(p.relative_to(staged).as_posix() for p in staged.rglob("*") if p.is_file())
        old = {name for name in self._read().get("files", ()) if _stays_inside(name)}
        self._refuse_foreign([n for n in new if n not in old and os.path.lexists(self.folder / n)])
        self._write({"files": sorted(old.union(new))})
        self._remove(old)
        # Tables at the top arrive last, so whoever sees them can rely on the rest.
        for name in sorted(new, key=lambda name: "/" not in name):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(staged / name, self.folder / name)
        self._write({"files": new, "key": key, "retry_key": retry_key})

    def discard(self) -> None:
        self._remove({name for name in self._read().get("files", ()) if _stays_inside(name)})
        self._record.unlink(missing_ok=True)

    def _remove(self, names: set[str]) -> None:
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.folder / name).parent.rmdir()

    def _refuse_foreign(self, names: Sequence[str]) -> None:
        refuse(
            f"{self.folder / name}: exists, and this command did not write it. "
            "Move it, or give another -o."
            for name in names
        )

    def _read(self) -> dict[str, Any]:
        return json.loads(self._record.read_text()) if self._record.exists() else {}

    def _write(self, record: dict[str, Any]) -> None:
        with writing(self._record) as partial:
            partial.write_text(json.dumps(record))


def _occupied(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
