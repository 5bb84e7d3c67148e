"""The values that Circle's operators take, and how ranges pass through them. Seeded inputs follow these."""

from __future__ import annotations

import math
from collections.abc import Callable

from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.traits import NON_NEGATIVE, POSITIVE, Range, declare


def _dims(node: Node, index: int) -> tuple[int, ...]:
    """An operand's sizes, with 1 for an unknown one, since that is the least it can hold."""
    tensor = node.inputs[index]
    assert tensor
    return tuple(size or 1 for size in tensor.shape_hint or tensor.shape or ())


def _size(node: Node, index: int, axis: int) -> int:
    dims = _dims(node, index)
    return dims[axis] if dims else 1


def _constant(node: Node, index: int) -> list[int]:
    tensor = node.inputs[index]
    return [] if tensor is None or tensor.data is None else tensor.data.ravel().tolist()


def _indices(position: int, count: Callable[[Node], int]) -> Callable[[Node], dict[int, Range]]:
    """The domain of an operator with one operand that picks among ``count(node)`` things."""
    return lambda node: {position: Range(0, count(node) - 1)}


def _shortest_indexed(sizes: tuple[int, ...] | list[int], depth: int) -> int:
    """Coordinates are valid on every axis if they are on the shortest."""
    return min(sizes[:depth], default=1)


def _power(node: Node) -> dict[int, Range]:
    exponents, result = _constant(node, 1), node.outputs[0]
    if result.dtype.is_integer and result.quant is None:
        return {1: Range(0, 3)}
    is_polynomial = exponents and all(value >= 0 and float(value).is_integer() for value in exponents)
    return {} if is_polynomial else {0: POSITIVE}


def _update_offsets(node: Node) -> dict[int, Range]:
    """Offsets are clamped, so those along the axis with the most room serve for all."""
    room = max((a - b for a, b in zip(_dims(node, 0), _dims(node, 1), strict=False)), default=0)
    return dict.fromkeys(range(2, len(node.inputs)), Range(0, room))


declare("SQRT", domain=lambda node: {0: NON_NEGATIVE})
declare("LOG RSQRT STABLEHLO_LOG STABLEHLO_RSQRT", domain=lambda node: {0: POSITIVE})
declare("DIV FLOOR_DIV FLOOR_MOD STABLEHLO_DIVIDE STABLEHLO_REMAINDER", domain=lambda node: {1: POSITIVE})
declare("POW STABLEHLO_POWER", domain=_power)
declare("RIGHT_SHIFT STABLEHLO_SHIFT_LEFT", domain=_indices(1, lambda node: node.outputs[0].dtype.bits))
declare("FAKE_QUANT", domain=lambda node: {0: Range(node.options["min"], node.options["max"])})
declare(
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", domain=lambda node: {3: Range(0, 1), 4: Range(0, 0.5)}
)

declare("GATHER", domain=_indices(1, lambda node: _size(node, 0, node.options["axis"])))
declare("GATHER_ND", domain=_indices(1, lambda node: _shortest_indexed(_dims(node, 0), _size(node, 1, -1))))
declare(
    "SCATTER_ND", domain=_indices(0, lambda node: _shortest_indexed(_constant(node, 2), _size(node, 0, -1)))
)
declare("EMBEDDING_LOOKUP", domain=_indices(0, lambda node: _size(node, 1, 0)))
declare("EMBEDDING_LOOKUP_SPARSE", domain=_indices(0, lambda node: _size(node, 4, 0)))
declare("ONE_HOT", domain=_indices(0, lambda node: max(1, math.prod(_constant(node, 1)))))
declare("REVERSE_SEQUENCE", domain=lambda node: {1: Range(1, _size(node, 0, node.options["seq_dim"]))})
declare("DYNAMIC_UPDATE_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE", domain=_update_offsets)
declare(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    domain=_indices(1, lambda node: max(1, math.prod(_constant(node, 2)))),
)
declare(
    "STABLEHLO_GATHER",
    domain=_indices(
        1, lambda node: min((_size(node, 0, a) for a in node.options["start_index_map"]), default=1)
    ),
)

declare("CAST QUANTIZE DEQUANTIZE STABLEHLO_CONVERT", is_conversion=True)
declare("MEAN AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR", keeps_range=True)
declare("ADD STABLEHLO_ADD", arithmetic="add")
declare("SUB STABLEHLO_SUBTRACT", arithmetic="subtract")
declare("MUL STABLEHLO_MULTIPLY", arithmetic="multiply")
declare("DIV STABLEHLO_DIVIDE", arithmetic="divide")
