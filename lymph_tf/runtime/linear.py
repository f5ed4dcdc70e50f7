"""Writes a linear head as a graph directly, which spares each fold the start of TensorFlow."""

from pathlib import Path

import openvino as ov
import openvino.opset13 as ops

from lymph_tf.arrays import Array


def save_linear_graph(kernel: Array, bias: Array, path: Path) -> None:
    """Save the graph of `features @ kernel + bias`, with its weights in a `.bin` beside it."""
    features = ops.parameter([-1, len(kernel)], ov.Type.f32)
    logits = ops.add(ops.matmul(features, kernel, False, False), bias[None])
    try:
        ov.save_model(ov.Model([logits], [features], "linear_head"), path, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(0, "the graph cannot be written", str(path.parent)) from error
