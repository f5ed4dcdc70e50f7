"""One pass over any exported graph: its 3 x 3 convolutions become Winograd matrix products.

F(4, 3) needs 36 multiplications for a block of 4 x 4 outputs, where the direct form needs 144
(Lavin and Gray, arXiv 1509.09308).
"""

import math
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as op

BATCH = 4  # the transformed weights are four times larger, so several tiles share each read of them
_LEAST_CHANNELS = 64  # with fewer, the transforms cost more than they save
_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


def rewritten(model: ov.Model) -> ov.Model | None:
    """A copy that takes `BATCH` tiles, or None if the pass has nothing to offer this graph."""
    if not any(map(_qualifies, model.get_ops())):
        return None
    model = model.clone()
    try:
        model.reshape([BATCH, *list(model.input().shape)[1:]])
    except RuntimeError:  # the graph has its batch size built in
        return None
    for node in model.get_ordered_ops():
        if _qualifies(node):
            node.output(0).replace(_winograd(node).output(0))
    model.validate_nodes_and_infer_types()
    return model


def _qualifies(node: Any) -> bool:
    if node.get_type_name() != "Convolution":
        return False
    weights, found = node.input_value(1), node.get_attributes()
    return (
        weights.get_node().get_type_name() == "Constant"
        and list(weights.shape)[2:] == [3, 3]
        and min(list(weights.shape)[:2]) >= _LEAST_CHANNELS
        and all(found[key] == [1, 1] for key in ("strides", "dilations", "pads_begin", "pads_end"))
    )


def _both_ways(transform: Any) -> Any:
    """Extend a transform of a row to one of a flattened square."""
    return np.kron(transform, transform).astype(np.float32)


def _reshape(x: Any, *shape: int) -> Any:
    return op.reshape(x, np.array(shape), False)


def _product(a: Any, b: Any) -> Any:
    return op.matmul(a, b, False, False)


def _winograd(node: Any) -> Any:
    """Build the nodes that give a convolution's output from matrix products."""
    x, kernel = node.input_value(0), node.input_value(1).get_node().data
    count, depth, height, width = x.shape
    filters, down, across = len(kernel), math.ceil(height / 4), math.ceil(width / 4)
    weights = _both_ways(_KERNEL) @ kernel.transpose(2, 3, 1, 0).reshape(9, -1)
    # The pixel behind each of the 6 x 6 places of each block; the padding is one row of zeros.
    i, j, image, row, column = np.ogrid[:6, :6, :count, :down, :across]
    y0, x0 = 4 * row + i - 1, 4 * column + j - 1
    inside = (y0 >= 0) & (y0 < height) & (x0 >= 0) & (x0 < width)
    source = np.where(inside, (image * height + y0) * width + x0, count * height * width)
    pixels = _reshape(op.transpose(x, np.array([0, 2, 3, 1])), -1, depth)
    pixels = op.concat([pixels, op.constant(np.zeros((1, depth), np.float32))], 0)
    blocks = _reshape(op.gather(pixels, source.ravel().astype(np.int32), 0), 36, -1)
    blocks = _reshape(_product(_both_ways(_INPUT), blocks), 36, -1, depth)
    blocks = _reshape(_product(blocks, weights.reshape(36, depth, filters)), 36, -1)
    blocks = _reshape(_product(_both_ways(_OUTPUT), blocks), -1, filters)
    order = np.arange(16 * count * down * across, dtype=np.int32).reshape(4, 4, count, down, across)
    order = order.transpose(2, 3, 0, 4, 1).reshape(count, 4 * down, -1)[:, :height, :width]
    result = _reshape(op.gather(blocks, order.ravel(), 0), count, height, width, filters)
    return op.transpose(result, np.array([0, 3, 1, 2]))
