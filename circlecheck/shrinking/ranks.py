"""Moves that take axes away."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Array, Node, Tensor
from circlecheck.oracle.ops.record import lead_tensor
from circlecheck.oracle.ops.registry import named_operands, traits_of
from circlecheck.shrinking.editing import Change, Editor, Proposals


def axis_count(node: Node) -> int:
    """The rank in which a node counts its axes; at least 1."""
    lead = lead_tensor(node)
    rank = len(lead.shape) if lead and lead.shape else 0
    return rank + 1 if traits_of(node.op).adds_axis else max(1, rank)


def lower_ranks(editor: Editor) -> Proposals:
    """Drop an axis of size 1 from every operand that reaches it, or a leading one from a single operand."""
    rank = max((array.ndim for array in editor.data.values()), default=0)
    one_scale = {tensor for tensor in editor.data if not tensor.quant or tensor.quant.per_tensor}
    if rank > 1:
        for back in range(rank, 0, -1):
            reaching = {t: x for t, x in editor.data.items() if x.ndim >= back}
            droppable = all(x.shape[-back] == 1 and t in one_scale for t, x in reaching.items())
            if droppable and editor.untried("rank", rank, back):
                changes = {tensor: (tensor, array.squeeze(-back)) for tensor, array in reaching.items()}
                yield _without_axis(editor, changes, rank, rank - back)
    for tensor, array in editor.leaves.items():
        droppable = array.ndim > 1 and len(array) == 1 and (tensor in one_scale or tensor in editor.indices)
        if droppable and editor.untried("rank", tensor.name, array.ndim):
            yield editor.resized({tensor: (tensor, array[0])})


def _without_axis(editor: Editor, changes: dict[Tensor, Change], rank: int, axis: int) -> Case | None:
    """The case whose data has lost an axis, with the operands and options that count axes renumbered."""

    def renumbered(axes: Array, count: int) -> Array:
        front = axes % count
        return np.where(axes < 0, axes + (front < axis), axes - (front > axis))

    for tensor, array in editor.leaves.items():
        if tensor in editor.axes:
            count = axis_count(editor.axes[tensor])
            others = array[array % count != axis] if array.size > 1 else array
            changes[tensor] = tensor, renumbered(others, count)
        elif tensor in editor.structural and tensor not in editor.indices and array.shape[:1] == (rank,):
            changes[tensor] = tensor, np.delete(array, axis, 0)
    options = {node: _masks_without(node, axis) for node in editor.graph.nodes}
    for node, new in options.items():
        for name in traits_of(node.op).axis_options:
            if node.options.get(name) is not None:
                new[name] = int(renumbered(np.asarray(node.options[name]), axis_count(node)))
    return editor.rebuild(changes, options=options) or editor.resized(
        {tensor: change for tensor, change in changes.items() if tensor in editor.data}
    )


def shorter_slices(editor: Editor) -> Proposals:
    """Drop one term of a slice. Its masks can rarely be cleared while their terms stay."""
    for node in editor.graph.nodes:
        operands = named_operands(node, *traits_of(node.op).slice_operands)
        if not operands or not all(tensor in editor.leaves for tensor in operands):
            continue
        length = min(len(editor.leaves[tensor]) for tensor in operands)
        if length <= 1:
            continue
        for term in reversed(range(length)):
            if editor.untried(node.name, length, term):
                changes = {tensor: (tensor, np.delete(editor.leaves[tensor], term)) for tensor in operands}
                yield editor.rebuild(changes, options={node: _masks_without(node, term)})


def _masks_without(node: Node, bit: int) -> dict[str, Any]:
    """A node's masks with one bit taken out, and the higher ones moved down."""
    masks = {name: node.options[name] for name in traits_of(node.op).mask_options}
    return {name: (mask % (1 << bit)) | (mask >> (bit + 1) << bit) for name, mask in masks.items()}
