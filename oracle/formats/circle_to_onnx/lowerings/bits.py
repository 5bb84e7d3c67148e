"""Operators on the bits of a value."""

from __future__ import annotations

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor


@lowering("BITWISE_XOR", stored=True)
def bitwise_xor(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    return b.op("BitwiseXor", x, y)


@lowering("RIGHT_SHIFT", "STABLEHLO_SHIFT_LEFT", stored=True)
def shift(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    """BitShift is for unsigned types only. Casts between integers keep the low bits."""
    direction = "RIGHT" if node.op == "RIGHT_SHIFT" else "LEFT"
    unsigned = {8: DType.UINT8, 64: DType.UINT64}.get(x.dtype.bits, DType.UINT32)

    def shifted(value: str | Tensor) -> str:
        result = b.op("BitShift", b.cast(value, unsigned), b.cast(y, unsigned), direction=direction)
        return result if unsigned is x.dtype else b.cast(result, x.dtype)

    if direction == "LEFT" or x.dtype.min == 0:
        return shifted(x)
    # Inverting a negative number before and after shifts ones in.
    sign = b.cast(b.op("Neg", b.cast(b.op("Less", x, b.like(0, x)), DType.INT32)), x.dtype)
    return b.op("BitwiseXor", shifted(b.op("BitwiseXor", x, sign)), sign)


@lowering("BITCAST", stored=True)
def bitcast(b: Emitter, node: Node, x: Tensor) -> str:
    target = node.outputs[0].dtype
    if target is not x.dtype and not (
        x.dtype.is_integer and target.is_integer and x.dtype.bits == target.bits
    ):
        raise NotExportable(f"this ONNX opset cannot read the bits of {x.dtype} as {target}")
    return b.cast(x, target)
