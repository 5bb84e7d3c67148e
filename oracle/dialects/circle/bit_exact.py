"""TF Lite's public fixed-point methods: their bit-exact results, and the slack that they need."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.dialects.circle import weighted
from circlecheck.oracle.ir import Array, DType, Node, Tensor
from circlecheck.oracle.numerics import Interval, fixed_point, fusing
from circlecheck.oracle.numerics.fixed_point import Rounding
from circlecheck.oracle.ops.context import UNCALIBRATED, Context
from circlecheck.oracle.ops.record import BitExact
from circlecheck.oracle.semantics import byte_products, quantization
from circlecheck.oracle.semantics.activations import CLAMPS


class _Scales(NamedTuple):
    """The scales of both main operands and of the result of a node that runs on integers alone."""

    x: float
    #: One for each output channel where the weights have that.
    y: Any
    result: float


#: Gives the result in steps from its zero point, once for each variant of the method that applies.
_Kernel = Callable[[Context, _Scales, Rounding], list[Array]]


def _scale(tensor: Tensor | None) -> float | None:
    if tensor is None or tensor.quant is None or not (tensor.quant.per_tensor and tensor.dtype.is_integer):
        return None
    return tensor.quant.scale.item()


def _elementwise_scales(node: Node) -> _Scales | None:
    x, y, result = map(_scale, (*node.inputs, node.outputs[0]))
    return None if x is None or y is None or not result else _Scales(x, y, result)


def _weighted_scales(node: Node) -> _Scales | None:
    x, weights, _ = weighted.tensors(node)
    x_scale, result = _scale(x), _scale(node.outputs[0])
    if x_scale is None or not result or weights.quant is None or not weights.dtype.is_integer:
        return None
    if weights.quant.per_tensor:
        return _Scales(x_scale, weights.quant.scale.item(), result)
    if weighted.accumulator_scale(node) is None:
        return None
    return _Scales(x_scale, weights.quant.scale.astype(np.float64), result)


def _method(
    scales_of: Callable[[Node], _Scales | None],
    kernel: _Kernel,
    slack_of: Callable[[_Scales, Interval, int], Any],
) -> BitExact:
    def result(ctx: Context, rounding: Rounding) -> Interval | None:
        output, scales = ctx.node.outputs[0], scales_of(ctx.node)
        activation = ctx.node.options.get("activation", "NONE")
        if (
            scales is None
            or output.dtype.bits > 16
            or (activation != "NONE" and activation not in CLAMPS)
            or any(x is not None and (x.is_float or not x.is_point()) for x in ctx.operands)
        ):
            return None
        variants = kernel(ctx, scales, rounding)
        if not variants:
            return None
        first, last = (_stored(steps, output, activation) for steps in (variants[0], variants[-1]))
        return Interval(first) if np.array_equal(first, last) else Interval(first).hull(Interval(last))

    def slack(node: Node, real: Interval) -> Any:
        scales = scales_of(node)
        return None if scales is None else slack_of(scales, real, node.outputs[0].dtype.bits)

    return BitExact(result, slack)


def _stored(steps: Array, output: Tensor, activation: str) -> Array:
    assert output.quant is not None
    scale, zero_point = output.quant.parameters(())
    low, high = (_activation_limit(end, scale) for end in CLAMPS.get(activation, (-math.inf, math.inf)))
    stored = np.clip(np.clip(steps, low, high) + zero_point, output.dtype.min, output.dtype.max)
    return np.asarray(stored).astype(output.dtype.numpy)


def _centred(ctx: Context, index: int) -> Array:
    tensor, stored = ctx.node.inputs[index], ctx.operands[index]
    assert tensor and tensor.quant and stored
    return stored.value.astype(np.int64) - tensor.quant.zero_point.item()


def _activation_limit(real: float, scale: float) -> int:
    steps = min(abs(float(np.float32(real) / np.float32(scale))), 2.0**31)
    return int(math.copysign(math.floor(steps + 0.5), real))


def _sum(combine: np.ufunc, ctx: Context, scales: _Scales, rounding: Rounding) -> list[Array]:
    x, y = _centred(ctx, 0), _centred(ctx, 1)
    wide = ctx.node.outputs[0].dtype.bits > 8
    if wide and ctx["pot_scale_int16"] and all(math.frexp(scale)[0] == 0.5 for scale in scales):
        # Powers of two need no multiplier. Kernels take one operand at the result's scale and one finer.
        shifts = [round(math.log2(scales.result / scale)) for scale in scales[:2]]
        if min(shifts) != 0 or max(shifts) >= 32:
            return []
        return [combine(fixed_point.shift_half_away(x, shifts[0]), fixed_point.shift_half_away(y, shifts[1]))]
    headroom, common = 15 if wide else 20, 2 * max(scales.x, scales.y)
    if not 0 < common < scales.result * 2**headroom:
        return []
    total = combine(
        fixed_point.rescale(x << headroom, scales.x / common, rounding),
        fixed_point.rescale(y << headroom, scales.y / common, rounding),
    )
    return [fixed_point.rescale(total, common / (scales.result * 2**headroom), rounding)]


def _product(ctx: Context, scales: _Scales, rounding: Rounding) -> list[Array]:
    """One result for a multiplier derived in float64, as TF Lite Micro does, and one for float32."""
    narrow = float(np.float32(scales.x) * np.float32(scales.y) / np.float32(scales.result))
    multipliers = [scales.x * scales.y / scales.result, narrow]
    return _rescaled(_centred(ctx, 0) * _centred(ctx, 1), multipliers, rounding, wide=False)


def _sums_of_products(ctx: Context, scales: _Scales, rounding: Rounding) -> list[Array]:
    """One result for each way in which TF Lite and TF Lite Micro derive the multiplier."""
    node = ctx.node
    multipliers = [scales.x * scales.y / scales.result]
    if node.op == "FULLY_CONNECTED" or node.outputs[0].dtype is DType.UINT8:
        multipliers.append((np.float32(scales.x) * np.float32(scales.y)).astype(np.float64) / scales.result)
    wide = weighted.tensors(node)[0].dtype.bits > 8 and weighted.accumulates_wide(node)
    return _rescaled(weighted.accumulators(ctx).value, multipliers, rounding, wide=wide)


def _rescaled(total: Array, multipliers: list[Any], rounding: Rounding, *, wide: bool) -> list[Array]:
    multiplier_bits, total_bits = (7, 47) if wide else (30, 31)
    if np.max(multipliers) >= 2.0**multiplier_bits or np.abs(total).max(initial=0) >> total_bits:
        return []
    if wide:
        return [fixed_point.rescale_wide(total, multiplier) for multiplier in multipliers]
    return [fixed_point.rescale(total, multiplier, rounding) for multiplier in multipliers]


def _sum_slack(scales: _Scales, real: Interval, bits: int) -> Any:
    return quantization.sum_slack(max(scales.x, scales.y), scales.result, bits)


def _product_slack(scales: _Scales, real: Interval, bits: int) -> Any:
    return quantization.rescaling_slack(scales.x * scales.y / scales.result)


def _weighted_slack(scales: _Scales, real: Interval, bits: int) -> Any:
    return quantization.product_slack(real, scales.x * scales.y, scales.result, bits)


def _large_bytes(ctx: Context) -> Interval | None:
    """The interval of a large 8-bit product of the usual kind."""
    node, output = ctx.node, ctx.node.outputs[0]
    if max(math.prod(x.shape) for x in ctx.operands if x) < fusing.LARGE or output.quant is UNCALIBRATED:
        return None
    (x, weights, _), scales = weighted.tensors(node), _weighted_scales(node)
    activation = node.options.get("activation", "NONE")
    if (
        not scales
        or max(t.dtype.bits for t in (x, weights, output)) > 8
        or activation not in ("NONE", *CLAMPS)
    ):
        return None
    product, bias = weighted.centred_product(ctx, np.float32)
    unit, addend = np.asarray(scales.x * scales.y), bias.value if bias else 0
    # A larger bias may overflow the accumulator.
    is_usual = bias is None or (
        bias.exact and not bias.is_float and np.all(np.abs(np.float64(addend)) < 2**30)
    )
    if not (is_usual and product.weights.exact and unit.min() > 0 and scales.result > 0 and output.quant):
        return None
    clamp = CLAMPS.get(activation, (-math.inf, math.inf))
    return byte_products.requantized(product, addend, unit, clamp, output.quant, output.dtype)


ADD = _method(_elementwise_scales, functools.partial(_sum, np.add), _sum_slack)
SUB = _method(_elementwise_scales, functools.partial(_sum, np.subtract), _sum_slack)
MUL = _method(_elementwise_scales, _product, _product_slack)
WEIGHTED = _method(_weighted_scales, _sums_of_products, _weighted_slack)._replace(shortcut=_large_bytes)
