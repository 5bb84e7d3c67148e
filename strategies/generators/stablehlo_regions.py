"""Reductions, scatters and sorts that take their scalar function as a subgraph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from circlecheck.oracle.dialects.circle.stablehlo_regions import identity
from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.generators.stablehlo_elementwise import NUMBERS, PLAIN, stablehlo
from circlecheck.strategies.generators.stablehlo_movement import (
    draw_slices,
    is_sorted,
    slices_shape,
    some_axes,
)
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import ANY, Domain

_OPERATORS = {"MUL": "MULTIPLY", "ALL": "AND", "ANY": "OR"}
_FACTORS = Domain(-2, 2, strict=True)


def _function(d: Draft, kind: Kind) -> str:
    names = ("ANY", "ALL") if kind.dtype is DType.BOOL else ("ADD", "MAXIMUM", "MINIMUM", "ADD", "MUL")
    return d.source.choice(names)


def _operand(d: Draft, kind: Kind, function: str, **wanted: Any) -> Tensor:
    return d.operand(kind, domain=_FACTORS if function == "MUL" else ANY, **wanted)


def _scalars(dtypes: Sequence[DType]) -> list[Tensor]:
    return [Tensor(f"arg{index}", dtype, ()) for index, dtype in enumerate(dtypes)]


def _region(op: str, inputs: list[Tensor], operands: Sequence[Tensor], dtype: DType, **options: Any) -> Graph:
    result = Tensor("result", dtype, ())
    node = Node(op, list(operands), [result], OPS[op].complete_options(options))
    return Graph(inputs, [result], [node], op.removeprefix("STABLEHLO_").lower())


def _body(function: str, dtype: DType) -> Graph:
    inputs = _scalars([dtype, dtype])
    if function == "SECOND":
        return Graph(inputs, inputs[1:], [], "overwrite")
    return _region(f"STABLEHLO_{_OPERATORS.get(function, function)}", inputs, inputs, dtype)


def _identity(d: Draft, function: str, dtype: DType) -> Tensor:
    return (d.input if d.source.chance(0.2) else d.constant)(identity(function, dtype), dtype)


@stablehlo("REDUCE", PLAIN)
def reduce(d: Draft, op: str, kind: Kind) -> None:
    function = _function(d, kind)
    x = _operand(d, kind, function, ranks=(1, 6))
    rank = len(d.shape_of(x))
    axes = some_axes(d, rank, d.source.integer(1, rank))
    d.emit(
        op, x, _identity(d, function, kind.dtype), dimensions=axes, body_subgraph=_body(function, kind.dtype)
    )


def _windows(d: Draft, shape: Static) -> tuple[list[int], list[int], list[int]]:
    """Sizes, strides and dilations. A window mostly fits its axis."""
    sizes, strides, dilations = ([1] * len(shape) for _ in range(3))
    for axis in some_axes(d, len(shape), d.source.integer(1, 3)):
        dilations[axis], strides[axis] = d.source.choice((1, 1, 2, 3)), d.source.choice((1, 2, 3))
        largest = max(shape[axis] - 1, 0) // dilations[axis] + 1 + d.source.chance(0.03)
        sizes[axis] = min(d.source.choice((2, 3, 1, 4)), largest)
    return sizes, strides, dilations


@generator("REDUCE_WINDOW", kinds=PLAIN, weight=0.3)
def reduce_window(d: Draft, op: str, kind: Kind) -> None:
    function = _function(d, kind)
    x = _operand(d, kind, function, ranks=(1, 6))
    init = d.fresh(kind, (), constant=True) if d.source.chance(0.4) else _identity(d, function, kind.dtype)
    d.emit(
        op,
        x,
        init,
        *[d.ints(each, DType.INT64) for each in _windows(d, d.shape_of(x))],
        reduce_function=function,
    )


@stablehlo("REDUCE_WINDOW", PLAIN)
def stablehlo_reduce_window(d: Draft, op: str, kind: Kind) -> None:
    function = _function(d, kind)
    x = _operand(d, kind, function, ranks=(1, 6))
    shape = d.shape_of(x)
    sizes, strides, dilations = _windows(d, shape)
    base, padding = [1] * len(shape), [0] * 2 * len(shape)
    for axis in some_axes(d, len(shape), d.source.integer(0, 2)):
        base[axis] = d.source.choice((1, 1, 2, 3))
        for end in (2 * axis, 2 * axis + 1):
            padding[end] = d.source.choice((1, 0, 2, -1 if shape[axis] > 4 else 0))
    d.emit(
        op,
        x,
        _identity(d, function, kind.dtype),
        window_dimensions=sizes,
        window_strides=strides,
        base_dilations=base,
        window_dilations=dilations,
        padding=padding,
        body_subgraph=_body(function, kind.dtype),
    )


@stablehlo("SCATTER", PLAIN)
def scatter(d: Draft, op: str, kind: Kind) -> None:
    function = "SECOND" if kind.dtype is DType.BOOL or d.source.chance(0.3) else _function(d, kind)
    x = _operand(d, kind, function, ranks=(1, 5), empty=False)
    beyond = max(d.shape_of(x))
    layout, sizes, indices, vectors = draw_slices(d, d.shape_of(x), (beyond, -beyond, 10 * beyond))
    shape = slices_shape(d, layout, sizes, indices)
    updates = d.fresh(
        kind, shape, domain=_FACTORS if function == "MUL" else ANY, constant=d.source.chance(0.3)
    )
    apart = all(sizes[axis] == 1 for axis in layout.index_map) and len(
        {*map(tuple, vectors.tolist())}
    ) == len(vectors)
    d.emit(
        op,
        x,
        indices,
        updates,
        update_window_dims=layout.window_axes,
        inserted_window_dims=layout.dropped_axes,
        scatter_dims_to_operand_dims=layout.index_map,
        index_vector_dim=layout.vector_axis,
        indices_are_sorted=is_sorted(vectors) and d.source.chance(0.5),
        unique_indices=apart and d.source.chance(0.5),
        update_computation_subgraph=_body(function, kind.dtype),
    )


@stablehlo("SORT", NUMBERS)
def sort(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5))
    shape, operands = d.shape_of(x), [x]
    if d.source.chance(0.4):
        operands.insert(
            1 - d.source.chance(0.2), d.fresh(Kind(DType.INT32), shape, constant=d.source.chance(0.5))
        )
    inputs, first = _scalars([tensor.dtype for tensor in operands for _ in range(2)]), 2 * operands.index(x)
    pair = inputs[first : first + 2][:: d.source.choice((1, 1, -1))]
    direction = d.source.choice(("LT", "GT"))
    comparator = _region("STABLEHLO_COMPARE", inputs, pair, DType.BOOL, comparison_direction=direction)
    d.emit(
        op,
        *operands,
        dimension=d.axis(len(shape)),
        is_stable=d.source.chance(0.7),
        comparator_subgraph=comparator,
    )
