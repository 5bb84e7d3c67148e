"""Reductions over axes, and the running sum."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, integers, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.elementwise import BOOL, ORDERED, REAL, defined_on, real_operand, scale_of
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define
from circlecheck.oracle.ops.rules import UnknownRank, dims, operand, require, same, values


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


def _over(ctx: Context, x: Interval, axes: Interval) -> tuple[dict[str, Any], int]:
    """The arguments of a NumPy reduction, and how many elements go into each result."""
    chosen = reduced_axes(axes.value.ravel().tolist(), len(x.shape))
    return {"axis": chosen, "keepdims": ctx["keep_dims"]}, math.prod(x.shape[axis] for axis in chosen)


def _sum_slack(ctx: Context) -> Any:
    """A kernel may scale the sum of the stored integers in float32, and take off the zero points after."""
    x, axes = ctx.operands[:2]
    assert x is not None and axes is not None
    quant = operand(ctx.node, 0).quant
    offset = (0 if quant is None else np.abs(quant.zero_point).max()) * scale_of(ctx, 0) / scale_of(ctx)
    over, terms = _over(ctx, x, axes)
    if ctx.node.op == "SUM":
        return DEFAULT_SLACK + 2.0**-22 * offset * terms
    pooling = len(x.shape) == 4 and over["axis"] == (1, 2)
    # Global pooling kernels round that offset to a whole output step on its own.
    return DEFAULT_SLACK + 2.0**-22 * offset + pooling * abs(offset - np.rint(offset))


@_reduction("SUM", slack=_sum_slack)
def total(ctx: Context, x: Interval, axes: Interval) -> Interval:
    over, terms = _over(ctx, x, axes)
    if defined_on(REAL, ctx, x).is_float:
        return sums.total(lambda array: np.add.reduce(array, **over), x, terms, ctx.precision)
    return integers.exactly(lambda array: np.add.reduce(array, **over), ctx.dtype, x)


@_reduction("MEAN", slack=_sum_slack)
def mean(ctx: Context, x: Interval, axes: Interval) -> Interval:
    over, terms = _over(ctx, x, axes)
    if defined_on(REAL, ctx, x).is_float:
        return sums.mean(lambda array: np.add.reduce(array, **over), x, terms, ctx.precision)
    # Narrow integers are summed in 32 bits, and the quotient is rounded towards zero.
    wide = ctx.dtype if ctx.dtype.bits >= 32 else DType.INT32
    summed = integers.exactly(lambda array: np.add.reduce(array, **over), wide, x)
    if not terms:
        ctx.undefined("an integer mean of no elements")
        return Interval.anything(summed.shape, ctx.dtype)
    quotient = (summed.value - np.fmod(summed.value, terms)) // terms
    return Interval(quotient.astype(ctx.dtype.numpy)).undetermined_where(integers.inexact(summed))


def _product_slack(ctx: Context) -> Any:
    """Integer kernels rescale after every factor, by the n-th root of the output scale, and round."""
    x, axes = real_operand(ctx), ctx.operands[1]
    assert axes is not None
    over, terms = _over(ctx, x, axes)
    root = scale_of(ctx) ** (1 / max(terms, 1))
    kept = len(x.shape) - len(over["axis"])
    factors = np.moveaxis(x.magnitude() / root, over["axis"], range(kept, len(x.shape)))
    factors = factors.reshape(*factors.shape[:kept], terms)
    # The first rounding follows the second factor, and each is multiplied by the factors after it.
    growth = (terms > 1) + factors[..., :1:-1].cumprod(-1).sum(-1)
    # The multiplier has 15 bits.
    error = 0.5 * growth * scale_of(ctx, 0) / root + terms * 2.0**-15 * factors.prod(-1)
    return DEFAULT_SLACK + np.reshape(np.nan_to_num(error, nan=np.inf), ctx.shape)


@_reduction("REDUCE_PROD", slack=_product_slack)
def product(ctx: Context, x: Interval, axes: Interval) -> Interval:
    over, terms = _over(ctx, x, axes)
    if defined_on(REAL, ctx, x).is_float:
        return sums.product(lambda array: np.multiply.reduce(array, **over), x, terms, ctx.precision)
    return integers.exactly(lambda array: np.multiply.reduce(array, **over), ctx.dtype, x)


def _extreme(ctx: Context, function: np.ufunc, x: Interval, axes: Interval) -> Interval:
    over, terms = _over(ctx, defined_on(ORDERED, ctx, x), axes)
    if not terms:
        # Of no floats, TensorFlow gives an infinity and TF Lite the type's limit.
        limit = ctx.dtype.min if function is np.maximum else ctx.dtype.max
        return Interval(np.full(ctx.shape, limit, x.value.dtype)).undetermined_where(x.is_float)
    result = x.map(lambda array: function.reduce(array, **over))
    return result if x.finite else result.undetermined_where(x.maybe_nan().any(**over))


@_reduction("REDUCE_MAX", quantized="moves")
def reduce_max(ctx: Context, x: Interval, axes: Interval) -> Interval:
    return _extreme(ctx, np.maximum, x, axes)


@_reduction("REDUCE_MIN", quantized="moves")
def reduce_min(ctx: Context, x: Interval, axes: Interval) -> Interval:
    return _extreme(ctx, np.minimum, x, axes)


@_reduction("REDUCE_ANY")
def reduce_any(ctx: Context, x: Interval, axes: Interval) -> Interval:
    return _extreme(ctx, np.maximum, defined_on(BOOL, ctx, x), axes)


@_reduction("REDUCE_ALL")
def reduce_all(ctx: Context, x: Interval, axes: Interval) -> Interval:
    return _extreme(ctx, np.minimum, defined_on(BOOL, ctx, x), axes)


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


def _first_greatest(ctx: Context, x: Interval, axis: int) -> Interval:
    length, index_type = x.shape[axis], ctx.dtype.numpy
    if not length:
        ctx.undefined("a search along an empty axis")
        return Interval.anything(ctx.shape, ctx.dtype)
    result = Interval(x.value.argmax(axis).astype(index_type))
    if not x.exact:
        floor = x.lower.max(axis, keepdims=True)
        # A later element wins only by exceeding what the first one is sure to reach.
        beyond = x.upper > floor
        last = np.where(beyond.any(axis), length - 1 - np.flip(beyond, axis).argmax(axis), 0)
        first = (x.upper >= floor).argmax(axis)
        last = np.maximum(last, x.lower.argmax(axis))
        result = Interval(result.value, first.astype(index_type), last.astype(index_type))
    return result if x.finite else result.undetermined_where(x.maybe_nan().any(axis))


@_search("ARG_MAX", "ArgMaxOptions")
def arg_max(ctx: Context, x: Interval, axis: Interval) -> Interval:
    return _first_greatest(ctx, defined_on(ORDERED, ctx, x), axis.value.item())


@_search("ARG_MIN", "ArgMinOptions")
def arg_min(ctx: Context, x: Interval, axis: Interval) -> Interval:
    # Inverting the bits reverses the order of integers and cannot overflow.
    flip: Callable[[Array], Array] = np.negative if defined_on(ORDERED, ctx, x).is_float else np.invert
    flipped = x.map(flip) if x.exact else Interval(flip(x.value), flip(x.upper), flip(x.lower))
    return _first_greatest(ctx, flipped, axis.value.item())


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
def cumsum(ctx: Context, x: Interval, axis: Interval) -> Interval:
    along, step = axis.value.item(), -1 if ctx["reverse"] else 1

    def running(array: Array) -> Array:
        result = array.swapaxes(along, 0)[::step].cumsum(0)
        if ctx["exclusive"]:
            result = np.concatenate([np.zeros_like(result[:1]), result[:-1]])
        return result[::step].swapaxes(along, 0)

    if defined_on(REAL, ctx, x).is_float:
        return sums.total(running, x, x.shape[along], ctx.precision)
    return integers.exactly(running, ctx.dtype, x)
