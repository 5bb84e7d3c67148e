"""Convolutions and matrix products, in floats and as QDQ groups."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, shapes, weights, windows
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets, quantization, stored
from circlecheck.strategies.onnx.operands import without_trailing_gaps
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import MODERATE

_GROUPS = (*quantization.GROUP_KINDS, kinds.QINT16)
_RANKS = (4, 4, 4, 3, 5)
_FACTORS = (0.5, 2.0, -1.0, 0.125, 0.3, -1.7, 0.0)
#: Each activation that a fused operator may name, with values for its parameters.
_CONV_ACTIVATIONS = {
    "Relu": (),
    "Clip": (-0.5, 6.0),
    "LeakyRelu": (0.1,),
    "Sigmoid": (),
    "Tanh": (),
    "HardSigmoid": (0.3, 0.4),
}
_GEMM_ACTIVATIONS = {
    **{name: values for name, values in _CONV_ACTIVATIONS.items() if name != "Clip"},
    "Elu": (0.7,),
    "Softplus": (),
    "Softsign": (),
    "ThresholdedRelu": (0.3,),
    "ScaledTanh": (1.5, 0.7),
}


def _weights(d: Draft, kind: Kind, shape: Static, axis: int) -> Tensor:
    if not kind.quantized:
        return weights.weights(d, kind, shape, axis)
    has_axes = d.opset is not None and d.opset >= quantization.PER_AXIS_OPSET
    return stored.weights(d, kind.dtype, shape, axis if has_axes else None)


def image_shape(d: Draft, ranks: Static = _RANKS) -> Static:
    batch, *sizes, channels = windows.image_shape(d, d.source.choice(ranks))
    return batch, channels, *sizes


def image(d: Draft, kind: Kind, ranks: Static = _RANKS) -> Tensor:
    """A channels-first tensor of which only the batch may be empty; the graph's latest if that fits."""
    found = d.reuse(kind, lambda dims: len(dims) in ranks and 0 not in dims[1:])
    return found or d.fresh(kind, image_shape(d, ranks))


def _group(d: Draft, channels: int) -> int:
    divisors = [count for count in range(1, channels + 1) if channels % count == 0]
    return d.source.choice((1, 1, 1, channels, d.source.choice(divisors)))


def convolution(d: Draft, shape: Static) -> tuple[Static, dict[str, Any]]:
    """The shape of filters for a channels-first image, and their options."""
    _, channels, *sizes = shape
    kernel, options = window(d, sizes)
    group = _group(d, channels)
    outputs = group * weights.units(d, math.prod(kernel) * channels, math.prod(sizes) * group)
    if group == channels > 1 and d.source.chance(0.6):
        outputs = group
    return (outputs, channels // group, *kernel), {**options, "group": group}


def _conv_operands(d: Draft, kind: Kind) -> tuple[list[Tensor], dict[str, Any]]:
    x = image(d, kind)
    shape, options = convolution(d, d.shape_of(x))
    filters = _weights(d, kind, shape, 0)
    bias = weights.bias(d, x, filters, shape[0], omit=0.3, narrow=1.0)
    return [x, filters, *([bias] if bias else [])], options


@generator("onnx.Conv", kinds=(*kinds.FLOATS, *_GROUPS), weight=2.5)
def conv(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    operands, options = _conv_operands(d, kind)
    d.emit(op, *operands, **options)


@generator("com.microsoft.FusedConv", kinds=(FLOAT32,), weight=0.4)
def fused_conv(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    (x, filters, *bias), options = _conv_operands(d, kind)
    name = d.source.choice(list(_CONV_ACTIVATIONS))
    options |= {"activation": name, "activation_params": _CONV_ACTIVATIONS[name] or None}
    if d.source.chance(0.3):
        shape = stored.trial(d, "onnx.Conv", [x, filters], options).shape
        d.emit(op, x, filters, bias[0] if bias else None, d.operand(kind, shape), **options)
    else:
        d.emit(op, x, filters, *bias, **options)


def _steps(d: Draft, along: list[Any]) -> dict[str, Any]:
    """Exporters write the options that are at their defaults, or leave them out."""
    options: dict[str, Any] = {}
    for name, steps in ("strides", [a.stride for a in along]), ("dilations", [a.dilation for a in along]):
        if max(steps) > 1 or d.source.chance(0.5):
            options[name] = tuple(steps)
    if d.source.chance(0.6):
        options["kernel_shape"] = tuple(axis.kernel for axis in along)
    return options


def window(d: Draft, sizes: list[int], *, automatic: float = 0.3) -> tuple[Static, dict[str, Any]]:
    """A kernel that fits, and its options. ``automatic`` is the chance of an ``auto_pad``."""
    along = windows.window(d, sizes)
    options, is_padded = _steps(d, along), along[0].same
    if d.source.chance(automatic):
        options["auto_pad"] = d.source.choice(("SAME_UPPER", "SAME_LOWER")) if is_padded else "VALID"
    elif is_padded:
        pads = [axis.span // 2 for axis in along] * 2
        if d.source.chance(0.5):
            pads = [d.source.integer(0, axis.span) for axis in along * 2]
        for index, (axis, size) in enumerate(zip(along, sizes, strict=True)):
            pads[index] = max(pads[index], axis.span - size - pads[index + len(along)])
        options["pads"] = tuple(pads)
    return tuple(axis.kernel for axis in along), options


def _transposed_window(d: Draft, sizes: list[int]) -> tuple[Static, dict[str, Any]]:
    along = windows.window(d, sizes, transposed=True)
    options, extra = _steps(d, along), (0,) * len(along)
    if d.source.chance(0.35):
        options["output_padding"] = extra = tuple(d.source.integer(0, axis.stride - 1) for axis in along)
    whole = [
        (n - 1) * axis.stride + axis.span + more for n, axis, more in zip(sizes, along, extra, strict=True)
    ]
    style = d.source.weighted({"plain": 2, "pads": 5, "automatic": 2, "shape": 2})
    if style == "pads":
        before = [
            d.source.integer(0, min(axis.span, size - 1)) for axis, size in zip(along, whole, strict=True)
        ]
        is_even = d.source.chance(0.5)
        after = [
            min(first if is_even else d.source.integer(0, 3), size - first - 1)
            for first, size in zip(before, whole, strict=True)
        ]
        options["pads"] = (*before, *after)
    if style == "automatic" or (style == "shape" and d.source.chance(0.5)):
        options["auto_pad"] = d.source.choice(("SAME_UPPER", "SAME_LOWER", "VALID"))
    if style == "shape":
        cuts = [d.source.integer(0, axis.span - 1) for axis in along]
        options["output_shape"] = tuple(size - cut for size, cut in zip(whole, cuts, strict=True))
    return tuple(axis.kernel for axis in along), options


@generator("onnx.ConvTranspose", kinds=(*kinds.FLOATS, *quantization.GROUP_KINDS), weight=1.5)
def conv_transpose(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    x = image(d, kind)
    _, channels, *sizes = d.shape_of(x)
    (kernel, options), group = _transposed_window(d, sizes), _group(d, channels)
    positions = math.prod((*sizes, *options.get("strides", ())))
    width = weights.units(d, math.prod(kernel) * channels, positions * group)
    filters = _weights(d, kind, (channels, width, *kernel), 1)
    # Scales along the outputs of one group do not say what the bias's are.
    is_plain = group == 1 or filters.quant is None or filters.quant.per_tensor
    bias = weights.bias(d, x, filters, width * group, omit=0.3) if is_plain else None
    d.emit(op, x, filters, *([bias] if bias else []), group=group, **options)


@generator("onnx.DeformConv", kinds=kinds.FLOATS, weight=0.4)
def deform_conv(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = image(d, kind, (4,) * 12 + (3, 5))
    shape, options = convolution(d, d.shape_of(x))
    options.pop("auto_pad", None)
    filters = _weights(d, kind, shape, 0)
    batch, _, *counts = stored.trial(d, "onnx.Conv", [x, filters], options).shape
    groups = _group(d, d.shape_of(x)[1])
    taps = groups * math.prod(shape[2:])
    if batch * taps * math.prod(counts) * max(len(counts), d.shape_of(x)[1] // groups) > 4 * d.scale.results:
        raise Reject
    offset = d.fresh(kind, (batch, taps * len(counts), *counts), domain=MODERATE)
    bias = weights.bias(d, x, filters, shape[0], omit=0.4)
    mask = d.fresh(kind, (batch, taps, *counts)) if d.source.chance(0.5) else None
    d.emit(op, *without_trailing_gaps([x, filters, offset, bias, mask]), offset_group=groups, **options)


def right_shape(d: Draft, left: Static) -> Static:
    """The shape of a matrix product's second operand: mostly a matrix, or else a stack of them or a vector."""
    inner, columns = left[-1], weights.units(d, left[-1], math.prod(left[:-1]))
    style = d.source.choice(("matrix", "matrix", "matrix", "stack", "stack", "vector"))
    if style == "vector":
        return (inner,)
    batch = shapes.broadcastable(d.source, left[:-2], 3) if style == "stack" else ()
    if batch and math.prod((*batch, inner, columns)) > d.scale.weights:
        raise Reject
    return *batch, inner, columns


@generator("onnx.MatMul", kinds=(*kinds.FLOATS, *kinds.INTS, kinds.UINT32, *_GROUPS), weight=2.5)
def matmul(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    a = d.operand(kind, ranks=(1, 5))
    shape = right_shape(d, d.shape_of(a))
    d.emit(op, a, _weights(d, kind, shape, 1) if len(shape) == 2 else d.operand(kind, shape, constant=0.3))


@generator("com.microsoft.FusedMatMul", kinds=kinds.FLOATS, weight=0.4)
def fused_matmul(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    a = d.operand(kind, ranks=(2, 4))
    left = d.shape_of(a)
    options = {f"transBatch{name}": int(len(left) > 2 and d.source.chance(0.2)) for name in "AB"}
    options |= {f"trans{name}": int(d.source.chance(0.4)) for name in "AB"}
    if options["transBatchA"]:
        left = *left[1:-1], left[0], left[-1]
    *batch, _, inner = _swapped(left, options["transA"])
    if not (options["transBatchA"] or options["transBatchB"]):
        batch = list(shapes.broadcastable(d.source, tuple(batch), 3))
    *batch, rows, columns = _swapped(
        (*batch, inner, weights.units(d, inner, math.prod(left))), options["transB"]
    )
    shape = (rows, *batch, columns) if options["transBatchB"] else (*batch, rows, columns)
    d.emit(op, a, d.operand(kind, shape, constant=0.4), alpha=factor(d, 0.7), **options)


def _swapped(shape: Static, when: int) -> Static:
    return (*shape[:-2], shape[-1], shape[-2]) if when else shape


def factor(d: Draft, odds: float) -> float:
    return d.source.choice(_FACTORS) if d.source.chance(odds) else 1.0


def gemm_shapes(d: Draft, a: Tensor) -> tuple[Static, Static, dict[str, Any]]:
    """The shapes of B and C, and whether A and B are transposed."""
    options = {"transA": int(d.source.chance(0.25)), "transB": int(d.source.chance(0.55))}
    rows, inner = _swapped(d.shape_of(a), options["transA"])
    units = weights.units(d, inner, rows)
    usual = [(units,)] * 5
    addend = d.source.choice([*usual, (rows, units), (1, units), (rows, 1), (), (1,), (1, 1)])
    return _swapped((inner, units), options["transB"]), addend, options


@generator("onnx.Gemm", kinds=(*kinds.FLOATS, *kinds.INTS, *quantization.GROUP_KINDS), weight=2.5)
@generator("com.microsoft.FusedGemm", kinds=(FLOAT32,), weight=0.4)
def gemm(d: Draft, op: str, kind: Kind) -> None:
    opset = opsets.need_kind(d, op, kind)
    a = d.operand(kind, ranks=(2, 2))
    shape, addend, options = gemm_shapes(d, a)
    b = _weights(d, kind, shape, 1 - options["transB"])
    c = None
    if opset < 11 or d.source.chance(0.75):
        units = shape[1 - options["transB"]]
        c = weights.bias(d, a, b, units, omit=0) if kind.quantized else d.operand(kind, addend, constant=0.7)
    for name in "alpha", "beta":
        options[name] = factor(d, 0.1 if kind.quantized else 0.35)
        if kind.dtype.is_integer and not kind.quantized:
            options[name] = float(np.ceil(options[name]))
    if "Fused" in op:
        options["activation"] = name = d.source.choice(list(_GEMM_ACTIVATIONS))
        options |= dict(zip(("activation_alpha", "activation_beta"), _GEMM_ACTIVATIONS[name], strict=False))
    d.emit(op, *without_trailing_gaps([a, b, c]), **options)
