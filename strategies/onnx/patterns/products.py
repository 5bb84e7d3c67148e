"""Convolutions, pools and matrix products with the neighbours that optimisers fold into them."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.patterns.algebra import clip
from circlecheck.strategies.onnx.patterns.pieces import (
    TAME,
    commuted,
    emit,
    parameter,
    pattern,
    reshape,
    start,
    twist,
)
from circlecheck.strategies.templates import number
from circlecheck.strategies.values import Domain

_VARIANCES = Domain(0.05, 4, strict=True)
_CEIL_MODE_OPSET, _PAD_VALUE_OPSET, _PAD_AXES_OPSET = 10, 11, 18


def image(d: Draft, kind: Kind) -> Tensor:
    """Blocked layouts need channels in multiples of the vector width."""
    sizes = [d.source.integer(3, 6) for _ in range(d.source.choice((2, 2, 2, 2, 1, 3)))]
    channels = d.source.choice((3, 4, 1, 2, 8, 16, 16, 32) if len(sizes) < 3 else (2, 3))
    return start(d, kind, (d.source.integer(1, 2), channels, *sizes), domain=TAME)


def convolution(d: Draft, x: Tensor, *, same: bool = False) -> Tensor:
    """With ``same``, its result has the shape of its operand."""
    kind, (_, channels, *sizes) = Kind.of(x), d.shape_of(x)
    group = d.source.choice((1, 1, 1, channels, 2 - channels % 2))
    outputs = channels if same or group == channels else group * d.source.choice((1, 2, 3, 8, 16))
    side = min(d.source.choice((1, 3, 3) if same else (1, 2, 3)), *(() if same else sizes), 3)
    options: dict[str, Any] = {"group": group, "kernel_shape": (side,) * len(sizes)}
    if not same and d.source.chance(0.3):
        options["strides"] = (2,) * len(sizes)
    if d.source.chance(0.15):
        options["auto_pad"] = d.source.choice(("SAME_UPPER", "SAME_LOWER"))
    elif same or d.source.chance(0.5):
        options["pads"] = (side // 2,) * 2 * len(sizes)
    filters = parameter(d, kind, (outputs, channels // group, *options["kernel_shape"]))
    bias = [parameter(d, kind, (outputs,))] if d.source.chance(0.6) else []
    return emit(d, "Conv", x, filters, *bias, **options)


def _activation(d: Draft, x: Tensor) -> Tensor:
    op = d.source.choice(
        ("Relu", "Relu", "Clip", "Sigmoid", "Tanh", "LeakyRelu", "HardSigmoid", "Elu", "Softplus")
    )
    if op == "Clip":
        return clip(d, x)
    has_alpha = op in ("LeakyRelu", "HardSigmoid", "Elu") and d.source.chance(0.6)
    return emit(d, op, x, **({"alpha": d.source.choice((0.3, 1.5))} if has_alpha else {}))


def _batch_normalization(d: Draft, x: Tensor) -> Tensor:
    kind, channels = Kind.of(x), d.shape_of(x)[1:2]
    operands = [*(parameter(d, kind, channels) for _ in range(3)), parameter(d, kind, channels, _VARIANCES)]
    return emit(d, "BatchNormalization", x, *operands, epsilon=d.source.choice((1e-5, 1e-3, 0.25)))


def _by_channel(d: Draft, x: Tensor) -> Static:
    """The shape of one value for each channel, or a shape that only resembles it."""
    _, channels, *sizes = dims = d.shape_of(x)
    ones = (1,) * len(sizes)
    if twist(d, "shape"):
        return d.source.choice(((), (1,), dims[-1:], dims, (1, 1, channels, *ones), (dims[0], 1, *ones)))
    return d.source.choice(((channels, *ones), (1, channels, *ones)))


@pattern("conv and constant", "Conv Add Mul", 2, weight=1.5)
def conv_and_constant(d: Draft, kind: Kind) -> Tensor:
    x = convolution(d, image(d, kind))
    for _ in range(d.source.choice((1, 1, 2))):
        op = d.source.choice(("Add", "Mul", "Add", "Mul", "Sub"))
        x = commuted(d, op, x, parameter(d, kind, _by_channel(d, x)), 0.15)
    return x


@pattern("conv and batch norm", "Conv BatchNormalization", 2, weight=1.2)
def conv_and_batch_norm(d: Draft, kind: Kind) -> Tensor:
    x, changed = image(d, kind), twist(d, "before", "transposed")
    if changed == "before":
        return convolution(d, _batch_normalization(d, x))
    if changed == "transposed":
        _, channels, *sizes = d.shape_of(x)
        filters = parameter(d, kind, (channels, d.source.choice((2, channels)), *(2,) * len(sizes)))
        return _batch_normalization(d, emit(d, "ConvTranspose", x, filters))
    return _batch_normalization(d, convolution(d, x))


@pattern("conv and activation", "Conv Relu", 2, weight=1.2)
def conv_and_activation(d: Draft, kind: Kind) -> Tensor:
    return _activation(d, convolution(d, image(d, kind)))


@pattern("residual conv", "Conv Add Relu", 3, weight=1.2)
def residual_conv(d: Draft, kind: Kind) -> Tensor:
    x, changed = image(d, kind), twist(d, "broadcast", "early", "sibling")
    y = convolution(d, x, same=True)
    if changed == "early":
        y = _activation(d, y)
    elif changed == "sibling":
        x = convolution(d, x, same=True)
    elif changed == "broadcast":
        x = d.fresh(kind, _by_channel(d, y), domain=TAME)
    return _activation(d, commuted(d, "Add", y, x))


def _pool(d: Draft, x: Tensor) -> Tensor:
    count = len(d.shape_of(x)) - 2
    op = d.source.choice(("AveragePool", "MaxPool"))
    options: dict[str, Any] = {"kernel_shape": (2,) * count, "strides": (d.source.integer(1, 2),) * count}
    if op == "AveragePool":
        options["count_include_pad"] = int(d.source.chance(0.6))
    if d.source.chance(0.3):
        options["pads"] = tuple(d.source.integer(0, 1) for _ in range(2 * count))
    if (d.opset or 0) >= _CEIL_MODE_OPSET and d.source.chance(0.3):
        options["ceil_mode"] = 1
    return emit(d, op, x, **options)


@pattern("conv and pool", "Conv MaxPool", 2, weight=1)
def conv_and_pool(d: Draft, kind: Kind) -> Tensor:
    """What follows a convolution may stay in its blocked layout."""
    x = convolution(d, image(d, kind), same=True)
    after = d.source.choice(("pool", "pool", "GlobalAveragePool", "GlobalMaxPool", "Concat", "gate", "norm"))
    if after == "Concat":
        return emit(d, after, x, convolution(d, x, same=True), axis=d.source.choice((1, 1, 0, 2)))
    if after == "gate":
        return commuted(d, "Mul", x, emit(d, "GlobalAveragePool", x))
    if after == "norm":
        return _batch_normalization(d, _activation(d, x))
    return _pool(d, x) if after == "pool" else emit(d, after, x)


@pattern("padded window", "Pad Conv", 2, weight=1.5)
def padded_window(d: Draft, kind: Kind) -> Tensor:
    x, changed = image(d, kind), twist(d, "value", "mode", "channels", "negative", "axes")
    count = len(d.shape_of(x)) - 2
    before, after = ([d.source.integer(0, 2) for _ in range(count)] for _ in range(2))
    if changed == "negative":
        after[-1] = -1
    options: dict[str, Any] = {"pads": (0, int(changed == "channels"), *before, 0, 0, *after)}
    if changed == "value":
        options["constant_value" if (d.opset or 0) >= _PAD_VALUE_OPSET else "value"] = 1.5
    elif changed == "mode":
        options["mode"] = d.source.choice(("edge", "reflect"))
    elif changed == "axes" and (d.opset or 0) >= _PAD_AXES_OPSET:
        options["axes"] = (0, 1, *(2 + axis for axis in reversed(range(count))))
        if d.source.chance(0.5):
            options = {"pads": (*before, *after), "axes": options["axes"][2:]}
    padded = emit(d, "Pad", x, **options)
    return convolution(d, padded) if d.source.chance(0.5) else _pool(d, padded)


def _rows(d: Draft, kind: Kind, most_rank: int = 2) -> Tensor:
    """Often square, so that a forgotten transposition still runs."""
    rank = d.source.integer(2, most_rank)
    dims = (d.dim(1, 5),) * rank if d.source.chance(0.4) else d.shape(rank, rank, empty=False, elements=200)
    return start(d, kind, dims, domain=TAME)


def _addend(d: Draft, x: Tensor) -> Tensor:
    dims = d.shape_of(x)
    others = ((), (1,), dims, (*dims[:-1], 1), (1, *dims[-1:]), (2, *dims))
    return parameter(d, Kind.of(x), d.source.choice(others) if twist(d, "shape") else dims[-1:])


def _times_weights(d: Draft, x: Tensor) -> Tensor:
    return emit(d, "MatMul", x, parameter(d, Kind.of(x), (d.shape_of(x)[-1], d.dim(1, 17))))


@pattern("matmul and bias", "MatMul Add", 2, (*kinds.FLOATS, kinds.INT32), weight=1.2)
def matmul_and_bias(d: Draft, kind: Kind) -> Tensor:
    x = _times_weights(d, start(d, kind, ranks=(1, 4), empty=False, domain=TAME))
    x = commuted(d, "Add", x, _addend(d, x))
    return _activation(d, x) if kind.dtype.is_float and d.source.chance(0.3) else x


@pattern("matmul and batch norm", "MatMul BatchNormalization", 2, weight=0.6)
def matmul_and_batch_norm(d: Draft, kind: Kind) -> Tensor:
    """The channels are the product's columns only if it is a matrix."""
    x = _rows(d, kind, 3 if twist(d, "rank") else 2)
    columns = d.shape_of(x)[1] if d.source.chance(0.6) else d.dim(1, 9)
    x = emit(d, "MatMul", x, parameter(d, kind, (d.shape_of(x)[-1], columns)))
    between = d.source.choice(("", "", "", "Transpose", "Reshape"))
    if between == "Transpose":
        x = emit(d, between, x)
    elif between:
        x = reshape(d, x, d.shape_of(x)[::-1])
    return _batch_normalization(d, x)


def _gemm(d: Draft, x: Tensor, *, transposed: bool = False, bias: float = 0.5) -> Tensor:
    """``transposed`` takes the weights through a Transpose."""
    kind, flip_a, flip_b = Kind.of(x), d.source.chance(0.25), d.source.chance(0.5)
    inner, columns = d.shape_of(x)[0 if flip_a else 1], d.dim(1, 9)
    shape = (columns, inner) if flip_b else (inner, columns)
    weights = (
        emit(d, "Transpose", d.fresh(kind, shape[::-1], domain=TAME))
        if transposed
        else parameter(d, kind, shape)
    )
    addend = [parameter(d, kind, (columns,))] if d.source.chance(bias) else []
    factors = {name: d.source.choice((1.0, 1.0, 1.0, 0.5, -2.0)) for name in ("alpha", "beta")}
    return emit(d, "Gemm", x, weights, *addend, transA=int(flip_a), transB=int(flip_b), **factors)


@pattern("gemm and sum", "Gemm Sum", 2, since=11, weight=0.6)
def gemm_and_sum(d: Draft, kind: Kind) -> Tensor:
    x = _gemm(d, _rows(d, kind), bias=0.2)
    return commuted(d, d.source.choice(("Sum", "Sum", "Add")), x, _addend(d, x))


@pattern("gemm and activation", "Gemm Relu", 2, weight=0.6)
def gemm_and_activation(d: Draft, kind: Kind) -> Tensor:
    return _activation(d, _gemm(d, _rows(d, kind)))


@pattern("transposed gemm", "Transpose Gemm", 2, weight=0.8)
def transposed_gemm(d: Draft, kind: Kind) -> Tensor:
    x, place = _rows(d, kind), d.source.choice(("first", "second", "result"))
    perm = (0, 1) if d.source.chance(0.15) else (1, 0)
    if place == "result":
        return emit(d, "Transpose", _gemm(d, x, bias=0.3), perm=perm)
    return _gemm(d, x, transposed=True) if place == "second" else _gemm(d, emit(d, "Transpose", x, perm=perm))


@pattern("transposed matmul", "Transpose MatMul", 2, weight=1.2)
def transposed_matmul(d: Draft, kind: Kind) -> Tensor:
    x = _rows(d, kind, 4)
    rank = len(d.shape_of(x))
    perm = [*range(rank - 2), rank - 1, rank - 2]
    if twist(d, "order"):
        perm = d.source.choice((d.source.permutation(rank), [*range(1, rank), 0]))
    x = emit(d, "Transpose", x, perm=tuple(perm))
    (*batch, rows, columns), is_first = d.shape_of(x), d.source.chance(0.5)
    matrix = (columns, d.dim(1, 9)) if is_first else (d.dim(1, 9), rows)
    shape = d.source.choice(((*batch, *matrix), matrix, (columns if is_first else rows,)))
    other = d.fresh(kind, shape, domain=TAME)
    return emit(d, "MatMul", *((x, other) if is_first else (other, x)))


@pattern("scaled matmul", "MatMul Mul Div", 2, (*kinds.FLOATS, kinds.INT32), weight=1)
def scaled_matmul(d: Draft, kind: Kind) -> Tensor:
    def scaled(x: Tensor) -> Tensor:
        factor = number(d, d.source.choice((3, -2, 8)), x, odd=0.3)
        return commuted(d, d.source.choice(("Mul", "Div")), x, factor, 0.2)

    x = _rows(d, kind, 4)
    other = d.fresh(kind, (d.shape_of(x)[-1], d.dim(1, 9)), domain=TAME)
    place = d.source.choice(("result", "first", "second"))
    x = emit(d, "MatMul", scaled(x) if place == "first" else x, scaled(other) if place == "second" else other)
    return scaled(x) if place == "result" or d.source.chance(0.2) else x
