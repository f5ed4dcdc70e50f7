"""A compiled graph, fed from a stream of tiles."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache

import cv2
import numpy as np
import openvino as ov

from lymph_tf.arrays import Array

TOLERANCE = 1e-4  # above float32's rounding in a deep network, and far below any real error


@cache
def core() -> ov.Core:
    """Return this process's OpenVINO runtime."""
    return ov.Core()


def disagreement(ours: Array, reference: Array) -> float:
    """The largest difference: absolute for values up to 1, and relative to larger ones."""
    return float(np.abs(ours - reference).max() / max(1.0, np.abs(reference).max()))


def probe_tiles(size: int, count: int) -> Array:
    """Blotchy tiles, for checking that two forms of a network agree."""
    coarse = np.random.default_rng(0).integers(60, 240, (count, size // 6, size // 6, 3), np.uint8)
    return np.stack([cv2.resize(tile, (size, size)) for tile in coarse])


class Graph:
    """A compiled network. Each stream has one thread, so the cores never change a result."""

    def __init__(self, model: ov.Model, streams: int = 1) -> None:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # some CPUs default to less
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams,
            "ENABLE_CPU_PINNING": False,  # several processes would pin themselves to one core
        }
        self._compiled = core().compile_model(model, "CPU", settings)
        self._streams = streams
        batch = model.input().partial_shape[0]
        self._batch = batch.get_length() if batch.is_static else 1
        self._columns = model.input().partial_shape[1].get_length()

    def __call__(self, rows: Array) -> Array:
        """Run a head on all rows at once, ignoring any early features that follow its own."""
        return np.asarray(self._compiled(np.ascontiguousarray(rows[:, : self._columns]))[0])

    def stream(self, tiles: Iterable[Array]) -> Iterator[Array]:
        """Run an encoder, and yield its rows a few at a time, in the order of the tiles."""
        running: deque[tuple[ov.InferRequest, int]] = deque()

        def oldest() -> Array:
            request, count = running.popleft()
            request.wait()
            return np.array(request.get_output_tensor().data[:count])

        remaining = iter(tiles)
        requests = [self._compiled.create_infer_request() for _ in range(2 * self._streams)]
        try:
            for request in itertools.cycle(requests):
                if not (batch := list(itertools.islice(remaining, self._batch))):
                    break
                if len(running) == len(requests):
                    yield oldest()
                request.get_input_tensor().data[: len(batch)] = batch
                request.start_async()
                running.append((request, len(batch)))
            while running:
                yield oldest()
        finally:
            for request, _ in running:
                request.wait()
