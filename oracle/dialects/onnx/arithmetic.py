"""Elementwise arithmetic on two or more operands."""

from __future__ import annotations

import functools

import numpy as np

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx.pointwise import elementwise
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node
from circlecheck.oracle.numerics import Interval, casts, integers, sums
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import values
from circlecheck.oracle.ops.traits import POSITIVE, PROBES, Probes, Range, declare
from circlecheck.oracle.semantics import arithmetic


@elementwise("Add", since=7, quantized="real", slack=groups.sum_slack)
def add(ctx: Context, a: Interval, b: Interval) -> Interval:
    return arithmetic.add(a, b, ctx.dtype, ctx.precision)


@elementwise("Sub", since=7, quantized="real", slack=groups.sum_slack)
def subtract(ctx: Context, a: Interval, b: Interval) -> Interval:
    return arithmetic.subtract(a, b, ctx.dtype, ctx.precision)


@elementwise("Mul", since=7, quantized="real", slack=groups.product_slack)
def multiply(ctx: Context, a: Interval, b: Interval) -> Interval:
    return arithmetic.multiply(a, b, ctx.dtype, ctx.precision)


@elementwise("Div", since=7)
def divide(ctx: Context, a: Interval, b: Interval) -> Interval:
    return arithmetic.divide(a, b, ctx.dtype, ctx.precision, ctx.undefined)


@elementwise("Mod")
def modulo_of_integers(ctx: Context, a: Interval, b: Interval, *, fmod: int) -> Interval:
    if a.is_float and not fmod:
        ctx.undefined("floats need fmod=1 before opset 28")
        raise NotEvaluable("floats need fmod=1 before opset 28")
    return modulo(ctx, a, b, fmod=fmod)


@elementwise("Mod", since=28)
def modulo(ctx: Context, a: Interval, b: Interval, *, fmod: int) -> Interval:
    if fmod:
        return arithmetic.remainder(a, b, ctx.dtype, ctx.precision, ctx.undefined)
    result = arithmetic.floor_mod(a, b, ctx.dtype, ctx.precision, ctx.undefined)
    if not (a.is_float and a.exact and b.exact):
        return result
    # The specification lists the results for zeros, infinities and NaN, and they are Python's.
    is_special = ~(np.isfinite(a.value) & np.isfinite(b.value)) | (b.value == 0)
    return result.map(lambda array: np.where(is_special, result.value, array))


@elementwise("Pow", since=7)
def power(ctx: Context, x: Interval, y: Interval) -> Interval:
    """The exponent has a type of its own. An integer to a fractional power is truncated."""
    if x.is_float:
        return arithmetic.power(x, y if y.is_float else _as_float(y), ctx.dtype, ctx.precision, ctx.undefined)
    if not y.is_float:
        return arithmetic.power(x, y, ctx.dtype, ctx.precision, ctx.undefined)
    is_whole = (y.value % 1 == 0) & (y.value >= 0) & (y.value < 2**31) & ~integers.inexact(y)
    exponent = Interval(np.where(is_whole, y.value, 0).astype(np.int64))
    exact = arithmetic.power(x, exponent, ctx.dtype, ctx.precision, ctx.undefined)
    real = arithmetic.power(_as_float(x), y, DType.FLOAT32, FLOAT32, ctx.undefined)
    truncated = casts.cast(real, DType.FLOAT32, ctx.dtype, FLOAT32)
    return Interval.combine(lambda a, b: np.where(is_whole, a, b), exact, truncated)


def _as_float(x: Interval) -> Interval:
    return x.map(lambda array: array.astype(np.float64))


@elementwise("Max", since=6, quantized="real")
def maximum(ctx: Context, *operands: Interval) -> Interval:
    return functools.reduce(arithmetic.maximum, operands)


@elementwise("Min", since=6, quantized="real")
def minimum(ctx: Context, *operands: Interval) -> Interval:
    return functools.reduce(arithmetic.minimum, operands)


@elementwise("Sum", since=6)
def total(ctx: Context, *operands: Interval) -> Interval:
    if len(operands) <= 2:
        return functools.reduce(functools.partial(add, ctx), operands)
    # An addend may be folded into the bias of a dot product.
    terms = len(operands) + max(x.depth for x in operands)
    return sums.total(lambda array: array.sum(0), _stacked(operands), terms, ctx.precision)


@elementwise("Mean", since=6)
def mean(ctx: Context, *operands: Interval) -> Interval:
    return sums.mean(lambda array: array.sum(0), _stacked(operands), len(operands), ctx.precision)


def _stacked(operands: tuple[Interval, ...]) -> Interval:
    return Interval.combine(lambda *arrays: np.stack(np.broadcast_arrays(*arrays)), *operands)


def _power_domain(node: Node) -> dict[int, Range]:
    if node.outputs[0].dtype.is_integer:
        return {1: Range(0, 3)}
    exponents = values(node, 1)
    is_polynomial = exponents and all(each >= 0 and float(each).is_integer() for each in exponents)
    return {} if is_polynomial else {0: POSITIVE}


PROBES["onnx"] = Probes(
    unary=("onnx.Neg", "onnx.Abs", "onnx.LeakyRelu", "onnx.Tanh"),
    binary=("onnx.Add", "onnx.Max", "onnx.Mul", "onnx.Min"),
)
declare("onnx.Add", arithmetic="add")
declare("onnx.Sub", arithmetic="subtract")
declare("onnx.Mul", arithmetic="multiply")
declare("onnx.Div", arithmetic="divide")
declare("onnx.Add onnx.Sub onnx.Mul onnx.Div", mainstream=True, helper_group="onnx.Add")
declare("onnx.Max onnx.Min", mainstream=True, kernel_group="onnx.Max", helper_group="onnx.Max")
declare("onnx.Max onnx.Min onnx.Mean", keeps_range=True)
declare("onnx.Div onnx.Mod", domain=lambda node: {1: POSITIVE})
declare("onnx.Mod", jumps=True, flag_options=("fmod",))
declare("onnx.Pow", mainstream=True, domain=_power_domain)
