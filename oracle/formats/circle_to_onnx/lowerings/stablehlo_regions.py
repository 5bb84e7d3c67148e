"""Reductions, scatters and sorts that take their scalar function as a subgraph."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.circle import hlo_geometry as geometry
from circlecheck.oracle.dialects.circle.hlo_geometry import Slices
from circlecheck.oracle.dialects.circle.stablehlo_regions import (
    REDUCTIONS,
    function_of,
    reduce_windows,
    sort_key,
)
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.lowerings.stablehlo_movement import (
    permuted,
    scalar,
    slice_starts,
    take_padded,
)
from circlecheck.oracle.formats.circle_to_onnx.recasting import recast
from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.ops.nodes import check_size
from circlecheck.oracle.semantics.windows import Axis

_PAIRWISE = {"ADD": "Add", "MUL": "Mul", "MINIMUM": "Min", "MAXIMUM": "Max", "ALL": "And", "ANY": "Or"}
_SCATTERS = {"SECOND": "none", "ADD": "add", "MUL": "mul", "MINIMUM": "min", "MAXIMUM": "max"}


def _function(node: Node, known: dict[str, str]) -> str:
    name = function_of(node)
    if name is None or name not in known:
        raise NotExportable(f"the function of this {node.op} has no ONNX form")
    return name


def _reduce(b: Emitter, node: Node, value: str, rank: int, axes: Sequence[int], init: Tensor) -> str:
    function, dtype = _function(node, REDUCTIONS), b.dtype(init)
    x, listed = (
        Tensor("", dtype, (None,) * rank),
        Tensor("", DType.INT32, (len(axes),), data=np.array(axes, np.int32)),
    )
    builtin = recast(node, REDUCTIONS[function], [x, listed])
    builtin.outputs = [Tensor("", dtype, None)]
    (reduced,) = b.inline(Graph([x], builtin.outputs, [builtin]), [value])
    return b.op(_PAIRWISE[function], reduced, scalar(b, init))


@lowering("STABLEHLO_REDUCE")
def reduce(b: Emitter, node: Node, x: Tensor, *others: Tensor) -> str:
    return _reduce(b, node, b.read(x), b.rank(x), node.options["dimensions"], others[-1])


@lowering("STABLEHLO_REDUCE_WINDOW", "REDUCE_WINDOW")
def reduce_window(b: Emitter, node: Node, x: Tensor, init: Tensor, *parameters: Tensor) -> str:
    _function(node, REDUCTIONS)
    shape = b.shape(x)
    given = [b.values(each).tolist() for each in parameters]
    windows = list(map(Axis, shape, *given)) if given else reduce_windows(node, shape)
    for axis in windows:
        check_size((axis.count, axis.kernel))
    sources = [axis.sources() for axis in windows]
    taken = take_padded(b, x, scalar(b, init), shape, sources)
    return _reduce(b, node, taken, 2 * len(shape), range(1, 2 * len(shape), 2), init)


@lowering("STABLEHLO_SCATTER")
def scatter(b: Emitter, node: Node, x: Tensor, indices: Tensor, *others: Tensor) -> str:
    """Updates that fall outside go to one spare element after the flattened operand."""
    reduction, (updates,) = _SCATTERS[_function(node, _SCATTERS)], others
    layout, shape = Slices.of_scatter(node.options), b.shape(x)
    if not shape:
        raise NotExportable("a scatter into a scalar is not exported")
    within = b.ints(geometry.coordinates(layout.sizes(b.shape(updates))))
    at = b.op("Add", slice_starts(b, layout, indices, len(shape)), within)
    outside = b.op("Or", b.op("Less", at, b.ints(0)), b.op("GreaterOrEqual", at, b.ints(shape)))
    size, last = math.prod(shape), b.ints([2])
    terms = b.op("Where", outside, b.ints(size), b.op("Mul", at, b.ints(geometry.strides_of(shape))))
    flat = b.op("Min", b.op("ReduceSum", terms, last, keepdims=0), b.ints(size))
    count = math.prod(b.shape(updates))
    values = b.reshape(permuted(b, updates, layout.order(b.rank(updates))), [count])
    spare = b.op("Concat", b.reshape(x, [size]), b.like([0], x), axis=0)
    result = b.op("ScatterElements", spare, b.reshape(flat, [count]), values, reduction=reduction)
    return b.reshape(b.op("Slice", result, b.ints([0]), b.ints([size])), shape)


@lowering("STABLEHLO_SORT", stored=True)
def sort(b: Emitter, node: Node, *inputs: Tensor) -> list[str]:
    """TopK is stable: of equal values, the one with the lower index comes first."""
    if (found := sort_key(node)) is None:
        raise NotExportable("a comparator that is not one strict comparison has no ONNX form")
    (which, downwards), axis = found, node.options["dimension"]
    key = inputs[which]
    if 0 in b.shape(key):
        return list(map(b.stored, inputs))
    ordered = b.cast(key, DType.INT32 if key.dtype is DType.BOOL else key.dtype)
    _, order = b.ops("TopK", 2, ordered, b.ints([b.shape(key)[axis]]), axis=axis, largest=downwards)
    return [b.op("GatherElements", x, order, axis=axis) for x in inputs]
