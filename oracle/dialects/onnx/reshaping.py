"""Operators that give a tensor's elements another shape or order."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.structure import agreed_shape, distinct_axes, entries
from circlecheck.oracle.ir import Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import refitting
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import divided, times, vector
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, require
from circlecheck.oracle.ops.traits import Contents, Shapes, declare


def _flattened(node: Node) -> Shape:
    old, axis = dims(node), node.options["axis"]
    require(abs(axis) <= len(old), f"axis {axis} is out of range for rank {len(old)}")
    return shapes.element_count(old[:axis]), shapes.element_count(old[axis:])


def _squeezed(node: Node) -> Shape:
    old, axes = dims(node), entries(node, "axes")
    if axes is None:
        return None if None in old else tuple(size for size in old if size != 1)
    if not axes:
        # An empty list is read both as "none" and as "all".
        return None if None in old or 1 in old else old
    if None in axes:
        return (None,) * (len(old) - len(axes))
    dropped = distinct_axes(axes, len(old))
    for axis in dropped:
        require(old[axis] in (1, None), f"cannot squeeze axis {axis}, which has size {old[axis]}")
    return tuple(size for axis, size in enumerate(old) if axis not in dropped)


def _unsqueezed(node: Node) -> Shape:
    old, axes = dims(node), entries(node, "axes") or []
    rank = len(old) + len(axes)
    if None in axes:
        return (None,) * rank
    added, sizes = distinct_axes(axes, rank), iter(old)
    return tuple(1 if axis in added else next(sizes) for axis in range(rank))


@onnx_op("Flatten", shape=_flattened)
@onnx_op("Squeeze", shape=_squeezed, structural="axes")
@onnx_op("Unsqueeze", shape=_unsqueezed, structural="axes")
def regroup(ctx: Context, x: Interval, axes: Interval | None = None) -> Interval:
    shape = agreed_shape(ctx, "whether empty axes squeeze all or nothing is disputed")
    return x.map(lambda array: array.reshape(shape))


def _transposed(node: Node) -> Shape:
    perm = node.options["perm"]
    if perm is None:
        return dims(node)[::-1]
    old = dims(node, 0, len(perm))
    require(sorted(perm) == list(range(len(old))), f"perm {list(perm)} is no order of {len(old)} axes")
    return tuple(old[axis] for axis in perm)


@onnx_op("Transpose", shape=_transposed)
def transpose(ctx: Context, x: Interval, *, perm: Any) -> Interval:
    return x.map(lambda array: array.transpose(perm))


def _expanded(node: Node) -> Shape:
    return shapes.broadcast(dims(node), tuple(vector(node, 1, least=0)))


@onnx_op("Expand", shape=_expanded, structural="shape")
def expand(ctx: Context, x: Interval, shape: Interval) -> Interval:
    return x.map(lambda array: np.broadcast_to(array, ctx.shape))


def _block_size(node: Node) -> int:
    block: int = node.options["blocksize"]
    require(block > 0, f"blocksize must be positive, not {block}")
    return block


def _in_space(node: Node) -> Shape:
    (batch, channels, height, width), block = dims(node, 0, 4), _block_size(node)
    return batch, divided(channels, block**2, "the depth"), times(height, block), times(width, block)


def _in_depth(node: Node) -> Shape:
    (batch, channels, height, width), block = dims(node, 0, 4), _block_size(node)
    return (
        batch,
        times(channels, block**2),
        divided(height, block, "the height"),
        divided(width, block, "the width"),
    )


_BLOCK_MODE = {"mode": Choice("DCR", "CRD")}
#: In depth, the order of an image's axes [batch, channel, row, row in block, column, column in block].
_DEPTH_ORDER = {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)}


@onnx_op("DepthToSpace", shape=_in_space, options=_BLOCK_MODE)
def depth_to_space(ctx: Context, x: Interval, *, blocksize: int, mode: str = "DCR") -> Interval:
    (batch, _, rows, columns), order = x.shape, _DEPTH_ORDER[mode]
    blocks = batch, ctx.shape[1], rows, blocksize, columns, blocksize
    stored = [blocks[axis] for axis in order]
    return x.map(lambda array: array.reshape(stored).transpose(np.argsort(order)).reshape(ctx.shape))


@onnx_op("SpaceToDepth", shape=_in_depth, options=_BLOCK_MODE)
def space_to_depth(ctx: Context, x: Interval, *, blocksize: int, mode: str = "DCR") -> Interval:
    batch, _, rows, columns = ctx.shape
    blocks = batch, x.shape[1], rows, blocksize, columns, blocksize
    return x.map(lambda array: array.reshape(blocks).transpose(_DEPTH_ORDER[mode]).reshape(ctx.shape))


def _refit_expand(node: Node, old: Shapes, new: Shapes) -> Contents:
    shape = refitting.contents(node, 1).copy()
    for back in range(1, min(len(shape), len(old[0]), len(new[0])) + 1):
        if old[0][-back] != 1 and shape[-back] != 1:
            shape[-back] = new[0][-back]
    return {1: shape}


def _refit_perm(node: Node) -> dict[str, Any]:
    """After the operand has lost an axis, guess that it was the first."""
    perm, x = node.options["perm"], node.inputs[0]
    if perm and x and x.shape and len(x.shape) == len(perm) - 1:
        return {"perm": tuple(axis - 1 for axis in perm if axis)}
    return {}


declare(
    "onnx.Flatten onnx.Squeeze onnx.Unsqueeze onnx.Transpose onnx.Expand onnx.DepthToSpace onnx.SpaceToDepth",
    keeps_range=True,
)
declare("onnx.Flatten onnx.Squeeze onnx.Unsqueeze onnx.Transpose onnx.Expand", mainstream=True)
declare("onnx.Squeeze onnx.Unsqueeze", axis_operand="axes")
declare("onnx.Unsqueeze", adds_axis=True)
declare("onnx.Transpose", refit_options=_refit_perm)
declare("onnx.Expand", shape_operand="shape", refit=_refit_expand)
declare("onnx.DepthToSpace onnx.SpaceToDepth", batch_axis=0, helper_group="onnx.DepthToSpace")
