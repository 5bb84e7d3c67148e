"""Operators that trade blocks of space for depth or for batch."""

from __future__ import annotations

import math

from circlecheck.oracle.dialects.circle.common import mover, zero
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, Dims, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import NUMERIC, divided, pairs, plus, ranked, times, vector
from circlecheck.oracle.ops.rules import dims, require, same
from circlecheck.oracle.semantics.creation import padded


def _block_size(node: Node) -> int:
    size = node.options["block_size"]
    require(size >= 1, f"block_size must be 1 or more, not {size}")
    return size


def _shallower(node: Node) -> Shape:
    (batch, height, width, depth), size = dims(node, 0, 4), _block_size(node)
    return batch, times(height, size), times(width, size), divided(depth, size * size, "the depth")


@mover("DEPTH_TO_SPACE", "input", "DepthToSpaceOptions", shape=_shallower, options={"block_size": 0})
def depth_to_space(ctx: Context, x: Interval, *, block_size: int) -> Interval:
    (batch, height, width, depth), size = x.shape, block_size
    depth //= size * size
    return x.map(
        lambda array: (
            array.reshape(batch, height, width, size, size * depth)
            .swapaxes(2, 3)
            .reshape(batch, height * size, width * size, depth)
        )
    )


def _deeper(node: Node) -> Shape:
    (batch, height, width, depth), size = dims(node, 0, 4), _block_size(node)
    return (
        batch,
        divided(height, size, "the height"),
        divided(width, size, "the width"),
        times(depth, size**2),
    )


@mover("SPACE_TO_DEPTH", "input", "SpaceToDepthOptions", shape=_deeper, options={"block_size": 0})
def space_to_depth(ctx: Context, x: Interval, *, block_size: int) -> Interval:
    (batch, height, width, depth), size = x.shape, block_size
    height, width = height // size, width // size
    return x.map(
        lambda array: (
            array.reshape(batch, height, size, width, size * depth)
            .swapaxes(2, 3)
            .reshape(batch, height, width, size * size * depth)
        )
    )


def _spatial(node: Node) -> tuple[Dims, list[Dim], list[Dim]]:
    """The input's shape, the block and how much each spatial axis is padded or cropped."""
    block = vector(node, 1, least=1)
    return ranked(node, 0, len(block) + 1), block, pairs(node, 2, len(block))


def _more_batches(node: Node) -> Shape:
    old, block, added = _spatial(node)
    space = [
        divided(plus(size, amount), step, "a padded dimension")
        for size, step, amount in zip(old[1:], block, added, strict=False)
    ]
    return (shapes.element_count((old[0], *block)), *space, *old[len(block) + 1 :])


@mover(
    "SPACE_TO_BATCH_ND",
    "input block_shape paddings",
    "SpaceToBatchNDOptions",
    dtype=same(0, allow=NUMERIC),
    shape=_more_batches,
    structural="block_shape paddings",
)
def space_to_batch(ctx: Context, x: Interval, block_shape: Interval, paddings: Interval) -> Interval:
    block = block_shape.value.tolist()
    count, rest = len(block), x.shape[len(block) + 1 :]
    x = padded(x, [(0, 0), *paddings.value.tolist(), *[(0, 0)] * len(rest)], zero(ctx, x))
    space = [size // step for size, step in zip(x.shape[1:], block, strict=False)]
    split = [x.shape[0], *[size for pair in zip(space, block, strict=True) for size in pair], math.prod(rest)]
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
    new = (x.shape[0] * math.prod(block), *space, *rest)
    return x.map(lambda array: array.reshape(split).transpose(order).reshape(new))


def _fewer_batches(node: Node) -> Shape:
    old, block, cropped = _spatial(node)
    space = []
    for size, step, amount in zip(old[1:], block, cropped, strict=False):
        whole = times(size, step)
        if whole is not None and amount is not None and amount > whole:
            raise RuleViolation(f"cannot crop {amount} elements from a dimension of {whole}")
        space.append(None if whole is None or amount is None else whole - amount)
    return (divided(old[0], shapes.element_count(block), "the batch"), *space, *old[len(block) + 1 :])


@mover(
    "BATCH_TO_SPACE_ND",
    "input block_shape crops",
    "BatchToSpaceNDOptions",
    shape=_fewer_batches,
    structural="block_shape crops",
)
def batch_to_space(ctx: Context, x: Interval, block_shape: Interval, crops: Interval) -> Interval:
    block = block_shape.value.tolist()
    count, batch = len(block), x.shape[0] // math.prod(block)
    space, rest = x.shape[1 : count + 1], x.shape[count + 1 :]
    whole = [size * step for size, step in zip(space, block, strict=True)]
    split = (*block, batch, *space, math.prod(rest))
    order = [count, *[axis for i in range(count) for axis in (count + 1 + i, i)], 2 * count + 1]
    kept = [
        slice(before, size - after) for size, (before, after) in zip(whole, crops.value.tolist(), strict=True)
    ]
    x = x.map(lambda array: array.reshape(split).transpose(order).reshape(batch, *whole, *rest))
    return x[(slice(None), *kept)]
