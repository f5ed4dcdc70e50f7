"""Holds an encoder to PyTorch's outputs, which the scripts in evaluate/references wrote."""

import numpy as np

from lymph_tf.nets.export import export_encoder
from lymph_tf.runtime.graph import Graph, core


def gaps_from_reference(model, references, name, export_to=None):
    """The largest difference in Keras, and in the export if there is a place for it."""
    y, x, channel = np.ogrid[: model.input_shape[1], : model.input_shape[1], :3]
    tile = (127 + 60 * np.sin(x / (3 + channel)) + 60 * np.cos(x * y / 900 + channel)).astype("u1")
    ours = {"Keras": model(tile[None].astype("f4")).numpy()}
    if export_to:
        export_encoder(model, export_to)
        ours["export"] = next(
            Graph(core().read_model(export_to.with_suffix(".xml"))).stream([tile])
        )
    with np.load(references) as saved:
        expected = saved[name]
    assert model.output_shape[1:] == expected.shape
    gaps = {way: np.abs(found[0, : len(expected)] - expected).max() for way, found in ours.items()}
    print(name, gaps)
    return list(gaps.values())
