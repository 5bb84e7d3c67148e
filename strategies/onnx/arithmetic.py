"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

import numpy as np

from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.generators import arithmetic as circle
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.operands import part_of, typed_generator
from circlecheck.strategies.values import NONZERO, Domain

_BROADCASTING_OPSET = 8
_FLOORED_FLOATS_OPSET = 28


@typed_generator("Add", "Mul", weight=2)
@typed_generator("Sub", weight=1)
def binary(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    y = d.partner(kind, x)
    d.emit(op, *((y, x) if d.source.chance(0.3) else (x, y)))


typed_generator("Div", weight=1)(circle.division)


@typed_generator("Mod", weight=0.3)
def modulo(d: Draft, op: str, kind: Kind) -> None:
    assert d.opset is not None
    x = d.operand(kind)
    must_truncate = kind.dtype.is_float and d.opset < _FLOORED_FLOATS_OPSET
    d.emit(op, x, d.partner(kind, x, domain=NONZERO), fmod=int(must_truncate or d.source.chance(0.4)))


@typed_generator("Pow", weight=0.7)
def power(d: Draft, op: str, kind: Kind) -> None:
    circle.power(d, op, kind)


@typed_generator("Pow", weight=0.3, among=[kind.with_variant("mixed") for kind in kinds.FLOATS + kinds.INTS])
def mixed_power(d: Draft, op: str, kind: Kind) -> None:
    """From opset 12 the exponent has a type of its own."""
    assert d.opset is not None
    other = d.source.choice((kinds.INT64, kinds.INT32, kinds.FLOAT32, kinds.FLOAT64))
    if d.opset < 12 or other.dtype is kind.dtype:
        raise Reject
    is_fractional = other.dtype.is_float
    x = d.operand(Kind(kind.dtype), domain=Domain(0 if is_fractional else -12, 12, nonzero=True))
    d.emit(op, x, d.partner(other, x, domain=Domain(-3 if kind.dtype.is_float else 0, 4)))


@typed_generator("Max", "Min", weight=0.5)
@typed_generator("Sum", "Mean", weight=0.3)
def variadic(d: Draft, op: str, kind: Kind) -> None:
    assert d.opset is not None
    count = d.source.choice((2, 2, 2, 3, 3, 1, 4, 5))
    x = d.operand(kind)
    operands = [x]
    # Each operand may have axes that the first lacks, and all must agree on those.
    shape = d.shape_of(x)
    while len(operands) < count:
        if d.opset < _BROADCASTING_OPSET:
            operands.append(d.operand(kind, shape, constant=0.3))
        elif len(operands) == 1:
            operands.append(d.partner(kind, x))
            shape = np.broadcast_shapes(shape, d.shape_of(operands[1]))
        else:
            operands.append(d.fresh(kind, part_of(d, shape), constant=d.source.chance(0.3)))
    d.emit(op, *[operands[index] for index in d.source.permutation(count)])
