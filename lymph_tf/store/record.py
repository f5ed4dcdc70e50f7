"""What a command wrote into an output folder, and whether those files are still as it left them."""

import json
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import xxhash

from lymph_tf.errors import InputError
from lymph_tf.store.atomic import writing
from lymph_tf.store.cache import hash_file

MARKER = ".lymph-tf"
# Later commands fill the slots of a page, between markers, and that is no change by the user.
_SLOT = re.compile(rb"<!--([\w ]+)-->.*?<!--/\1-->", re.DOTALL)
_EDITABLE = {".csv", ".json", ".geojson", ".yaml", ".html", ".parquet"}


@dataclass(frozen=True)
class Record:
    """One command's entry in the folder's hidden `MARKER` folder."""

    files: list[str] = field(default_factory=list)  # from the output folder
    key: str = ""  # of the finished work; empty while files are being moved in
    retry_key: str = ""  # if slides failed: work with this key may replace it unasked
    # Each file's hash, and its successor's while that is being moved in. 0.1.0 kept none.
    digests: dict[str, list[str]] = field(default_factory=dict)
    contents: dict[str, Any] = field(default_factory=dict)  # whatever the command wants to recall
    written_ns: int = 0

    @staticmethod
    def path(folder: Path, slot: str) -> Path:
        return folder / MARKER / f"{slot}.json"

    @classmethod
    def read(cls, folder: Path, slot: str) -> "Record":
        """Return a command's record, which is empty if the command has not written here."""
        path = cls.path(folder, slot)
        if not path.exists():
            return cls()
        try:
            stored = json.loads(path.read_bytes(), object_hook=_decode)
            stored["files"] = [name for name in stored["files"] if _stays_inside(name)]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: is damaged ({error}). Give another -o.") from error
        stored["written_ns"] = path.stat().st_mtime_ns
        return cls(**{own.name: stored[own.name] for own in fields(cls) if own.name in stored})

    def write(self, folder: Path, slot: str) -> None:
        stored = {name: value for name, value in vars(self).items() if name != "written_ns"}
        with writing(self.path(folder, slot)) as partial:
            partial.write_text(json.dumps(stored, default=_encode))

    def is_intact(self, folder: Path, name: str) -> bool:
        """Whether a file is there, and surely as the command wrote it."""
        path = folder / name
        if path.is_symlink() or not path.is_file():
            return False
        if name in self.digests:
            return digest_of(path) in self.digests[name]
        # Copying a folder resets its times, so they vouch only for what nobody edits by hand.
        return path.suffix not in _EDITABLE and path.stat().st_mtime_ns <= self.written_ns


def digest_of(path: Path) -> str:
    """Hash an output file, apart from the slots of a page."""
    if path.suffix == ".html":
        return xxhash.xxh3_128_hexdigest(_SLOT.sub(b"", path.read_bytes()))
    return hash_file(path)


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _encode(value: Any) -> Any:
    if isinstance(value, Path):
        return {"$path": str(value)}
    if isinstance(value, frozenset):
        return {"$set": sorted(value)}
    return value.tolist()  # a NumPy number or array


def _decode(stored: dict[str, Any]) -> Any:
    if stored.keys() == {"$path"}:
        return Path(stored["$path"])
    if stored.keys() == {"$set"}:
        return frozenset(stored["$set"])
    return stored
