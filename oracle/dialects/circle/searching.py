"""Operators that rank, find or classify elements by their values."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable

import numpy as np

from circlecheck.oracle.dialects.circle.common import mover
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Array, DType, Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import index_type, ranked, single
from circlecheck.oracle.ops.record import DTypeRule, define
from circlecheck.oracle.ops.rules import BOOLS, REALS, agreed, dims, like_first, require
from circlecheck.oracle.semantics import searching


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


@mover(
    "TOPK_V2", "input k", "TopKV2Options", dtype=_top_k_types, shape=_top_k_shape, outputs=2, structural="k"
)
def top_k(ctx: Context, x: Interval, k: Interval) -> list[Interval]:
    return searching.top_k(x, k.value.item(), ctx.node.outputs[1].dtype)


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
def unique(ctx: Context, x: Interval, *, idx_out_type: DType) -> list[Interval]:
    return searching.unique(x, idx_out_type)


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
    return searching.nonzero(condition, ctx.dtype)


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
def bucketize(ctx: Context, x: Interval, *, boundaries: Floats) -> Interval:
    edges = np.array(boundaries, np.float64)

    def bucket(array: Array) -> Array:
        return np.searchsorted(edges, array, "right").astype(ctx.dtype.numpy)

    result = x.map(bucket)
    if x.is_float:
        return result if x.finite else result.undetermined_where(x.maybe_nan())
    # An integer may be rounded to float32 to compare it with a boundary.
    return result.hull(x.map(lambda array: bucket(array.astype(np.float32))))
