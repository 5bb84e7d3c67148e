"""Comparisons, boolean operators and selection."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, shapes
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import BOOL, Kind
from circlecheck.strategies.recipes import generator

ORDERINGS = ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")


def _neighbours(d: Draft, x: Tensor) -> Tensor:
    """A tensor of values that equal those of ``x``, or are the next ones up or down."""
    stored = d.values[x].value.astype(x.dtype.numpy)
    up, down = d.source.rng().random((2, *stored.shape)) < 0.3
    if x.dtype.is_float:
        # The neighbours of zero are subnormal, and may be read as zero.
        towards = np.where(up & (stored != 0), np.inf, np.where(down & (stored != 0), -np.inf, stored))
        data = np.nextafter(stored, towards.astype(stored.dtype))
    else:
        data = stored + (up & (stored < x.dtype.max)) - (down & (stored > x.dtype.min))
    return (d.constant if d.source.chance(0.3) else d.input)(data, x.dtype, x.quant)


@generator(*ORDERINGS, kinds=kinds.NUMBERS, weight=0.35)
@generator("EQUAL", "NOT_EQUAL", kinds=kinds.EVERY, weight=0.35)
def comparison(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    if kind.dtype is not DType.BOOL and d.values[x].exact and d.source.chance(0.4):
        y = _neighbours(d, x)
    else:
        y = d.partner(kind, x, quant=x.quant if d.source.chance(0.5) else None)
    d.emit(op, *((y, x) if d.source.chance(0.3) else (x, y)))


@generator("LOGICAL_AND", "LOGICAL_OR", kinds=[BOOL], weight=3)
def connective(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    y = d.partner(kind, x)
    d.emit(op, *((y, x) if d.source.chance(0.3) else (x, y)))


@generator("LOGICAL_NOT", kinds=[BOOL], weight=3)
def logical_not(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind))


def _branches(d: Draft, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return (y, x) if d.source.chance(0.5) else (x, y)


@generator("SELECT", kinds=kinds.EVERY, weight=0.7)
def select(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    shape = d.shape_of(x)
    y = d.reuse(kind, lambda dims: dims == shape, quant=x.quant, avoid=x)
    y = y or d.fresh(kind, shape, quant=x.quant, constant=d.source.chance(0.3))
    condition = d.operand(
        BOOL, d.source.choice((shape, shape, shape, shape[:1], shape[:1], ())), constant=0.2
    )
    d.emit(op, condition, *_branches(d, x, y))


@generator("SELECT_V2", kinds=kinds.EVERY, weight=0.8)
def select_v2(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    y = d.partner(kind, x, quant=x.quant)
    both = np.broadcast_shapes(d.shape_of(x), d.shape_of(y))
    condition = d.operand(BOOL, shapes.broadcastable(d.source, both), constant=0.2)
    d.emit(op, condition, *_branches(d, x, y))
