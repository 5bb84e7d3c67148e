"""Movements that optimisers remove, merge, push through other operators or replace by one."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.generators.reshaping import new_shape
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.patterns.pieces import (
    axis_of,
    cast,
    commuted,
    emit,
    emit_all,
    index,
    pattern,
    reshape,
    start,
    twist,
)

_KINDS = (kinds.FLOAT32, kinds.FLOAT16, kinds.INT32, kinds.INT64)
_END = 2**63 - 1
_NUM_OUTPUTS_OPSET = 18


def _ranked(d: Draft, kind: Kind, least: int = 1) -> tuple[Tensor, list[int], int]:
    """An operand that is not empty, its sizes, and one of its axes."""
    x = start(d, kind, ranks=(least, 5), empty=False)
    dims = list(d.shape_of(x))
    return x, dims, d.source.integer(0, len(dims) - 1)


@pattern("idle node", "Identity Dropout", 1)
def idle_node(d: Draft, kind: Kind) -> Tensor:
    return emit(d, d.source.choice(("Identity", "Dropout")), start(d, kind))


@pattern("whole slice", "Slice", 1, _KINDS, weight=0.4)
def whole_slice(d: Draft, kind: Kind) -> Tensor:
    x, dims, axis = _ranked(d, kind)
    changed = twist(d, "start", "end", "step")
    options = {"steps": (2,)} if changed == "step" else {}
    end = (
        d.source.choice((-1, dims[axis] - 1))
        if changed == "end"
        else d.source.choice((_END, _END, dims[axis]))
    )
    first = d.source.choice((1, -1)) if changed == "start" else 0
    return emit(d, "Slice", x, starts=(first,), ends=(end,), axes=(axis,), **options)


@pattern("idle expand", "Expand", 1, _KINDS, weight=0.4)
def idle_expand(d: Draft, kind: Kind) -> Tensor:
    x, dims, axis = _ranked(d, kind)
    changed = twist(d, "rank", "ones", "grown")
    if changed == "rank":
        dims.insert(0, 1)
    elif changed == "ones" or (changed and dims[axis] > 1):
        dims[axis] = 1
    elif changed:
        dims[axis] = d.source.choice((2, 0))
    return emit(d, "Expand", x, index(d, dims))


@pattern("reshape chain", "Reshape", 2, _KINDS)
def reshape_chain(d: Draft, kind: Kind) -> Tensor:
    """The second may copy a size from the first, which is then not idle."""
    x, dims, _ = _ranked(d, kind)
    x = reshape(d, x, new_shape(d, tuple(dims)))
    copied = d.source.integer(0, len(d.shape_of(x)))
    return reshape(d, x, [0] * copied + [-1] if d.source.chance(0.5) else new_shape(d, tuple(dims)))


@pattern("squeeze chain", "Unsqueeze Squeeze", 2, _KINDS, weight=0.3)
def squeeze_chain(d: Draft, kind: Kind) -> Tensor:
    x, dims, axis = _ranked(d, kind)
    x = emit(d, "Unsqueeze", x, axes=(axis_of(d, axis, len(dims) + 1),))
    if d.source.chance(0.5):
        return emit(d, "Unsqueeze", x, axes=(axis_of(d, d.source.integer(0, len(dims) + 1), len(dims) + 2),))
    ones = [place for place, size in enumerate(d.shape_of(x)) if size == 1]
    return emit(d, "Squeeze", x, axes=(axis_of(d, d.source.choice(ones), len(dims) + 1),))


@pattern("computed reshape", "Shape Gather Unsqueeze Concat Reshape", 5, _KINDS, weight=0.8)
def computed_reshape(d: Draft, kind: Kind) -> Tensor:
    """A size that is read from one axis may be copied by a zero only if it goes to that very axis."""
    x, dims, axis = _ranked(d, kind, 2)
    axis = axis if d.source.chance(0.4) else 0
    measured = cast(d, x, DType.FLOAT64) if d.source.chance(0.3) else x
    size = emit(d, "Gather", emit(d, "Shape", measured), index(d, axis_of(d, axis, len(dims))))
    rest = index(d, [-1 if d.source.chance(0.5) else math.prod(dims) // dims[axis]])
    parts = [emit(d, "Unsqueeze", size, axes=(0,)), rest]
    return emit(d, "Reshape", x, emit(d, "Concat", *parts[:: d.source.choice((1, 1, -1))], axis=0))


def _between_transposes(d: Draft, x: Tensor, perm: list[int]) -> Tensor:
    """One of the operators that a Transpose is pushed through, whose axes must be renamed on the way."""
    dims, kind = d.shape_of(x), Kind.of(x)
    rank, place = len(dims), d.source.integer(0, len(dims) - 1)
    axis = axis_of(d, place, rank)
    op = d.source.choice(
        ("Relu", "Add", "Mul", "Concat", "ReduceSum", "ReduceMax", "Softmax", "Pad", "Slice", "Tile", "Gather",
         "Unsqueeze", "Split", "Transpose")
    )  # fmt: skip
    if op in ("Add", "Mul"):
        return commuted(d, op, x, d.partner(kind, x, max_rank=rank + 1))
    if op == "Concat":
        other = d.fresh(kind, [dims[perm.index(each)] for each in range(rank)])
        return emit(d, op, x, emit(d, "Transpose", other, perm=tuple(perm)), axis=axis)
    if op.startswith("Reduce"):
        return emit(d, op, x, axes=(axis,), keepdims=int(d.source.chance(0.6)))
    if op == "Gather":
        return emit(d, op, x, index(d, d.source.choice((0, [0], [dims[place] - 1, 0], [[0]]))), axis=axis)
    options = {
        "Softmax": {"axis": axis},
        "Pad": {"pads": tuple(d.source.integer(0, 2) for _ in range(2 * rank))},
        "Slice": {"starts": (dims[place] // 2,), "ends": (_END,), "axes": (axis,)},
        "Tile": {"repeats": tuple(1 + (each == place) for each in range(rank))},
        "Unsqueeze": {"axes": (place,)},
        "Split": {"axis": axis, "split": (dims[place] - dims[place] // 2, dims[place] // 2)},
    }
    declared = [(DType.DYNAMIC, None)] * 2 if op == "Split" else ()
    return emit(d, op, x, declared=declared, **options.get(op, {}))  # type: ignore[arg-type]


@pattern("between transposes", "Transpose Relu", 3, _KINDS, weight=2.5)
def between_transposes(d: Draft, kind: Kind) -> Tensor:
    x, dims, _ = _ranked(d, kind, 2)
    perm = d.source.permutation(len(dims))
    x = _between_transposes(d, emit(d, "Transpose", x, perm=tuple(perm)), perm)
    back = [perm.index(axis) for axis in range(len(perm))]
    if len(d.shape_of(x)) != len(perm) or d.source.chance(0.2):
        back = d.source.permutation(len(d.shape_of(x)))
    return emit(d, "Transpose", x, perm=tuple(back))


@pattern("channel shuffle", "Reshape Transpose", 3, _KINDS, weight=0.4)
def channel_shuffle(d: Draft, kind: Kind) -> Tensor:
    """Channels shuffled in groups, or moved into blocks of pixels, in the usual order or another."""
    batch, channels, height, width = (d.source.integer(1, 3) for _ in range(4))
    x = start(d, kind, (batch, 4 * channels, height, width))
    if d.source.chance(0.5):
        split, perm, result = [batch, 2, 2 * channels, height, width], [0, 2, 1, 3, 4], list(d.shape_of(x))
    else:
        split, perm = [batch, channels, 2, 2, height, width], [0, 1, 4, 2, 5, 3]
        result = [batch, channels, 2 * height, 2 * width]
    perm = d.source.permutation(len(perm)) if twist(d, "order") else perm
    return reshape(d, emit(d, "Transpose", reshape(d, x, split), perm=tuple(perm)), result)


@pattern("space to depth", "Slice Concat", 5, (kinds.FLOAT32, kinds.INT32), since=10, weight=0.4)
def space_to_depth(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "order", "repeated", "axis", "short")
    height, width = 2 * d.source.integer(1, 3), 2 * d.source.integer(2, 3)
    x = start(d, kind, (d.source.integer(1, 2), d.source.integer(1, 3), height, width))
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    if changed == "order":
        corners = [corners[place] for place in d.source.permutation(4)]
    elif changed == "repeated":
        corners[3] = corners[0]
    ends = (height, width - 2) if changed == "short" else d.source.choice(((height, width), (_END, _END)))
    parts = [emit(d, "Slice", x, starts=corner, ends=ends, axes=(2, 3), steps=(2, 2)) for corner in corners]
    return emit(d, "Concat", *parts, axis=2 if changed == "axis" else 1)


@pattern("sibling gathers", "Gather Slice", 3, _KINDS, weight=0.6)
def sibling_gathers(d: Draft, kind: Kind) -> Tensor:
    """Gathers and slices that cover an axis between them become a Split."""
    dims = list(d.shape(1, 3, empty=False, elements=60))
    axis, count = d.source.integer(0, len(dims) - 1), d.source.integer(2, 3)
    changed = twist(d, "repeated", "uncovered", "negative")
    dims[axis] = count + (changed == "uncovered")
    x = result = start(d, kind, tuple(dims))
    for turn, place in enumerate(d.source.permutation(count)):
        place = 0 if changed == "repeated" and turn else place
        style = d.source.choice(("scalar", "scalar", "vector", "slice"))
        if style == "slice":
            result = emit(d, "Slice", x, starts=(place,), ends=(place + 1,), axes=(axis,))
        else:
            place = axis_of(d, place, dims[axis]) if changed == "negative" else place
            result = emit(d, "Gather", x, index(d, place if style == "scalar" else [place]), axis=axis)
    return result


@pattern("gathered range", "Range Gather", 2, _KINDS, weight=0.4)
def gathered_range(d: Draft, kind: Kind) -> Tensor:
    """Unlike a slice, a range may begin below zero and wrap around."""
    x, dims, axis = _ranked(d, kind)
    changed = twist(d, "negative", "step", "backwards")
    first, limit, step = 0, d.source.integer(1, dims[axis]), 2 if changed == "step" else 1
    if changed == "negative":
        first = -d.source.integer(1, dims[axis])
    elif changed == "backwards":
        first, limit, step = limit - 1, -1, -1
    indices = emit(d, "Range", index(d, first), d.input(limit, DType.INT64), index(d, step))
    return emit(d, "Gather", x, indices, axis=axis)


def _even_split(d: Draft, x: Tensor, axis: int, count: int) -> list[Tensor]:
    options = {"num_outputs": count} if (d.opset or 0) >= _NUM_OUTPUTS_OPSET else {}
    return emit_all(d, "Split", x, declared=[(DType.DYNAMIC, None)] * count, axis=axis, **options)


@pattern("sibling splits", "Split", 2, _KINDS, weight=0.5)
def sibling_splits(d: Draft, kind: Kind) -> Tensor:
    """Two nodes that differ at most in the number of their results."""
    dims = list(d.shape(1, 3, empty=False, elements=40))
    axis = d.source.integer(0, len(dims) - 1)
    dims[axis] = 12
    x = start(d, kind, tuple(dims))
    first, second = (_even_split(d, x, axis, d.source.integer(2, 4)) for _ in range(2))
    # Optimisers merge no node whose result is one of the graph's.
    return emit(d, "Concat", *first, *second[::-1], axis=axis) if d.source.chance(0.8) else second[0]


@pattern("split and join", "Split Concat", 2, _KINDS, weight=0.3)
def split_and_join(d: Draft, kind: Kind) -> Tensor:
    x, dims, axis = _ranked(d, kind)
    if dims[axis] % 2:
        raise Reject
    changed = twist(d, "order", "axis")
    parts = _even_split(d, x, axis, 2)
    axis = d.source.integer(0, len(dims) - 1) if changed == "axis" else axis
    return emit(d, "Concat", *(parts[::-1] if changed == "order" else parts), axis=axis)
