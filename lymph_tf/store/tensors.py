"""Reads PyTorch checkpoints without PyTorch: safetensors, and `pytorch_model.bin`."""

import pickle
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from safetensors import SafetensorError, safe_open

from lymph_tf.arrays import Array
from lymph_tf.errors import InputError
from lymph_tf.settings.vit import TensorShapes

_STORAGE_TYPES = {
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "BoolStorage": "bool",
}
_MOST_INDEX_BYTES = 2**24  # the list of tensors in a network of 1e9 weights takes 0.1 MB


class Tensors(Protocol):
    """A checkpoint's tensors. Their values are read one at a time, as they are asked for."""

    @property
    def shapes(self) -> TensorShapes: ...

    def read(self, name: str) -> Array:
        """Read one tensor as float32."""


def open_tensors(path: Path) -> Tensors:
    """Read the list of a checkpoint's tensors. No code in the file is run."""
    try:
        if path.suffix.lower() == ".safetensors":
            return _Safetensors(path)
        return _TorchArchive(path)
    except (
        *(SafetensorError, zipfile.BadZipFile, pickle.UnpicklingError, EOFError),
        *(ValueError, TypeError, AttributeError, LookupError),  # from a damaged pickle
    ) as error:
        raise InputError(
            f"{path}: cannot be read as a checkpoint ({error}). Download it again, or save the "
            "model's state_dict as safetensors."
        ) from error


def _know_bfloat16() -> None:
    import ml_dtypes  # noqa: F401  (gives NumPy the type of that name)


class _Safetensors:
    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "numpy") as file:
            names = file.keys()
            self.shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}

    def read(self, name: str) -> Array:
        _know_bfloat16()
        with safe_open(self._path, "numpy") as file:
            return np.asarray(file.get_tensor(name), np.float32)


class _Storage(NamedTuple):
    """One file of numbers in the archive."""

    key: str
    dtype: str


@dataclass(frozen=True)
class _View:
    """A tensor, as a part of a storage. Its offset and strides count numbers, not bytes."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _view(storage: _Storage, offset: int, shape: Any, strides: Any, *_: Any) -> _View:
    return _View(storage, offset, tuple(shape), tuple(strides))


class _IndexReader(pickle.Unpickler):
    """Knows the few names that a table of tensors needs, and imports nothing."""

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return partial(_view)  # a fresh object, since a pickle can alter what it is given
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch", _ if name in _STORAGE_TYPES:
                return _STORAGE_TYPES[name]
        raise pickle.UnpicklingError(f"it would run {module}.{name}, and only tensors are read")

    def persistent_load(self, reference: Any) -> _Storage:
        _, dtype, key, *_ = reference
        return _Storage(key, dtype)


class _TorchArchive:
    """What `torch.save` has written since PyTorch 1.6: a zip of a pickled index and raw numbers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with zipfile.ZipFile(path) as archive:
            self._root = archive.namelist()[0].partition("/")[0]
            index = archive.getinfo(f"{self._root}/data.pkl")
            if index.file_size > _MOST_INDEX_BYTES:
                raise ValueError("its list of tensors is over 16 MB")
            with archive.open(index) as file:
                self._views: dict[str, _View] = dict(_IndexReader(file).load())
            for name, view in self._views.items():
                if not isinstance(view, _View):
                    raise ValueError(f"its entry {name!r} is not a tensor")
                archive.getinfo(self._member(view))
        self.shapes = {str(name): view.shape for name, view in self._views.items()}

    def _member(self, view: _View) -> str:
        return f"{self._root}/data/{view.storage.key}"

    def read(self, name: str) -> Array:
        _know_bfloat16()
        view = self._views[name]
        dtype = np.dtype(view.storage.dtype)
        strides = [stride * dtype.itemsize for stride in view.strides]
        try:
            with zipfile.ZipFile(self._path) as archive:
                numbers = archive.read(self._member(view))
            # NumPy refuses a view that reaches outside its buffer.
            tensor = np.ndarray(view.shape, dtype, numbers, view.offset * dtype.itemsize, strides)
        except (zipfile.BadZipFile, ValueError, TypeError) as error:
            raise InputError(
                f"{self._path}: {name} is damaged ({error}). Download the file again."
            ) from error
        return tensor.astype(np.float32)
