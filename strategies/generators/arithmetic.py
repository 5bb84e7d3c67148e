"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

from circlecheck.oracle.ir import Quantization, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import NONZERO, POSITIVE, Domain

_PLAIN_NUMBERS = kinds.FLOATS + kinds.INTS + kinds.SMALL_INTS


def _pair(d: Draft, kind: Kind, same_quantization: bool = False) -> tuple[Tensor, Tensor]:
    x = d.operand(kind)
    y = d.partner(kind, x, quant=x.quant if same_quantization else None)
    return (y, x) if d.source.chance(0.3) else (x, y)


@generator("ADD", "SUB", "MUL", kinds=kinds.NUMBERS, weight=2)
def basic(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, *_pair(d, kind), activation=d.activation(kind))


@generator("ADD", "SUB", kinds=[kinds.QINT16.with_variant("pot")], weight=0.5)
def power_of_two_scales(d: Draft, op: str, kind: Kind) -> None:
    """The kernel that only shifts: one operand has the result's scale, and the other one no coarser."""
    coarse = Quantization(2.0 ** -d.source.integer(8, 15))
    fine = Quantization(coarse.scale / 2 ** d.source.integer(0, 4))
    x = d.operand(kinds.QINT16, quant=coarse)
    if d.source.chance(0.1):
        y = d.partner(kinds.QINT16, x, quant=fine)
    else:
        y = d.operand(kinds.QINT16, d.shape_of(x), quant=fine, constant=0.3)
    pair = (y, x) if d.source.chance(0.5) else (x, y)
    d.emit(op, *pair, activation=d.activation(kind), pot_scale_int16=True, quant=coarse)


@generator("MUL", kinds=[kinds.COMPLEX64])
def complex_product(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, *_pair(d, kind))


@generator("SQUARED_DIFFERENCE", kinds=kinds.FLOATS + kinds.INTS + kinds.QUANTIZED)
def squared_difference(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, *_pair(d, kind))


@generator("MAXIMUM", "MINIMUM", kinds=kinds.NUMBERS)
def extremum(d: Draft, op: str, kind: Kind) -> None:
    # The quantization specification demands one set of parameters for both operands and the result.
    d.emit(op, *_pair(d, kind, same_quantization=True))


@generator("DIV", kinds=kinds.NUMBERS)
@generator("FLOOR_DIV", "FLOOR_MOD", kinds=_PLAIN_NUMBERS)
def division(d: Draft, op: str, kind: Kind) -> None:
    if d.source.chance(0.25):
        y = d.operand(kind, domain=NONZERO)
        x = d.partner(kind, y)
    else:
        x = d.operand(kind)
        y = d.partner(kind, x, domain=NONZERO)
    d.emit(op, x, y, **({"activation": d.activation(kind)} if op == "DIV" else {}))


@generator("POW", kinds=kinds.FLOATS + kinds.INTS)
def power(d: Draft, op: str, kind: Kind) -> None:
    if not kind.dtype.is_float:
        x = d.operand(kind, domain=Domain(-12, 12))
        d.emit(op, x, d.partner(kind, x, domain=Domain(0, kind.dtype.bits // 4)))
    elif d.source.chance(0.5):
        x = d.operand(kind, domain=POSITIVE)
        d.emit(op, x, d.partner(kind, x, domain=Domain(-4, 4)))
    else:
        # The exponents that kernels and optimisers single out.
        exponent = d.source.choice((2.0, 3.0, 1.0, 0.0, 4.0, -1.0, -2.0, 0.5, -0.5, 1.5))
        x = d.operand(kind, domain=POSITIVE if exponent % 1 else NONZERO if exponent < 0 else Domain())
        d.emit(op, x, d.constant(exponent, kind.dtype))


@generator("ATAN2", kinds=kinds.FLOATS, weight=0.5)
def atan2(d: Draft, op: str, kind: Kind) -> None:
    y = d.operand(kind)
    d.emit(op, y, d.operand(kind, d.shape_of(y), constant=0.2))


@generator("ADD_N", kinds=kinds.FLOATS + kinds.INTS)
def add_n(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    more = d.source.choice((1, 2, 2, 3, 5))
    others = [d.fresh(kind, d.shape_of(x), constant=d.source.chance(0.3)) for _ in range(more - 1)]
    d.emit(op, x, *others, d.operand(kind, d.shape_of(x), constant=0.3))
