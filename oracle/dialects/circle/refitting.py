"""Keeps the operands that spell out sizes and indices valid while a node is shrunk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.refitting import contents, reshape
from circlecheck.oracle.ops.traits import Contents, Shapes, declare


def _repeated_shape(node: Node) -> dict[str, Any]:
    """RESHAPE may give its shape twice, as an operand and as an option."""
    shape = node.inputs[1] if len(node.inputs) > 1 else None
    if not node.options.get("new_shape") or shape is None or shape.data is None:
        return {}
    return {"new_shape": tuple(shape.data.ravel().tolist())}


def _slice(node: Node, old: Shapes, new: Shapes) -> Contents:
    begin = np.minimum(contents(node, 1), np.maximum(np.subtract(new[0], 1), 0))
    return {1: begin, 2: np.minimum(contents(node, 2), new[0] - begin)}


def _split(node: Node, old: Shapes, new: Shapes) -> Contents:
    sizes, axis = contents(node, 1).copy(), contents(node, 2).item()
    inferred = sizes == -1
    for _ in range(sizes[~inferred].sum() + inferred.any() - new[0][axis]):
        if sizes.max() > 0:
            sizes[sizes.argmax()] -= 1
    return {1: sizes}


def _transposed_convolution(node: Node, old: Shapes, new: Shapes) -> Contents:
    shape, flat = contents(node, 0).copy(), node.op == "TRANSPOSE_CONV"
    for axis, letter in enumerate("hw" if flat else "dhw", 1):
        shape[axis] += (new[2][axis] - old[2][axis]) * node.options[f"stride_{letter}"]
        if node.options["padding"] == "VALID":
            kernel = axis if flat else axis - 1
            dilation = node.options.get(f"dilation_{letter}_factor", 1)
            shape[axis] += (new[1][kernel] - old[1][kernel]) * dilation
    shape[0], shape[-1] = new[2][0], new[1][0 if flat else 3]
    return {0: shape}


def _transposed_stride(node: Node, name: str, value: Any) -> Contents:
    """The output's size is spelled out, and follows the stride."""
    shape, weights, image = node.inputs[:3]
    assert shape and weights and image
    if not name.startswith("stride") or shape.data is None or not image.shape or not weights.shape:
        return {}
    letter, sizes = name[-1], shape.data.copy()
    axis = {"d": -4, "h": -3, "w": -2}[letter]
    steps = (image.shape[axis] or 1) - 1
    reach = 0
    if node.options["padding"] == "VALID":
        kernel = weights.shape[axis if node.op == "TRANSPOSE_CONV" else axis - 1] or 1
        reach = (kernel - 1) * node.options.get(f"dilation_{letter}_factor", 1)
    sizes[axis] = min(sizes[axis] - steps * (node.options[name] - value), (steps + 1) * value + reach)
    return {0: sizes}


def _adjoint(node: Node, name: str, value: Any) -> Contents:
    if name not in ("adj_x", "adj_y"):
        return {}
    index = 0 if name == "adj_x" else 1
    matrix = node.inputs[index]
    if matrix is None or matrix.data is None or (matrix.quant and not matrix.quant.per_tensor):
        return {}
    return {index: matrix.data.swapaxes(-1, -2)}


def _mirror_pad(node: Node, old: Shapes, new: Shapes) -> Contents:
    edge = 1 if node.options["mode"] == "REFLECT" else 0
    most = np.subtract(new[0], edge).clip(0)
    return {1: np.minimum(contents(node, 1), most[:, None])}


def _broadcast(node: Node, old: Shapes, new: Shapes) -> Contents:
    shape = contents(node, 1).copy()
    for back, (before, after) in enumerate(zip(reversed(old[0]), reversed(new[0]), strict=True), 1):
        if before != 1:
            shape[-back] = after
    return {1: shape}


def _below(index: int, limit: Callable[[Node, Shapes], Any]) -> Callable[[Node, Shapes, Shapes], Contents]:
    """A refit that keeps one operand's values below a limit that the new shapes set."""

    def refit(node: Node, old: Shapes, new: Shapes) -> Contents:
        return {index: np.minimum(contents(node, index), np.subtract(limit(node, new), 1))}

    return refit


declare("RESHAPE", refit=reshape, refit_options=_repeated_shape)
declare("SLICE", refit=_slice)
declare("SPLIT_V", refit=_split)
declare(
    "TRANSPOSE_CONV CONV_3D_TRANSPOSE", refit=_transposed_convolution, refit_for_option=_transposed_stride
)
declare("BATCH_MATMUL", refit_for_option=_adjoint)
declare("MIRROR_PAD", refit=_mirror_pad)
declare("BROADCAST_TO", refit=_broadcast)
declare("TOPK_V2", refit=_below(1, lambda node, new: new[0][-1] + 1))
declare("GATHER", refit=_below(1, lambda node, new: new[0][node.options["axis"]]))
declare("GATHER_ND", refit=_below(1, lambda node, new: new[0][: new[1][-1]]))
declare("EMBEDDING_LOOKUP", refit=_below(0, lambda node, new: new[1][0]))
declare("REVERSE_SEQUENCE", refit=_below(1, lambda node, new: new[0][node.options["seq_dim"]] + 1))
