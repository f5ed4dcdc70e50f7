from pathlib import Path

from lymph_tf.runtime.graph import Graph, core


def open_graph(path: Path, streams: int, memo: Path, tuned: bool) -> Graph:
    return Graph(core().read_model(path), streams)
