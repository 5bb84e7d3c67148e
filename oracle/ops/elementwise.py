"""What the operators that apply one function to every element have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define, is_quantized
from circlecheck.oracle.ops.rules import like_first, operand, same

#: NumPy's kind codes for the values that a reference takes.
FLOAT, REAL, ORDERED, BOOL = "f", "fiu", "fiub", "b"
#: A 16-bit table, in TF Lite as in TOSA, has an entry for every 128th input and interpolates between them.
_SEGMENT = 128


def unary(name: str, table: str | None = None, **record: Any) -> Op:
    """An operator whose result has the type and shape of its one operand."""
    return define(name, "x", dtype=same(0), shape=like_first, table=table, **record)


def defined_on(kinds: str, ctx: Context, x: Interval) -> Interval:
    """``x``, if the operator has a meaning for its type. The dtype rules take any type, as luci's do."""
    if x.value.dtype.kind not in kinds:
        raise NotEvaluable(f"{ctx.node.op} is not defined on {operand(ctx.node, 0).dtype}")
    return x


def scale_of(ctx: Context, index: int | None = None) -> Any:
    """The largest step of a quantized operand, or of the result; 0 if it is not quantized."""
    tensor = ctx.node.outputs[0] if index is None else operand(ctx.node, index)
    # As a NumPy number, since a file may hold a scale of 0 and slacks divide by it.
    return np.float64(tensor.quant.scale.max() if tensor.quant is not None and is_quantized(tensor) else 0)


def real_operand(ctx: Context, index: int = 0) -> Interval:
    """An operand as real numbers, for a slack function: ``call.operands`` holds stored ones."""
    stored, tensor = ctx.operands[index], operand(ctx.node, index)
    assert stored is not None
    if tensor.quant is not None and is_quantized(tensor):
        return stored.map(tensor.quant.dequantize)
    return stored.map(lambda array: array.astype(np.float64))


def table_slack(function: Callable[[Array], Array]) -> Callable[[Context], Any]:
    """The slack of a function that kernels look up: whole for 8 bits, and interpolated for 16."""

    def slack(ctx: Context) -> Any:
        source, result, stored = operand(ctx.node, 0), ctx.node.outputs[0], ctx.operands[0]
        if source.dtype.bits <= 8 or source.quant is None or result.quant is None or stored is None:
            return DEFAULT_SLACK
        scale, zero_point = source.quant.parameters(stored.shape)
        step, offset = result.quant.parameters(stored.shape)

        def entry(at: Array) -> Array:
            steps = function((at - zero_point) * scale) / step + offset
            return np.clip(steps, result.dtype.min, result.dtype.max)

        def error(at: Array) -> Array:
            start = at - at % _SEGMENT
            left, middle, right, next_middle, last = (entry(start + k * _SEGMENT / 2) for k in range(5))
            chord = left + (right - left) * (at - start) / _SEGMENT
            # An entry may be moved to share out the error at the middle of its segment.
            moved = np.maximum(abs((left + right) / 2 - middle), abs((right + last) / 2 - next_middle))
            # TF Lite spreads 512 segments over 65,535 steps, which shifts its entries by up to one input.
            return abs(chord - entry(at)) + moved + abs(right - left) / _SEGMENT

        points = (stored.value,) if stored.exact else (stored.value, stored.lower, stored.upper)
        worst = np.max([error(point.astype(np.float64)) for point in points], axis=0)
        # An entry, its correction and its scale are each rounded.
        return np.nan_to_num(worst, nan=2.0**16) + 1.5 + DEFAULT_SLACK

    return slack
