"""What patterns are written with. They name operators by their type alone, and serve every opset."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import record_at
from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, recipes
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.values import ANY, Domain

Pattern = Callable[[Draft, Kind], Tensor]

NUMBERS = kinds.FLOATS + kinds.INTS
TAME = Domain(-100, 100, strict=True)
GENTLE = Domain(-4, 4, strict=True)
#: Several passes leave alone a node that touches a graph's input or output, so most patterns are wrapped.
_WRAPPED = 0.7
_TWISTED = 0.5
#: Before this, axes cannot be counted from the end.
_NEGATIVE_AXES_OPSET = 11


def pattern(
    name: str,
    ops: str,
    size: int,
    kinds: Iterable[Kind] = kinds.FLOATS,
    *,
    since: int = 7,
    until: float = math.inf,
    weight: float = 0.5,
) -> Callable[[Pattern], Pattern]:
    """Register ``function(draft, kind)``, which emits about ``size`` nodes and gives the last result."""
    names = [f"onnx.{op_type}" for op_type in ops.split()]

    @functools.cache
    def fits(opset: int) -> bool:
        return since <= opset <= until and all(record_at(op, opset) for op in names)

    def register(function: Pattern) -> Pattern:
        def wrapped(d: Draft, name: str, kind: Kind) -> None:
            if d.opset is None:
                opsets.draw(d, fits)
            if not fits(d.opset or 0):
                raise Reject
            neutral(d, function(d, kind))

        recipes.pattern(f"ONNX {name}", ops=" ".join(names), size=size, kinds=kinds, weight=weight)(wrapped)
        return function

    return register


def emit_all(d: Draft, op_type: str, *operands: Tensor | None, **options: Any) -> list[Tensor]:
    """Add a node. An option that this opset takes as an operand becomes a constant."""
    record = record_at(f"onnx.{op_type}", d.opset)
    if record is None:
        raise Reject
    inputs = list(operands)
    for name in [name for name in options if name in record.operands]:
        position, value = record.operands.index(name), options.pop(name)
        inputs += [None] * (position + 1 - len(inputs))
        assert inputs[0] is not None
        inputs[position] = d.constant(value, DType.INT64 if isinstance(value, tuple) else inputs[0].dtype)
    try:
        results = d.emit(record.name, *inputs, **options)
    except CheckFailure:
        # The opset lacks a type or an attribute, or a changed detail has left the shapes at odds.
        raise Reject from None
    return results if isinstance(results, list) else [results]


def emit(d: Draft, op_type: str, *operands: Tensor | None, **options: Any) -> Tensor:
    return emit_all(d, op_type, *operands, **options)[0]


def commuted(d: Draft, op_type: str, x: Tensor, y: Tensor, chance: float = 0.3) -> Tensor:
    """A binary node with its operands in either order, which a matcher must tell apart or allow for."""
    return emit(d, op_type, *((y, x) if d.source.chance(chance) else (x, y)))


def neutral(d: Draft, x: Tensor) -> Tensor:
    """Mostly a negation, which is exact and which no pass rewrites."""
    is_allowed = d.plan.ops is None or "onnx.Neg" in d.plan.ops
    if is_allowed and Kind.of(x) in (*kinds.FLOATS, kinds.INT32, kinds.INT64) and d.source.chance(_WRAPPED):
        return emit(d, "Neg", x)
    return x


def start(
    d: Draft, kind: Kind, shape: Static | None = None, *, domain: Domain = ANY, **limits: Any
) -> Tensor:
    """A pattern's first operand, mostly the result of a node. The domain must be symmetric."""
    x = d.operand(kind, shape, domain=domain, **{"ranks": (0, 5), **limits})
    return neutral(d, x) if x in d.inputs else x


def twist(d: Draft, *details: str) -> str:
    """The one detail that differs from what the optimiser looks for, if any."""
    return d.source.choice(details) if d.source.chance(_TWISTED) else ""


def axis_of(d: Draft, axis: int, rank: int) -> int:
    """An axis counted from either end, as far as the opset allows."""
    from_end = (d.opset or 0) >= _NEGATIVE_AXES_OPSET and d.source.chance(0.5)
    return axis % rank - rank * from_end


def parameter(d: Draft, kind: Kind, shape: Static, domain: Domain = GENTLE) -> Tensor:
    """Weights, which a pass may fold only if they are constant."""
    return d.fresh(kind, shape, domain=domain, constant=not d.source.chance(0.08))


def index(d: Draft, value: Any) -> Tensor:
    return d.constant(np.asarray(value), DType.INT64)


def reshape(d: Draft, x: Tensor, shape: Iterable[int]) -> Tensor:
    return emit(d, "Reshape", x, index(d, list(shape)))


def cast(d: Draft, x: Tensor, dtype: DType) -> Tensor:
    return emit(d, "Cast", x, to=CODES[dtype])
