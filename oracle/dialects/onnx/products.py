"""Conv, MatMul and Gemm, with the geometry that their quantized and fused forms share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Dim, Dims, Node, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, integers
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.products import Product
from circlecheck.oracle.semantics.windows import Axis

AUTO_PAD = Choice("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def window(sizes: Sequence[int], kernel: Sequence[int], options: Mapping[str, Any]) -> list[Axis]:
    """The window that ``auto_pad``, ``pads``, ``strides`` and ``dilations`` describe."""
    rank, auto_pad = len(sizes), options["auto_pad"]
    strides = options["strides"] or (1,) * rank
    dilations = options["dilations"] or (1,) * rank
    pads = options["pads"] or (0,) * 2 * rank
    require(len(strides) == len(dilations) == rank, f"needs {rank} strides and dilations")
    require(min(*kernel, *strides, *dilations) > 0, "the kernel, strides and dilations must be positive")
    require(len(pads) == 2 * rank and min(pads) >= 0, f"needs {2 * rank} pads, none of them negative")
    require(auto_pad == "NOTSET" or not any(pads), f"cannot have both pads and auto_pad {auto_pad}")
    along = list(map(Axis, sizes, kernel, strides, dilations, pads[:rank], pads[rank:]))
    if not auto_pad.startswith("SAME"):
        return along
    odd_before = auto_pad == "SAME_LOWER"
    return [axis.padded_to(-(-axis.size // axis.stride), odd_before=odd_before) for axis in along]


def conv_shape(node: Node, weights: int = 1, bias: int | None = 2) -> Dims:
    """The shape of a convolution whose filters and bias are the operands at these positions."""
    filters = dims(node, weights)
    require(len(filters) >= 3, f"W must have rank 3 or more, but has shape {shapes.format_shape(filters)}")
    (batch, *sizes), (outputs, width, *kernel) = dims(node, 0, len(filters)), filters
    is_last = node.options.get("channels_last")
    channels = sizes.pop(-1 if is_last else 0)
    group = node.options["group"]
    require(group > 0 and (outputs or 0) % group == 0, f"group {group} does not divide {outputs} filters")
    require(width != 0, "W has no channels")
    shapes.merge_dim(channels, width and width * group, "the channels of X and those of W's groups")
    if bias is not None and optional(node, bias):
        outputs = shapes.merge_dim(outputs, dims(node, bias, 1)[0], "the filters and the biases")
    if stated := node.options["kernel_shape"]:
        kernel = list(shapes.merge(tuple(kernel), tuple(stated)) or ())
    options = {"auto_pad": "NOTSET", **node.options}
    along = window([size or 0 for size in sizes], [1 if k is None else k for k in kernel], options)
    counts: list[Dim] = []
    for size, taps, axis in zip(sizes, kernel, along, strict=True):
        is_known = size is not None and taps is not None
        require(not is_known or axis.count > 0, f"a window of {axis.span} does not fit a size of {size}")
        counts.append(axis.count if is_known else None)
    return (batch, *counts, outputs) if is_last else (batch, outputs, *counts)


def channels_last(x: Interval) -> Interval:
    return x.map(lambda array: np.moveaxis(array, 1, -1))


def channels_first(x: Interval) -> Interval:
    return x.map(lambda array: np.moveaxis(array, -1, 1))


def convolution(node: Node, x: Interval, w: Interval) -> Product:
    """The products of a convolution, channels last, from operands that have their channels first."""
    along = window(x.shape[2:], w.shape[2:], node.options)
    return products.convolution(channels_last(x), channels_last(w), along)


def float_sums(ctx: Context, product: Product, bias: Interval | None) -> Interval:
    """The sums of a float operator, or of the middle of a QDQ group."""
    precision = groups.precision(ctx)
    if not groups.is_group(ctx.node) or precision.dtype is not FLOAT32.dtype or precision.algorithms:
        return products.bounded(product, bias, precision)
    # As for Circle's quantized operators, a float32 kernel gets a few roundings of the terms' magnitudes.
    # Terms of one sign may all round alike, so it gets the worst case of what does not cancel too.
    sums = products.bounded(product, bias, ctx.precision)
    return sums.widened(np.abs(sums.value) * precision.sum_error(product.terms))


@onnx_op(
    "Conv", shape=conv_shape, options={"auto_pad": AUTO_PAD}, quantized="real", slack=groups.product_slack
)
def conv(ctx: Context, x: Interval, w: Interval, b: Interval | None) -> Interval:
    return channels_first(float_sums(ctx, convolution(ctx.node, x, w), b))


def product_shape(a: Dims, b: Dims) -> Dims:
    """The shape of NumPy's matrix product."""
    require(a and b, "its operands must not be scalars")
    shapes.merge_dim(a[-1], b[-2] if len(b) > 1 else b[0], "the inner dimensions")
    columns: Dims = b[-1:] if len(b) > 1 else ()
    return *shapes.broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns


def matmul_shape(node: Node, second: int = 1) -> Dims:
    return product_shape(dims(node, 0), dims(node, second))


@onnx_op("MatMul", shape=matmul_shape, quantized="real", slack=groups.product_slack)
def matmul(ctx: Context, a: Interval, b: Interval) -> Interval:
    product = products.matmul(a, b)
    return float_sums(ctx, product, None) if a.is_float else products.exact(product, None, ctx.dtype)


def gemm_shape(node: Node, second: int = 1, addend: int = 2, *, rank: int | None = 2) -> Dims:
    a, b = dims(node, 0, rank), dims(node, second, 2)
    if node.options["transA"] and len(a) > 1:
        a = (*a[:-2], a[-1], a[-2])
    result = product_shape(a, b[::-1] if node.options["transB"] else b)
    if (c := optional(node, addend)) and c.shape is not None:
        require_broadcast_to(c.shape, result, "C")
    return result


def require_broadcast_to(shape: Dims, target: Dims, name: str) -> None:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    fits = len(shape) <= len(target) and all(a in (1, None, b) or b is None for a, b in pairs)
    require(fits, f"{name} of shape {shapes.format_shape(shape)} must fit {shapes.format_shape(target)}")


def transposed(x: Interval, when: int) -> Interval:
    """A matrix, or a stack of them, transposed if a flag says so. A vector stays as it is."""
    return x.transposed() if when and len(x.shape) > 1 else x


def scaled_sums(ctx: Context, product: Product, alpha: float, c: Interval | None, beta: float) -> Interval:
    """``alpha * product + beta * c`` in floats."""
    precision = groups.precision(ctx)
    if c is not None and beta != 1:
        # BLAS does not read an operand that it multiplies by zero; other kernels make NaN of an infinity.
        unclear = beta == 0 and ~np.isfinite(c.magnitude())
        c = arithmetic.multiply(c, arithmetic.constant(beta), precision).undetermined_where(unclear)
    if alpha == 1:
        return float_sums(ctx, product, c)
    sums = float_sums(ctx, product, None)
    scaled = arithmetic.rounded(arithmetic.multiply(sums, arithmetic.constant(alpha), precision), precision)
    return scaled if c is None else arithmetic.add(scaled, c, precision)


@onnx_op("Gemm", since=7, shape=gemm_shape, quantized="real", slack=groups.product_slack)
@onnx_op(
    "Gemm",
    since=29,
    shape=lambda node: gemm_shape(node, rank=None),
    quantized="real",
    slack=groups.product_slack,
)
def gemm(
    ctx: Context, a: Interval, b: Interval, c: Interval | None, *, alpha: float, beta: float
) -> Interval:
    product = products.matmul(transposed(a, ctx["transA"]), transposed(b, ctx["transB"]))
    if a.is_float:
        is_ignored = beta == 0 and (ctx.op.version or 0) >= 29
        return scaled_sums(ctx, product, alpha, None if is_ignored else c, beta)
    if not all(factor.is_integer() and ctx.dtype.min <= factor < 2**31 for factor in (alpha, beta)):
        raise NotEvaluable("integers scaled by a factor that their type cannot hold have no agreed result")
    addend = c or Interval(np.zeros((), a.value.dtype))
    return integers.exactly(
        lambda x, y, z: int(alpha) * (x @ y) + int(beta) * z, ctx.dtype, product.x, product.weights, addend
    )


def restated_kernel(node: Node, weights: int = 1) -> dict[str, Any]:
    shape = operand(node, weights).shape
    if node.options["kernel_shape"] and shape and shapes.is_static(shape):
        return {"kernel_shape": shape[2:]}
    return {}


#: The traits of a convolution whose filters are its second operand.
CONVOLUTION_TRAITS: dict[str, Any] = {
    "batch_axis": 0,
    "redundant_options": ("kernel_shape",),
    "refit_options": restated_kernel,
}

declare("onnx.Conv onnx.MatMul onnx.Gemm", mainstream=True)
declare("onnx.Conv", **CONVOLUTION_TRAITS)
declare("onnx.Gemm", flag_options=("transA", "transB"))
