"""The operators whose fixed-point method is public: the slack that it needs, and its bit-exact results."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.dialects.circle import weighted
from circlecheck.oracle.ir import Array, DType, Node
from circlecheck.oracle.numerics import Interval, fixed_point
from circlecheck.oracle.numerics.fixed_point import Rounding
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.semantics.activations import CLAMPS

_WEIGHTED = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"})
_SUMS = frozenset({"ADD", "SUB"})
BIT_EXACT_OPS = _WEIGHTED | _SUMS | {"MUL"}

#: In steps. A multiplier of only 16 bits stays within it over the whole of an 8-bit range.
MARGIN = 2.0**-6


class _Scales(NamedTuple):
    x: float
    #: One for each output channel where the weights have that.
    y: Any
    result: float


def _scales(node: Node) -> _Scales | None:
    """The scales of both main operands and of the result, if the node runs on integers alone."""
    x, y = weighted.tensors(node)[:2] if node.op in _WEIGHTED else node.inputs
    result = node.outputs[0]
    if not (
        x and y and x.quant and y.quant and result.quant and x.quant.per_tensor and result.quant.per_tensor
    ):
        return None
    if not (x.dtype.is_integer and y.dtype.is_integer and result.dtype.is_integer and result.quant.scale[0]):
        return None
    if y.quant.per_tensor:
        return _Scales(x.quant.scale.item(), y.quant.scale.item(), result.quant.scale.item())
    if node.op not in _WEIGHTED or weighted.accumulator_scale(node) is None:
        return None
    return _Scales(x.quant.scale.item(), y.quant.scale.astype(np.float64), result.quant.scale.item())


def slack(node: Node, real: Interval) -> Any:
    """How many steps beyond the nearest a sound kernel may stray; ``None`` if the method is not known."""
    scales = _scales(node)
    if scales is None:
        return None
    bits = node.outputs[0].dtype.bits
    if node.op in _SUMS:
        # Each addend is rescaled apart, so its error follows its own scale: 20-bit multipliers over an
        # 8-bit range, or float32 roundings over a 16-bit one. Both exceed what the left shift leaves.
        ratio = max(scales.x, scales.y) / scales.result
        return MARGIN + ratio * (2.0**-11 if bits <= 8 else 2.0**-6)
    steps = MARGIN + fixed_point.double_rounding_slack(scales.x * scales.y / scales.result)
    if bits > 8 and node.op in _WEIGHTED:
        # A 64-bit accumulator leaves room for only 15 bits of multiplier.
        return steps + real.magnitude() * (2.0**-15 / scales.result)
    return steps


def bit_exact(ctx: Context, rounding: Rounding) -> Interval | None:
    """TF Lite's very result, or ``None`` where an operand is not exact or no integer kernel applies."""
    node, result = ctx.node, ctx.node.outputs[0]
    scales = _scales(node)
    activation = node.options.get("activation", "NONE")
    if (
        scales is None
        or result.dtype.bits > 16
        or (activation != "NONE" and activation not in CLAMPS)
        or any(x is not None and (x.is_float or not x.is_point()) for x in ctx.operands)
    ):
        return None
    results = list((_sums if node.op in _SUMS else _products)(ctx, scales, rounding))
    if not results:
        return None
    assert result.quant is not None
    zero_point = result.quant.zero_point.item()
    low, high = (
        _activation_limit(end, scales.result) for end in CLAMPS.get(activation, (-math.inf, math.inf))
    )
    stored = [
        np.clip(np.clip(steps, low, high) + zero_point, result.dtype.min, result.dtype.max).astype(
            result.dtype.numpy
        )
        for steps in results
    ]
    if np.array_equal(stored[0], stored[-1]):
        return Interval(stored[0])
    return Interval(stored[0]).hull(Interval(stored[-1]))


def _centred(ctx: Context, index: int) -> Array:
    tensor, stored = ctx.node.inputs[index], ctx.operands[index]
    assert tensor and tensor.quant and stored
    return stored.value.astype(np.int64) - tensor.quant.zero_point.item()


def _activation_limit(real: float, scale: float) -> int:
    steps = min(abs(float(np.float32(real) / np.float32(scale))), 2.0**31)
    return int(math.copysign(math.floor(steps + 0.5), real))


def _sums(ctx: Context, scales: _Scales, rounding: Rounding) -> Iterator[Array]:
    x, y = _centred(ctx, 0), _centred(ctx, 1)
    combine = np.add if ctx.node.op == "ADD" else np.subtract
    wide = ctx.node.outputs[0].dtype.bits > 8
    if wide and ctx["pot_scale_int16"] and all(math.frexp(scale)[0] == 0.5 for scale in scales):
        # Powers of two need no multiplier. Kernels take one operand at the result's scale and one finer.
        shifts = [round(math.log2(scales.result / scale)) for scale in scales[:2]]
        if min(shifts) == 0 and max(shifts) < 32:
            yield combine(
                fixed_point.shift_half_away(x, shifts[0]), fixed_point.shift_half_away(y, shifts[1])
            )
        return
    headroom, common = 15 if wide else 20, 2 * max(scales.x, scales.y)
    if 0 < common < scales.result * 2**headroom:
        total = combine(
            fixed_point.rescale(x << headroom, scales.x / common, rounding),
            fixed_point.rescale(y << headroom, scales.y / common, rounding),
        )
        yield fixed_point.rescale(total, common / (scales.result * 2**headroom), rounding)


def _products(ctx: Context, scales: _Scales, rounding: Rounding) -> Iterator[Array]:
    """One result for each way in which TF Lite and TF Lite Micro derive the multiplier."""
    node = ctx.node
    multipliers = [scales.x * scales.y / scales.result]
    narrow_product = np.float32(scales.x) * np.float32(scales.y)
    if node.op == "MUL":
        multipliers.append(float(narrow_product / np.float32(scales.result)))
        total, wide = _centred(ctx, 0) * _centred(ctx, 1), False
    else:
        if node.op == "FULLY_CONNECTED" or node.outputs[0].dtype is DType.UINT8:
            multipliers.append(narrow_product.astype(np.float64) / scales.result)
        total, wide = weighted.accumulators(ctx).value, _accumulates_wide(node)
    if np.max(multipliers) >= 2.0 ** (7 if wide else 30) or np.abs(total).max(initial=0) >> (
        47 if wide else 31
    ):
        return
    for multiplier in multipliers:
        if wide:
            yield fixed_point.rescale_wide(total, multiplier)
        else:
            yield fixed_point.rescale(total, multiplier, rounding)


def _accumulates_wide(node: Node) -> bool:
    x, _, bias = weighted.tensors(node)
    declared = bias.dtype if bias else node.options.get("quantized_bias_type")
    return x.dtype.bits > 8 and declared is not DType.INT32
