"""Short chains that optimisers simplify, in the types and ranks where the algebra stops being true."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.generators.logic import ORDERINGS
from circlecheck.strategies.generators.unary import cast_target, emit_cast, held_by
from circlecheck.strategies.kinds import BOOL, Kind
from circlecheck.strategies.outputs import sometimes_kept
from circlecheck.strategies.recipes import pattern
from circlecheck.strategies.templates import commuted, number
from circlecheck.strategies.values import ANY, MODERATE, NONZERO, POSITIVE, Domain

_NUMBERS = kinds.FLOATS + kinds.INTS
_CLAMPS = ("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "RELU")
#: An operator, the constant that makes it do nothing or little, and whether that comes first.
_TRIVIAL = (
    ("ADD", 0, False), ("ADD", 0, True), ("MUL", 1, False), ("MUL", 1, True), ("SUB", 0, False),
    ("DIV", 1, False), ("SUB", 0, True), ("MUL", 0, False), ("MUL", -1, True), ("DIV", 1, True),
    ("POW", 1, False),
)  # fmt: skip
_INVERSES: dict[tuple[str, str], Domain] = {
    ("NEG", "NEG"): ANY,
    ("NEG", "ABS"): ANY,
    ("ABS", "SQUARE"): ANY,
    ("SQUARE", "SQRT"): NONZERO,
    ("SQRT", "SQUARE"): POSITIVE,
    ("EXP", "LOG"): MODERATE,
    ("LOG", "EXP"): POSITIVE,
    ("NEG", "RELU"): ANY,
}
_MOSTLY_MONOTONIC: dict[str, Domain] = {
    "NEG": ANY,
    "RSQRT": POSITIVE,
    "SQRT": POSITIVE,
    "LOG": POSITIVE,
    "EXP": MODERATE,
    "RELU": ANY,
    "ABS": ANY,
    "SQUARE": ANY,
}


def _consume(d: Draft, kind: Kind, x: Tensor) -> None:
    """Optimisers leave a graph's outputs alone, so a node that may vanish needs a reader."""
    commuted(d, d.source.choice(("ADD", "MUL", "SUB")), x, d.partner(kind, x))


@pattern("trivial constant", ops="ADD MUL", size=2, kinds=_NUMBERS, weight=1.5)
def trivial_constant(d: Draft, name: str, kind: Kind) -> None:
    op, value, first = d.source.choice(_TRIVIAL)
    x = d.operand(kind, ranks=(0, 5), domain=NONZERO if op == "DIV" and first else ANY)
    if d.source.chance(0.2):
        # Not one element, so it may broadcast the other operand.
        constant = d.constant(np.full((d.source.integer(1, 3), *d.shape_of(x)), value), kind.dtype)
    else:
        constant = number(d, value, x, odd=0.5)
    _consume(d, kind, d.emit(op, *((constant, x) if first else (x, constant))))


def _quotient(d: Draft, kind: Kind) -> Tensor:
    """``1 / y`` or ``x / y``; ``y`` may be a constant, and 1 itself."""
    y = d.operand(kind, ranks=(0, 5), domain=NONZERO)
    x = d.partner(kind, y) if d.source.chance(0.3) else number(d, 1, y, odd=0.3)
    result: Tensor = d.emit("DIV", x, y)
    return result


@pattern("divide and multiply", ops="DIV MUL", size=2, kinds=_NUMBERS, weight=1.5)
def divide_and_multiply(d: Draft, name: str, kind: Kind) -> None:
    quotient = _quotient(d, kind)
    commuted(d, "MUL", quotient, d.partner(kind, quotient))


@pattern("cast, divide and multiply", ops="CAST DIV MUL", size=3, kinds=_NUMBERS, weight=0.25)
def cast_divide_and_multiply(d: Draft, name: str, kind: Kind) -> None:
    """Two rewrites meet: one removes a cast that does nothing, and the other rewires its reader."""
    x = emit_cast(d, d.operand(kind, ranks=(0, 5)), kind.dtype)
    if d.source.chance(0.5):
        divisor = number(d, d.source.choice((1, 2, -3)), x)
    else:
        divisor = d.fresh(kind, d.shape_of(x), domain=NONZERO)
    commuted(d, "MUL", d.emit("DIV", number(d, 1, x), divisor), x)


@pattern("constant chain", ops="ADD MUL", size=2, kinds=_NUMBERS, weight=1.5)
def constant_chain(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 5))
    for _ in range(2):
        op = d.source.choice(("MUL", "ADD", "DIV", "SUB"))
        pair = [x, number(d, d.source.choice((2, 3, -2, 7)), x, odd=0.3)]
        # An activation in between forbids merging the two.
        activation = d.activation(kind) if d.source.chance(0.6) else "NONE"
        x = d.emit(op, *(pair[::-1] if d.source.chance(0.3) else pair), activation=activation)


@pattern("idle cast", ops="CAST ADD", size=2, kinds=_NUMBERS, weight=0.4)
def idle_cast(d: Draft, name: str, kind: Kind) -> None:
    _consume(d, kind, emit_cast(d, d.operand(kind), kind.dtype))


@pattern("cast chain", ops="CAST", size=2, kinds=(*_NUMBERS, *kinds.SMALL_INTS, BOOL), weight=0.8)
def cast_chain(d: Draft, name: str, kind: Kind) -> None:
    """The type in the middle may lose fractions, bits or magnitudes, so the pair is not one cast."""
    middle = cast_target(d)
    last = cast_target(d) if d.source.chance(0.4) else kind.dtype
    emit_cast(d, emit_cast(d, d.operand(kind, domain=held_by(middle, last)), middle), last)


@pattern("relu and clip", ops="RELU RELU6", size=2, kinds=kinds.FLOATS + kinds.QUANTIZED, weight=0.8)
def relu_and_clip(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind)
    for op in (d.source.choice(_CLAMPS) if d.source.chance(0.3) else "RELU", d.source.choice(_CLAMPS)):
        x = d.emit(op, x, quant=sometimes_kept(d, x))


@pattern("clip by constants", ops="MAXIMUM MINIMUM", size=2, kinds=_NUMBERS, weight=0.7)
def clip_by_constants(d: Draft, name: str, kind: Kind) -> None:
    """The limits may cross, and then their order decides."""
    x = d.operand(kind, ranks=(0, 4))
    steps = [("MAXIMUM", d.source.choice((0, -1, -2, 2))), ("MINIMUM", d.source.choice((6, 1, 3, -1)))]
    for op, limit in reversed(steps) if d.source.chance(0.5) else steps:
        x = commuted(d, op, x, number(d, limit, x, odd=0.2))


@pattern("leaky maximum", ops="MUL MAXIMUM", size=2, kinds=kinds.FLOATS, weight=0.3)
def leaky_maximum(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 4))
    scaled = commuted(d, "MUL", x, number(d, d.source.choice((0.25, 0.1, 2.0, -0.5)), x))
    commuted(d, "MINIMUM" if d.source.chance(0.15) else "MAXIMUM", x, scaled)


@pattern("inverse pair", ops="NEG ABS", size=2, kinds=kinds.FLOATS, weight=0.5)
def inverse_pair(d: Draft, name: str, kind: Kind) -> None:
    (inner, outer), domain = d.source.choice(list(_INVERSES.items()))
    d.emit(outer, d.emit(inner, d.operand(kind, domain=domain)))


@pattern("extreme of a function", ops="NEG ARG_MAX", size=2, kinds=[kinds.FLOAT32], weight=0.6)
def extreme_of_function(d: Draft, name: str, kind: Kind) -> None:
    """The extreme may be taken first only if the function increases."""
    function, domain = d.source.choice(list(_MOSTLY_MONOTONIC.items()))
    y = d.emit(function, d.operand(kind, ranks=(1, 4), empty=False, domain=domain))
    op = d.source.choice(("ARG_MAX", "ARG_MIN", "REDUCE_MAX", "REDUCE_MIN"))
    d.emit(op, y, d.ints([d.axis(len(d.shape_of(y)))]))


@pattern("compare and select", ops="LESS SELECT_V2", size=2, kinds=_NUMBERS, weight=0.7)
@pattern("negate and select", ops="LESS LOGICAL_NOT SELECT_V2", size=3, kinds=_NUMBERS, weight=0.4)
def compare_and_select(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 4))
    y = number(d, 0, x) if d.source.chance(0.4) else d.partner(kind, x, max_rank=4)
    condition = d.emit(d.source.choice((*ORDERINGS, "EQUAL", "NOT_EQUAL")), x, y)
    if name == "negate and select":
        condition = d.emit("LOGICAL_NOT", condition)
    d.emit("SELECT_V2", condition, *((y, x) if d.source.chance(0.5) else (x, y)))


@pattern("reduction chain", ops="SUM MEAN", size=2, kinds=_NUMBERS, weight=0.5)
def reduction_chain(d: Draft, name: str, kind: Kind) -> None:
    """Merging two reductions must renumber the axes that the first one drops."""
    x = d.operand(kind, ranks=(2, 5), empty=False)
    op = d.source.choice(("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN"))
    for _ in range(2):
        x = d.emit(op, x, d.ints([d.axis(len(d.shape_of(x)))]), keep_dims=d.source.chance(0.4))


@pattern("scaled sum", ops="SUM MUL", size=2, kinds=kinds.FLOATS, weight=0.3)
def scaled_sum(d: Draft, name: str, kind: Kind) -> None:
    """A mean, or a sum of squares, written out."""
    x = d.operand(kind, ranks=(1, 5), empty=False)
    axis = d.axis(len(d.shape_of(x)))
    if d.source.chance(0.4):
        square = d.emit("MUL", x, x)
        d.emit(d.source.choice(("SUM", "MEAN")), square, d.ints([axis]), keep_dims=d.source.chance(0.5))
    else:
        total = d.emit("SUM", x, d.ints([axis]), keep_dims=d.source.chance(0.5))
        commuted(d, "MUL", total, number(d, 1 / (d.shape_of(x)[axis] + d.source.chance(0.3)), total, odd=0.2))
