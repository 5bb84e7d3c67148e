"""Comparisons, truth values, selection and bits."""

from __future__ import annotations

import numpy as np

from circlecheck.strategies import shapes
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.generators import logic as circle
from circlecheck.strategies.kinds import BOOL, Kind
from circlecheck.strategies.onnx.operands import typed_generator
from circlecheck.strategies.values import Domain

_ANY_SHIFT_OPSET = 28

typed_generator("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", weight=0.25)(circle.comparison)
typed_generator("And", "Or", "Xor", weight=2)(circle.connective)
typed_generator("Not", weight=2)(circle.logical_not)
typed_generator("BitwiseAnd", "BitwiseOr", "BitwiseXor", weight=0.2)(circle.connective)
typed_generator("BitwiseNot", weight=0.2)(circle.logical_not)


@typed_generator("Where", weight=0.8, operand=1)
def where(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    y = d.partner(kind, x, quant=x.quant if d.source.chance(0.5) else None)
    both = np.broadcast_shapes(d.shape_of(x), d.shape_of(y))
    condition = d.operand(BOOL, shapes.broadcastable(d.source, both), constant=0.2)
    d.emit(op, condition, *((y, x) if d.source.chance(0.5) else (x, y)))


@typed_generator("BitShift", weight=0.3)
def shift(d: Draft, op: str, kind: Kind) -> None:
    assert d.opset is not None
    bits = kind.dtype.bits
    counts = Domain(-2, bits + 2) if d.opset >= _ANY_SHIFT_OPSET else Domain(0, bits - 1)
    x = d.operand(kind)
    d.emit(op, x, d.partner(kind, x, domain=counts), direction=d.source.choice(("LEFT", "RIGHT")))
