"""Reads the axes and sizes that fix a result's shape. Older opsets hold them in attributes, newer in operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from circlecheck.oracle.dialects.onnx import schema_rules
from circlecheck.oracle.dialects.onnx.records import schema_at
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DTypeRule
from circlecheck.oracle.ops.registry import named_operands
from circlecheck.oracle.ops.rules import UnknownRank, operand, require

_T = TypeVar("_T")
#: Far more than any list of axes or pieces has; it keeps a damaged size from exhausting memory.
_LONGEST = 2**16


def entries(node: Node, name: str) -> list[Any] | None:
    """The attribute or operand of that name; ``None`` if it is left out. Unknown entries are ``None``."""
    if name in node.options:
        return None if node.options[name] is None else list(node.options[name])
    for tensor in named_operands(node, name):
        if tensor.data is not None:
            return tensor.data.ravel().tolist()
        count = None if tensor.shape is None else shapes.element_count(tensor.shape)
        if count is None:
            raise UnknownRank
        require(count <= _LONGEST, f"{name} has {count:,} entries")
        return [None] * count
    return None


def distinct_axes(axes: Sequence[int] | None, rank: int) -> list[int]:
    """Axes counted from the front; all of them if none are given."""
    if axes is None:
        return list(range(rank))
    found = [shapes.normalize_axis(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"axes {list(axes)} repeat an axis")
    return found


def on_axes(axes: Sequence[int], given: Sequence[_T], others: Sequence[_T], name: str) -> list[_T]:
    """``others``, which has an entry for each axis, with those of some axes replaced."""
    require(len(given) == len(axes), f"{name} must be given for {len(axes)} axes, not for {len(given)}")
    replaced = dict(zip(axes, given, strict=True))
    return [replaced.get(axis, other) for axis, other in enumerate(others)]


def agreed_shape(ctx: Context, dispute: str) -> tuple[int, ...]:
    """The result's shape, which a rule leaves open where runtimes may rightly differ on it."""
    if not shapes.is_static(ctx.shape):
        ctx.undefined(dispute)
        raise NotEvaluable(dispute)
    return ctx.shape


def result_types(*dtypes: DType | Callable[[Node], DType] | None) -> DTypeRule:
    """A rule that checks the operands and types the outputs. ``None`` is the first operand's; the last repeats."""

    def rule(node: Node) -> list[DType]:
        schema = schema_at(node.op, node.version)
        assert schema is not None
        schema_rules.bound_types(schema, node)
        return [type_of(node, index, output) for index, output in enumerate(node.outputs)]

    def type_of(node: Node, index: int, output: Tensor) -> DType:
        if schema_rules.is_omitted(output):
            return output.dtype
        dtype = dtypes[min(index, len(dtypes) - 1)]
        return dtype(node) if callable(dtype) else dtype or operand(node, 0).dtype

    return rule


def wanted_shapes(node: Node, found: Sequence[Shape]) -> list[Shape]:
    """The shapes of as many outputs as a node has. An omitted one has none."""
    pairs = zip(node.outputs, found, strict=False)
    return [None if schema_rules.is_omitted(output) else shape for output, shape in pairs]


def zero_like(x: Interval) -> Interval:
    """Zero, false or the empty string."""
    return Interval(np.array(b"" if x.value.dtype == object else 0, x.value.dtype))
