"""Chooses between a graph and its rewrite, once for each network and machine."""

import math
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.runtime.graph import TOLERANCE, Graph, core, disagreement, probe_tiles
from lymph_tf.runtime.rewrite import BATCH, rewritten
from lymph_tf.store import keys
from lymph_tf.store.atomic import writing

_LEAST_GAIN = 1.03  # a smaller one is within the noise of the trial
_TRIALS = 3


def open_graph(path: Path, streams: int, memos: Path | None) -> Graph:
    """Compile an exported encoder, in its rewritten form if that agrees and is faster here.

    The choice is remembered in the folder `memos`. Without one, the graph is used as it is.
    """
    model = core().read_model(path)
    if memos is None:
        return Graph(model, streams)
    machine = (
        core().get_property("CPU", "FULL_DEVICE_NAME"),
        core().get_versions("CPU")["CPU"].build_number,
    )
    memo = memos / keys.machine(*machine)
    choice = memo.read_text() if memo.exists() else None
    if choice == "plain":
        return Graph(model, streams)
    candidate = rewritten(model)
    if candidate is None:
        return Graph(model, streams)
    fast = Graph(candidate, streams)
    if choice == "rewritten":
        return fast
    plain = Graph(model, streams)
    better = _is_better(fast, plain, probe_tiles(model.input().shape[1], 2 * BATCH * streams))
    with suppress(OSError), writing(memo) as partial:  # a read-only home only costs another trial
        partial.write_text("rewritten" if better else "plain")
    return fast if better else plain


def _is_better(fast: Graph, plain: Graph, tiles: Array) -> bool:
    before = after = math.inf
    for _ in range(_TRIALS):
        seconds, expected = _timed(plain, tiles)
        before = min(before, seconds)
        seconds, found = _timed(fast, tiles)
        after = min(after, seconds)
    # The export has already used some of the tolerance.
    return disagreement(found, expected) <= TOLERANCE / 4 and before > _LEAST_GAIN * after


def _timed(graph: Graph, tiles: Array) -> tuple[float, Array]:
    start = time.process_time()  # unlike the clock, it ignores other processes
    features = np.concatenate(list(graph.stream(tiles)))
    return time.process_time() - start, features
