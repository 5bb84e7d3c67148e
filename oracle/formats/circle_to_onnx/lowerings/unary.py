"""Mathematical functions of one operand, and casts."""

from __future__ import annotations

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering, onnx_type
from circlecheck.oracle.ir import Node, Tensor


@lowering("ABS", "NEG", "SIGN", "SQRT", "EXP", "LOG", "SIN", "COS")
def direct(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op(node.op.capitalize(), x)


@lowering("CEIL", "FLOOR", "ROUND")
def to_whole(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op(node.op.capitalize() if b.dtype(x).is_float else "Identity", x)


@lowering("SQUARE")
def square(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op("Mul", x, x)


@lowering("RSQRT")
def rsqrt(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op("Div", b.like(1, x), b.op("Sqrt", x))


@lowering("CAST", stored=True)
def cast(b: Emitter, node: Node, x: Tensor) -> str:
    target = node.outputs[0].dtype
    if x.dtype.is_complex or target.is_complex:
        raise NotExportable("ONNX does not cast complex numbers")
    # Even a cast that does nothing is written: removing it is the optimiser's job, and may go wrong.
    return b.op("Cast", x, to=onnx_type(target))
