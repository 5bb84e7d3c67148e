"""Operands that a reference needs exact, although they fix no shape."""

from __future__ import annotations

import functools
from typing import Any

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Reference


def exactly(ctx: Context, index: int) -> Interval | None:
    """An operand's one value. A constant keeps its own, whatever the backend's precision."""
    operand, tensor = ctx.operands[index], ctx.node.inputs[index] if index < len(ctx.node.inputs) else None
    if operand is None or tensor is None or operand.exact:
        return operand
    if tensor.data is None and not operand.is_point():
        raise NotEvaluable(f"{ctx.op.operand_name(index)} is not determined")
    return Interval(operand.value)


def with_known(reference: Reference, names: str) -> Reference:
    wanted = frozenset(names.split())

    @functools.wraps(reference)
    def checked(ctx: Context, *operands: Interval | None, **options: Any) -> Any:
        given = list(operands)
        for index, name in enumerate(ctx.op.operands):
            if name in wanted:
                given[index] = exactly(ctx, index)
        return reference(ctx, *given, **options)

    return checked
