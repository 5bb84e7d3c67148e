"""Chains of data movement that optimisers rewrite, and shapes and indices that a graph computes."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.generators.creation import one_hot_of
from circlecheck.strategies.generators.reshaping import new_shape, permutation, reshaped
from circlecheck.strategies.generators.searching import top_k_of
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import RECIPES, pattern

_KINDS = (kinds.FLOAT32, kinds.INT32, kinds.QINT8)
_PLAIN = (kinds.FLOAT32, kinds.INT32)


def _transposed(d: Draft, x: Tensor, perm: list[int]) -> Tensor:
    return d.emit("TRANSPOSE", x, d.ints(perm))


def _undoing(d: Draft, perm: list[int]) -> list[int]:
    """The inverse of a permutation, or sometimes the inverse with two axes swapped."""
    inverse = np.argsort(perm).tolist()
    if d.source.chance(0.35):
        a, b = d.source.permutation(len(perm))[:2]
        inverse[a], inverse[b] = inverse[b], inverse[a]
    return inverse


def _start(d: Draft, kind: Kind) -> tuple[Tensor, list[int]]:
    x = d.operand(kind, ranks=(2, 5))
    perm = permutation(d, len(d.shape_of(x)))
    return _transposed(d, x, perm), perm


@pattern("transpose pair", ops="TRANSPOSE", size=2, kinds=_KINDS, weight=0.3)
def transpose_pair(d: Draft, name: str, kind: Kind) -> None:
    x, perm = _start(d, kind)
    _transposed(d, x, _undoing(d, perm))


@pattern("transposed add", ops="TRANSPOSE ADD", size=3, kinds=_KINDS, weight=0.4)
def transposed_binary(d: Draft, name: str, kind: Kind) -> None:
    x, perm = _start(d, kind)
    op = d.source.choice([op for op in ("ADD", "MUL", "SUB") if d.plan.ops is None or op in d.plan.ops])
    pair = [x, d.partner(kind, x, max_rank=len(perm))]
    _transposed(d, d.emit(op, *(pair[::-1] if d.source.chance(0.3) else pair)), _undoing(d, perm))


@pattern("transposed relu", ops="TRANSPOSE RELU", size=3, kinds=(kinds.FLOAT32, kinds.QINT8), weight=0.2)
def transposed_unary(d: Draft, name: str, kind: Kind) -> None:
    x, perm = _start(d, kind)
    _transposed(d, d.emit("RELU", x), _undoing(d, perm))


def _around(op: str) -> None:
    """An optimiser that pushes a transpose through ``op`` must permute its axes or amounts."""

    @pattern(f"transposed {op.lower()}", ops=f"TRANSPOSE {op}", size=3, kinds=_PLAIN, weight=0.12)
    def transposed(d: Draft, name: str, kind: Kind) -> None:
        x, perm = _start(d, kind)
        dims, source = d.shape_of(x), d.source
        if op == "PAD":
            y = d.emit(op, x, d.ints([(source.integer(0, 1), source.integer(0, 2)) for _ in dims]))
        elif op == "SLICE":
            y = d.emit(
                op, x, d.ints([source.integer(0, size // 2) for size in dims]), d.ints([-1] * len(dims))
            )
        elif op == "CONCATENATION":
            y = d.emit(op, x, layouts.sibling(d, kind, x, dims, 0.5), axis=d.axis(len(dims)))
        else:
            y = d.emit(op, x, d.ints([d.axis(len(dims))]), keep_dims=True)
        _transposed(d, y, _undoing(d, perm))


for _op in ("PAD", "SLICE", "CONCATENATION", "SUM"):
    _around(_op)


def _around_any(op: str) -> None:
    """The same for an operator as its own generator makes it."""

    @pattern(f"transposed {op.lower()}", ops=f"TRANSPOSE {op}", size=3, kinds=[kinds.FLOAT32], weight=0.06)
    def transposed(d: Draft, name: str, kind: Kind) -> None:
        _, perm = _start(d, kind)
        next(r for r in RECIPES if r.name == op and r.kind == kind).function(d, op, kind)
        y = d.nodes[-1].outputs[0]
        rank = len(d.shape_of(y))
        _transposed(d, y, _undoing(d, perm) if rank == len(perm) else permutation(d, rank))


for _op in (
    "SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "MEAN", "REDUCE_MAX", "ARG_MAX", "CUMSUM", "REVERSE_V2", "SPLIT",
    "GATHER", "TILE", "PRELU", "STRIDED_SLICE", "MIRROR_PAD", "SQUEEZE", "EXPAND_DIMS", "QUANTIZE",
):  # fmt: skip
    _around_any(_op)


@pattern("reshaped add", ops="RESHAPE ADD", size=3, kinds=_KINDS, weight=0.3)
def reshaped_binary(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, empty=False)
    y = reshaped(d, x, new_shape(d, d.shape_of(x)))
    dims = d.shape_of(y)
    y = d.emit("ADD", y, d.fresh(kind, dims[d.source.integer(0, len(dims)) :], constant=d.source.chance(0.7)))
    reshaped(d, y, new_shape(d, dims) if d.source.chance(0.35) else list(d.shape_of(x)))


@pattern("channel shuffle", ops="RESHAPE TRANSPOSE", size=3, kinds=_KINDS, weight=0.3)
def channel_shuffle(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 4), empty=False)
    *outer, depth = dims = d.shape_of(x)
    groups, rank = layouts.pick_divisor(d.source, depth, 8), len(dims) + 1
    perm = permutation(d, rank) if d.source.chance(0.35) else [*range(rank - 2), rank - 1, rank - 2]
    reshaped(d, _transposed(d, reshaped(d, x, [*outer, groups, depth // groups]), perm), list(dims))


@pattern("split and join", ops="SPLIT CONCATENATION", size=2, kinds=_KINDS, weight=0.25)
def split_and_join(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 6))
    dims = d.shape_of(x)
    axis = d.axis(len(dims))
    pieces = d.emit("SPLIT", d.ints(axis), x, num_splits=layouts.pick_divisor(d.source, dims[axis], 4))
    if d.source.chance(0.4):
        pieces = [pieces[index] for index in d.source.permutation(len(pieces))]
    d.emit("CONCATENATION", *pieces, axis=d.axis(len(dims)) if d.source.chance(0.3) else axis)


@pattern("gathers of one tensor", ops="GATHER", size=2, kinds=_KINDS, weight=0.2)
def sibling_gathers(d: Draft, name: str, kind: Kind) -> None:
    """Gathers that cover an axis between them become a split."""
    x = layouts.fitting(
        d, kind, lambda dims: 2 in dims or 3 in dims, lambda: (*d.shape(0, 3, elements=200), 2)
    )
    dims = d.shape_of(x)
    axis = d.source.choice([axis for axis, size in enumerate(dims) if size in (2, 3)])
    for index in d.source.permutation(dims[axis]):
        index = 0 if d.source.chance(0.1) else index
        d.emit("GATHER", x, d.ints([index] if d.source.chance(0.2) else index, DType.INT64), axis=axis)


def _computed_shape(d: Draft, x: Tensor, tail: list[int]) -> Tensor:
    """The first dimension of ``x``, or sometimes another, followed by ``tail``."""
    axis = d.axis(len(d.shape_of(x))) if d.source.chance(0.3) else 0
    bounds = [d.ints([value]) for value in (axis, axis + 1, 1)]
    size = d.emit("STRIDED_SLICE", d.emit("SHAPE", x), *bounds, shrink_axis_mask=1)
    parts = [size, *map(d.ints, tail)]
    return d.emit("PACK", *(parts[::-1] if d.source.chance(0.2) else parts), values_count=len(parts))


@pattern("computed reshape", ops="SHAPE STRIDED_SLICE PACK RESHAPE", size=4, kinds=_KINDS, weight=0.5)
def computed_reshape(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 6), empty=False)
    d.emit("RESHAPE", x, _computed_shape(d, x, d.source.choice(([-1], [-1, 1], [1, 1, -1]))))


@pattern("computed fill", ops="SHAPE STRIDED_SLICE PACK FILL", size=4, kinds=_PLAIN, weight=0.15)
def computed_fill(d: Draft, name: str, kind: Kind) -> None:
    shape = _computed_shape(d, d.operand(kind, ranks=(1, 6)), list(d.shape(0, 2, elements=6)))
    d.emit("FILL", shape, d.fresh(kind, (), constant=d.source.chance(0.6)))


@pattern("broadcast like", ops="SHAPE BROADCAST_TO ADD", size=3, kinds=_PLAIN, weight=0.15)
def broadcast_like(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind)
    small = d.fresh(kind, [1 if d.source.chance(0.5) else size for size in d.shape_of(x)])
    d.emit("ADD", x, d.emit("BROADCAST_TO", small, d.emit("SHAPE", x, out_type=layouts.index_type(d))))


@pattern("gather top k", ops="TOPK_V2 GATHER", size=2, kinds=_KINDS, weight=0.25)
def gather_top_k(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5), empty=False)
    dims, (_, indices) = d.shape_of(x), top_k_of(d, x)
    if d.source.chance(0.5):
        d.emit("GATHER", d.fresh(kind, (dims[-1], d.dim(1, 3)), constant=d.source.chance(0.5)), indices)
    else:
        d.emit("GATHER", layouts.sibling(d, kind, x, dims), indices, axis=-1, batch_dims=len(dims) - 1)


def _arg_max(d: Draft, kind: Kind) -> tuple[Tensor, int]:
    x = d.operand(kind, ranks=(1, 4), empty=False)
    axis = d.axis(len(d.shape_of(x)))
    return d.emit("ARG_MAX", x, d.ints(axis), output_type=layouts.index_type(d, 0.5)), d.shape_of(x)[axis]


@pattern("gather arg max", ops="ARG_MAX GATHER", size=2, kinds=_KINDS, weight=0.2)
def gather_arg_max(d: Draft, name: str, kind: Kind) -> None:
    indices, size = _arg_max(d, kind)
    d.emit(
        "GATHER", d.fresh(kind, (size, *d.shape(0, 1, elements=4)), constant=d.source.chance(0.5)), indices
    )


@pattern("one hot arg max", ops="ARG_MAX ONE_HOT", size=2, kinds=_PLAIN, weight=0.15)
def one_hot_arg_max(d: Draft, name: str, kind: Kind) -> None:
    one_hot_of(d, kind, *_arg_max(d, kind))


def _masked(d: Draft, kind: Kind) -> Tensor:
    """The parts of a tensor where a mask is true. How many there are depends on the data."""
    x = d.operand(kind, ranks=(1, 5), empty=False)
    dims = d.shape_of(x)
    return d.emit(
        "GATHER_ND", x, d.emit("WHERE", d.operand(kinds.BOOL, dims[: d.source.integer(1, len(dims))]))
    )


@pattern("boolean mask", ops="WHERE GATHER_ND", size=2, kinds=_KINDS, weight=0.2)
def boolean_mask(d: Draft, name: str, kind: Kind) -> None:
    _masked(d, kind)


@pattern("boolean mask and add", ops="WHERE GATHER_ND ADD", size=3, kinds=_PLAIN, weight=0.15)
def boolean_mask_and_add(d: Draft, name: str, kind: Kind) -> None:
    rows = _masked(d, kind)
    d.emit("ADD", rows, d.fresh(kind, d.shape_of(rows)[1:], constant=d.source.chance(0.5)))


@pattern("boolean mask and sum", ops="WHERE GATHER_ND SUM", size=3, kinds=_PLAIN, weight=0.15)
def boolean_mask_and_sum(d: Draft, name: str, kind: Kind) -> None:
    d.emit("SUM", _masked(d, kind), d.ints([0]), keep_dims=d.source.chance(0.5))


def _unique(d: Draft, kind: Kind) -> list[Tensor]:
    x = d.operand(kind, ranks=(1, 1), empty=False)
    if math.prod(d.shape_of(x)) < 2:
        raise Reject
    return d.emit("UNIQUE", x, idx_out_type=layouts.index_type(d))


@pattern("unique and back", ops="UNIQUE MUL GATHER", size=3, kinds=_PLAIN, weight=0.15)
def unique_and_back(d: Draft, name: str, kind: Kind) -> None:
    values, indices = _unique(d, kind)
    d.emit("GATHER", d.emit("MUL", values, d.fresh(kind, (), constant=True)), indices)


@pattern("unique and join", ops="UNIQUE CONCATENATION", size=2, kinds=_PLAIN, weight=0.1)
def unique_and_join(d: Draft, name: str, kind: Kind) -> None:
    d.emit("CONCATENATION", _unique(d, kind)[0], d.fresh(kind, (d.dim(1, 5),), constant=d.source.chance(0.5)))
