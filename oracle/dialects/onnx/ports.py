"""Which operands of a QLinear operator hold the scale and the zero point of which tensor."""

from __future__ import annotations

from typing import NamedTuple

from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.ops.rules import optional


class Port(NamedTuple):
    tensor: Tensor
    scale: Tensor | None
    zero_point: Tensor | None


_UNARY, _BINARY = ((0,), 3), ((0, 3), 6)
#: The positions of the quantized operands, each followed by its scale and zero point; and of the result's scale.
_LAYOUTS: dict[str, tuple[tuple[int, ...], int]] = {
    "onnx.QLinearConv": _BINARY,
    "onnx.QLinearMatMul": _BINARY,
    "com.microsoft.QLinearConv": _BINARY,
    "com.microsoft.QLinearAdd": _BINARY,
    "com.microsoft.QLinearMul": _BINARY,
    "com.microsoft.QLinearSigmoid": _UNARY,
    "com.microsoft.QLinearLeakyRelu": _UNARY,
    "com.microsoft.QLinearSoftmax": _UNARY,
    "com.microsoft.QLinearAveragePool": _UNARY,
    "com.microsoft.QLinearGlobalAveragePool": _UNARY,
    "com.microsoft.QLinearWhere": ((1, 4), 7),
    "com.microsoft.QGemm": ((0, 3), 7),
}


def layout(node: Node) -> tuple[tuple[int, ...], int] | None:
    if node.op == "com.microsoft.QLinearConcat":
        return tuple(range(2, len(node.inputs), 3)), 0
    return _LAYOUTS.get(node.op)


def quantized_ports(node: Node) -> list[Port]:
    """A QLinear operator's quantized operands and its result; none for any other operator."""
    found = layout(node)
    if found is None or node.unread:
        return []
    operands, result = found
    scales = [(optional(node, index), index + 1) for index in operands] + [(node.outputs[0], result)]
    return [Port(tensor, optional(node, at), optional(node, at + 1)) for tensor, at in scales if tensor]
