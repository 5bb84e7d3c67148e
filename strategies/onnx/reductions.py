"""Reductions over axes, running sums and products, and operators that rank elements."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.operands import any_axis, attributes, has_attribute, typed_generator
from circlecheck.strategies.source import Weights
from circlecheck.strategies.values import ANY, POSITIVE, Domain

_AXES = Weights({"one": 30, "last": 18, "some": 20, "spatial": 12, "all": 5, "omitted": 9, "empty": 6})


def _axes(d: Draft, op: str, rank: int) -> list[int] | None:
    """A list of axes; ``None`` to leave it out."""
    style = d.source.weighted(_AXES) if rank else d.source.choice(("omitted", "empty"))
    if style in ("omitted", "empty"):
        return None if style == "omitted" or has_attribute(d, op, "axes") else []
    if style == "last":
        chosen = [rank - 1]
    elif style == "spatial" and rank > 2:
        chosen = list(range(2, rank))
    elif style == "all":
        chosen = list(range(rank))
    else:
        chosen = d.source.permutation(rank)[: 1 if style == "one" else d.source.integer(1, rank)]
    return [axis - rank if any_axis(d, op, rank) < 0 else axis for axis in chosen]


def _reduce(d: Draft, op: str, x: Tensor, axes: list[int] | None) -> None:
    options = attributes(d, op, keepdims=(0,))
    if not axes or d.source.chance(0.15):
        options |= attributes(d, op, noop_with_empty_axes=(1,))
    if axes is None:
        d.emit(op, x, **options)
    elif has_attribute(d, op, "axes"):
        d.emit(op, x, axes=tuple(axes), **options)
    else:
        d.emit(op, x, d.ints(axes, DType.INT64), **options)


def _reducible(d: Draft, kind: Kind, domain: Domain) -> Tensor:
    if d.source.chance(0.04):
        # Enough terms to fill a narrow accumulator.
        return d.fresh(kind, (d.dim(1, 3), d.dim(257, 1025)), domain=domain)
    if d.source.chance(0.04):
        # Each operator has its own result for no terms.
        shape = list(d.shape(1, 3, elements=12))
        shape[d.source.integer(0, len(shape) - 1)] = 0
        return d.fresh(kind, shape)
    return d.operand(kind, ranks=(0 if d.source.chance(0.2) else 1, 7), domain=domain)


@typed_generator("ReduceMean", weight=1)
@typed_generator("ReduceSum", weight=0.7)
@typed_generator("ReduceMax", "ReduceMin", weight=0.4)
@typed_generator("ReduceL1", "ReduceL2", "ReduceSumSquare", weight=0.2)
@typed_generator("ReduceLogSum", "ReduceLogSumExp", weight=0.2, among=kinds.FLOATS)
def reduction(d: Draft, op: str, kind: Kind) -> None:
    x = _reducible(d, kind, POSITIVE if op == "onnx.ReduceLogSum" else ANY)
    _reduce(d, op, x, _axes(d, op, len(d.shape_of(x))))


def _factors(d: Draft, kind: Kind, shape: tuple[int, ...], terms: int) -> Tensor:
    """Long products stay in range only if their factors are near 1."""
    limit = min(kind.dtype.max, 1e30) ** (1 / max(terms, 1))
    return d.operand(kind, shape, domain=Domain(-limit, limit, nonzero=terms > 4))


@typed_generator("ReduceProd", weight=0.3)
def product(d: Draft, op: str, kind: Kind) -> None:
    shape = d.shape(elements=200)
    axes = _axes(d, op, len(shape))
    terms = math.prod(shape[axis] for axis in axes or range(len(shape)))
    _reduce(d, op, _factors(d, kind, shape, terms), axes)


@typed_generator("CumSum", weight=0.4)
@typed_generator("CumProd", weight=0.1)
def running(d: Draft, op: str, kind: Kind) -> None:
    if op == "onnx.CumSum":
        x = d.operand(kind, ranks=(1, 7))
    else:
        shape = d.shape(1, elements=200)
        x = _factors(d, kind, shape, max(shape))
    axis = d.ints(d.axis(len(d.shape_of(x))), d.source.choice((DType.INT64, DType.INT32)))
    d.emit(op, x, axis, **attributes(d, op, exclusive=(1,), reverse=(1,)))


@typed_generator("LogCumSumExp", weight=0.1)
def running_log_sum_exp(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    d.emit(op, x, axis=d.axis(len(d.shape_of(x))))


@typed_generator("ArgMax", "ArgMin", weight=0.35)
def search(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    axis = any_axis(d, op, len(d.shape_of(x)))
    d.emit(op, x, axis=axis, **attributes(d, op, keepdims=(0,), select_last_index=(1,)))


@typed_generator("TopK", weight=0.5)
def top_k(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7))
    axis = any_axis(d, op, len(d.shape_of(x))) if d.source.chance(0.6) else -1
    length = d.shape_of(x)[axis]
    if not length:
        raise Reject
    count = length if d.source.chance(0.2) else d.dim(1, length)
    options = attributes(d, op, largest=(0,))
    if count == 1:
        # Any more would come in no defined order.
        options |= attributes(d, op, sorted=(0,))
    if has_attribute(d, op, "k"):
        d.emit(op, x, k=count, axis=axis, **options)
    else:
        d.emit(op, x, d.ints([count], DType.INT64), axis=axis, **options)
