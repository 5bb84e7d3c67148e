"""Short chains that optimisers simplify, in the types and ranks where the algebra stops being true."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import BOOL, Kind
from circlecheck.strategies.onnx.patterns.pieces import (
    GENTLE,
    NUMBERS,
    TAME,
    axis_of,
    cast,
    commuted,
    emit,
    pattern,
    start,
)
from circlecheck.strategies.templates import number
from circlecheck.strategies.values import ANY, NONZERO, POSITIVE

#: An operator, the constant that makes it do nothing or little, and whether that comes first.
_TRIVIAL = (
    ("Add", 0, False), ("Add", 0, True), ("Mul", 1, False), ("Mul", 1, True), ("Sub", 0, False),
    ("Div", 1, False), ("Sub", 0, True), ("Mul", 0, False), ("Mul", -1, True), ("Pow", 1, False),
)  # fmt: skip
_CAST_TYPES = (DType.FLOAT32, DType.FLOAT16, DType.FLOAT64, DType.INT32, DType.INT64, DType.INT8, DType.BOOL)
_INVERSES = {
    ("Neg", "Neg"): ANY,
    ("Neg", "Abs"): ANY,
    ("Relu", "Relu"): ANY,
    ("Reciprocal", "Reciprocal"): NONZERO,
    ("Sqrt", "Reciprocal"): POSITIVE,
    ("Exp", "Log"): GENTLE,
    ("Log", "Exp"): POSITIVE,
}


@pattern("trivial constant", "Add Mul", 1, NUMBERS, weight=1)
def trivial_constant(d: Draft, kind: Kind) -> Tensor:
    op, value, first = d.source.choice(_TRIVIAL)
    x = start(d, kind)
    if d.source.chance(0.2):
        # Not one element, so it may broadcast the other operand.
        constant = d.constant(np.full((d.source.integer(1, 3), *d.shape_of(x)), value), kind.dtype)
    else:
        constant = number(d, value, x, odd=0.5)
    return emit(d, op, *((constant, x) if first else (x, constant)))


@pattern("small epsilon", "Relu Add Log", 3, (kinds.FLOAT32, kinds.FLOAT64), weight=0.3)
def small_epsilon(d: Draft, kind: Kind) -> Tensor:
    """A constant that is nearly zero, where it is all that is left."""
    x = emit(d, "Relu", start(d, kind, domain=TAME))
    padded = commuted(d, "Add", x, number(d, 10.0 ** -d.source.integer(5, 12), x))
    return emit(d, d.source.choice(("Log", "Sqrt", "Reciprocal")), padded)


@pattern("divide and multiply", "Div Mul", 2, NUMBERS, weight=1.5)
def divide_and_multiply(d: Draft, kind: Kind) -> Tensor:
    divisor = start(d, kind, domain=NONZERO)
    quotient = emit(d, "Div", number(d, d.source.choice((1, 1, 1, 2)), divisor, odd=0.3), divisor)
    factor = d.partner(kind, quotient)
    if d.source.chance(0.15):
        # Two rewrites meet: one removes this cast, and the other rewires its reader.
        factor = cast(d, factor, kind.dtype)
    return commuted(d, "Mul", quotient, factor)


@pattern("constant chain", "Add Mul", 2, NUMBERS)
def constant_chain(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind)
    for _ in range(2):
        op = d.source.choice(("Mul", "Add", "Div", "Sub"))
        x = commuted(d, op, x, number(d, d.source.choice((2, 3, -2, 7)), x, odd=0.3))
    return x


@pattern("cast chain", "Cast", 2, (*NUMBERS, kinds.INT8, BOOL), weight=0.8)
def cast_chain(d: Draft, kind: Kind) -> Tensor:
    """The type in the middle may lose fractions or bits, so the pair is not one cast; or it changes nothing."""
    middle = kind.dtype if d.source.chance(0.3) else d.source.choice(_CAST_TYPES)
    last = d.source.choice(_CAST_TYPES) if d.source.chance(0.4) else kind.dtype
    return cast(d, cast(d, start(d, kind, domain=ANY if kind == BOOL else TAME), middle), last)


def clip(d: Draft, x: Tensor) -> Tensor:
    """A Clip with either limit or both. They may lie below zero, or cross."""
    low, high = d.source.choice(((0, 6), (0, 6), (-1, 1), (1, 3), (-3, -1), (2, 1)))
    limits = {"min": float(low), "max": float(high)}
    if d.source.chance(0.3):
        del limits[d.source.choice(("min", "max"))]
    return emit(d, "Clip", x, **limits)


@pattern("relu and clip", "Relu Clip", 2, (*NUMBERS, kinds.INT8), weight=0.8)
def relu_and_clip(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind)
    order = d.source.choice(("relu, clip", "relu, clip", "clip, clip", "clip, relu"))
    x = emit(d, "Relu", x) if order == "relu, clip" else clip(d, x)
    return emit(d, "Relu", x) if order == "clip, relu" else clip(d, x)


@pattern("clip by constants", "Max Min", 2, NUMBERS, since=8)
def clip_by_constants(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind)
    steps = [("Max", d.source.choice((0, -1, -2, 2))), ("Min", d.source.choice((6, 1, 3, -1)))]
    for op, limit in reversed(steps) if d.source.chance(0.5) else steps:
        x = commuted(d, op, x, number(d, limit, x, odd=0.3))
    return x


@pattern("inverse pair", "Neg Abs", 2, weight=0.3)
def inverse_pair(d: Draft, kind: Kind) -> Tensor:
    (inner, outer), domain = d.source.choice(list(_INVERSES.items()))
    return emit(d, outer, emit(d, inner, d.operand(kind, domain=domain)))


@pattern("negate and select", "Less Not Where", 3, NUMBERS)
def negate_and_select(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind)
    y = number(d, 0, x) if d.source.chance(0.4) else d.partner(kind, x, max_rank=5)
    condition = emit(d, "Not", emit(d, d.source.choice(("Less", "Greater", "Equal")), x, y))
    result = emit(d, "Where", condition, *((y, x) if d.source.chance(0.5) else (x, y)))
    # A second reader of the negated condition must be swapped too.
    return emit(d, "Where", condition, result, x) if d.source.chance(0.2) else result


@pattern("reduction chain", "ReduceSum ReduceMean", 2, NUMBERS, weight=0.3)
def reduction_chain(d: Draft, kind: Kind) -> Tensor:
    """Merging two reductions must renumber the axes that the first one drops."""
    x = start(d, kind, ranks=(2, 5), empty=False)
    op = d.source.choice(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"))
    for _ in range(2):
        rank = len(d.shape_of(x))
        axis = axis_of(d, d.source.integer(0, rank - 1), rank)
        x = emit(d, op, x, axes=(axis,), keepdims=int(d.source.chance(0.4)))
    return x


@pattern("constant operands", "Add Mul", 2, weight=0.6)
def constant_operands(d: Draft, kind: Kind) -> Tensor:
    """A node on constants, which the optimiser computes with code of its own."""
    constant = d.fresh(kind, d.shape(1, 4, empty=False), domain=GENTLE, constant=True)
    rank = len(d.shape_of(constant))
    axis = axis_of(d, d.source.integer(0, rank - 1), rank)
    options: Any
    op, options = d.source.choice(
        (
            ("Exp", {}),
            ("Floor", {}),
            ("Transpose", {}),
            ("Softmax", {"axis": axis}),
            ("LogSoftmax", {"axis": axis}),
            ("Unsqueeze", {"axes": (d.source.integer(0, rank),)}),
            ("ReduceMean", {"axes": (axis,)}),
        )
    )
    folded = emit(d, op, constant, **options)
    return commuted(d, d.source.choice(("Add", "Mul")), start(d, kind, d.shape_of(folded)), folded)


@pattern("similar constants", "Div Mul Sub", 3, weight=0.3)
def similar_constants(d: Draft, kind: Kind) -> Tensor:
    """Two constants that may be shared only if they are the same in every way."""
    x = start(d, kind, domain=NONZERO)
    first, second = d.source.choice(((3.0, 3.0), (0.0, -0.0), (3.0, 3.01), ([2.0], [[2.0]]), (2.0, [2.0])))
    op = d.source.choice(("Div", "Mul"))
    return emit(d, "Sub", *(emit(d, op, x, d.constant(value, kind.dtype)) for value in (first, second)))


@pattern("similar clips", "Clip Sub", 3, weight=0.3)
def similar_clips(d: Draft, kind: Kind) -> Tensor:
    """The same operands in other places."""
    x = start(d, kind)
    limit = d.constant(d.source.choice((0.0, 1.0, -0.5)), kind.dtype)
    places = ((limit,), (None, limit))
    return emit(d, "Sub", *(emit(d, "Clip", x, *d.source.choice(places)) for _ in range(2)))
