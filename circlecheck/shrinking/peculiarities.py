"""Lists what is unusual about a case. The words are stored in findings, so they stay as they are."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, Node, Tensor
from circlecheck.oracle.ops.record import lead_tensor
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.shrinking.editing import Editor
from circlecheck.shrinking.options import unusual_options

BATCH, SEVERAL_CALLS, NO_TRIPS = "several images", "several calls", "no trips"
EMPTY, MANY_ELEMENTS = "empty tensor", "many elements"
DYNAMIC_SHAPE, LARGE_VALUES, NON_FINITE = "dynamic shape", "large values", "NaN or infinity"
ZERO_POINT, RANK_7 = "a zero point that is not 0", "a rank over 6"
PLAIN_BYTES = "8-bit integers without a scale"
#: Peculiarities that no move takes away, and that count as needed if the shrunk case has them.
INHERENT = frozenset({SEVERAL_CALLS, NO_TRIPS})
#: Sizes, each with the limit that it exceeds. Tiles and counters mostly end at a power of two.
LONG_AXES = {f"an axis over {2**power:,}": 2**power for power in range(6, 13)}
LARGE_TENSORS = {f"over {2**power:,} elements": 2**power for power in range(13, 25)}


def peculiarities(case: Case) -> frozenset[str]:
    """What is unusual about a case's calls, options, shapes and values."""
    found: set[str] = set()
    if len(case.calls) > 1:
        found.add(SEVERAL_CALLS)
    for node in case.graph.nodes:
        found.update(_of_node(case, node))
    editor = Editor(case)
    shapes: list[Any] = [x.shape for t, x in editor.leaves.items() if t in editor.data or t in editor.indices]
    shapes += [t.shape for t in case.graph.outputs if t.shape is not None and None not in t.shape]
    for shape in shapes:
        found.update(_of_shape(shape))
    if any((editor.leaves[tensor] < 0).any() for tensor in editor.axes):
        found.add("negative axis")
    if any(map(has_movable_zero_point, case.graph.tensors())):
        found.add(ZERO_POINT)
    for tensor, array in editor.data.items():
        found.update(_of_data(tensor, array))
    return frozenset(found)


def has_movable_zero_point(tensor: Tensor) -> bool:
    """Unsigned types need theirs to hold negative numbers."""
    quant = tensor.quant
    return bool(quant and tensor.dtype.is_integer and tensor.dtype.min < 0 and quant.zero_point.any())


def of_option(name: str) -> str:
    """The peculiarity of an option that has an unusual value."""
    return f"option {name}"


def _of_node(case: Case, node: Node) -> Iterator[str]:
    traits = traits_of(node.op)
    yield from (of_option(name) for name in unusual_options(node) if name not in traits.redundant_options)
    if traits.batch_axis is not None:
        images = lead_tensor(node)
        if images and images.shape and (images.shape[traits.batch_axis] or 0) > 1:
            yield BATCH
    if traits.loop_condition and _never_loops(case, node, traits.loop_condition):
        yield NO_TRIPS


def _of_shape(shape: tuple[int, ...]) -> Iterator[str]:
    if 0 in shape:
        yield EMPTY
    if len(shape) > 4:
        yield "high rank"
    if len(shape) > 6:
        yield RANK_7
    longest, count = max(shape, default=0), math.prod(shape)
    if longest >= 8 or count > 12:
        yield MANY_ELEMENTS
        yield from (name for name, limit in LONG_AXES.items() if longest > limit)
        yield from (name for name, limit in LARGE_TENSORS.items() if count > limit)


def _of_data(tensor: Tensor, array: Array) -> Iterator[str]:
    if tensor.shape != array.shape:
        yield DYNAMIC_SHAPE
    if tensor.quant is not None:
        if not tensor.quant.per_tensor:
            yield "several scales"
    elif tensor.dtype.is_float or tensor.dtype.is_integer:
        if tensor.dtype.is_integer and tensor.dtype.bits == 8:
            yield PLAIN_BYTES
        size = np.abs(array.astype(np.float64))
        finite = np.isfinite(size)
        if not finite.all():
            yield NON_FINITE
        if ((size >= 1e4) & finite).any():
            yield LARGE_VALUES


def _never_loops(case: Case, loop: Node, condition: str) -> bool:
    interpreter, values = Interpreter(), expect(case).values[0]
    operands: Any = [tensor and interpreter.read(tensor, values) for tensor in loop.inputs]
    if not all(operands):
        return False
    with contextlib.suppress(NotEvaluable), np.errstate(all="ignore"):
        return not interpreter.run_subgraph(loop.options[condition], operands)[0].upper.any()
    return False
