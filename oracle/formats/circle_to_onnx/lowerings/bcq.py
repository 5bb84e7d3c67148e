"""Circle's binary-coded operators. Their matrix is decoded when it is exported."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import Array, DType, Node, Tensor
from circlecheck.oracle.semantics.binary_codes import signs, sum_planes


def _matrix(b: Emitter, scales: Tensor, binary: Tensor, clusters: Tensor) -> Array:
    planes = b.values(scales)[:, None] * signs(b.values(binary))
    return sum_planes(planes, b.values(clusters)).astype(np.float32)


@lowering("BCQ_FULLY_CONNECTED")
def fully_connected(
    b: Emitter, node: Node, x: Tensor, scales: Tensor, binary: Tensor, bias: Tensor | None, clusters: Tensor
) -> str:
    weights = b.const(_matrix(b, scales, binary, clusters)[:, : node.options["weights_hidden_size"]])
    total = b.op("MatMul", weights, x)
    return b.activation(b.op("Add", total, b.reshape(bias, [-1, 1])) if bias else total, node)


@lowering("BCQ_GATHER")
def gather(b: Emitter, node: Node, scales: Tensor, binary: Tensor, indices: Tensor, clusters: Tensor) -> str:
    matrix = b.const(_matrix(b, scales, binary, clusters))
    return b.op("Gather", matrix, b.cast(indices, DType.INT64), axis=node.options["axis"])
