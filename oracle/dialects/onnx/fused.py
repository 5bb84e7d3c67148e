"""ONNX Runtime's float products with a transposition, a factor or an activation folded in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from circlecheck.oracle.dialects.onnx import activation_names
from circlecheck.oracle.dialects.onnx import products as geometry
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Dims, Node, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import products

_T = TypeVar("_T")


def _activated(ctx: Context, x: Interval, parameters: Sequence[float | None]) -> Interval:
    name = ctx["activation"]
    if not name:
        return x
    needed = [*parameters, None, None][: activation_names.parameter_count(name)]
    if not x.is_float or None in needed:
        raise NotEvaluable("an activation of integers, or without its parameters, has no agreed result")
    return activation_names.named(ctx, name, parameters)(x)


def _conv_shape(node: Node) -> Dims:
    result, addend = geometry.conv_shape(node), optional(node, 3)
    return shapes.merge(result, addend.shape if addend else None) or result


@onnx_op("com.microsoft.FusedConv", shape=_conv_shape, options={"auto_pad": geometry.AUTO_PAD})
def fused_conv(ctx: Context, x: Interval, w: Interval, b: Interval | None, z: Interval | None) -> Interval:
    sums = geometry.conv(ctx, x, w, b)
    total = sums if z is None else arithmetic.add(sums, z, ctx.precision)
    return _activated(ctx, total, ctx["activation_params"] or ())


@onnx_op("com.microsoft.FusedGemm", shape=geometry.gemm_shape)
def fused_gemm(ctx: Context, a: Interval, b: Interval, c: Interval | None) -> Interval:
    sums = geometry.gemm(ctx, a, b, c, alpha=ctx["alpha"], beta=ctx["beta"])
    return _activated(ctx, sums, (ctx["activation_alpha"], ctx["activation_beta"]))


def _reordered(node: Node, name: str, axes: Sequence[_T]) -> tuple[_T, ...]:
    """An operand's axes in the order that the product sees. ``transBatch`` moves the first to the last but one."""
    if node.options[f"transBatch{name}"]:
        require(len(dims(node, 0)) == len(dims(node, 1)) > 2, "transBatch needs one rank, of 3 or more")
        axes = *axes[1:-1], axes[0], axes[-1]
    if node.options[f"trans{name}"] and len(axes) > 1:
        axes = *axes[:-2], axes[-1], axes[-2]
    return tuple(axes)


def _matmul_shape(node: Node) -> Dims:
    return geometry.product_shape(_reordered(node, "A", dims(node, 0)), _reordered(node, "B", dims(node, 1)))


@onnx_op("com.microsoft.FusedMatMul", shape=_matmul_shape)
def fused_matmul(ctx: Context, a: Interval, b: Interval, *, alpha: float) -> Interval:
    def arranged(x: Interval, name: str) -> Interval:
        return x.map(lambda array: array.transpose(_reordered(ctx.node, name, range(array.ndim))))

    return geometry.scaled_sums(ctx, products.matmul(arranged(a, "A"), arranged(b, "B")), alpha, None, 0.0)


declare("com.microsoft.FusedConv", **geometry.CONVOLUTION_TRAITS)
declare(
    "com.microsoft.FusedGemm com.microsoft.FusedMatMul",
    flag_options=("transA", "transB", "transBatchA", "transBatchB"),
)
