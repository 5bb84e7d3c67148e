"""Convolutions and matrix products, in floats and as QDQ groups."""

from __future__ import annotations

import math
from typing import Any

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, shapes, weights, windows
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets, quantization
from circlecheck.strategies.recipes import generator


def _weights(d: Draft, kind: Kind, shape: Static, axis: int) -> Tensor:
    has_axes = d.opset is not None and d.opset >= quantization.PER_AXIS_OPSET
    return weights.weights(d, kind, shape, axis, per_channel=0.5 if has_axes else 0.0)


@generator("onnx.Conv", kinds=(*kinds.FLOATS, *quantization.GROUP_KINDS), weight=2.5)
def conv(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    x = d.reuse(kind, lambda dims: 3 <= len(dims) <= 5 and 0 not in dims[1:])
    if x is None:
        batch, *sizes, channels = windows.image_shape(d, d.source.choice((4, 4, 4, 3, 5)))
        x = d.fresh(kind, (batch, channels, *sizes))
    _, channels, *sizes = d.shape_of(x)
    kernel, options = _window(d, sizes)
    divisors = [count for count in range(1, channels + 1) if channels % count == 0]
    group = d.source.choice((1, 1, 1, channels, d.source.choice(divisors)))
    outputs = group * weights.units(d, math.prod(kernel) * channels, math.prod(sizes) * group)
    filters = _weights(d, kind, (outputs, channels // group, *kernel), 0)
    bias = weights.bias(d, x, filters, outputs, omit=0.3)
    d.emit(op, x, filters, *([bias] if bias else []), group=group, **options)


def _window(d: Draft, sizes: list[int]) -> tuple[Static, dict[str, Any]]:
    """A kernel that fits, and its options. Exporters write those at their defaults or leave them out."""
    along = windows.window(d, sizes)
    kernel = tuple(axis.kernel for axis in along)
    options: dict[str, Any] = {}
    for name, steps in ("strides", [a.stride for a in along]), ("dilations", [a.dilation for a in along]):
        if max(steps) > 1 or d.source.chance(0.5):
            options[name] = tuple(steps)
    if d.source.chance(0.6):
        options["kernel_shape"] = kernel
    is_padded = along[0].same
    if d.source.chance(0.3):
        options["auto_pad"] = d.source.choice(("SAME_UPPER", "SAME_LOWER")) if is_padded else "VALID"
    elif is_padded:
        pads = [axis.span // 2 for axis in along] * 2
        if d.source.chance(0.5):
            pads = [d.source.integer(0, axis.span) for axis in along * 2]
        for index, (axis, size) in enumerate(zip(along, sizes, strict=True)):
            pads[index] = max(pads[index], axis.span - size - pads[index + len(along)])
        options["pads"] = tuple(pads)
    return kernel, options


@generator("onnx.MatMul", kinds=(*kinds.FLOATS, *kinds.INTS, *quantization.GROUP_KINDS), weight=2.5)
def matmul(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    a = d.operand(kind, ranks=(1, 5))
    dims = d.shape_of(a)
    inner, columns = dims[-1], weights.units(d, dims[-1], math.prod(dims[:-1]))
    style = d.source.choice(("weights", "weights", "weights", "batched", "batched", "vector"))
    if style == "weights":
        b = _weights(d, kind, (inner, columns), 1)
    elif style == "vector":
        b = d.operand(kind, (inner,), constant=0.5)
    else:
        batch = shapes.broadcastable(d.source, dims[:-2], 3)
        if math.prod((*batch, inner, columns)) > d.scale.weights:
            raise Reject
        b = d.operand(kind, (*batch, inner, columns), constant=0.2)
    d.emit(op, a, b)
