"""Moves that make tensors smaller."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Array, Node, Quantization, Tensor
from circlecheck.oracle.ops.record import lead_tensor
from circlecheck.shrinking.editing import Change, Editor, Proposals

Axis = tuple[Tensor, int]
#: Longer axes are not cut one element at a time.
_SHORT = 40


def _axes(editor: Editor) -> dict[Axis, int]:
    """The sizes that may be cut. A constant with an entry for each axis is not among them."""
    lists = {tensor for tensor in editor.structural if editor.leaves.get(tensor, np.ones(())).size <= 16}
    lists -= editor.indices
    return {
        (tensor, axis): size
        for tensor, array in editor.leaves.items()
        if tensor not in lists
        for axis, size in enumerate(array.shape)
        if size != 1
    }


def tiny_shapes(editor: Editor) -> Proposals:
    """Cut all axes at once: most faults survive that, and it saves many steps."""
    axes = _axes(editor)
    for most in (1, 2, 3, 5):
        if (cuts := {a: range(most) for a, size in axes.items() if size > most}) and editor.untried(most):
            yield _cut(editor, cuts)


def smaller_shapes(editor: Editor) -> Proposals:
    """Cut axes of one size together, since operators mostly tie them, then fewer at a time."""
    by_size: dict[int, list[Axis]] = {}
    for axis, size in _axes(editor).items():
        by_size.setdefault(size, []).append(axis)
    for size, axes in sorted(by_size.items(), reverse=True):
        from_end: dict[int, list[Axis]] = {}
        for tensor, index in axes:
            from_end.setdefault(editor.leaves[tensor].ndim - index, []).append((tensor, index))
        groups = [axes, *from_end.values(), *([axis] for axis in axes)]
        groups += [list(group) for n in (2, 3) if len(axes) <= 5 for group in itertools.combinations(axes, n)]
        for group in dict.fromkeys(map(tuple, groups)):
            names = tuple((tensor.name, index) for tensor, index in group)
            for length in _lengths(size):
                for start in dict.fromkeys((0, max(0, size - length))):
                    if editor.untried(names, size, length, start):
                        yield (case := _cut(editor, dict.fromkeys(group, range(start, start + length))))
                        if case is None:
                            break


def _lengths(size: int) -> list[int]:
    if size == 0:
        return [1, 2]
    # Faults in a vector's tail need the same remainder.
    tails = [width + size % width for width in (4, 8, 16)] if size > 8 else []
    nearly = [size - 1] if size <= _SHORT else [size - size // 8]
    return sorted(length for length in {1, (size + 1) // 2, *tails, *nearly} if length < size)


def _cut(editor: Editor, cuts: Mapping[Axis, range]) -> Case | None:
    changes: dict[Tensor, Change] = {}
    resized: dict[int, int] = {}
    for (old, axis), kept in cuts.items():
        tensor, array = changes.get(old, (old, editor.leaves[old]))
        quant = tensor.quant
        if quant is not None and not quant.per_tensor:
            if quant.block_size:
                return None
            if axis == quant.axis or array.ndim == 1:
                part = slice(kept.start, kept.stop)
                tensor = replace(
                    tensor, quant=Quantization(quant.scale[part], quant.zero_point[part], quant.axis)
                )
        resized[array.shape[axis]] = len(kept)
        if array.shape[axis]:
            array = array.take(kept, axis)
        else:
            shape = (*array.shape[:axis], len(kept), *array.shape[axis + 1 :])
            array = np.zeros(shape) if old in editor.structural else np.arange(math.prod(shape)) % 5 + 1
            array = array.reshape(shape)
        changes[old] = tensor, array
    if case := editor.resized(changes):
        return case
    # Some other constant may spell the sizes out.
    spelt = {}
    for tensor, array in editor.leaves.items():
        if tensor in editor.structural and tensor not in editor.axes and tensor not in changes:
            new = np.select([array == size for size in resized], list(resized.values()), array)
            if not np.array_equal(new, array):
                spelt[tensor] = tensor, new
    return editor.rebuild(changes | spelt) if spelt else None


def smaller_constants(editor: Editor) -> Proposals:
    """Lower the paddings, multiples and sizes that constants give, and count axes from the front."""
    for tensor, array in editor.leaves.items():
        if tensor in editor.axes:
            if (array < 0).any() and editor.untried(tensor.name, "from the front"):
                yield editor.rebuild({tensor: (tensor, array % max(1, _rank(editor.axes[tensor])))})
        elif tensor in editor.structural and tensor not in editor.indices and array.size <= 16:
            variants = [np.minimum(array, most) for most in (0, 1, 2)]
            for index, value in enumerate(array.ravel().tolist() if tensor.dtype.is_integer else ()):
                for lower in sorted(n for n in {0, 1, value // 2} if 0 <= n < value):
                    variants.append(np.where(np.arange(array.size) == index, lower, array.ravel()))
            for variant in (variant.reshape(array.shape) for variant in variants):
                if not np.array_equal(variant, array) and editor.untried(tensor.name, variant.tobytes()):
                    case = editor.rebuild({tensor: (tensor, variant)})
                    yield case if case and _elements(case) <= _elements(editor.case) else None


def _elements(case: Case) -> int:
    return sum(math.prod(size or 1 for size in tensor.shape or ()) for tensor in case.graph.outputs)


def _rank(node: Node) -> int:
    """The rank in which a node counts its axes."""
    lead = lead_tensor(node)
    return len((lead and lead.shape) or ()) + (node.op in ("EXPAND_DIMS", "PACK", "ONE_HOT"))


def lower_ranks(editor: Editor) -> Proposals:
    """Drop an axis of size 1 from every operand that reaches it, or a leading one from a single operand."""
    rank = max((array.ndim for array in editor.data.values()), default=0)
    plain = {t: x for t, x in editor.data.items() if not t.quant or t.quant.per_tensor}
    for back in range(rank, 0, -1) if rank > 1 else ():
        having = {t: x for t, x in editor.data.items() if x.ndim >= back}
        if all(x.shape[-back] == 1 and t in plain for t, x in having.items()):
            changes = {tensor: (tensor, array.squeeze(-back)) for tensor, array in having.items()}
            if editor.untried("rank", rank, back):
                yield _without_axis(editor, changes, rank, rank - back)
    for tensor, array in editor.leaves.items():
        leads = array.ndim > 1 and len(array) == 1 and (tensor in plain or tensor in editor.indices)
        if leads and editor.untried("rank", tensor.name, array.ndim):
            yield editor.resized({tensor: (tensor, array[0])})


def _without_axis(editor: Editor, changes: dict[Tensor, Change], rank: int, axis: int) -> Case | None:
    def renumbered(axes: Array, within: int) -> Array:
        front = axes % max(1, within)
        return np.where(axes < 0, axes + (front < axis), axes - (front > axis))

    for tensor, array in editor.leaves.items():
        if tensor in editor.axes:
            within = _rank(editor.axes[tensor])
            others = array[array % max(1, within) != axis] if array.size > 1 else array
            changes[tensor] = tensor, renumbered(others, within)
        elif tensor in editor.structural and tensor not in editor.indices and array.shape[:1] == (rank,):
            changes[tensor] = tensor, np.delete(array, axis, 0)
    options: dict[Node, dict[str, Any]] = {node: {} for node in editor.graph.nodes}
    for node, new in options.items():
        for name, value in node.options.items():
            if name in ("axis", "seq_dim", "batch_dim"):
                new[name] = int(renumbered(np.asarray(value), _rank(node)))
            elif name.endswith("_mask"):
                new[name] = _without_bit(value, axis)
    return editor.rebuild(changes, options=options) or editor.resized(
        {tensor: change for tensor, change in changes.items() if tensor in editor.data}
    )


def shorter_slices(editor: Editor) -> Proposals:
    """Drop one entry of a STRIDED_SLICE. Its masks can rarely be cleared while their entries stay."""
    for node in editor.graph.nodes:
        lists = {t: editor.leaves[t] for t in node.inputs[1:] if t and t in editor.leaves}
        if node.op != "STRIDED_SLICE" or len(lists) != 3:
            continue
        length = min(map(len, lists.values()))
        for entry in reversed(range(length)) if length > 1 else ():
            if editor.untried(node.name, length, entry):
                masks = {k: _without_bit(v, entry) for k, v in node.options.items() if k.endswith("_mask")}
                changes = {tensor: (tensor, np.delete(array, entry)) for tensor, array in lists.items()}
                yield editor.rebuild(changes, options={node: masks})


def _without_bit(mask: int, bit: int) -> int:
    return mask % (1 << bit) | mask >> (bit + 1) << bit
