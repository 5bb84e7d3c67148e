"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

import math

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import Node, Tensor

_DIRECT = {"MAXIMUM": "Max", "MINIMUM": "Min", "POW": "Pow"}


@lowering("ADD", "SUB", "MUL", "DIV")
def basic(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    if x.dtype.is_complex:
        raise NotExportable("ONNX has no complex arithmetic")
    return b.activation(b.op(node.op.capitalize(), x, y), node)


@lowering(*_DIRECT)
def direct(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    return b.op(_DIRECT[node.op], x, y)


@lowering("SQUARED_DIFFERENCE")
def squared_difference(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    difference = b.op("Sub", x, y)
    return b.op("Mul", difference, difference)


@lowering("FLOOR_DIV")
def floor_div(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    quotient = b.op("Div", x, y)
    if b.dtype(x).is_float:
        return b.op("Floor", quotient)
    # The two remainders differ just where truncation has rounded up.
    truncated = b.op("Sub", x, b.op("Mul", quotient, y))
    rounded_up = b.op("Not", b.op("Equal", truncated, b.op("Mod", x, y)))
    return b.op("Sub", quotient, b.cast(rounded_up, x.dtype))


@lowering("FLOOR_MOD")
def floor_mod(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    if not b.dtype(x).is_float:
        return b.op("Mod", x, y)
    remainder = b.op("Mod", x, y, fmod=1)
    opposed = b.op("Less", b.op("Mul", b.op("Sign", remainder), b.op("Sign", y)), b.like(0, x))
    return b.op("Where", opposed, b.op("Add", remainder, y), remainder)


@lowering("ATAN2")
def atan2(b: Emitter, node: Node, y: Tensor, x: Tensor) -> str:
    zero, one = b.like(0, x), b.like(1, x)

    def sign(value: Tensor) -> str:
        """1 or -1, for a zero too: its reciprocal shows its sign."""
        negative = b.op("Less", b.op("Add", value, b.op("Div", one, value)), zero)
        return b.op("Where", negative, b.like(-1, x), one)

    rise, run = b.op("Abs", y), b.op("Abs", x)
    # 0/0 and inf/inf have no quotient, but they have an angle.
    slope = b.op("Where", b.op("Equal", rise, run), b.op("Sign", rise), b.op("Div", rise, run))
    angle = b.op("Atan", slope)
    mirrored = b.op("Where", b.op("Less", sign(x), zero), b.op("Sub", b.like(math.pi, x), angle), angle)
    return b.op("Mul", sign(y), mirrored)


@lowering("ADD_N")
def add_n(b: Emitter, node: Node, *inputs: Tensor) -> str:
    if b.dtype(inputs[0]).is_float:
        return b.op("Sum", *inputs)
    total = b.read(inputs[0])
    for addend in inputs[1:]:
        total = b.op("Add", total, addend)
    return total
