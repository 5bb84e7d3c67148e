"""StableHLO's elementwise operators. Few deployed models have any StableHLO, so all have a low weight."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from circlecheck.oracle.dialects.circle.stablehlo_elementwise import COMPARISONS
from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import ANY, NONZERO, POSITIVE, Domain

INTEGERS = (*kinds.INTS, *kinds.SMALL_INTS)
NUMBERS = kinds.FLOATS + INTEGERS
PLAIN = (*NUMBERS, kinds.BOOL)
_SIGNED = (*kinds.FLOATS, *kinds.INTS, kinds.INT8, kinds.INT16)

_FIRST_DOMAINS = {
    "EXPONENTIAL": Domain(-10, 10),
    "LOG": POSITIVE,
    "RSQRT": POSITIVE,
    "COSINE": Domain(-100, 100),
}


def stablehlo(names: str, of: Iterable[Kind]) -> Any:
    return generator(*(f"STABLEHLO_{name}" for name in names.split()), kinds=of, weight=0.3)


@stablehlo("CBRT COSINE EXPONENTIAL FLOOR LOG LOGISTIC RSQRT TANH", kinds.FLOATS)
@stablehlo("ABS NEGATE", _SIGNED)
def unary(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind, domain=_FIRST_DOMAINS.get(op.removeprefix("STABLEHLO_"), ANY)))


@stablehlo("ADD MULTIPLY MAXIMUM MINIMUM", PLAIN)
@stablehlo("SUBTRACT DIVIDE REMAINDER", NUMBERS)
@stablehlo("AND OR", (*INTEGERS, kinds.BOOL))
@stablehlo("SHIFT_LEFT", INTEGERS)
@stablehlo("POWER", kinds.FLOATS + kinds.INTS)
def binary(d: Draft, op: str, kind: Kind) -> None:
    first, second = ANY, NONZERO if op.endswith(("DIVIDE", "REMAINDER")) else ANY
    if op.endswith("SHIFT_LEFT"):
        second = Domain(0, kind.dtype.bits - 1)
    elif op.endswith("POWER"):
        first, second = (POSITIVE, Domain(-4, 4)) if kind.dtype.is_float else (Domain(-12, 12), Domain(0, 8))
    x = d.operand(kind, domain=first)
    y = x if d.source.chance(0.05) and d.within(x, second) else None
    d.emit(op, x, y or d.fresh(kind, d.shape_of(x), domain=second, constant=d.source.chance(0.4)))


@stablehlo("CLAMP", NUMBERS)
def clamp(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    low, high = (
        d.fresh(kind, d.source.choice(((), d.shape_of(x))), domain=domain, constant=d.source.chance(0.5))
        for domain in (Domain(high=1), Domain(low=0))
    )
    d.emit(op, low, x, high)


@stablehlo("COMPARE", PLAIN)
def compare(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    fitting = "FLOAT" if kind.dtype.is_float else "SIGNED" if kind.dtype.min < 0 else "UNSIGNED"
    d.emit(
        op,
        x,
        d.fresh(kind, d.shape_of(x), constant=d.source.chance(0.4)),
        comparison_direction=d.source.choice(list(COMPARISONS)),
        compare_type=d.source.choice(
            ("NOTYPE", fitting, "FLOAT_TOTAL_ORDER" if fitting == "FLOAT" else fitting)
        ),
    )


@stablehlo("CONVERT", PLAIN)
def convert(d: Draft, op: str, kind: Kind) -> None:
    target = d.source.choice(PLAIN).dtype
    narrow = target.is_integer or target is DType.FLOAT16
    d.emit(
        op, d.operand(kind, domain=Domain(target.min / 2, target.max / 2) if narrow else ANY), dtype=target
    )


@stablehlo("SELECT", PLAIN)
def select(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    shape = d.shape_of(x)
    sides = [x, d.fresh(kind, shape, constant=d.source.chance(0.4))]
    pred = d.operand(kinds.BOOL, () if d.source.chance(0.2) else shape, constant=0.2)
    d.emit(op, pred, *(sides[::-1] if d.source.chance(0.5) else sides))
