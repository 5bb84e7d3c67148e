"""The arithmetic inside a recurrent cell: in floats, with quantized weights alone, or in integers."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import bit_exact
from circlecheck.oracle.dialects.circle.recurrent_layout import GATES
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Quantization, Tensor
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, dynamic_range, fixed_point, sums
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops import quantized
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.semantics.activations import activate

#: Added to the variance in a gate's layer normalization.
NORM_EPSILON = 1e-8
#: An integer cell's gates are Q3.12 before their activation and Q0.15 after it.
_GATE_STEP, _UNIT_STEP = 2.0**-12, 2.0**-15
#: In Q0.15 steps. Kernels compute both functions in 16-bit fixed point or from an interpolated table.
_LOGISTIC_STEPS, _TANH_STEPS = 8, 16


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _rows(x: Array, weights: Array) -> Array:
    return x @ weights.T if weights.ndim == 2 else x * weights


class Cell:
    """One direction's operands as real numbers, and float arithmetic on them.

    :param quantizes: whether activations are quantized on the fly for each matrix of integers.
    """

    def __init__(self, ctx: Context, tensors: dict[str, Tensor], quantizes: bool = False) -> None:
        self.ctx, self.tensors, self.quantizes = ctx, tensors, quantizes
        self.precision = ctx.precision
        self.carry = ctx.machine.carry
        stored = dict(zip(ctx.node.inputs, ctx.operands, strict=False))
        self.real = {name: _real(tensor, stored[tensor]) for name, tensor in tensors.items()}

    def product(
        self, x: Interval, weights: Interval, bias: Interval | None, terms: int, name: str
    ) -> Interval:
        """``x`` times a matrix, or a diagonal, that is stored like the operand ``name``.

        ``terms`` counts the whole sum that this is a part of, so that ``total`` is right in any order.
        """
        if self.quantizes and self.tensors[name].dtype.is_integer and weights.value.ndim == 2:
            x = dynamic_range.quantized_rows(x, max(x.shape[-1], 1))[self.ctx["asymmetric_quantize_inputs"]]
        return sums.bilinear(_rows, x, weights, bias, terms + 2, self.precision)

    def total(self, parts: Sequence[Interval], gate: str = "") -> Interval:
        return arithmetic.overflowing(Interval.combine(lambda *arrays: sum(arrays), *parts), self.precision)

    def logistic(self, x: Interval) -> Interval:
        return budgets.elementary("LOGISTIC", _logistic, x, self.precision)

    def activate(self, x: Interval) -> Interval:
        if self.ctx["activation"] == "TANH":
            return self.tanh(x)
        return activate(x, self.ctx["activation"], self.precision)

    def tanh(self, x: Interval) -> Interval:
        # Recurrent kernels may share one exponential routine between both functions, which cancels near 0.
        return activate(x, "TANH", self.precision).widened(4 * self.precision.unit)

    def multiply(self, x: Interval, y: Interval) -> Interval:
        return arithmetic.rounded(arithmetic.corners(np.multiply, x, y), self.precision)

    def complement(self, gate: Interval) -> Interval:
        """One minus a gate, which may also be computed as the logistic function of the negated argument."""
        exact = Interval(1 - gate.value, 1 - gate.upper, 1 - gate.lower)
        return budgets.spend("LOGISTIC", exact, exact, self.precision)

    def normalize(self, x: Interval, gate: str) -> Interval:
        """A gate's layer normalization, with its coefficients and its bias."""
        count, precision = max(x.shape[-1], 1), self.precision

        def mean(values: Interval) -> Interval:
            return sums.total(lambda array: array.sum(-1, keepdims=True) / count, values, count, precision)

        centred = arithmetic.subtract(x, mean(x), precision)
        variance = self._variance(mean(arithmetic.square(centred, precision)), x, gate)
        inverse = budgets.elementary(
            "RSQRT", lambda array: np.maximum(array, 0.0) ** -0.5, variance, precision
        )
        scaled = self._scaled(self.multiply(centred, inverse), gate)
        return arithmetic.add(scaled, self.real[f"{gate}_gate_bias"], precision)

    def _variance(self, variance: Interval, x: Interval, gate: str) -> Interval:
        return variance.map(lambda array: array + NORM_EPSILON)

    def _scaled(self, normal: Interval, gate: str) -> Interval:
        return self.multiply(normal, self.real[f"{gate}_layer_norm_coefficients"])

    def remember(self, kept: Interval, added: Interval) -> Interval:
        """An LSTM's new cell state."""
        return _clipped(arithmetic.add(kept, added, self.precision), self.ctx["cell_clip"])

    def project(self, hidden: Interval) -> Interval:
        """An LSTM's new output state."""
        if "projection_weights" not in self.real:
            return hidden
        weights, bias = self.real["projection_weights"], self.real.get("projection_bias")
        projected = self.product(hidden, weights, bias, hidden.shape[-1], "projection_weights")
        return _clipped(projected, self.ctx["proj_clip"])

    def stored(self, real: Interval, tensor: Tensor) -> Interval:
        return real


class IntegerCell(Cell):
    """An LSTM with quantized activations, 16-bit gates and a 16-bit cell state.

    It is the real-valued cell, widened by what each 16-bit rounding and saturation may do.
    """

    def __init__(self, ctx: Context, tensors: dict[str, Tensor]) -> None:
        super().__init__(ctx, tensors)
        self.precision = QUANTIZED
        inner = [tensor.quant for tensor in ctx.node.intermediates]
        if len(inner) > 5:
            raise NotEvaluable("an LSTM with 8-bit gates has no agreed definition")
        if ctx["activation"] != "TANH":
            raise NotEvaluable("an integer LSTM is defined only with the activation TANH")
        *gates, hidden = inner + [None] * (5 - len(inner))
        output, memory = tensors["output_state"].quant, tensors["cell_state"].quant
        if not (output and memory and output.per_tensor and memory.per_tensor):
            raise NotEvaluable("the state of an integer LSTM needs per-tensor quantization parameters")
        self._projects = "projection_weights" in tensors
        if output != ctx.node.outputs[0].quant or (not self._projects and hidden not in (None, output)):
            raise NotEvaluable("the output and the output state are quantized differently")
        self._output, self._hidden, self._memory = output, hidden or output, memory
        self._gate_steps = {"": _GATE_STEP}
        for gate, quant in zip(GATES, gates, strict=True):
            if f"{gate}_layer_norm_coefficients" in tensors:
                if quant is None or hidden is None:
                    raise NotEvaluable("an intermediate tensor has no quantization parameters")
                self._gate_steps[gate] = float(quant.scale.max())
        if self._projects and hidden is None:
            raise NotEvaluable("an intermediate tensor has no quantization parameters")

    def total(self, parts: Sequence[Interval], gate: str = "") -> Interval:
        step = self._gate_steps.get(gate, _GATE_STEP)

        def saturating(x: Interval) -> Interval:
            # Kernels saturate each part, or each partial sum, or not at all.
            return Interval(x.value, np.minimum(x.lower, 32767 * step), np.maximum(x.upper, -32768 * step))

        # Each part is rescaled with two roundings, and a multiplier that may have only 15 bits.
        rescaled = [saturating(part.widened(0.75 * step + part.magnitude() * 2.0**-15)) for part in parts]
        return functools.reduce(lambda x, y: saturating(Interval.combine(np.add, x, y)), rescaled)

    def logistic(self, x: Interval) -> Interval:
        return arithmetic.monotone(_logistic, x).widened(_LOGISTIC_STEPS * _UNIT_STEP)

    def tanh(self, x: Interval) -> Interval:
        return arithmetic.monotone(np.tanh, x).widened(_TANH_STEPS * _UNIT_STEP)

    def complement(self, gate: Interval) -> Interval:
        return Interval(1 - gate.value, 1 - gate.upper - _UNIT_STEP, 1 - gate.lower)

    def normalize(self, x: Interval, gate: str) -> Interval:
        return self.total([super().normalize(x, gate)])

    def _variance(self, variance: Interval, x: Interval, gate: str) -> Interval:
        # The mean, the reciprocal of the count and the variance itself are all truncated.
        step, size = self._gate_steps[gate], x.magnitude().max(-1, keepdims=True, initial=0.0)
        error = step**2 + size**2 * x.shape[-1] * 2.0**-20 + size * step * 2.0**-9 + NORM_EPSILON
        return variance.widened(error).undetermined_where(variance.lower < error + step**2)

    def _scaled(self, normal: Interval, gate: str) -> Interval:
        # The normalized value has 10 fractional bits, and the product those of its coefficient.
        quant = self.tensors[f"{gate}_layer_norm_coefficients"].quant
        assert quant is not None
        return super()._scaled(normal.widened(2.0**-9), gate).widened(0.5 * float(quant.scale.max()))

    def remember(self, kept: Interval, added: Interval) -> Interval:
        step, tensor = self._memory.scale.item(), self.tensors["cell_state"]
        # Both products are rounded to the state's grid.
        memory = _clipped(Interval.combine(np.add, kept, added).widened(step), self.ctx["cell_clip"], step)
        zero = self._memory.zero_point.item()
        return arithmetic.clamp(memory, (tensor.dtype.min - zero) * step, (tensor.dtype.max - zero) * step)

    def project(self, hidden: Interval) -> Interval:
        dtype = self.tensors["output_state"].dtype
        rounded = _on_grid(hidden, self._hidden, dtype, _UNIT_STEP**2)
        if not self._projects:
            return rounded
        if self._hidden.zero_point.any():
            # TF Lite negates this zero point, which moves only where the values saturate.
            mirrored = Quantization(self._hidden.scale, -self._hidden.zero_point)
            rounded = rounded.hull(_on_grid(hidden, mirrored, dtype, _UNIT_STEP**2))
        weights, quant = self.real["projection_weights"], self.tensors["projection_weights"].quant
        assert quant is not None
        bias = self.real.get("projection_bias")
        projected = self.product(rounded, weights, bias, hidden.shape[-1], "projection_weights")
        projected = _clipped(projected, self.ctx["proj_clip"], 0.5 * self._output.scale.item())
        return _on_grid(projected, self._output, dtype, float(self._hidden.scale.max() * quant.scale.max()))

    def stored(self, real: Interval, tensor: Tensor) -> Interval:
        assert tensor.quant is not None
        return quantized.requantize(real, tensor.quant, tensor.dtype, 0.0)


def cells_for(ctx: Context, tensors: dict[str, Tensor]) -> list[Cell]:
    """A cell for each method that a backend may choose."""
    if not tensors["input"].dtype.is_float:
        if "cell_state" not in tensors or not all(tensor.dtype.is_integer for tensor in tensors.values()):
            raise NotEvaluable("with an integer input it has no agreed definition")
        return [IntegerCell(ctx, tensors)]
    if any(tensor.dtype is DType.UINT8 for tensor in tensors.values()):
        raise NotEvaluable("kernels read uint8 weights as int8, which their parameters do not say")
    if any(tensor.dtype.is_integer for tensor in tensors.values()):
        return [Cell(ctx, tensors), Cell(ctx, tensors, quantizes=True)]
    return [Cell(ctx, tensors)]


def rescaled_slack(step: Any, quant: Quantization) -> Any:
    """The slack for integers that are ``step`` apart, once rescaled to ``quant``."""
    return bit_exact.MARGIN + fixed_point.double_rounding_slack(step / quant.scale.max())


def _on_grid(real: Interval, quant: Quantization, dtype: DType, step: float) -> Interval:
    return quantized.dequantize(quantized.requantize(real, quant, dtype, rescaled_slack(step, quant)), quant)


def _clipped(x: Interval, limit: float, shortfall: float = 0.0) -> Interval:
    """Clip at a positive limit, which an integer kernel truncates by up to ``shortfall``."""
    if not 0 < limit < math.inf:
        return x
    clipped = arithmetic.clamp(x, -limit, limit)
    if not shortfall:
        return clipped
    inner = max(limit - shortfall, 0.0)
    return clipped.hull(arithmetic.clamp(x, -inner, inner))


def _real(tensor: Tensor, stored: Interval | None) -> Interval:
    assert stored is not None
    if tensor.dtype.is_float:
        return stored
    if tensor.quant is None:
        raise NotEvaluable(f"an operand of {tensor.dtype} has no quantization parameters")
    return quantized.dequantize(stored, tensor.quant)
