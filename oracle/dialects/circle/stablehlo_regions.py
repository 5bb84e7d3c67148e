"""Reductions, scatters and sorts that take their scalar function as a subgraph.

The order in which that function is applied is open, so only the associative, commutative ones have a result.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Slices, distinct_axes, per_axis, without
from circlecheck.oracle.dialects.circle.stablehlo_elementwise import COMPARISONS
from circlecheck.oracle.dialects.circle.stablehlo_movement import check_fit, check_sorted
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dims, DType, Graph, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import subgraphs
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.nodes import check_size
from circlecheck.oracle.ops.options import SUBGRAPH, Choice
from circlecheck.oracle.ops.record import InferSubgraph, Op, define
from circlecheck.oracle.ops.rules import (
    BOOLS,
    INTEGERS,
    REALS,
    UnknownRank,
    agreed,
    dims,
    require,
    same,
    values,
)
from circlecheck.oracle.ops.subgraphs import match_types, operands, subgraph
from circlecheck.oracle.semantics import reductions
from circlecheck.oracle.semantics.windows import Axis, Window

_FUNCTIONS = {
    "ADD": ("ADD", "STABLEHLO_ADD"),
    "MUL": ("MUL", "STABLEHLO_MULTIPLY"),
    "MINIMUM": ("MINIMUM", "STABLEHLO_MINIMUM"),
    "MAXIMUM": ("MAXIMUM", "STABLEHLO_MAXIMUM"),
    "ALL": ("LOGICAL_AND", "STABLEHLO_AND"),
    "ANY": ("LOGICAL_OR", "STABLEHLO_OR"),
}
_ON_BOOLEANS = {"ADD": "ANY", "MAXIMUM": "ANY", "MUL": "ALL", "MINIMUM": "ALL"}
REDUCTIONS = {
    "ADD": "SUM",
    "MUL": "REDUCE_PROD",
    "MINIMUM": "REDUCE_MIN",
    "MAXIMUM": "REDUCE_MAX",
    "ALL": "REDUCE_ALL",
    "ANY": "REDUCE_ANY",
}


def function_of(node: Node) -> str | None:
    """The name of a node's scalar function if it has a result in any order; ``SECOND`` overwrites."""
    name = node.options.get("reduce_function") or _body_function(node.subgraphs()[0])
    if node.outputs[0].dtype is DType.BOOL:
        return _ON_BOOLEANS.get(name or "", name)
    return None if name in ("ALL", "ANY") else name


def _body_function(body: Graph) -> str | None:
    if len(body.inputs) == 2 and body.outputs == body.inputs[1:]:
        return "SECOND"
    if len(body.nodes) != 1 or len(body.inputs) != 2 or body.outputs != body.nodes[0].outputs:
        return None
    (node,) = body.nodes
    if set(node.inputs) != set(body.inputs) or node.options.get("activation", "NONE") != "NONE":
        return None
    return next((name for name, ops in _FUNCTIONS.items() if node.op in ops), None)


def _function(ctx: Context, *others: str) -> str:
    name = function_of(ctx.node)
    if name is None or name not in (*REDUCTIONS, *others):
        raise NotEvaluable("its function is none of sum, product, minimum, maximum, all and any")
    return name


def identity(function: str, dtype: DType) -> Any:
    """The value that leaves every other as it is."""
    if function in ("MINIMUM", "MAXIMUM"):
        low, high = (-math.inf, math.inf) if dtype.is_float else (dtype.min, dtype.max)
        return high if function == "MINIMUM" else low
    return {"ADD": 0, "MUL": 1, "ALL": True, "ANY": False}[function]


def _fold(ctx: Context, function: str, terms: Interval, first: Interval) -> Interval:
    """Reduce the last axis, starting from ``first``."""
    lead = (*terms.shape[:-1], 1)
    shape = (math.prod(lead), terms.shape[-1] + 1)
    terms = Interval.combine(
        lambda a, b: np.concatenate([np.broadcast_to(a, lead), b], -1).reshape(shape), first, terms
    )
    if function == "ADD":
        result = reductions.total(terms, (1,), False, ctx.dtype, ctx.precision)
    elif function == "MUL":
        result = reductions.product(terms, (1,), False, ctx.dtype, ctx.precision)
    else:
        pick = np.maximum if function in ("MAXIMUM", "ANY") else np.minimum
        result = reductions.extreme(pick, terms, (1,), False, ctx.dtype)
    return result.map(lambda array: array.reshape(lead[:-1]))


def _fold_from_identity(ctx: Context, function: str, terms: Interval, init: Interval) -> Interval:
    """An initial value may be used any number of times, which only a sum or a product notices."""
    neutral = identity(function, ctx.dtype)
    counted = function in ("ADD", "MUL") and not (
        np.all(init.lower == neutral) and np.all(init.upper == neutral)
    )
    return _fold(ctx, function, terms, init.map(np.ravel)).undetermined_where(counted)


def _scalars(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [replace(tensor, shape=(), data=None) for tensor in tensors]


def _with_function(name: str, table: str, option: str, shape: Any, **options: Any) -> Op:
    """``n`` inputs, for a scatter its indices, then ``n`` initial values or updates; ``n`` results."""
    between = int(name == "STABLEHLO_SCATTER")

    def count(node: Node) -> int:
        pairs, odd = divmod(len(node.inputs) - between, 2)
        require(pairs > 0 and not odd, f"cannot take {len(node.inputs)} operands")
        return pairs

    def dtype(node: Node) -> list[DType]:
        inputs, body = operands(node)[: count(node)], subgraph(node, option)
        agreed(node, range(len(inputs), len(inputs) + between), INTEGERS)
        match_types(
            inputs, "its inputs", operands(node, len(inputs) + between), "the operands paired with them"
        )
        match_types(inputs * 2, "its paired operands", body.inputs, f"the inputs of {option}")
        match_types(inputs, "its inputs", body.outputs, f"the outputs of {option}")
        return [tensor.dtype for tensor in inputs]

    def bind(node: Node, infer: InferSubgraph) -> None:
        node.options[option] = infer(subgraph(node, option), _scalars(operands(node)[: count(node)]) * 2)

    options[option] = SUBGRAPH
    return define(
        name, "inputs*", dtype=dtype, shape=shape, table=table, options=options, outputs=count, bind=bind
    )


def _common_dims(tensors: Sequence[Tensor]) -> Dims:
    shape = functools.reduce(shapes.merge, [tensor.shape for tensor in tensors])
    if shape is None:
        raise UnknownRank
    return shape


def _reduced_dims(node: Node) -> Dims:
    for init in operands(node, len(node.outputs)):
        subgraphs.require_single(init, init.dtype, "an initial value")
    return _common_dims(operands(node)[: len(node.outputs)])


def _reduced(node: Node) -> Shape:
    shape = _reduced_dims(node)
    return without(shape, distinct_axes(node.options["dimensions"], len(shape), "dimensions"))


@_with_function("STABLEHLO_REDUCE", "StablehloReduceOptions", "body_subgraph", _reduced, dimensions=())
def reduce(ctx: Context, *inputs: Interval, dimensions: tuple[int, ...]) -> Interval:
    function, (x, init), axes = _function(ctx), inputs, dimensions
    order = (*without(range(len(x.shape)), axes), *axes)
    shape = (*without(x.shape, axes), math.prod(x.shape[axis] for axis in axes))
    return _fold_from_identity(
        ctx, function, x.map(lambda array: array.transpose(order).reshape(shape)), init
    )


def reduce_windows(node: Node, shape: Dims) -> list[Axis]:
    kernel = per_axis(node.options, "window_dimensions", len(shape))
    return geometry.window_axes(node.options, shape, kernel, "base_dilations", "window_dilations")


def _window_counts(node: Node) -> Shape:
    shape = _reduced_dims(node)
    return tuple(map(geometry.window_count, reduce_windows(node, shape), shape))


def _slide(x: Interval, init: Interval, along: Sequence[Axis]) -> Interval:
    window = Window(along)
    return Interval.combine(lambda array, fill: window.patches(array, fill.item()), x, init)


@_with_function(
    "STABLEHLO_REDUCE_WINDOW",
    "StablehloReduceWindowOptions",
    "body_subgraph",
    _window_counts,
    window_dimensions=(),
    window_strides=(),
    base_dilations=(),
    window_dilations=(),
    padding=(),
)
def stablehlo_reduce_window(ctx: Context, *inputs: Interval) -> Interval:
    function, (x, init) = _function(ctx), inputs
    return _fold_from_identity(ctx, function, _slide(x, init, reduce_windows(ctx.node, x.shape)), init)


def _plain_window_counts(node: Node) -> Shape:
    subgraphs.require_single(operands(node)[1], operands(node)[1].dtype, "init_value")
    shape = dims(node)
    for index in (2, 3, 4):
        shapes.merge_dim(dims(node, index, rank=1)[0], len(shape), "a window parameter's length and the rank")
    given: list[Any] = [values(node, index) for index in (2, 3, 4)]
    if None in given:
        return (None,) * len(shape)
    return tuple(map(geometry.window_count, map(Axis, [size or 0 for size in shape], *given), shape))


@define(
    "REDUCE_WINDOW",
    "input init_value window_shape window_strides window_dilations",
    dtype=same(0, 1, allow=REALS | BOOLS),
    shape=_plain_window_counts,
    table="ReduceWindowOptions",
    options={"reduce_function": Choice("UNSUPPORTED", *_FUNCTIONS, default="ADD")},
    structural="window_shape window_strides window_dilations",
    integers="window_shape window_strides window_dilations",
)
def reduce_window(ctx: Context, x: Interval, init: Interval, *parameters: Interval) -> Interval:
    windows = list(map(Axis, x.shape, *[each.value.tolist() for each in parameters]))
    return _fold(ctx, _function(ctx), _slide(x, init, windows), init.map(np.ravel))


def _scattered(node: Node) -> Shape:
    count, layout = len(node.outputs), Slices.of_scatter(node.options)
    shape, updates = _common_dims(operands(node)[:count]), _common_dims(operands(node, count + 1))
    batch = layout.batch(len(shape), dims(node, count))
    shapes.merge(updates, layout.arrange(batch, [None] * len(layout.window_axes)))
    check_fit(without(layout.sizes(updates), layout.dropped_axes), without(shape, layout.dropped_axes))
    return shape


@_with_function(
    "STABLEHLO_SCATTER",
    "StablehloScatterOptions",
    "update_computation_subgraph",
    _scattered,
    indices_are_sorted=False,
    update_window_dims=(),
    inserted_window_dims=(),
    scatter_dims_to_operand_dims=(),
    index_vector_dim=0,
    unique_indices=False,
)
def scatter(ctx: Context, *inputs: Interval, unique_indices: bool) -> Interval:
    function, (x, indices, updates) = _function(ctx, "SECOND"), inputs
    layout = Slices.of_scatter(ctx.node.options)
    starts = layout.starts(indices.value)
    at = starts[:, None] + geometry.coordinates(layout.sizes(updates.shape))
    inside: Any = ((at >= 0) & (at < np.array(x.shape, np.int64))).all(-1)
    flat = at @ geometry.strides_of(x.shape)
    order = layout.order(len(updates.shape))
    updates = updates.map(lambda array: array.transpose(order).reshape(inside.shape)[inside])
    targets, group, counts = np.unique(flat[inside], return_inverse=True, return_counts=True)
    repeated = counts.max(initial=0) > 1
    if repeated and unique_indices:
        ctx.undefined("unique_indices is set, but they are not")

    def put(array: Array, new: Array) -> Array:
        array = array.flatten()
        array[targets] = new
        return array.reshape(x.shape)

    rows = _by_group(updates, group, counts, 0 if function == "SECOND" else identity(function, ctx.dtype))
    if function == "SECOND":
        # Any one of several updates may come last.
        differs = (rows.lower != rows.lower[:, :1]) | (rows.upper != rows.upper[:, :1])
        used = (np.arange(rows.shape[1]) < counts[:, None])[:, 1:]
        new = rows[:, 0].undetermined_where((differs[:, 1:] & used).any(1))
    else:
        new = _fold(ctx, function, rows, x.map(lambda array: array.ravel()[targets, None]))
    # A slice that sticks out is skipped as a whole by XLA, and element by element by the specification.
    partial = np.zeros(x.value.size, bool)
    partial[flat[inside & ~inside.all(1, keepdims=True)]] = True
    broken = check_sorted(ctx, starts, layout) or (repeated and unique_indices) or not indices.is_point()
    return Interval.combine(put, x, new).undetermined_where(partial.reshape(x.shape) | broken)


def _by_group(items: Interval, group: Array, counts: Array, fill: Any) -> Interval:
    """One row for each group, filled up to the longest."""
    shape = (len(counts), int(counts.max(initial=1)))
    check_size(shape)
    used, order = np.arange(shape[1]) < counts[:, None], np.argsort(group, kind="stable")

    def rows(array: Array) -> Array:
        table = np.full(shape, fill, array.dtype)
        table[used] = array[order]
        return table

    return items.map(rows)


def sort_key(node: Node) -> tuple[int, bool] | None:
    """The operand that a comparator orders by, and whether downwards, if it is one strict comparison."""
    body = node.options["comparator_subgraph"]
    if len(body.nodes) != 1 or body.outputs != body.nodes[0].outputs:
        return None
    (test,) = body.nodes
    name = COMPARISONS[test.options["comparison_direction"]] if test.op == "STABLEHLO_COMPARE" else test.op
    if name not in ("LESS", "GREATER") or not set(test.inputs) <= set(body.inputs):
        return None
    left, right = map(body.inputs.index, test.inputs)
    return (left // 2, (name == "GREATER") == (left < right)) if left ^ right == 1 else None


def _paired(node: Node) -> list[Tensor]:
    require(node.inputs, "needs at least one operand")
    return [tensor for tensor in _scalars(operands(node)) for _ in range(2)]


def _sorted_dtypes(node: Node) -> list[DType]:
    body = subgraph(node, "comparator_subgraph")
    match_types(_paired(node), "two of each operand", body.inputs, "the inputs of comparator_subgraph")
    require(len(body.outputs) == 1, "comparator_subgraph must have 1 output")
    subgraphs.require_single(body.outputs[0], DType.BOOL, "the output of comparator_subgraph")
    return [tensor.dtype for tensor in operands(node)]


def _sorted_shape(node: Node) -> Shape:
    shape = _common_dims(operands(node))
    shapes.normalize_axis(node.options["dimension"], len(shape))
    return shape


def _bind_comparator(node: Node, infer: InferSubgraph) -> None:
    node.options["comparator_subgraph"] = infer(subgraph(node, "comparator_subgraph"), _paired(node))


@define(
    "STABLEHLO_SORT",
    "inputs*",
    dtype=_sorted_dtypes,
    shape=_sorted_shape,
    table="StablehloSortOptions",
    options={"dimension": 0, "is_stable": False, "comparator_subgraph": SUBGRAPH},
    outputs=lambda node: len(node.inputs),
    quantized="stored",
    bind=_bind_comparator,
)
def sort(
    ctx: Context, *inputs: Interval, dimension: int, is_stable: bool, comparator_subgraph: Graph
) -> list[Interval]:
    if (found := sort_key(ctx.node)) is None:
        raise NotEvaluable("its comparator is not one strict comparison of an operand")
    (which, downwards), axis = found, dimension
    rows = [x.map(lambda array: np.moveaxis(array, axis, -1)) for x in inputs]
    # Sorting the reversed row upwards, and reversing that, is a stable sort downwards.
    turn = (..., slice(None, None, -1 if downwards else 1))
    rows = [x[turn] for x in rows]
    key = rows[which]
    order = np.argsort(key.value, -1, kind="stable")
    results = [x.map(lambda array: np.take_along_axis(array, order, -1)) for x in rows]
    settled = (
        is_stable
        and key.exact
        and comparator_subgraph.nodes[0].options.get("compare_type") != "FLOAT_TOTAL_ORDER"
    )
    unordered = key.maybe_nan().any(-1, keepdims=True) if key.is_float else False
    tied = False if settled else _may_swap(results[which])
    results = [x.undetermined_where(tied) for x in results]
    # The k-th smallest value never decreases when an element grows.
    results[which] = key.map(np.sort)
    return [x.undetermined_where(unordered)[turn].map(lambda a: np.moveaxis(a, -1, axis)) for x in results]


def _may_swap(keys: Interval) -> Array:
    """Where a key, in sorted rows, overlaps another."""
    before = np.maximum.accumulate(keys.upper, -1)[..., :-1]
    after = np.minimum.accumulate(keys.lower[..., ::-1], -1)[..., ::-1][..., 1:]
    mask = np.zeros(keys.shape, bool)
    mask[..., 1:] = keys.lower[..., 1:] <= before
    mask[..., :-1] |= keys.upper[..., :-1] >= after
    return mask
