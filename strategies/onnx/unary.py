"""Mathematical functions of one operand, and casts."""

from __future__ import annotations

import math

from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.generators import unary as circle
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.operands import PLAIN_KINDS, attributes, typed_generator
from circlecheck.strategies.values import ANY, NONZERO, Domain

_DOMAINS = {
    "onnx.Reciprocal": NONZERO,
    "onnx.Tan": Domain(-100, 100),
    "onnx.Asin": Domain(-1, 1),
    "onnx.Acos": Domain(-1, 1),
    "onnx.Atanh": Domain(-1, 1),
    "onnx.Acosh": Domain(1),
    "onnx.Log1p": Domain(-1),
    "onnx.Sinh": Domain(-80, 80),
    "onnx.Cosh": Domain(-80, 80),
    "onnx.Expm1": Domain(high=80),
}


@typed_generator("Neg", "Abs", weight=0.4)
@typed_generator("Sign", "Reciprocal", weight=0.25)
@typed_generator("Erf", weight=0.5, among=kinds.FLOATS)
@typed_generator("Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", weight=0.1)
@typed_generator("Expm1", "Log1p", weight=0.1)
def function(d: Draft, op: str, kind: Kind) -> None:
    domain = ANY if d.source.chance(0.05) else _DOMAINS.get(op, ANY)
    d.emit(op, d.operand(kind, domain=domain))


typed_generator("Sqrt", "Log", weight=0.5)(circle.rooted)
typed_generator("Exp", weight=0.5)(circle.exp)
typed_generator("Sin", "Cos", weight=0.25)(circle.wave)
typed_generator("Ceil", "Floor", "Round", weight=0.25)(circle.to_whole)


@typed_generator("IsNaN", "IsInf", weight=0.2)
def classification(d: Draft, op: str, kind: Kind) -> None:
    if d.source.chance(0.3):
        x = d.operand(kind)
    else:
        specials = (0.0, 1.0, math.inf, -math.inf, math.nan, kind.dtype.max, kind.dtype.min)
        x = d.input(d.source.rng().choice(specials, d.shape()), kind.dtype)
    d.emit(op, x, **attributes(d, op, detect_negative=(0,), detect_positive=(0,)))


@typed_generator("Cast", weight=1.5)
@typed_generator("CastLike", weight=0.3)
def cast(d: Draft, op: str, kind: Kind) -> None:
    target = DType.UINT64 if d.source.chance(0.02) else circle.cast_target(d)
    # Integers wrap, so only floats must fit.
    domain = circle.held_by(target) if kind.dtype.is_float or d.source.chance(0.5) else ANY
    if domain is not ANY and kind.dtype.is_float:
        domain = Domain(max(domain.low, kind.dtype.min), min(domain.high, kind.dtype.max), strict=True)
    x = d.operand(kind, domain=domain)
    if op == "onnx.Cast":
        d.emit(op, x, to=CODES[target])
    else:
        d.emit(op, x, d.operand(Kind(target), ranks=(0, 2), constant=0.5))


@typed_generator("BitCast", weight=0.15, among=[kind for kind in PLAIN_KINDS if kind != kinds.BOOL])
def bit_cast(d: Draft, op: str, kind: Kind) -> None:
    targets = [
        each.dtype for each in PLAIN_KINDS if each != kinds.BOOL and each.dtype.bits == kind.dtype.bits
    ]
    d.emit(op, d.operand(kind), to=CODES[d.source.choice(targets)])
