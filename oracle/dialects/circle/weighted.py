"""What Circle's convolutions and matrix products share: their operands' places and types, and one reference."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, Dim, DType, Node, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import OPS, Op, is_quantized
from circlecheck.oracle.ops.rules import REALS, agreed, operand, optional
from circlecheck.oracle.semantics import products, quantization
from circlecheck.oracle.semantics.activations import activate
from circlecheck.oracle.semantics.products import Product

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


def accumulates_wide(node: Node) -> bool:
    """Whether the accumulator has over 32 bits: as the bias or the options say, or else for 16-bit inputs."""
    x, _, bias = tensors(node)
    declared = bias.dtype if bias else node.options.get("quantized_bias_type")
    return declared is DType.INT64 or (x.dtype.bits > 8 and declared is not DType.INT32)


def product_of(ctx: Context, operands: Sequence[Interval | None]) -> tuple[Product, Interval | None]:
    """The node's sums of products over these operands, and its bias as a vector."""
    x, weights, bias = (operands[index] if index < len(operands) else None for index in positions(ctx.node))
    assert x is not None and weights is not None
    if bias is not None and bias.value.ndim != 1:
        bias = bias.map(np.ravel)
    return WEIGHTED[ctx.node.op].product(ctx, x, weights), bias


def accumulators(ctx: Context) -> Interval:
    """``sum((x - its zero point) * (w - its zero point)) + bias`` in int64, shaped like the output."""
    return products.accumulators(*centred_product(ctx, np.float64))


def centred_product(ctx: Context, dtype: type[np.floating]) -> tuple[Product, Interval | None]:
    """``product_of`` the stored integers less their zero points, and the stored bias."""
    operands = list(ctx.operands)
    for index in positions(ctx.node)[:2]:
        stored = operands[index]
        assert stored is not None
        operands[index] = quantization.centred(stored, operand(ctx.node, index).quant, dtype)
    return product_of(ctx, operands)


def _reference(ctx: Context, *operands: Interval | None) -> Interval:
    x, weights, _ = tensors(ctx.node)
    output = ctx.node.outputs[0]
    if x.dtype.bits == 8 and output.dtype is DType.INT32 and output.quant is None:
        return _plain_sums(ctx)
    product, bias = product_of(ctx, operands)
    if not product.x.is_float == product.weights.is_float == ctx.dtype.is_float:
        raise NotEvaluable("quantization parameters are missing from some of its tensors")
    if not product.x.is_float:
        result = products.exact(product, bias, ctx.dtype)
    elif is_quantized(x):
        result = _fixed_point(ctx, product, bias)
    elif is_quantized(weights):
        result = products.bounded_dynamic_range(product, bias, ctx.precision)
    else:
        result = products.bounded(product, bias, ctx.precision)
    return activate(result, ctx.node.options.get("activation", "NONE"), ctx.precision)


def _plain_sums(ctx: Context) -> Interval:
    """An int32 result without a scale: the product of the stored integers."""
    result = products.exact(product_of(ctx, ctx.operands)[0], None, DType.INT32)
    # It comes from a TensorFlow operator that knows no zero points, so nothing says whether they count.
    return result.undetermined_where(any(t and t.quant and t.quant.zero_point.any() for t in ctx.node.inputs))


def _fixed_point(ctx: Context, product: Product, bias: Interval | None) -> Interval:
    x_tensor, weights, _ = tensors(ctx.node)
    scale = accumulator_scale(ctx.node)
    if bias is not None and scale is not None:
        # Kernels add the stored bias to the accumulator, whatever scale the file gives it.
        stored = ctx.operands[positions(ctx.node)[2]]
        assert stored is not None
        bias = stored.map(lambda array: array.ravel() * scale)
    elif bias is not None and not bias.is_float:
        raise NotEvaluable("its bias has no scale")
    result = products.bounded(product, bias, ctx.precision)
    if x_tensor.dtype.bits > 8 and ctx.op.bit_exact is None:
        result = result.widened(np.abs(result.value) * quantization.SHORT_MULTIPLIER)
    if scale is None:
        return result
    wide = accumulates_wide(ctx.node) or x_tensor.dtype.bits == weights.dtype.bits == 16
    limit = scale * (2.0**47 if wide else 2.0**31) + 1e-300
    if result.upper.max(initial=0) <= limit.min() and result.lower.min(initial=0) >= -limit.min():
        return result
    return result.undetermined_where(result.magnitude() > limit)
