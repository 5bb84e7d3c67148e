"""Evaluates a quantized node through its operator's real-valued reference."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import bit_exact
from circlecheck.oracle.dialects.circle.bit_exact import BIT_EXACT_OPS
from circlecheck.oracle.ir import Array, DType, Quantization, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops.context import UNCALIBRATED, Context
from circlecheck.oracle.ops.record import is_quantized

__all__ = ["BIT_EXACT_OPS", "dequantize", "evaluate_as_real", "needs_real_values", "requantize", "store"]

#: A multiplier is made of up to three float32 scales, and may be applied in float32.
_MULTIPLIER_ERROR = 4.001 * QUANTIZED.unit


def dequantize(stored: Interval, quant: Quantization) -> Interval:
    scale, zero_point = quant.parameters(stored.shape)
    real = stored.map(lambda array: np.subtract(array, zero_point, dtype=np.float64) * scale)
    real._finite = True
    return real


def requantize(real: Interval, quant: Quantization, dtype: DType, slack: Any) -> Interval:
    """Accept the stored values within ``0.5 + slack`` steps of the real interval, saturated."""
    scale, zero_point = quant.parameters(real.shape)
    # One array for all three halves the calls into NumPy, which cost more than the work on small tensors.
    steps = np.empty((3, *real.shape))
    steps[0], steps[1], steps[2] = real.value, real.lower, real.upper
    steps /= scale
    # Beyond this every type saturates; float64 cannot hold the top of int64. fmax and fmin drop NaN.
    np.fmin(np.fmax(steps, -(2.0**62), out=steps), 2.0**62, out=steps)
    reach = np.abs(steps[1:])
    reach *= _MULTIPLIER_ERROR
    reach += 0.5 + slack
    steps[0] = np.rint(steps[0])
    steps[1] = np.ceil(steps[1] - reach[0])
    steps[2] = np.floor(steps[2] + reach[1])
    steps += zero_point
    stored: Array = np.fmin(np.fmax(steps, dtype.min, out=steps), min(dtype.max, 2**62)).astype(dtype.numpy)
    result = Interval(*stored) if np.count_nonzero(stored[1] != stored[2]) else Interval(stored[1])
    if not real.finite:
        result = result.undetermined_where(real.maybe_nan())
    return result if quant.per_tensor and scale else result.undetermined_where(np.equal(scale, 0))


def needs_real_values(ctx: Context) -> bool:
    """Whether the node has quantized tensors that its reference must see as real numbers."""
    if ctx.op.quantized == "stored":
        return False
    node = ctx.node
    quants = [t.quant for t in (*node.inputs, *node.outputs) if t and t.quant and t.dtype.is_integer]
    if not quants:
        return False
    return ctx.op.quantized == "real" or not all(quant == quants[0] and quant.per_tensor for quant in quants)


def evaluate_as_real(ctx: Context) -> list[Interval]:
    node, op = ctx.node, ctx.op
    assert op.reference is not None
    rounding = ctx.machine.settings.rounding
    if rounding and op.name in BIT_EXACT_OPS and (exact := bit_exact.bit_exact(ctx, rounding)):
        return [exact]
    operands: list[Interval | None] = list(ctx.operands)
    for index, (tensor, stored) in enumerate(zip(node.inputs, ctx.operands, strict=False)):
        if tensor and tensor.quant and stored and tensor.dtype.is_integer and index not in op.integers:
            operands[index] = dequantize(stored, tensor.quant)
    if node.outputs and is_quantized(node.outputs[0]):
        ctx.dtype, ctx.precision = DType.FLOAT32, QUANTIZED
    reals = op.evaluate(ctx, operands)
    return [
        store(ctx, tensor, real, op.slack) if is_quantized(tensor) else real
        for tensor, real in zip(node.outputs, reals, strict=True)
    ]


def store(ctx: Context, tensor: Tensor, real: Interval, slack: Any) -> Interval:
    """Round a real result to a quantized output, which a generator may still have to calibrate."""
    if tensor.quant is UNCALIBRATED and ctx.machine.calibrate:
        tensor.quant = ctx.machine.calibrate(tensor, real)
    assert tensor.quant is not None
    steps = bit_exact.slack(ctx.node, real) if ctx.op.name in BIT_EXACT_OPS else None
    if steps is None:
        steps = slack(ctx) if callable(slack) else slack
    return requantize(real, tensor.quant, tensor.dtype, steps)
