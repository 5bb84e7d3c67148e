"""Sequences of tensors. One is held as an exact interval over an array of its items' intervals.

Backends never show a sequence, so it is judged through the tensors that are made from it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.records import CAPTURES, onnx_op
from circlecheck.oracle.ir import DType, Graph, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import subgraphs
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import InferSubgraph
from circlecheck.oracle.ops.rules import agreed, operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import control

declare("onnx.SequenceMap", is_control_flow=True, is_loop=True, redundant_options=(CAPTURES,))
declare("onnx.ConcatFromSequence", axis_options=("axis",), flag_options=("new_axis",))
declare("onnx.SplitToSequence", axis_options=("axis",))


def _packed(items: Sequence[Interval]) -> Interval:
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return Interval(array)


def _items(sequence: Interval) -> list[Interval]:
    return list(sequence.value)


def _unknown(node: Node) -> Shape:
    return None


def _sequence_dtype(node: Node) -> DType:
    dtype = operand(node, 0).dtype
    require(dtype.element or dtype in (DType.DYNAMIC, DType.VARIANT), f"takes a sequence, not {dtype}")
    return dtype


def _item_dtype(node: Node) -> DType:
    return _sequence_dtype(node).element or DType.DYNAMIC


def _check_position(node: Node, index: int) -> None:
    agreed(node, [index], (DType.INT32, DType.INT64))


def _inserted_dtype(node: Node) -> DType:
    _check_position(node, 2)
    wanted, given = _item_dtype(node), operand(node, 1).dtype
    require(
        DType.DYNAMIC in (wanted, given) or wanted is given, f"cannot put {given} among items of {wanted}"
    )
    return _sequence_dtype(node)


def _taken_dtype(node: Node) -> DType:
    _check_position(node, 1)
    return _item_dtype(node)


def _erased_dtype(node: Node) -> DType:
    _check_position(node, 1)
    return _sequence_dtype(node)


def _length_dtype(node: Node) -> DType:
    _sequence_dtype(node)
    return DType.INT64


def _split_dtype(node: Node) -> DType:
    _check_position(node, 1)
    split, shape = optional(node, 1), operand(node, 0).shape
    require(split is None or len(split.shape or ()) <= 1, "split must be a scalar or a vector")
    if shape is not None:
        shapes.normalize_axis(node.options["axis"], len(shape))
    return operand(node, 0).dtype.sequence


def _index(position: Interval, length: int, last: int) -> int:
    index = int(control.single(position, "position")[0])
    require(-length <= index <= last, f"position {index} is outside a sequence of {length}")
    return index + length if index < 0 else index


@onnx_op(
    "SequenceEmpty",
    dtype=lambda node: types.DTYPES.get(node.options["dtype"] or 1, DType.DYNAMIC).sequence,
    shape=_unknown,
)
def empty(ctx: Context) -> Interval:
    return _packed([])


@onnx_op(
    "SequenceConstruct", dtype=lambda node: agreed(node, range(len(node.inputs))).sequence, shape=_unknown
)
def construct(ctx: Context, *items: Interval) -> Interval:
    return _packed(items)


@onnx_op("SequenceInsert", dtype=_inserted_dtype, shape=_unknown, structural="position", lead="tensor")
def insert(ctx: Context, sequence: Interval, item: Interval, position: Interval | None) -> Interval:
    items = _items(sequence)
    items.insert(_index(position, len(items), len(items)) if position else len(items), item)
    return _packed(items)


@onnx_op("SequenceErase", dtype=_erased_dtype, shape=_unknown, structural="position")
def erase(ctx: Context, sequence: Interval, position: Interval | None) -> Interval:
    items = _items(sequence)
    del items[_index(position or Interval(-1), len(items), len(items) - 1)]
    return _packed(items)


@onnx_op("SequenceAt", dtype=_taken_dtype, shape=_unknown, structural="position")
def at(ctx: Context, sequence: Interval, position: Interval) -> Interval:
    items = _items(sequence)
    return items[_index(position, len(items), len(items) - 1)]


@onnx_op("SequenceLength", dtype=_length_dtype, shape=lambda node: ())
def length(ctx: Context, sequence: Interval) -> Interval:
    return Interval(np.int64(sequence.value.size))


@onnx_op("ConcatFromSequence", dtype=_item_dtype, shape=_unknown)
def concatenate(ctx: Context, sequence: Interval, *, axis: int, new_axis: int) -> Interval:
    items = _items(sequence)
    require(items, "the sequence is empty")
    along = shapes.normalize_axis(axis, len(items[0].shape) + bool(new_axis))
    others = {x.shape if new_axis else (len(x.shape), *x.shape[:along], *x.shape[along + 1 :]) for x in items}
    require(len(others) == 1, "the shapes of the items do not fit together")
    join = np.stack if new_axis else np.concatenate
    return Interval.combine(lambda *arrays: join(arrays, along), *items)


@onnx_op("SplitToSequence", dtype=_split_dtype, shape=_unknown, structural="split")
def split_up(ctx: Context, x: Interval, split: Interval | None, *, axis: int, keepdims: int) -> Interval:
    axis = shapes.normalize_axis(axis, len(x.shape))
    size, before = x.shape[axis], (slice(None),) * axis
    if split is None and not keepdims:
        return _packed([x[(*before, index)] for index in range(size)])
    if split is None or not split.shape:
        step = int(split.value) if split else 1
        require(step > 0, "split must be positive")
        edges = [*range(0, size, step), size]
    else:
        edges = [0, *np.cumsum(split.value).tolist()]
        require((split.value >= 0).all() and edges[-1] == size, f"split must add up to {size}")
    return _packed([x[(*before, slice(*edges[index : index + 2]))] for index in range(len(edges) - 1)])


def _mapped_inputs(node: Node) -> list[Tensor]:
    """A body gets one item of each sequence, and all else as it is."""
    operands = subgraphs.operands(node)
    own = len(operands) - node.options[CAPTURES]
    items = [Tensor(t.name, t.dtype.element, None) if t.dtype.element else t for t in operands[:own]]
    return items + operands[own:]


def _mapped_dtypes(node: Node) -> list[DType]:
    body = subgraphs.subgraph(node, "body")
    _sequence_dtype(node)
    subgraphs.match_types(_mapped_inputs(node), "its operands", body.inputs, "the body's inputs")
    return [tensor.dtype.sequence for tensor in body.outputs]


def _bind_map(node: Node, infer: InferSubgraph) -> None:
    node.options["body"] = infer(subgraphs.subgraph(node, "body"), _mapped_inputs(node))


@onnx_op(
    "SequenceMap",
    dtype=_mapped_dtypes,
    shape=_unknown,
    outputs=lambda node: len(subgraphs.subgraph(node, "body").outputs),
    bind=_bind_map,
)
def map_items(ctx: Context, *operands: Interval, body: Graph) -> list[Interval]:
    count = operands[0].value.size
    is_mapped = [
        a.dtype is not b.dtype for a, b in zip(subgraphs.operands(ctx.node), body.inputs, strict=True)
    ]
    columns = [_items(x) if mapped else [x] * count for x, mapped in zip(operands, is_mapped, strict=True)]
    require(all(len(column) == count for column in columns), "its sequences must be equally long")
    with control.counting_trips():
        trips = [control.enter(ctx.machine, body, row) for row in zip(*columns, strict=True)]
    return [_packed([results[index] for results in trips]) for index in range(len(body.outputs))]
