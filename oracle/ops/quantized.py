"""Evaluates a quantized node through its operator's real-valued reference."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops.context import UNCALIBRATED, Context
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.semantics.quantization import GrowingSlack, dequantize, requantize

BIT_EXACT_OPS = frozenset(
    {"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD", "SUB", "MUL"}
)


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
    if rounding and op.bit_exact and (exact := op.bit_exact.result(ctx, rounding)):
        return [exact]
    if op.bit_exact and (stored_result := op.bit_exact.shortcut(ctx)):
        return [stored_result]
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
    steps = ctx.op.bit_exact.slack(ctx.node, real) if ctx.op.bit_exact else None
    if steps is None:
        steps = slack(ctx) if callable(slack) else slack
    if isinstance(steps, GrowingSlack):
        steps = steps.steps + steps.share * real.magnitude() / tensor.quant.parameters(real.shape)[0]
    return requantize(real, tensor.quant, tensor.dtype, steps)
