"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

from circlecheck.oracle.formats.emitter import Emitter, lowering
from circlecheck.oracle.ir import Node, Tensor

_DIRECT = {"MAXIMUM": "Max", "MINIMUM": "Min", "POW": "Pow"}


@lowering("ADD", "SUB", "MUL", "DIV")
def basic(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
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


@lowering("ADD_N")
def add_n(b: Emitter, node: Node, *inputs: Tensor) -> str:
    if b.dtype(inputs[0]).is_float:
        return b.op("Sum", *inputs)
    total = b.read(inputs[0])
    for addend in inputs[1:]:
        total = b.op("Add", total, addend)
    return total
