"""Arrow arrays made from their buffers.

`pyarrow.array` and `pyarrow.scalar` import pandas, which takes longer than predicting on a patch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lymph_tf.arrays import Array
from lymph_tf.store.paths import as_text


def numbers(values: Array) -> Any:
    """Convert a row of numbers or of booleans."""
    data = np.ascontiguousarray(values)
    if values.dtype == bool:
        data = np.packbits(values, bitorder="little")
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def blobs(values: Sequence[bytes]) -> Any:
    buffers = [None, _offsets(values), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def texts(values: Sequence[str]) -> Any:
    return blobs([as_text(value).encode() for value in values]).view(pa.string())


def hash_lists(values: Sequence[Sequence[int]]) -> Any:
    """Convert lists of unsigned 64-bit numbers."""
    joined = numbers(np.array([number for own in values for number in own], np.uint64))
    kind = pa.list_(pa.uint64())
    return pa.Array.from_buffers(kind, len(values), [None, _offsets(values)], children=[joined])


def _offsets(values: Sequence[Sequence[int]]) -> Any:
    return pa.py_buffer(np.cumsum([0, *map(len, values)], dtype=np.int32))
