"""Chooses between a graph and its rewrite, once for each network and machine."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from lymph_tf.arrays import Array
from lymph_tf.runtime.graph import TOLERANCE, Graph, core, disagreement, probe_tiles
from lymph_tf.runtime.rewrite import BATCH, rewritten
from lymph_tf.store.atomic import writing
from lymph_tf.store.cache import key_of

_VERSION = 1
_LEAST_GAIN = 1.03


def open_graph(path: Path, streams: int, memos: Path | None) -> Graph:
    """With `memos`, a folder for verdicts, the rewrite serves if it agrees and is faster here."""
    model = core().read_model(path)
    if memos is None:
        return Graph(model, streams)
    machine = (
        core().get_property("CPU", "FULL_DEVICE_NAME"),
        core().get_versions("CPU")["CPU"].build_number,
    )
    memo = memos / key_of(_VERSION, machine)
    verdict = memo.read_text() if memo.exists() else ""
    if verdict == "plain" or not (candidate := rewritten(model)):
        return Graph(model, streams)
    fast = Graph(candidate, streams)
    if verdict:
        return fast
    plain, tiles = Graph(model, streams), probe_tiles(model.input().shape[1], 2 * BATCH * streams)
    trials = [_timed(graph, tiles) for _ in range(3) for graph in (plain, fast)]
    before, after = (min(seconds for seconds, _ in trials[start::2]) for start in (0, 1))
    better = (
        disagreement(trials[1][1], trials[0][1]) <= TOLERANCE / 4 and before > _LEAST_GAIN * after
    )
    with suppress(OSError), writing(memo) as partial:  # a read-only home only costs another trial
        partial.write_text("rewritten" if better else "plain")
    return fast if better else plain


def _timed(graph: Graph, tiles: Array) -> tuple[float, Array]:
    start = time.process_time()  # unlike the clock, it ignores other processes
    features = np.concatenate(list(graph.stream(tiles)))
    return time.process_time() - start, features
