"""Pools over two axes."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.pooling import kernel_of
from circlecheck.oracle.formats.circle_to_onnx.channels_first import (
    channels_first,
    channels_last,
    requantized,
    window_attributes,
)
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import Node, Tensor


@lowering("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
def pool(b: Emitter, node: Node, x: Tensor) -> str:
    value, kernel = channels_first(b, x), kernel_of(node)
    attributes = window_attributes(node, x, kernel)
    if node.op == "MAX_POOL_2D":
        value = b.op("MaxPool", value, **attributes)
        value = value if node.options["activation"] == "NONE" else requantized(b, value, x)
    elif node.op == "L2_POOL_2D":
        # LpPool sums the squares; this operator takes their mean.
        value = b.op("Sqrt", b.op("AveragePool", b.op("Mul", value, value), **attributes))
    elif node.options["padding"] == "VALID" and x.shape and x.shape[1:3] == kernel:
        value = b.op("GlobalAveragePool", value)
    else:
        value = b.op("AveragePool", value, **attributes)
    return channels_last(b, value, node)
