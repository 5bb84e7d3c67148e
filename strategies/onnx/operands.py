"""The kinds that an operator's schemas allow, and attributes that are sometimes left at their defaults."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from circlecheck.oracle.dialects.onnx.quantization import QUANTIZE
from circlecheck.oracle.dialects.onnx.records import NEWEST_OPSET, OLDEST_OPSET, schema_at
from circlecheck.oracle.dialects.onnx.types import CONSTRAINED
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.ops.record import record_at
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.quantization import GROUP_KINDS
from circlecheck.strategies.recipes import generator

_F = TypeVar("_F", bound=Callable[..., Any])
#: Those of NumPy's own types, which every runtime's binding can take.
PLAIN_KINDS = (*kinds.FLOATS, *kinds.INTS, *kinds.SMALL_INTS, kinds.UINT16, Kind(DType.UINT64), kinds.BOOL)


@functools.cache
def operand_dtypes(op: str, opset: int, index: int = 0) -> frozenset[DType | None]:
    """The types of an operand at an opset; none if the operator is absent or deprecated there."""
    schema = schema_at(op, opset)
    if schema is None or schema.deprecated:
        return frozenset()
    return frozenset(map(CONSTRAINED.get, schema.inputs[index].types))


def _fits(op: str, kind: Kind, index: int, opset: int) -> bool:
    if not kind.quantized:
        return kind.dtype in operand_dtypes(op, opset, index)
    record = record_at(op, opset)
    return bool(record and record.quantized == "real") and kind.dtype in operand_dtypes(QUANTIZE, opset, 2)


def typed_generator(
    *names: str, weight: float, operand: int = 0, among: Sequence[Kind] = PLAIN_KINDS + GROUP_KINDS
) -> Callable[[_F], _F]:
    """``generator`` for each kind that an operand may have in some version. It settles the graph's opset first."""

    def register(function: _F) -> _F:
        def at_an_opset(d: Draft, op: str, kind: Kind) -> None:
            fits = functools.partial(_fits, op, kind, operand)
            if d.opset is None:
                opsets.draw(d, fits)
            elif not fits(d.opset):
                raise Reject
            function(d, op, kind)

        every_opset = range(OLDEST_OPSET, NEWEST_OPSET + 1)
        for name in names:
            op = name if "." in name else f"onnx.{name}"
            allowed = [kind for kind in among if any(_fits(op, kind, operand, each) for each in every_opset)]
            generator(op, kinds=allowed, weight=weight)(at_an_opset)
        return function

    return register


def has_attribute(d: Draft, op: str, name: str) -> bool:
    """Whether the graph's version of an operator has an attribute."""
    schema = schema_at(op, d.opset)
    return schema is not None and name in schema.attributes


def attributes(d: Draft, op: str, **choices: Sequence[Any]) -> dict[str, Any]:
    """One of its choices for each attribute that the graph's version has, unless it is left out."""
    return {
        name: d.source.choice(values)
        for name, values in choices.items()
        if has_attribute(d, op, name) and d.source.chance(0.6)
    }


def any_axis(d: Draft, op: str, rank: int) -> int:
    """An axis. Operators older than opset 11 learnt only then to count from the end."""
    axis = d.axis(rank)
    return axis % rank if op.startswith("onnx.") and d.opset is not None and d.opset < 11 else axis


def scalar(d: Draft, value: Any, dtype: DType, fed: float = 0.15) -> Tensor:
    """A small operand that is mostly a constant. ``fed`` is the chance that it is an input."""
    return d.input(value, dtype) if d.source.chance(fed) else d.constant(value, dtype)


def results(*dtypes: DType) -> list[tuple[DType, None]]:
    """What ``emit`` needs to give an operator so many of its optional results."""
    return [(dtype, None) for dtype in dtypes]


def part_of(d: Draft, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape that broadcasts to ``shape`` without enlarging it."""
    if d.source.chance(0.4):
        return shape
    return tuple(1 if d.source.chance(0.4) else size for size in shape[d.source.integer(0, len(shape)) :])


def without_trailing_gaps(operands: Sequence[Tensor | None]) -> Sequence[Tensor | None]:
    """Optional operands as exporters list them: up to the last that is there."""
    present = [index for index, tensor in enumerate(operands) if tensor is not None]
    return operands[: max(present, default=-1) + 1]
