"""Reductions over axes, and the running sum."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.common import (
    BOOL,
    ORDERED,
    REAL,
    defined_on,
    method_slack,
    real_operand,
    scale_of,
)
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define
from circlecheck.oracle.ops.rules import UnknownRank, dims, operand, require, same, values
from circlecheck.oracle.semantics import reductions, searching


def reduced_axes(listed: list[int], rank: int) -> tuple[int, ...]:
    """The axes in order, each once. A scalar has none, whatever is listed."""
    return tuple(sorted({shapes.normalize_axis(axis, rank) for axis in listed})) if rank else ()


def _reduced_shape(node: Node) -> Shape:
    shape, listed, keep = dims(node), values(node, 1), node.options["keep_dims"]
    if listed is not None:
        axes = reduced_axes(listed, len(shape))
        return tuple(1 if i in axes else size for i, size in enumerate(shape) if keep or i not in axes)
    if keep or not shape:
        return tuple(1 if size == 1 else None for size in shape)
    count = shapes.element_count(dims(node, 1))
    if count == 0:
        return shape
    if count != 1:
        # The axes may repeat.
        raise UnknownRank
    return (None,) * (len(shape) - 1)


def _reduction(name: str, **record: Any) -> Op:
    return define(
        name,
        "x axes",
        dtype=same(0),
        shape=_reduced_shape,
        table="ReducerOptions",
        options={"keep_dims": False},
        structural="axes",
        integers="axes",
        **record,
    )


def _chosen(x: Interval, axes: Interval) -> tuple[int, ...]:
    return reduced_axes(axes.value.ravel().tolist(), len(x.shape))


def _sum_slack(ctx: Context) -> Any:
    """A kernel may scale the sum of the stored integers in float32, and take off the zero points after."""
    x, axes = ctx.operands[:2]
    assert x is not None and axes is not None
    quant = operand(ctx.node, 0).quant
    offset = (0 if quant is None else np.abs(quant.zero_point).max()) * scale_of(ctx, 0) / scale_of(ctx)
    terms = reductions.count(x, _chosen(x, axes)) if ctx.node.op == "SUM" else 1
    return DEFAULT_SLACK + 2.0**-22 * offset * terms


@_reduction("SUM", slack=_sum_slack)
def total(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.total(defined_on(REAL, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype, ctx.precision)


@_reduction("MEAN", slack=_sum_slack)
def mean(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.mean(
        defined_on(REAL, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype, ctx.precision, ctx.undefined
    )


def _product_slack(ctx: Context) -> Any:
    """Integer kernels rescale after every factor, by the n-th root of the output scale, and round."""
    x, axes = real_operand(ctx), ctx.operands[1]
    assert axes is not None
    chosen = _chosen(x, axes)
    terms = reductions.count(x, chosen)
    root = scale_of(ctx) ** (1 / max(terms, 1))
    kept = len(x.shape) - len(chosen)
    factors = np.moveaxis(x.magnitude() / root, chosen, range(kept, len(x.shape)))
    factors = factors.reshape(*factors.shape[:kept], terms)
    # The first rounding follows the second factor, and each is multiplied by the factors after it.
    growth = (terms > 1) + factors[..., :1:-1].cumprod(-1).sum(-1)
    # The multiplier has 15 bits.
    error = 0.5 * growth * scale_of(ctx, 0) / root + terms * 2.0**-15 * factors.prod(-1)
    return method_slack(ctx, np.reshape(error, ctx.shape))


@_reduction("REDUCE_PROD", slack=_product_slack)
def product(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.product(defined_on(REAL, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype, ctx.precision)


@_reduction("REDUCE_MAX", quantized="moves")
def reduce_max(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.extreme(np.maximum, defined_on(ORDERED, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype)


@_reduction("REDUCE_MIN", quantized="moves")
def reduce_min(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.extreme(np.minimum, defined_on(ORDERED, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype)


@_reduction("REDUCE_ANY")
def reduce_any(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.extreme(np.maximum, defined_on(BOOL, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype)


@_reduction("REDUCE_ALL")
def reduce_all(ctx: Context, x: Interval, axes: Interval, *, keep_dims: bool) -> Interval:
    return reductions.extreme(np.minimum, defined_on(BOOL, ctx, x), _chosen(x, axes), keep_dims, ctx.dtype)


def _one_axis(node: Node) -> int | None:
    """The axis that operand 1 names, if it is known."""
    shape = operand(node, 1).shape
    require(shape is None or shapes.element_count(shape) in (1, None), "axis must have exactly one element")
    rank, listed = len(dims(node)), values(node, 1)
    require(rank, "x must not be a scalar")
    return None if listed is None else shapes.normalize_axis(listed[0], rank)


def _index_type(node: Node) -> DType:
    dtype: DType = node.options["output_type"]
    require(dtype in (DType.INT32, DType.INT64), f"output_type must be int32 or int64, not {dtype}")
    return dtype


def _index_shape(node: Node) -> Shape:
    axis, shape = _one_axis(node), dims(node)
    return (None,) * (len(shape) - 1) if axis is None else shape[:axis] + shape[axis + 1 :]


def _search(name: str, table: str) -> Op:
    return define(
        name,
        "x axis",
        dtype=_index_type,
        shape=_index_shape,
        table=table,
        options={"output_type": DType.INT64},
        structural="axis",
        integers="axis",
    )


@_search("ARG_MAX", "ArgMaxOptions")
def arg_max(ctx: Context, x: Interval, axis: Interval) -> Interval:
    return searching.arg_max(defined_on(ORDERED, ctx, x), axis.value.item(), ctx.dtype, ctx.undefined)


@_search("ARG_MIN", "ArgMinOptions")
def arg_min(ctx: Context, x: Interval, axis: Interval) -> Interval:
    return searching.arg_min(defined_on(ORDERED, ctx, x), axis.value.item(), ctx.dtype, ctx.undefined)


def _running_shape(node: Node) -> Shape:
    _one_axis(node)
    return dims(node)


@define(
    "CUMSUM",
    "x axis",
    dtype=same(0),
    shape=_running_shape,
    table="CumsumOptions",
    options={"exclusive": False, "reverse": False},
    structural="axis",
    integers="axis",
)
def cumsum(ctx: Context, x: Interval, axis: Interval, *, exclusive: bool, reverse: bool) -> Interval:
    return reductions.running_sum(
        defined_on(REAL, ctx, x),
        axis.value.item(),
        ctx.dtype,
        ctx.precision,
        exclusive=exclusive,
        reverse=reverse,
    )
