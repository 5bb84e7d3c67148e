"""Operators that join tensors, repeat one or take one apart."""

from __future__ import annotations

import itertools

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.structure import entries, result_types, wanted_shapes
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Dim, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import refitting
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import divided, plus, times, vector, with_dim
from circlecheck.oracle.ops.rules import UnknownRank, dims, require
from circlecheck.oracle.ops.traits import Contents, Shapes, declare


def _concatenated(node: Node) -> Shape:
    require(node.inputs, "needs at least one operand")
    ranks = [len(tensor.shape) for tensor in node.inputs if tensor and tensor.shape is not None]
    if not ranks:
        return None
    axis = shapes.normalize_axis(node.options["axis"], ranks[0])
    common: Shape = None
    length: Dim = 0
    for index in range(len(node.inputs)):
        part = dims(node, index, ranks[0])
        common, length = shapes.merge(common, with_dim(part, axis, None)), plus(length, part[axis])
    return common and with_dim(common, axis, length)


@onnx_op("Concat", since=4, shape=_concatenated, quantized="real")
def concat(ctx: Context, *parts: Interval, axis: int) -> Interval:
    return Interval.combine(lambda *arrays: np.concatenate(arrays, axis), *parts)


def _piece_sizes(node: Node, whole: Dim) -> list[Dim]:
    count, stated = len(node.outputs), node.options.get("num_outputs")
    try:
        sizes = entries(node, "split")
    except UnknownRank:
        return [None] * count
    if sizes:
        require(stated is None, "cannot have both split and num_outputs")
        require(len(sizes) == count, f"split has {len(sizes)} entries for {count} outputs")
        if None not in sizes:
            require(
                min(sizes) >= 0 and whole in (None, sum(sizes)), f"split {sizes} does not add up to {whole}"
            )
        return sizes
    if stated is None:
        return [divided(whole, count, "the axis to split")] * count
    require(stated == count, f"num_outputs is {stated}, but there are {count} outputs")
    if whole is None:
        return [None] * count
    size = -(-whole // count)
    last = whole - size * (count - 1)
    # Nothing says what becomes of pieces for which no element is left.
    return [*[size] * (count - 1), last] if last >= 0 else [None] * count


def _split_shapes(node: Node) -> list[Shape]:
    whole = dims(node)
    axis = shapes.normalize_axis(node.options["axis"], len(whole))
    return wanted_shapes(node, [with_dim(whole, axis, size) for size in _piece_sizes(node, whole[axis])])


@onnx_op("Split", since=2, dtype=result_types(None), shape=_split_shapes, structural="split")
def split(ctx: Context, x: Interval, split: Interval | None = None, *, axis: int) -> list[Interval]:
    sizes = _piece_sizes(ctx.concrete, x.shape[axis])
    if None in sizes:
        ctx.undefined("there are too few elements for the pieces")
        raise NotEvaluable(
            f"{x.shape[axis]} elements do not make {len(sizes)} pieces with only the last smaller"
        )
    before = (slice(None),) * (axis % len(x.shape))
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[(*before, slice(start, stop))] for start, stop in edges]


def _tiled(node: Node) -> Shape:
    old = dims(node)
    return tuple(map(times, old, vector(node, 1, len(old), least=0)))


@onnx_op("Tile", since=6, shape=_tiled, structural="repeats")
def tile(ctx: Context, x: Interval, repeats: Interval) -> Interval:
    return x.map(lambda array: np.tile(array, repeats.value.tolist()))


def _refit_split(node: Node, old: Shapes, new: Shapes) -> Contents:
    sizes = refitting.contents(node, 1).copy()
    for _ in range(sizes.sum() - new[0][node.options["axis"]]):
        sizes[sizes.argmax()] -= 1
    return {1: sizes}


declare("onnx.Concat onnx.Split onnx.Tile", keeps_range=True)
declare("onnx.Concat onnx.Split", mainstream=True, axis_options=("axis",))
declare("onnx.Split", refit=_refit_split)
