"""A few numbers by which a feature file is known again, however it was saved.

Each tile's features are rounded to float16 and hashed, and the smallest hashes are kept. Two files
of the same tiles keep the same ones, in any order, layout or precision from float16 up.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_HASHES = 32  # enough to tell a shared quarter of the tiles from a shared blank one
# This many features, evenly spaced, tell tiles apart. Rounding all of them would take longer
# than reading them.
_COLUMNS = 64
_MULTIPLIERS = np.random.PCG64(0).random_raw(_COLUMNS) | np.uint64(1)


def sketch_features(chunks: Iterable[NDArray[np.float32]]) -> list[int]:
    """Sketch a file from its rows of features. Rows of zeros are no one's own, and are skipped."""
    sketch = np.zeros(0, np.uint64)
    for chunk in chunks:
        width = chunk.shape[1]
        columns = np.linspace(0, width - 1, min(width, _COLUMNS)).astype(int)
        with np.errstate(over="ignore"):
            rounded = chunk[:, columns].astype(np.float16)
        bits = rounded[rounded.any(axis=1)].view(np.uint16).astype(np.uint64)
        sketch = np.union1d(sketch, bits @ _MULTIPLIERS[: len(columns)])[:_HASHES]
    return list(sketch.tolist())
