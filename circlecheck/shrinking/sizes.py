"""Moves that make tensors smaller."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Array, Quantization, Tensor
from circlecheck.shrinking.editing import Change, Editor, Proposals
from circlecheck.shrinking.ranks import axis_count

Axis = tuple[Tensor, int]
#: Longer axes are not cut one element at a time.
_SHORT = 40
#: Longer axes are bisected.
_LONG = 64


def _axes(editor: Editor) -> dict[Axis, int]:
    """The sizes that may be cut."""
    return {
        (tensor, axis): size
        for tensor, array in editor.leaves.items()
        if not _is_list(editor, tensor)
        for axis, size in enumerate(array.shape)
        if size != 1
    }


def _is_list(editor: Editor, leaf: Tensor) -> bool:
    """Whether a leaf has an entry for each axis, like a shape or a padding."""
    return leaf in editor.structural and leaf not in editor.indices and editor.leaves[leaf].size <= 16


def tiny_shapes(editor: Editor) -> Proposals:
    """Cut all axes at once: most faults survive that, and it saves many steps."""
    axes = _axes(editor)
    for most in (1, 2, 3, 5):
        cuts = {axis: range(most) for axis, size in axes.items() if size > most}
        if cuts and editor.untried(most):
            yield _cut(editor, cuts)


def smaller_shapes(editor: Editor) -> Proposals:
    """Cut axes of one size together, since operators mostly tie them, then fewer at a time."""
    sizes = set(_axes(editor).values())
    for size, group in _groups(editor):
        names = tuple((tensor.name, index) for tensor, index in group)
        for length in _lengths(size, sizes):
            for start in dict.fromkeys((0, max(0, size - length))):
                if not editor.untried(names, size, length, start):
                    continue
                case = _cut(editor, dict.fromkeys(group, range(start, start + length)))
                yield case
                if case is None:
                    break


def bisected_axes(editor: Editor) -> Proposals:
    """Search each long axis for the length at which the fault begins."""
    for size, group in _groups(editor):
        if size <= _LONG:
            return
        names = tuple((tensor.name, index) for tensor, index in group)
        # The lengths lie on one binary grid, so that after a restart those that were too short are skipped.
        for bits in reversed(range(size.bit_length() + 1)):
            length = ((size - 2) >> bits << bits) + 1
            if editor.untried(names, length):
                yield _cut(editor, dict.fromkeys(group, range(length)))


def _groups(editor: Editor) -> Iterator[tuple[int, tuple[Axis, ...]]]:
    """Sets of axes that have one size, and so may be tied; the longest first."""
    by_size: dict[int, list[Axis]] = {}
    for axis, size in _axes(editor).items():
        by_size.setdefault(size, []).append(axis)
    for size, axes in sorted(by_size.items(), reverse=True):
        from_end: dict[int, list[Axis]] = {}
        for tensor, index in axes:
            from_end.setdefault(editor.leaves[tensor].ndim - index, []).append((tensor, index))
        groups: list[Sequence[Axis]] = [axes, *from_end.values(), *([axis] for axis in axes)]
        if len(axes) <= 5:
            groups += [*itertools.combinations(axes, 2), *itertools.combinations(axes, 3)]
        for group in dict.fromkeys(map(tuple, groups)):
            yield size, group


def _lengths(size: int, others: set[int]) -> list[int]:
    """The lengths to which an axis may be cut, shortest first."""
    if size == 0:
        return [1, 2]
    # Faults in a vector's tail need the same remainder.
    tails = [width + size % width for width in (4, 8, 16)] if size > 8 else []
    nearly = [size - 1] if size <= _SHORT else [size - size // 8]
    # A long axis may consist of groups of another's size, and then few other lengths are valid.
    groups = [other for other in others if other and size % other == 0] if size > _SHORT else []
    return sorted(length for length in {1, (size + 1) // 2, *tails, *nearly, *groups} if length < size)


def _cut(editor: Editor, cuts: Mapping[Axis, range]) -> Case | None:
    """The case with only a range of each of some axes. An empty axis is filled."""
    changes: dict[Tensor, Change] = {}
    new_sizes: dict[int, int] = {}
    for (leaf, axis), kept in cuts.items():
        tensor, array = changes.get(leaf, (leaf, editor.leaves[leaf]))
        quant = tensor.quant
        if quant is not None and not quant.per_tensor:
            if quant.block_size:
                return None
            if axis == quant.axis or array.ndim == 1:
                part = slice(kept.start, kept.stop)
                tensor = replace(
                    tensor, quant=Quantization(quant.scale[part], quant.zero_point[part], quant.axis)
                )
        new_sizes[array.shape[axis]] = len(kept)
        if array.shape[axis]:
            array = array.take(kept, axis)
        else:
            shape = (*array.shape[:axis], len(kept), *array.shape[axis + 1 :])
            array = np.zeros(shape) if leaf in editor.structural else np.arange(math.prod(shape)) % 5 + 1
            array = array.reshape(shape)
        changes[leaf] = tensor, array
    return editor.resized(changes) or _with_sizes_replaced(editor, changes, new_sizes)


def _with_sizes_replaced(
    editor: Editor, changes: dict[Tensor, Change], new_sizes: Mapping[int, int]
) -> Case | None:
    """The changed case, on the guess that a constant which holds an old size spells that size out."""
    replaced = {}
    for tensor, array in editor.leaves.items():
        may_hold_sizes = tensor in editor.structural and array.dtype in (np.int32, np.int64)
        if may_hold_sizes and tensor not in editor.axes and tensor not in changes:
            new = np.select([array == size for size in new_sizes], list(new_sizes.values()), array)
            if not np.array_equal(new, array):
                replaced[tensor] = tensor, new
    return editor.rebuild(changes | replaced) if replaced else None


def smaller_constants(editor: Editor) -> Proposals:
    """Lower the paddings, multiples and sizes that constants give, and count axes from the front."""
    for tensor, array in editor.leaves.items():
        if tensor in editor.axes:
            if (array < 0).any() and editor.untried(tensor.name, "from the front"):
                yield editor.rebuild({tensor: (tensor, array % axis_count(editor.axes[tensor]))})
        elif _is_list(editor, tensor):
            for variant in _lowered(tensor, array):
                if not np.array_equal(variant, array) and editor.untried(tensor.name, variant.tobytes()):
                    case = editor.rebuild({tensor: (tensor, variant)})
                    yield case if case and _elements(case) <= _elements(editor.case) else None


def _lowered(tensor: Tensor, array: Array) -> Iterator[Array]:
    """A list with all its entries lowered at once, and then one at a time."""
    # A list of floats holds scales, which must stay positive.
    for most in (0, 1, 2) if tensor.dtype.is_integer else (1, 2):
        yield np.minimum(array, most)
    if not tensor.dtype.is_integer:
        return
    for index, value in enumerate(array.ravel().tolist()):
        for lower in sorted(n for n in {0, 1, value // 2} if 0 <= n < value):
            variant = array.copy()
            variant.flat[index] = lower
            yield variant


def _elements(case: Case) -> int:
    return sum(math.prod(size or 1 for size in tensor.shape or ()) for tensor in case.graph.outputs)
