"""Mathematical functions of one operand."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from circlecheck.oracle.dialects.onnx.pointwise import elementwise
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets
from circlecheck.oracle.numerics.error_function import erf
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.traits import NON_NEGATIVE, POSITIVE, Range, declare
from circlecheck.oracle.semantics import elementary

Curve = Callable[[Array], Array]
Function = Callable[[Interval, Precision], Interval]


def _budgeted(budget: str, curve: Curve, *turns: float) -> Function:
    return lambda x, precision: budgets.elementary(budget, curve, x, precision, *turns)


def _exact(curve: Curve) -> Function:
    return lambda x, precision: arithmetic.monotone(curve, x)


def _tan(x: Interval, precision: Precision) -> Interval:
    return arithmetic.divide(elementary.sin(x, precision), elementary.cos(x, precision), precision)


def _reciprocal(x: Interval, precision: Precision) -> Interval:
    return arithmetic.divide(arithmetic.constant(1.0), x, precision)


_FUNCTIONS: dict[str, Function] = {
    "Ceil": _exact(np.ceil),
    "Floor": _exact(np.floor),
    "Round": _exact(np.rint),
    "Reciprocal": _reciprocal,
    "Sqrt": elementary.sqrt,
    "Exp": elementary.exp,
    "Expm1": _budgeted("EXPM1", np.expm1),
    "Log": elementary.log,
    "Log1p": _budgeted("LOG1P", np.log1p),
    "Erf": _budgeted("ERF", erf),
    "Sin": elementary.sin,
    "Cos": elementary.cos,
    "Tan": _tan,
    "Asin": _budgeted("ARC", np.arcsin),
    "Acos": _budgeted("ACOS", np.arccos),
    "Atan": _budgeted("ARC", np.arctan),
    "Sinh": _budgeted("SINH", np.sinh),
    "Cosh": _budgeted("COSH", np.cosh, 0.0),
    "Asinh": _budgeted("AREA", np.arcsinh),
    "Acosh": _budgeted("AREA", np.arccosh),
    "Atanh": _budgeted("AREA", np.arctanh),
}


def _define(op_type: str, function: Function) -> None:
    @elementwise(op_type)
    def reference(ctx: Context, x: Interval) -> Interval:
        if not x.is_float:
            # Erf took integers until opset 13, with no word on how they round.
            return Interval.anything(x.shape, ctx.dtype)
        return function(x, ctx.precision)


for _op_type, _function in _FUNCTIONS.items():
    _define(_op_type, _function)


@elementwise("Abs")
def absolute(ctx: Context, x: Interval) -> Interval:
    return elementary.absolute(x, ctx.dtype)


@elementwise("Neg")
def negative(ctx: Context, x: Interval) -> Interval:
    return elementary.negative(x, ctx.dtype)


@elementwise("Sign")
def sign(ctx: Context, x: Interval) -> Interval:
    return elementary.sign(x)


declare("onnx.Sqrt onnx.Erf onnx.Exp onnx.Neg", mainstream=True)
declare("onnx.Ceil onnx.Floor onnx.Round onnx.Sign", jumps=True)
declare("onnx.Sin onnx.Cos", kernel_group="onnx.Sin", helper_group="onnx.Sin")
declare("onnx.Sqrt onnx.Log1p", domain=lambda node: {0: NON_NEGATIVE})
declare("onnx.Log onnx.Reciprocal", domain=lambda node: {0: POSITIVE})
declare("onnx.Asin onnx.Acos", domain=lambda node: {0: Range(-1, 1)})
declare("onnx.Atanh", domain=lambda node: {0: Range(-63 / 64, 63 / 64)})
declare("onnx.Acosh", domain=lambda node: {0: Range(1, math.inf)})
