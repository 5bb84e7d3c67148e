"""Choices that the generators of data movement share: axes, indices, and lists that fix a shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.operands import has_attribute

NUMBER_KINDS = (*kinds.FLOATS, *kinds.INTS, *kinds.SMALL_INTS, kinds.UINT16, Kind(DType.UINT64))
MOVED_KINDS = (*NUMBER_KINDS, kinds.BOOL)
#: From this opset on, axes and indices may count from the end.
NEGATIVE_OPSET = 11


def options_of(d: Draft, op: str, **options: Any) -> dict[str, Any]:
    """Those of some options that the operator has at the graph's opset. ``None`` leaves one out."""
    return {
        name: value for name, value in options.items() if value is not None and has_attribute(d, op, name)
    }


def signed(d: Draft, axis: int, rank: int) -> int:
    """An axis, sometimes counted from the end."""
    return axis - rank if (d.opset or 0) >= NEGATIVE_OPSET and d.source.chance(0.3) else axis


def some_axes(d: Draft, rank: int) -> list[int]:
    """At least one axis, mostly few, and now and then out of order."""
    count = min(d.source.integer(1, rank), d.source.integer(1, rank))
    axes = d.source.permutation(rank)[:count]
    return axes if d.source.chance(0.35) else sorted(axes)


def listed(d: Draft, data: Any, dtype: DType = DType.INT64) -> Tensor:
    """An operand that fixes a shape. Now and then it is fed, so that a runtime cannot prepare for it."""
    return layouts.given(d, data, dtype, 0.06)


def index_type(d: Draft) -> DType:
    return DType.INT32 if d.source.chance(0.3) else DType.INT64


def from_either_end(d: Draft, indices: Array, sizes: Any, dtype: DType = DType.INT64) -> Tensor:
    """An operand of indices, in which some may count from the end."""
    if (d.opset or 0) >= NEGATIVE_OPSET and d.source.chance(0.35):
        indices = np.where(d.source.rng().random(indices.shape) < 0.5, indices - sizes, indices)
    return layouts.given(d, indices, dtype)


def untyped_results(count: int) -> list[tuple[DType, None]]:
    """What to declare for a node with that many outputs."""
    return [(DType.DYNAMIC, None)] * count
