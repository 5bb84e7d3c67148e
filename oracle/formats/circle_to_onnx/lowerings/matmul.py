"""Matrix products."""

from __future__ import annotations

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.channels_first import bias_of, requantized, weights_of
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor, shapes
from circlecheck.oracle.ops.record import is_quantized


@lowering("FULLY_CONNECTED")
def fully_connected(b: Emitter, node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> str:
    if node.options["weights_format"] != "DEFAULT":
        raise NotExportable("shuffled weights have no ONNX form")
    rank, keep, output = b.rank(x), node.options["keep_num_dims"], node.outputs[0]
    inner = weights.shape[1] if weights.shape else None
    # Only Gemm adds a quantized bias to the accumulator, so quantized models flatten their rows for it.
    unflatten = keep and rank != 2 and bias is not None and is_quantized(x) and shapes.is_static(output.shape)
    if (keep and not unflatten) or (rank == 2 and inner is not None and x.shape and x.shape[1] == inner):
        rows = b.read(x)
    else:
        flat = b.op("Flatten", x, axis=rank - 1) if inner == 0 else b.reshape(x, [-1, b.shape(weights)[1]])
        rows, rank = requantized(b, flat, x), 2
    if rank == 2 and bias is not None and b.dtype(x).is_float:
        result = b.op("Gemm", rows, weights_of(b, node), bias_of(b, node), transB=1)
    else:
        result = b.op("MatMul", rows, weights_of(b, node, (1, 0)))
        result = result if bias is None else b.op("Add", result, bias_of(b, node))
    result = b.activation(result, node)
    return b.reshape(requantized(b, result, output), b.shape(output)) if unflatten else result


def _swap(b: Emitter, tensor: Tensor) -> tuple[int, ...]:
    rank = b.rank(tensor)
    return *range(rank - 2), rank - 1, rank - 2


@lowering("BATCH_MATMUL")
def batch_matmul(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    adj_x, adj_y = node.options["adj_x"], node.options["adj_y"]
    output = node.outputs[0]
    if x.dtype is DType.INT8 and output.dtype is DType.INT32:
        return _accumulators(b, node, x, y)
    left = requantized(b, b.transpose(x, _swap(b, x)), x) if adj_x else b.read(x)
    right = weights_of(b, node, _swap(b, y) if adj_y else None)
    if not adj_y and y.shape and y.shape[1:] == (1,) and not is_quantized(y):
        # A single column is how TF Lite spells a vector, which ONNX multiplies as it is.
        return b.op("Unsqueeze", b.op("MatMul", left, b.op("Squeeze", right, b.ints([1]))), b.ints([-1]))
    return b.op("MatMul", left, right)


def _accumulators(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    if node.outputs[0].quant or any(t.quant and t.quant.zero_point.any() for t in (x, y)):
        raise NotExportable(
            "an int32 product is exported only without zero points and without a scale of its own"
        )
    operands = [
        b.op("Transpose", b.stored(tensor), perm=_swap(b, tensor))
        if node.options[option]
        else b.stored(tensor)
        for tensor, option in ((x, "adj_x"), (y, "adj_y"))
    ]
    return b.op("MatMulInteger", *operands)
