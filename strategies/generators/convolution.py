"""Convolutions and their transposes, in two and three dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from circlecheck.oracle.dialects.circle.weighted import WEIGHTED
from circlecheck.oracle.dialects.circle.windows import CircleAxis
from circlecheck.oracle.ir import Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.strategies import kinds, weights, windows
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, QINT8, QINT16, Kind
from circlecheck.strategies.recipes import generator

_USUAL = (FLOAT32, FLOAT16, *kinds.QUANTIZED, FLOAT32.with_variant("w8"))
_FOUR_BITS = tuple(kind.with_variant("w4") for kind in (FLOAT32, QINT8, QINT16))
_GROUPED = tuple(kind.with_variant("groups") for kind in (FLOAT32, *kinds.QUANTIZED))
#: Deployed layers deeper than this are mostly 1 x 1, and longer sums would have no useful bound.
_POINTWISE_DEPTH = 512


def filter_shape(d: Draft, op: str, channels: int, along: Sequence[CircleAxis], *, groups: int = 1) -> Static:
    kernel = [axis.kernel for axis in along]
    positions = math.prod(axis.size if "TRANSPOSE" in op else axis.count for axis in along)
    if op == "DEPTHWISE_CONV_2D":
        return 1, *kernel, channels * d.source.choice((1, 1, 1, 1, 2, 2, 3, 8 if channels < 4 else 1))
    outputs = groups * weights.units(d, math.prod(kernel) * channels, positions * groups)
    if op == "CONV_3D":
        return *kernel, channels, outputs
    return (*kernel, outputs, channels) if len(along) == 3 else (outputs, *kernel, channels // groups)


def convolve(
    d: Draft,
    op: str,
    kind: Kind,
    x: Tensor,
    along: Sequence[CircleAxis] | None = None,
    filters: Tensor | Callable[[Static], Tensor] | None = None,
    *,
    groups: int = 1,
    activation: str | None = None,
) -> Tensor:
    """Emit any convolution of ``x``, drawing what is not given. ``filters`` may make them from a shape."""
    batch, *sizes, channels = d.shape_of(x)
    transposed, dilated, axis = "TRANSPOSE" in op, op != "TRANSPOSE_CONV", WEIGHTED[op].channel_axis
    pointwise = d.scale.is_deployed and op != "DEPTHWISE_CONV_2D" and channels > _POINTWISE_DEPTH
    along = along or windows.window(d, sizes, dilated=dilated, transposed=transposed, pointwise=pointwise)
    if not isinstance(filters, Tensor):
        shape = filter_shape(d, op, channels, along, groups=groups)
        # Converters give a depthwise filter with float activations a scale for each channel.
        per_channel = 0.96 if op == "DEPTHWISE_CONV_2D" and not kind.quantized else 0.65
        filters = (
            filters(shape) if filters else weights.weights(d, kind, shape, axis, per_channel=per_channel)
        )
    outputs = d.shape_of(filters)[axis]
    # Converters always give the two common convolutions a bias, and some runtimes count on it.
    bias = weights.bias(
        d,
        x,
        filters,
        outputs,
        omit=0.015 if op.endswith("2D") else 0.3,
        narrow=0.03 if op == "DEPTHWISE_CONV_2D" else 0.3,
    )
    options: dict[str, Any] = windows.options_of(along, dilated=dilated)
    if "quantized_bias_type" in OPS[op].options:
        options |= weights.bias_type(d, x, bias)
    if op == "DEPTHWISE_CONV_2D":
        options["depth_multiplier"] = outputs // channels
    operands = [x, filters]
    if transposed:
        operands = [d.ints([batch, *(each.size for each in along), outputs]), filters, x]
    result = d.emit(
        op, *operands, *([bias] if bias else []), activation=activation or d.activation(kind), **options
    )
    return weights.plausible(d, result)


@generator("CONV_2D", kinds=_USUAL + _FOUR_BITS, weight=2.5)
@generator("DEPTHWISE_CONV_2D", kinds=(*_USUAL, QINT8.with_variant("w4")), weight=1.5)
@generator("TRANSPOSE_CONV", kinds=_USUAL)
def planar(d: Draft, op: str, kind: Kind) -> None:
    convolve(d, op, kind, windows.image(d, kind))


@generator("CONV_2D", kinds=_GROUPED, weight=1.5)
def grouped(d: Draft, op: str, kind: Kind) -> None:
    x = d.reuse(kind, lambda dims: len(dims) == 4 and 0 not in dims and 1 < dims[3] < 130)
    if x is None:
        *others, channels = windows.image_shape(d)
        each = channels // 2 + 1 if d.scale.is_deployed else min(channels, 9)
        x = d.fresh(kind, (*others, each * d.source.integer(2, 4)))
    channels = d.shape_of(x)[3]
    convolve(d, op, kind, x, groups=d.source.choice([n for n in range(2, channels + 1) if channels % n == 0]))


@generator("CONV_3D", "CONV_3D_TRANSPOSE", kinds=(FLOAT32, FLOAT16), weight=0.5)
def spatial(d: Draft, op: str, kind: Kind) -> None:
    convolve(d, op, kind, windows.image(d, kind, 5))
