"""Operators that rank, find or classify elements by their values."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable

import numpy as np

from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, DType, Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.movement import index_type, mover, ranked, single
from circlecheck.oracle.ops.record import DTypeRule, define
from circlecheck.oracle.ops.rules import BOOLS, REALS, agreed, dims, like_first, require


def _top_k_types(node: Node) -> list[DType]:
    # luci knows only int32 indices; TF Lite also gives int16 ones where they are declared.
    narrow = node.outputs[1].dtype is DType.INT16
    return [agreed(node, (0,), REALS), DType.INT16 if narrow else index_type(node, 1, DType.INT32)]


def _top_k_shape(node: Node) -> Shape:
    k, (*rows, length) = single(node, 1), ranked(node, 0, 1)
    if k is not None and (k < 0 or (length is not None and k > length)):
        raise RuleViolation(
            f"cannot take the top {k} of {'any number of' if length is None else length} elements"
        )
    return (*rows, k)


def _descending(array: Array) -> Array:
    """The order from greatest to least, with the lower index first among equals."""
    return array.shape[-1] - 1 - np.argsort(array[..., ::-1], kind="stable")[..., ::-1]


def _unsure_places(x: Interval, order: Array) -> Array:
    """The places in the sorted rows that another element may take."""
    lower, upper = np.take_along_axis(x.lower, order, -1), np.take_along_axis(x.upper, order, -1)

    def overlap(low: Array, high: Array) -> Array:
        """Whether an element before each gap may be no greater than one after it."""
        greatest_after = np.maximum.accumulate(high[..., ::-1], -1)[..., ::-1]
        return np.minimum.accumulate(low, -1)[..., :-1] <= greatest_after[..., 1:]

    # Ties between exact elements have a defined order, so one of a pair must be inexact.
    point, lower, upper = lower == upper, lower.astype(np.float64), upper.astype(np.float64)
    crossed = overlap(np.where(point, np.inf, lower), upper) | overlap(lower, np.where(point, -np.inf, upper))
    unsure = np.zeros(x.shape, bool)
    unsure[..., 1:] = crossed
    unsure[..., :-1] |= crossed
    return unsure


@mover(
    "TOPK_V2", "input k", "TopKV2Options", dtype=_top_k_types, shape=_top_k_shape, outputs=2, structural="k"
)
def top_k(ctx: Context, x: Interval, k: Interval) -> list[Interval]:
    count, length, dtype = k.value.item(), x.shape[-1], ctx.node.outputs[1].dtype
    # The n-th greatest element never falls when an element rises.
    values = x.map(lambda array: np.sort(array)[..., ::-1][..., :count])
    order = _descending(x.value)
    indices = Interval(order[..., :count])
    if not x.is_point():
        unsure = _unsure_places(x, order)[..., :count]
        indices = Interval(
            indices.value, np.where(unsure, 0, indices.value), np.where(unsure, length - 1, indices.value)
        )
    overflows = indices.upper > dtype.max
    indices = indices.map(lambda array: array.astype(dtype.numpy)).undetermined_where(overflows)
    if x.finite:
        return [values, indices]
    unordered = x.maybe_nan().any(-1, keepdims=True)
    return [values.undetermined_where(unordered), indices.undetermined_where(unordered)]


def _unique_types(node: Node) -> list[DType]:
    dtype = node.options["idx_out_type"]
    require(dtype in (DType.INT32, DType.INT64), f"idx_out_type must be int32 or int64, not {dtype}")
    return [agreed(node, (0,), REALS | BOOLS), dtype]


@mover(
    "UNIQUE",
    "input",
    "UniqueOptions",
    dtype=_unique_types,
    shape=lambda node: [(None,), dims(node, 0, 1)],
    options={"idx_out_type": DType.INT32},
    outputs=2,
)
def unique(ctx: Context, x: Interval) -> list[Interval]:
    if not x.finite and x.maybe_nan().any():
        raise NotEvaluable("whether one NaN equals another is not defined")
    if not x.is_point():
        rising = x[np.argsort(x.value)]
        point = rising.lower == rising.upper
        if ((rising.upper[:-1] >= rising.lower[1:]) & ~(point[:-1] & point[1:])).any():
            raise NotEvaluable("which elements are equal is not determined")
    _, first, inverse = np.unique(x.value, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return [x[first[order]], Interval(np.argsort(order)[inverse].astype(ctx["idx_out_type"].numpy))]


def _indices(usual: DType, allow: Collection[DType]) -> DTypeRule:
    def rule(node: Node) -> DType:
        agreed(node, (0,), allow)
        return index_type(node, 0, usual)

    return rule


def _coordinates_shape(node: Node) -> Shape:
    shape = like_first(node)
    return None, None if shape is None else len(shape)


@define(
    "WHERE",
    "condition",
    dtype=_indices(DType.INT64, REALS | BOOLS),
    shape=_coordinates_shape,
    table="WhereOptions",
)
def where(ctx: Context, condition: Interval) -> Interval:
    if not condition.exact:
        low, high = condition.lower, condition.upper
        if ((low <= 0) & (high >= 0) & (low != high)).any():
            raise NotEvaluable("which elements are true is not determined")
    return Interval(np.argwhere(condition.value).astype(ctx.dtype.numpy))


class Floats(tuple[float, ...]):
    """An option that is a vector of float32."""

    def __new__(cls, items: Iterable[float] | None = ()) -> Floats:
        return super().__new__(cls, np.array(() if items is None else list(items), np.float32).tolist())


def _bucket_shape(node: Node) -> Shape:
    edges = node.options["boundaries"]
    require(
        all(a <= b for a, b in itertools.pairwise((-np.inf, *edges))), "boundaries must be sorted numbers"
    )
    return like_first(node)


@define(
    "BUCKETIZE",
    "input",
    dtype=_indices(DType.INT32, REALS),
    shape=_bucket_shape,
    table="BucketizeOptions",
    options={"boundaries": Floats()},
)
def bucketize(ctx: Context, x: Interval) -> Interval:
    edges = np.array(ctx["boundaries"], np.float64)

    def bucket(array: Array) -> Array:
        return np.searchsorted(edges, array, "right").astype(ctx.dtype.numpy)

    result = x.map(bucket)
    if x.is_float:
        return result if x.finite else result.undetermined_where(x.maybe_nan())
    # An integer may be rounded to float32 to compare it with a boundary.
    return result.hull(x.map(lambda array: bucket(array.astype(np.float32))))
