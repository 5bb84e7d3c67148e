"""Operators that make a tensor from a description of it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.common import mover, zero
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, Dim, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import NUMERIC, ranked, single, vector
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import REALS, dims, like_first, operand, require, same
from circlecheck.oracle.semantics import creation
from circlecheck.oracle.semantics.indexing import scalar


def _filled(node: Node) -> Shape:
    single(node, 1)
    return tuple(vector(node, 0, least=0))


@mover("FILL", "dims value", "FillOptions", dtype=same(1), shape=_filled, structural="dims")
def fill(ctx: Context, shape: Interval, value: Interval) -> Interval:
    return scalar(value).map(lambda array: np.full(shape.value.tolist(), array, array.dtype))


@mover("ZEROS_LIKE", "input", "ZerosLikeOptions", dtype=same(0, allow=NUMERIC), shape=like_first)
def zeros_like(ctx: Context, x: Interval) -> Interval:
    return Interval(np.full(x.shape, zero(ctx, x).value))


def _range_length(start: Any, limit: Any, delta: Any, dtype: DType) -> Dim:
    """``None`` where it depends on the precision in which a runtime divides."""
    require(all(map(math.isfinite, (start, limit, delta))), "start, limit and delta must be finite")
    require(delta != 0, "delta is 0")
    if start != limit and (start < limit) != (delta > 0):
        raise RuleViolation(f"steps of {delta} never lead from {start} to {limit}")
    return creation.range_length(start, limit, delta, dtype)


def _range_shape(node: Node) -> Shape:
    start, limit, delta = (single(node, index) for index in range(3))
    if start is None or limit is None or delta is None:
        return (None,)
    return (_range_length(start, limit, delta, operand(node, 0).dtype),)


@define(
    "RANGE",
    "start limit delta",
    dtype=same(allow=REALS),
    shape=_range_shape,
    table="RangeOptions",
    structural="start limit delta",
    quantized="stored",
)
def range_(ctx: Context, *operands: Interval) -> Interval:
    start, limit, delta = (each.value.item() for each in operands)
    length = _range_length(start, limit, delta, ctx.dtype)
    if length is None:
        raise NotEvaluable("its length depends on how a quotient is rounded")
    return creation.progression(operands, length, ctx.dtype, ctx.precision)


def _one_hot_shape(node: Node) -> Shape:
    depth, _, _ = (single(node, index) for index in (1, 2, 3))
    require(depth is None or depth >= 0, f"depth must not be negative, but is {depth}")
    old = dims(node)
    axis = shapes.normalize_axis(node.options["axis"], len(old) + 1)
    return (*old[:axis], depth, *old[axis:])


@mover(
    "ONE_HOT",
    "indices depth on_value off_value",
    "OneHotOptions",
    dtype=same(2, 3),
    shape=_one_hot_shape,
    options={"axis": 0},
    structural="depth",
    integers="indices depth",
)
def one_hot(
    ctx: Context, indices: Interval, depth: Interval, on: Interval, off: Interval, *, axis: int
) -> Interval:
    return creation.one_hot(indices, depth.value.item(), on, off, axis, ctx.dtype)


def _with_diagonal(matrices: Array, diagonal: Array) -> Array:
    result, steps = matrices.copy(), np.arange(diagonal.shape[-1])
    result[..., steps, steps] = diagonal
    return result


def _square(node: Node) -> Shape:
    old = ranked(node, 0, 1)
    return (*old, old[-1])


@mover("MATRIX_DIAG", "diagonal", "MatrixDiagOptions", dtype=same(0, allow=NUMERIC), shape=_square)
def matrix_diag(ctx: Context, diagonal: Interval) -> Interval:
    zeros = np.full((*diagonal.shape, diagonal.shape[-1]), zero(ctx, diagonal).value)
    return diagonal.map(lambda array: _with_diagonal(zeros, array))


def _matrices(node: Node) -> Shape:
    old = ranked(node, 0, 2)
    rows, columns = old[-2:]
    wanted = (*old[:-2], None if rows is None or columns is None else min(rows, columns))
    shapes.merge(wanted, dims(node, 1, len(wanted)))
    return old


@mover("MATRIX_SET_DIAG", "input diagonal", "MatrixSetDiagOptions", dtype=same(0, 1), shape=_matrices)
def matrix_set_diag(ctx: Context, x: Interval, diagonal: Interval) -> Interval:
    return Interval.combine(_with_diagonal, x, diagonal)
