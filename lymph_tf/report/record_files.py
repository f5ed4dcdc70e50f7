"""A dataclass and its arrays in one file. Reading one runs no code from it."""

import json
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError

WORKBENCH = "workbench"  # the folder of these files. They name paths, so report/ is no place
_FACTS = "facts"
_DAMAGE = (OSError, ValueError, KeyError, zipfile.BadZipFile)
_Record = TypeVar("_Record")
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(record: Any) -> str:
    """Write a dataclass as ASCII, which holds even a file name that is not UTF-8."""
    return json.dumps(asdict(record), default=os.fspath)


def from_json(kind: type[_Record], text: str | bytes) -> _Record:
    record: _Record = _adapter(kind).validate_python(json.loads(text))
    return record


def save_record(path: Path, record: Any, arrays: Mapping[str, Array]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    members: dict[str, Any] = {_FACTS: np.frombuffer(to_json(record).encode(), np.uint8), **arrays}
    np.savez(path, **members)


def load_record(path: Path, kind: type[_Record]) -> _Record:
    return from_json(kind, load_arrays(path, _FACTS)[_FACTS].tobytes())


def load_arrays(path: Path, prefix: str = "") -> dict[str, Array]:
    """Read the arrays whose names start with `prefix`."""
    try:
        with np.load(path) as file:
            return {name: file[name] for name in file.files if name.startswith(prefix)}
    except _DAMAGE as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Delete it, and repeat the command that wrote "
            "this folder."
        ) from error
