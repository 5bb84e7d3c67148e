"""Operators that trade blocks of space for depth or for batch."""

from __future__ import annotations

import math

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter
from circlecheck.oracle.formats.circle_to_onnx.indices import (
    LAST,
    moving,
    permuted,
    reshape_partial,
    stored_zero,
)
from circlecheck.oracle.ir import Dims, Node, Tensor
from circlecheck.oracle.ops.operands import divided, plus, times


@moving("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(b: Emitter, node: Node, x: Tensor) -> str:
    op_type = node.op.title().replace("_", "")
    result = b.op(op_type, permuted(b, x, (0, 3, 1, 2)), blocksize=node.options["block_size"])
    return permuted(b, result, (0, 2, 3, 1))


def _dims(b: Emitter, x: Tensor) -> Dims:
    return x.shape or (None,) * b.rank(x)


@moving("SPACE_TO_BATCH_ND")
def space_to_batch(b: Emitter, node: Node, x: Tensor, block_shape: Tensor, paddings: Tensor) -> str:
    block, amounts, (batch, *sizes) = b.values(block_shape).tolist(), b.values(paddings), _dims(b, x)
    count, rest = len(block), sizes[len(block) :]
    space = [
        divided(plus(size, added), step, "a padded dimension")
        for size, added, step in zip(sizes, amounts.sum(1).tolist(), block, strict=False)
    ]
    result = b.read(x)
    if amounts.any():
        result = b.op(
            "Pad",
            result,
            b.ints([a for side in amounts.T for a in (0, *side, *[0] * len(rest))]),
            stored_zero(b, x),
        )
    result = reshape_partial(
        b, result, [batch, *[size for pair in zip(space, block, strict=True) for size in pair], *rest]
    )
    order = [
        *range(2, 2 * count + 1, 2),
        0,
        *range(1, 2 * count, 2),
        *range(2 * count + 1, 2 * count + 1 + len(rest)),
    ]
    return reshape_partial(b, permuted(b, result, order), [times(batch, math.prod(block)), *space, *rest])


@moving("BATCH_TO_SPACE_ND")
def batch_to_space(b: Emitter, node: Node, x: Tensor, block_shape: Tensor, crops: Tensor) -> str:
    block, amounts, (batch, *sizes) = b.values(block_shape).tolist(), b.values(crops), _dims(b, x)
    count, rest = len(block), sizes[len(block) :]
    batch = divided(batch, math.prod(block), "the batch")
    spatial = [axis for i in range(count) for axis in (count + 1 + i, i)]
    order = [count, *spatial, *range(2 * count + 1, count + 1 + len(sizes))]
    result = permuted(b, reshape_partial(b, x, [*block, batch, *sizes]), order)
    result = reshape_partial(b, result, [batch, *map(times, sizes, block), *rest])
    if not amounts.any():
        return result
    ends = [-after or LAST for after in amounts[:, 1].tolist()]
    return b.op("Slice", result, b.ints(amounts[:, 0]), b.ints(ends), b.ints(range(1, count + 1)))
