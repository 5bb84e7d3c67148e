"""Brings the constants that spell out sizes and indices in line with operands that have been cut."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, Node

Shapes = Sequence[tuple[int, ...]]
#: From a node and the old and the new shapes of its operands, new contents by operand.
Refit = Callable[[Node, Shapes, Shapes], dict[int, Any]]


def _contents(node: Node, index: int) -> Array:
    tensor = node.inputs[index]
    if tensor is None or tensor.data is None:
        raise LookupError
    return tensor.data


def _reshape(node: Node, old: Shapes, new: Shapes) -> dict[int, Any]:
    left = math.prod(new[0])
    dims: list[int] = []
    for size in reversed(node.outputs[0].shape or ()):
        dims.insert(0, math.gcd(size or 0, left) if left else min(size or 0, 1))
        left //= dims[0] or 1
    if left:
        dims[-1] *= left
    return {1: np.where(_contents(node, 1) == -1, -1, dims)}


def _slice(node: Node, old: Shapes, new: Shapes) -> dict[int, Any]:
    begin = np.minimum(_contents(node, 1), np.maximum(np.subtract(new[0], 1), 0))
    return {1: begin, 2: np.minimum(_contents(node, 2), new[0] - begin)}


def _split(node: Node, old: Shapes, new: Shapes) -> dict[int, Any]:
    sizes, axis = _contents(node, 1).copy(), _contents(node, 2).item()
    inferred = sizes == -1
    for _ in range(sizes[~inferred].sum() + inferred.any() - new[0][axis]):
        sizes[sizes.argmax()] -= sizes.max() > 0
    return {1: sizes}


def _transposed_convolution(node: Node, old: Shapes, new: Shapes) -> dict[int, Any]:
    shape, flat = _contents(node, 0).copy(), node.op == "TRANSPOSE_CONV"
    for axis, letter in enumerate("hw" if flat else "dhw", 1):
        shape[axis] += (new[2][axis] - old[2][axis]) * node.options[f"stride_{letter}"]
        if node.options["padding"] == "VALID":
            kernel = axis if flat else axis - 1
            shape[axis] += (new[1][kernel] - old[1][kernel]) * node.options.get(
                f"dilation_{letter}_factor", 1
            )
    shape[0], shape[-1] = new[2][0], new[1][0 if flat else 3]
    return {0: shape}


def _mirror_pad(node: Node, old: Shapes, new: Shapes) -> dict[int, Any]:
    most = np.subtract(new[0], node.options["mode"] == "REFLECT").clip(0)
    return {1: np.minimum(_contents(node, 1), most[:, None])}


def _broadcast(node: Node, old: Shapes, new: Shapes) -> dict[int, Any]:
    shape = _contents(node, 1).copy()
    for back, (before, after) in enumerate(zip(reversed(old[0]), reversed(new[0]), strict=True), 1):
        shape[-back] = shape[-back] if before == 1 else after
    return {1: shape}


def _below(index: int, limit: Callable[[Node, Shapes], Any]) -> Refit:
    return lambda node, old, new: {
        index: np.minimum(_contents(node, index), np.subtract(limit(node, new), 1))
    }


#: Each raises ``LookupError`` or ``ValueError`` where it cannot help.
REFITS: dict[str, Refit] = {
    "RESHAPE": _reshape,
    "SLICE": _slice,
    "SPLIT_V": _split,
    "TRANSPOSE_CONV": _transposed_convolution,
    "CONV_3D_TRANSPOSE": _transposed_convolution,
    "MIRROR_PAD": _mirror_pad,
    "BROADCAST_TO": _broadcast,
    "TOPK_V2": _below(1, lambda node, new: new[0][-1] + 1),
    "GATHER": _below(1, lambda node, new: new[0][node.options["axis"]]),
    "GATHER_ND": _below(1, lambda node, new: new[0][: new[1][-1]]),
    "EMBEDDING_LOOKUP": _below(0, lambda node, new: new[1][0]),
    "REVERSE_SEQUENCE": _below(1, lambda node, new: new[0][node.options["seq_dim"]] + 1),
}
