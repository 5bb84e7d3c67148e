"""Evaluates a quantized node through its operator's real-valued reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops.call import UNCALIBRATED, Call
from circlecheck.oracle.ops.record import is_quantized


def dequantize(stored: Interval, quant: Quantization) -> Interval:
    return stored.map(quant.dequantize)


def requantize(real: Interval, quant: Quantization, dtype: DType, slack: Any) -> Interval:
    """Accept the stored values within ``0.5 + slack`` steps of the real interval, saturated."""
    scale, zero_point = quant.parameters(real.shape)
    # The multiplier is a float32, or is rounded from one.
    steps = arithmetic.rounded(real.map(lambda array: array / scale), QUANTIZED, 4)

    def store(array: Any) -> Any:
        return np.fmin(np.fmax(array + zero_point, dtype.min), min(dtype.max, 2**62)).astype(dtype.numpy)

    result = Interval(
        store(np.rint(steps.value)),
        store(np.ceil(steps.lower - (0.5 + slack))),
        store(np.floor(steps.upper + (0.5 + slack))),
    )
    return result if real.finite else result.undetermined_where(real.maybe_nan())


def needs_real_values(call: Call) -> bool:
    """Whether the node has quantized tensors that its reference must see as real numbers."""
    if call.op.quantized == "stored":
        return False
    node = call.node
    quants = [tensor.quant for tensor in (*node.inputs, *node.outputs) if tensor and is_quantized(tensor)]
    if not quants:
        return False
    return call.op.quantized == "real" or not all(quant == quants[0] and quant.per_tensor for quant in quants)  # type: ignore[union-attr]


def evaluate_as_real(call: Call) -> list[Interval]:
    node, op = call.node, call.op
    assert op.reference is not None
    operands: list[Interval | None] = list(call.operands)
    for index, (tensor, stored) in enumerate(zip(node.inputs, call.operands, strict=False)):
        if tensor and tensor.quant and stored and is_quantized(tensor) and index not in op.integers:
            operands[index] = dequantize(stored, tensor.quant)
    if is_quantized(node.outputs[0]):
        call.dtype, call.precision = DType.FLOAT32, QUANTIZED
    result = op.reference(call, *operands)
    reals: Sequence[Interval] = [result] if isinstance(result, Interval) else result
    return [_stored(call, tensor, real) for tensor, real in zip(node.outputs, reals, strict=True)]


def _stored(call: Call, tensor: Tensor, real: Interval) -> Interval:
    if tensor.quant is None or not tensor.dtype.is_integer:
        return real
    return store(call, tensor, real, call.op.slack)


def store(call: Call, tensor: Tensor, real: Interval, slack: Any) -> Interval:
    """Round a real result to a quantized output, which a generator may still have to calibrate."""
    if tensor.quant is UNCALIBRATED and call.machine.calibrate:
        tensor.quant = call.machine.calibrate(tensor, real)
    assert tensor.quant is not None
    return requantize(real, tensor.quant, tensor.dtype, slack(call) if callable(slack) else slack)


BIT_EXACT_OPS = frozenset(
    {"ADD", "SUB", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"}
)
