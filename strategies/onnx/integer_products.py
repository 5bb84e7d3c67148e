"""Products of 8-bit integers, and ONNX Runtime's other QLinear operators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import kinds, values, weights
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets, products, stored
from circlecheck.strategies.onnx.operands import without_trailing_gaps
from circlecheck.strategies.onnx.quantization import GROUP_KINDS
from circlecheck.strategies.recipes import generator

_PLAIN = (kinds.UINT8, kinds.INT8)


def _activations(d: Draft, kind: Kind, found: Tensor | None, shape: Static) -> tuple[Tensor, Quantization]:
    """Plain integers that fill their type as quantized ones do, and parameters for them."""
    quant = values.quantization(d.source, kind.dtype)
    return found or d.input(values.fill(d.source, kind.dtype, shape, quant=quant), kind.dtype), quant


def _right(d: Draft, dtype: DType, left: Static) -> Tensor:
    shape = products.right_shape(d, left)
    return stored.weights(d, dtype, shape, 1 if len(shape) == 2 else None)


def _taken_apart(d: Draft, x: Tensor, quant: Quantization | None) -> tuple[Tensor, Tensor | None]:
    """A scale, and a zero point that is sometimes left out. The tensor itself is then plain."""
    assert quant is not None
    shape = () if quant.per_tensor else quant.scale.shape
    x.quant = None
    # DynamicQuantizeLinear computes the zero point of activations.
    make = d.input if x.data is None and d.source.chance(0.4) else d.constant
    zero_point = None if d.source.chance(0.2) else make(quant.zero_point.reshape(shape), x.dtype)
    return d.constant(quant.scale.reshape(shape), DType.FLOAT32), zero_point


@generator("onnx.MatMulInteger", kinds=_PLAIN, weight=3)
@generator("com.microsoft.MatMulIntegerToFloat", kinds=_PLAIN)
def matmul_integer(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    a, quant = _activations(d, kind, d.reuse(kind, lambda dims: 1 <= len(dims) <= 4), d.shape(1, 4))
    b = _right(d, kind.dtype, d.shape_of(a))
    (a_scale, a_zero), (b_scale, b_zero) = _taken_apart(d, a, quant), _taken_apart(d, b, b.quant)
    if op == "onnx.MatMulInteger":
        d.emit(op, *without_trailing_gaps([a, b, a_zero, b_zero]))
    else:
        d.emit(op, *without_trailing_gaps([a, b, a_scale, b_scale, a_zero, b_zero, _float_bias(d, b)]))


def _float_bias(d: Draft, b: Tensor) -> Tensor | None:
    shape = d.shape_of(b)
    return d.fresh(FLOAT32, shape[-1:], constant=True) if len(shape) > 1 and d.source.chance(0.5) else None


@generator("com.microsoft.DynamicQuantizeMatMul", kinds=(FLOAT32,), weight=0.5)
def dynamic_quantize_matmul(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    a = d.operand(kind, ranks=(1, 4), empty=False)
    b = _right(d, DType.UINT8, d.shape_of(a))
    d.emit(op, *without_trailing_gaps([a, b, *_taken_apart(d, b, b.quant), _float_bias(d, b)]))


@generator("onnx.ConvInteger", kinds=_PLAIN, weight=2)
def conv_integer(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    found = d.reuse(kind, lambda dims: 3 <= len(dims) <= 5 and 0 not in dims[1:])
    x, quant = _activations(d, kind, found, products.image_shape(d))
    shape, options = products.convolution(d, d.shape_of(x))
    w = stored.weights(d, kind.dtype, shape, 0 if d.source.chance(0.3) else None)
    zero_points = _taken_apart(d, x, quant)[1], _taken_apart(d, w, w.quant)[1]
    d.emit(op, *without_trailing_gaps([x, w, *zero_points]), **options)


def _emit(d: Draft, op: str, operands: list[Any], result: Tensor, *rest: Tensor, **options: Any) -> None:
    """Emit an operator whose operands are followed by the parameters of its result."""
    d.emit(
        op, *operands, *stored.parameters(d, result.quant, result.dtype), *rest, quant=result.quant, **options
    )


@generator("onnx.QLinearMatMul", kinds=GROUP_KINDS)
def qlinear_matmul(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    a = d.operand(kind, ranks=(1, 4))
    b = _right(d, kind.dtype, d.shape_of(a))
    _emit(d, op, [*stored.spelt(d, a), *stored.spelt(d, b)], stored.trial(d, "onnx.MatMul", [a, b], {}))


def _image(d: Draft, kind: Kind, is_last: bool) -> tuple[Tensor, Tensor]:
    """An image, and the same with its channels first."""
    if not is_last:
        x = products.image(d, kind)
        return x, x
    batch, channels, *sizes = products.image_shape(d)
    x = d.fresh(kind, (batch, *sizes, channels))
    first = replace(x, shape=(batch, channels, *sizes), data=None)
    d.values[first] = d.values[x].map(lambda array: np.moveaxis(array, -1, 1))
    return x, first


@generator("onnx.QLinearConv", kinds=GROUP_KINDS, weight=2)
@generator("com.microsoft.QLinearConv", kinds=GROUP_KINDS, weight=0.3)
def qlinear_conv(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    is_last = op != "onnx.QLinearConv" and d.source.chance(0.8)
    x, first = _image(d, kind, is_last)
    shape, options = products.convolution(d, d.shape_of(first))
    w = stored.weights(d, kind.dtype, shape, 0)
    bias = weights.bias(d, x, w, shape[0], omit=0.3)
    result = stored.trial(d, "onnx.Conv", [first, w, bias], options)
    if is_last:
        options["channels_last"] = 1
    rest = [stored.plain(bias)] if bias else []
    _emit(d, op, [*stored.spelt(d, x), *stored.spelt(d, w)], result, *rest, **options)


@generator("com.microsoft.QGemm", kinds=GROUP_KINDS, weight=0.6)
def qgemm(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    a = d.operand(kind, ranks=(2, 2))
    shape, _, options = products.gemm_shapes(d, a)
    b = stored.weights(d, kind.dtype, shape, 1 - options["transB"])
    c = weights.bias(d, a, b, shape[1 - options["transB"]], omit=0.3)
    options["alpha"] = abs(products.factor(d, 0.3)) or 1.0
    result = stored.trial(d, "onnx.Gemm", [a, b, c], {**options, "beta": options["alpha"]})
    operands = [*stored.spelt(d, a), *stored.spelt(d, b), c and stored.plain(c)]
    if d.source.chance(0.3):
        d.emit(op, *without_trailing_gaps(operands), **options)
    else:
        _emit(d, op, operands, result, **options)


def _result(d: Draft, op: str, operands: list[Tensor], options: dict[str, Any]) -> Tensor:
    """The result of the standard operator, calibrated or now and then with an operand's parameters."""
    result = stored.trial(d, op.replace("com.microsoft.QLinear", "onnx."), operands, options)
    if d.source.chance(0.15):
        result.quant = values.resembling(d.source, operands[-1])
    return result


@generator("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul", kinds=GROUP_KINDS, weight=0.7)
def qlinear_binary(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    y = d.partner(kind, x)
    a, b = (y, x) if d.source.chance(0.3) else (x, y)
    _emit(d, op, [*stored.spelt(d, a), *stored.spelt(d, b)], _result(d, op, [a, b], {}))


@generator("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu", kinds=GROUP_KINDS, weight=0.4)
def qlinear_activation(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    options = {"alpha": d.source.choice((0.01, 0.2, 1.5, -0.3))} if "Leaky" in op else {}
    _emit(d, op, [*stored.spelt(d, x)], _result(d, op, [x], options), **options)


@generator("com.microsoft.QLinearSoftmax", kinds=GROUP_KINDS, weight=0.4)
def qlinear_softmax(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind, ranks=(1, 4))
    options = {"axis": d.axis(len(d.shape_of(x)))}
    result = _result(d, op, [x], options)
    if d.source.chance(0.7):
        result.quant = Quantization(d.source.choice((1 / 256, 1 / 255)), kind.dtype.min)
    _emit(d, op, [*stored.spelt(d, x)], result, opset=d.source.choice((13, 11, 17)), **options)


def _pool_window(d: Draft, sizes: list[int], *, dilated: bool) -> dict[str, Any]:
    kernel, options = products.window(d, sizes, automatic=0.15)
    spans = [
        (taps - 1) * step + 1 for taps, step in zip(kernel, options.get("dilations") or [1] * 3, strict=False)
    ]
    is_dilated = spans != list(kernel)
    # A pool's window must hold more than padding.
    if any(pad >= taps for pad, taps in zip(options.get("pads", ()), kernel * 2, strict=False)):
        raise Reject
    if not dilated:
        options.pop("dilations", None)
    elif is_dilated and "pads" in options:
        raise Reject
    rounds_up = "auto_pad" not in options and d.source.chance(0.25)
    return {**options, "kernel_shape": kernel, "ceil_mode": int(rounds_up)}


@generator(
    "com.microsoft.QLinearAveragePool",
    "com.microsoft.QLinearGlobalAveragePool",
    kinds=GROUP_KINDS,
    weight=0.4,
)
def qlinear_pool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    options = {"channels_last": int(d.source.chance(0.4))}
    x, first = _image(d, kind, bool(options["channels_last"]))
    if "Global" not in op:
        options |= _pool_window(d, list(d.shape_of(first)[2:]), dilated=False)
        options["count_include_pad"] = int(d.source.chance(0.4))
    _emit(d, op, [*stored.spelt(d, x)], _result(d, op, [first], options), **options)


@generator("com.microsoft.NhwcMaxPool", kinds=_PLAIN, weight=0.3)
def channels_last_max_pool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x, first = _image(d, kind, True)
    d.emit(op, x, **_pool_window(d, list(d.shape_of(first)[2:]), dilated=True))


def _covering(d: Draft, tensors: list[Tensor]) -> Quantization | None:
    if d.source.chance(0.3):
        return d.source.choice(tensors).quant
    reals = np.concatenate([d.real(tensor).value.ravel() for tensor in tensors])
    return values.covering(d.source, tensors[0].dtype, reals.min(initial=0.0), reals.max(initial=0.0))


@generator("com.microsoft.QLinearConcat", kinds=GROUP_KINDS, weight=0.4)
def qlinear_concat(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    parts = [d.operand(kind, ranks=(1, 4), empty=False)]
    shape = list(d.shape_of(parts[0]))
    axis = d.axis(len(shape))
    for _ in range(d.source.integer(1, 3)):
        shape[axis] = d.dim(1, 9)
        parts.append(d.operand(kind, tuple(shape), constant=0.2))
    quant = _covering(d, parts)
    operands = [each for part in parts for each in stored.spelt(d, part)]
    d.emit(op, *stored.parameters(d, quant, kind.dtype), *operands, quant=quant, axis=axis)


@generator("com.microsoft.QLinearWhere", kinds=GROUP_KINDS, weight=0.3)
def qlinear_where(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    y, condition = d.partner(kind, x), d.operand(kinds.BOOL, d.shape_of(x)[d.source.integer(0, 1) :])
    result = Tensor("", kind.dtype, None, _covering(d, [x, y]))
    _emit(d, op, [condition, *stored.spelt(d, x), *stored.spelt(d, y)], result)
