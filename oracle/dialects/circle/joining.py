"""Operators that join tensors, repeat one or take one apart."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from circlecheck.oracle.dialects.circle.common import mover
from circlecheck.oracle.dialects.circle.options import ACTIVATION
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import divided, plus, single, times, vector, with_dim
from circlecheck.oracle.ops.record import DEFAULT_SLACK
from circlecheck.oracle.ops.rules import REALS, agreed, dims, operand, require, same, values
from circlecheck.oracle.semantics import quantization
from circlecheck.oracle.semantics.activations import activate

#: Far more than any model has; it keeps a damaged count from exhausting memory.
_MAX_PIECES = 2**16


def _operand_shapes(node: Node) -> list[Shape]:
    require(node.inputs, "needs at least one operand")
    return [operand(node, index).shape for index in range(len(node.inputs))]


def _concatenated(node: Node) -> Shape:
    parts = _operand_shapes(node)
    if node.options["activation"] != "NONE":
        agreed(node, (0,), REALS)
    first = next((part for part in parts if part is not None), None)
    if first is None:
        return None
    axis = shapes.normalize_axis(node.options["axis"], len(first))
    common: Shape = None
    length: Dim = 0
    for index in range(len(parts)):
        part = dims(node, index, len(first))
        common, length = shapes.merge(common, with_dim(part, axis, None)), plus(length, part[axis])
    return common and with_dim(common, axis, length)


@mover(
    "CONCATENATION",
    "values*",
    "ConcatenationOptions",
    dtype=same(),
    shape=_concatenated,
    options={"axis": 0, "activation": ACTIVATION},
)
def concatenation(ctx: Context, *parts: Interval, axis: int, activation: str) -> Interval:
    joined = Interval.combine(lambda *arrays: np.concatenate(arrays, axis), *parts)
    quant = ctx.node.outputs[0].quant
    if activation == "NONE" or quant is None or joined.is_float:
        return activate(joined, activation, ctx.precision)
    real = activate(quantization.dequantize(joined, quant), activation, ctx.precision)
    return quantization.requantize(real, quant, ctx.dtype, DEFAULT_SLACK)


def _packed(node: Node) -> Shape:
    common = functools.reduce(shapes.merge, _operand_shapes(node))
    count = len(node.inputs)
    if node.options["values_count"] != count:
        raise RuleViolation(f"values_count is {node.options['values_count']}, but there are {count} operands")
    if common is None:
        return None
    axis = shapes.normalize_axis(node.options["axis"], len(common) + 1)
    return (*common[:axis], count, *common[axis:])


@mover("PACK", "values*", "PackOptions", dtype=same(), shape=_packed, options={"values_count": 0, "axis": 0})
def pack(ctx: Context, *parts: Interval, axis: int) -> Interval:
    return Interval.combine(lambda *arrays: np.stack(arrays, axis), *parts)


def _count(option: str) -> Callable[[Node], int]:
    def rule(node: Node) -> int:
        count = node.options[option]
        if not 1 <= count <= _MAX_PIECES:
            raise RuleViolation(f"{option} must be from 1 to {_MAX_PIECES}, not {count}")
        return count

    return rule


def _unpacked(node: Node) -> Shape:
    whole = dims(node)
    axis = shapes.normalize_axis(node.options["axis"], len(whole))
    shapes.merge_dim(whole[axis], node.options["num"], "the unpacked dimension and num")
    return whole[:axis] + whole[axis + 1 :]


@mover(
    "UNPACK", "value", "UnpackOptions", shape=_unpacked, options={"num": 0, "axis": 0}, outputs=_count("num")
)
def unpack(ctx: Context, x: Interval, *, axis: int, num: int) -> list[Interval]:
    before = (slice(None),) * (axis % len(x.shape))
    return [x[(*before, index, ...)] for index in range(num)]


def _pieces(x: Interval, axis: Interval, sizes: Sequence[Dim]) -> list[Interval]:
    before = (slice(None),) * (axis.value.item() % len(x.shape))
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*before, slice(start, stop))] for start, stop in edges]


def _split_evenly(node: Node) -> Shape:
    axis, whole = single(node, 0), dims(node, 1)
    if axis is None:
        return (None,) * len(whole)
    axis = shapes.normalize_axis(axis, len(whole))
    return with_dim(whole, axis, divided(whole[axis], node.options["num_splits"], f"dimension {axis}"))


@mover(
    "SPLIT",
    "split_dim input",
    "SplitOptions",
    dtype=same(1),
    shape=_split_evenly,
    options={"num_splits": 0},
    outputs=_count("num_splits"),
    structural="split_dim",
)
def split(ctx: Context, axis: Interval, x: Interval, *, num_splits: int) -> list[Interval]:
    count = num_splits
    return _pieces(x, axis, [x.shape[axis.value.item()] // count] * count)


def piece_sizes(sizes: list[int], whole: Dim) -> list[Dim]:
    """The sizes of a SPLIT_V, with their -1 worked out."""
    rest = None if whole is None else whole - sum(sizes) - sizes.count(-1)
    if sizes.count(-1) > 1 or min(sizes) < -1:
        raise RuleViolation(f"size_splits {sizes} may have one -1 and no other negative entry")
    if rest is not None and (rest < 0 or (rest and -1 not in sizes)):
        raise RuleViolation(f"size_splits {sizes} do not add up to {whole}")
    return [rest if size == -1 else size for size in sizes]


def _split_by_sizes(node: Node) -> Shape | list[Shape]:
    shapes.merge_dim(dims(node, 1, 1)[0], node.options["num_splits"], "the number of sizes and num_splits")
    axis, sizes, whole = single(node, 2), values(node, 1), dims(node)
    if axis is None:
        return (None,) * len(whole)
    axis = shapes.normalize_axis(axis, len(whole))
    if sizes is None:
        return with_dim(whole, axis, None)
    return [with_dim(whole, axis, size) for size in piece_sizes(sizes, whole[axis])]


@mover(
    "SPLIT_V",
    "input size_splits split_dim",
    "SplitVOptions",
    shape=_split_by_sizes,
    options={"num_splits": 0},
    outputs=_count("num_splits"),
    structural="size_splits split_dim",
)
def split_v(ctx: Context, x: Interval, sizes: Interval, axis: Interval) -> list[Interval]:
    return _pieces(x, axis, piece_sizes(sizes.value.tolist(), x.shape[axis.value.item()]))


def _tiled(node: Node) -> Shape:
    old = dims(node)
    return tuple(map(times, old, vector(node, 1, len(old), least=0)))


@mover("TILE", "input multiples", "TileOptions", shape=_tiled, structural="multiples")
def tile(ctx: Context, x: Interval, multiples: Interval) -> Interval:
    counts = multiples.value.tolist()
    return x.map(lambda array: np.tile(array, counts))
