"""What convolutions and matrix products share: their types, their bound and their integer accumulators."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.dialects.circle import bit_exact
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, Dim, DType, Node, Tensor, shapes
from circlecheck.oracle.numerics import Interval, dynamic_range, integers, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import OPS, Op, is_quantized
from circlecheck.oracle.ops.rules import REALS, agreed, operand, optional
from circlecheck.oracle.semantics.activations import activate


class Product(NamedTuple):
    """A node's sums of products, with the output's channels on the last axis."""

    x: Interval
    weights: Interval
    #: Linear in ``x.value`` and in ``weights.value``.
    apply: Callable[[Array, Array], Array]
    #: The most products in one sum.
    terms: int
    #: How many consecutive elements of ``x`` may share a scale when it is quantized on the fly.
    rows: tuple[int, ...]


ProductRule = Callable[[Context, Interval, Interval], Product]


class Weighted(NamedTuple):
    product: ProductRule
    #: The axis of the weights that runs over the output's channels.
    channel_axis: int


WEIGHTED: dict[str, Weighted] = {}

_NARROW = frozenset({DType.INT8, DType.INT4, DType.INT2})
#: The weights that each type of input takes beside its own.
_WEIGHT_TYPES = {
    DType.FLOAT32: _NARROW | {DType.UINT8, DType.UINT4, DType.FLOAT16},
    DType.FLOAT16: _NARROW,
    DType.INT8: _NARROW,
    DType.INT16: _NARROW,
}
_WIDE = frozenset({DType.INT32, DType.INT64})
#: The 16-bit kernels shorten their multiplier to 15 bits, so that it fits beside a 48-bit accumulator.
_SHORT_MULTIPLIER = 2.0**-15


def weighted(op: Op, channel_axis: int) -> Callable[[ProductRule], ProductRule]:
    """Give a record its reference, from a function that says which products the operator sums."""

    def register(product: ProductRule) -> ProductRule:
        WEIGHTED[op.name] = Weighted(product, channel_axis)
        op(_reference)
        return product

    return register


def positions(node: Node) -> tuple[int, int, int]:
    """Where the input, the weights and the bias are among the operands."""
    return (2, 1, 3) if node.op in ("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE") else (0, 1, 2)


def tensors(node: Node) -> tuple[Tensor, Tensor, Tensor | None]:
    """The input, the weights and the bias."""
    x, weights, bias = positions(node)
    return operand(node, x), operand(node, weights), optional(node, bias)


def input_type(node: Node) -> DType:
    """The dtype rule: the input's type, provided that the weights and the bias go with it."""
    indices = positions(node)
    dtype = agreed(node, indices[:1], REALS)
    _, weights, bias = tensors(node)
    if dtype is DType.DYNAMIC:
        return dtype
    name = OPS[node.op].operand_name
    if weights.dtype not in (dtype, DType.DYNAMIC) and weights.dtype not in _WEIGHT_TYPES.get(dtype, ()):
        raise RuleViolation(f"{name(indices[0])} of {dtype} cannot take {name(1)} of {weights.dtype}")
    if bias is not None and bias.dtype is not DType.DYNAMIC:
        fits = bias.dtype in (_WIDE if dtype.is_integer else (dtype, DType.FLOAT32, DType.FLOAT16))
        if not fits:
            raise RuleViolation(f"{name(indices[0])} of {dtype} cannot take a bias of {bias.dtype}")
    return dtype


def output_channels(node: Node, channels: Dim) -> Dim:
    """The weights' channel count, which a bias must share."""
    bias = tensors(node)[2]
    if bias is None or bias.shape is None:
        return channels
    return shapes.merge_dim(channels, shapes.element_count(bias.shape), "output channels and biases")


def accumulator_scale(node: Node) -> Array | None:
    """What one unit of an accumulator stands for, by output channel; ``None`` if it has no one meaning."""
    x, weights, _ = tensors(node)
    if x.quant is None or weights.quant is None or not x.quant.per_tensor or weights.quant.block_size:
        return None
    if not weights.quant.per_tensor:
        rank = len(weights.shape or ())
        axis = -2 if node.options.get("adj_y") else WEIGHTED[node.op].channel_axis
        if not rank or (weights.quant.axis - axis) % rank:
            return None
    return weights.quant.scale.astype(np.float64).ravel() * x.quant.scale.item()


def accumulators(ctx: Context) -> Interval:
    """``sum((x - its zero point) * (w - its zero point)) + bias`` in int64, shaped like the output.

    It is exact when the stored operands are, and spans all that they allow otherwise.
    """
    x, weights, bias = _operands(
        ctx, [_centred(*pair) for pair in zip(ctx.node.inputs, ctx.operands, strict=False)]
    )
    product = WEIGHTED[ctx.node.op].product(ctx, x, weights)
    x, weights = product.x, product.weights
    # Products of 16-bit integers, and sums of 2**21 of them, are exact in float64.
    total = Interval(product.apply(x.value, weights.value))
    if not (x.is_point() and weights.is_point()):
        spread = product.apply(x.radius(), weights.magnitude())
        total = total.widened(spread + product.apply(np.abs(x.value), weights.radius()))
    total = total.map(lambda array: array.astype(np.int64))
    if bias is None:
        return total
    stored = ctx.operands[positions(ctx.node)[2]]
    assert stored is not None
    return Interval.combine(lambda a, b: a + b.ravel(), total, stored)


def _centred(tensor: Tensor | None, stored: Interval | None) -> Interval | None:
    if tensor is None or stored is None:
        return None
    zero_point = tensor.quant.parameters(stored.shape)[1] if tensor.quant else 0
    return stored.map(lambda array: array.astype(np.float64) - zero_point)


def _operands(ctx: Context, operands: list[Interval | None]) -> tuple[Interval, Interval, Interval | None]:
    x, weights, bias = (operands[index] if index < len(operands) else None for index in positions(ctx.node))
    assert x is not None and weights is not None
    return x, weights, bias


def _reference(ctx: Context, *operands: Interval | None) -> Interval:
    x, weights, bias = _operands(ctx, list(operands))
    x_tensor, weight_tensor, _ = tensors(ctx.node)
    output = ctx.node.outputs[0]
    if x_tensor.dtype.bits == 8 and output.dtype is DType.INT32 and output.quant is None:
        return _plain_sums(ctx)
    if not x.is_float == weights.is_float == ctx.dtype.is_float:
        raise NotEvaluable("quantization parameters are missing from some of its tensors")
    product = WEIGHTED[ctx.node.op].product(ctx, x, weights)
    if bias is not None and bias.value.ndim != 1:
        bias = bias.map(np.ravel)
    if not x.is_float:
        result = integers.exactly(
            lambda a, b, c=0: product.apply(a, b) + c, ctx.dtype, *product[:2], *([bias] if bias else [])
        )
    elif is_quantized(x_tensor):
        result = _fixed_point(ctx, product, bias)
    else:
        result = bounded(ctx, product, bias)
        if is_quantized(weight_tensor) and product.x.value.size:
            for length in set(product.rows):
                for rounded in dynamic_range.quantized_rows(product.x, length):
                    result = result.hull(bounded(ctx, product._replace(x=rounded), bias))
                    if not rounded.finite:
                        # An infinite scale multiplies even the sum of a window that holds only padding.
                        terms = product.apply(np.ones(rounded.shape), np.ones(product.weights.shape))
                        result = result.undetermined_where(terms == 0)
            result.depth = product.terms
    return activate(result, ctx.node.options.get("activation", "NONE"), ctx.precision)


def _plain_sums(ctx: Context) -> Interval:
    """An int32 result without a scale: the product of the stored integers."""
    x, weights, _ = _operands(ctx, list(ctx.operands))
    product = WEIGHTED[ctx.node.op].product(ctx, x, weights)
    result = integers.exactly(product.apply, DType.INT32, product.x, product.weights)
    # It comes from a TensorFlow operator that knows no zero points, so nothing says whether they count.
    return result.undetermined_where(any(t and t.quant and t.quant.zero_point.any() for t in ctx.node.inputs))


def bounded(ctx: Context, product: Product, bias: Interval | None = None) -> Interval:
    """The sums in floating point, in any order."""
    return sums.bilinear(product.apply, product.x, product.weights, bias, product.terms, ctx.precision)


def _fixed_point(ctx: Context, product: Product, bias: Interval | None) -> Interval:
    x_tensor, _, bias_tensor = tensors(ctx.node)
    scale = accumulator_scale(ctx.node)
    if bias is not None and scale is not None:
        # Kernels add the stored bias to the accumulator, whatever scale the file gives it.
        stored = ctx.operands[positions(ctx.node)[2]]
        assert stored is not None
        bias = stored.map(lambda array: array.ravel() * scale)
    elif bias is not None and not bias.is_float:
        raise NotEvaluable("its bias has no scale")
    result = bounded(ctx, product, bias)
    if x_tensor.dtype.bits > 8 and ctx.node.op not in bit_exact.BIT_EXACT_OPS:
        result = result.widened(np.abs(result.value) * _SHORT_MULTIPLIER)
    if scale is None:
        return result
    wide = DType.INT64 in (bias_tensor and bias_tensor.dtype, ctx.node.options.get("quantized_bias_type"))
    wide = wide or (x_tensor.dtype.bits > 8 and tensors(ctx.node)[1].dtype.bits > 8)
    return result.undetermined_where(result.magnitude() > scale * (2.0**47 if wide else 2.0**31) + 1e-300)
