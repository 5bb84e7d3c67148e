"""Operators that move between real numbers and their stored forms."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.quantization import nudged_range
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor


@lowering("QUANTIZE", "DEQUANTIZE")
def convert(b: Emitter, node: Node, x: Tensor) -> str:
    # The emitter adds the DequantizeLinear before and the QuantizeLinear after.
    if any(tensor.dtype.is_integer and tensor.quant is None for tensor in (x, node.outputs[0])):
        raise NotExportable("an integer tensor has no quantization parameters")
    return b.cast(x, DType.FLOAT32)


@lowering("FAKE_QUANT")
def fake_quant(b: Emitter, node: Node, x: Tensor) -> str:
    low, high, step = (b.like(value, x) for value in nudged_range(node.options))
    return b.op("Mul", b.op("Round", b.op("Div", b.op("Clip", x, low, high), step)), step)


@lowering("DENSIFY")
def densify(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op("Identity", x)
