"""x * t ** -beta on vectors, for a base t that the plan has found safe."""

import math

from .emit import F32, I32, Operand, Value
from .run import Frame
from .vectors import estimate_inverse_fourth_root

# 2**g = 1 + g * (c0 + c1 g + ... + c5 g^5) for |g| <= 0.5.
_EXP2 = (0.693147182, 0.240226477, 0.0555035993, 0.00961850677, 0.00133908133, 0.000153260451)
_SQRT_HALF_BITS = 0x3F3504F3
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in a float's low bits


def begin(frame: Frame, t: Value) -> list[Value]:
    """The first half of the work, whose results `complete` takes."""
    if frame.variant.beta == 0.75:
        return [estimate_inverse_fourth_root(t, frame.variant.isa)]
    return _logarithm(frame, t) if frame.variant.beta is None else []


def complete(frame: Frame, x: Value, t: Value, begun: list[Value]) -> Value:
    beta = frame.variant.beta
    if beta == 0.75:
        return x * _three_quarters(frame, t, *begun)
    if beta is None:
        return x * _exponential(*begun)
    return x / (t if beta == 1 else frame.code.math("sqrt", t))


def _three_quarters(frame: Frame, t: Value, u: Value) -> Value:
    """With u near t ** -0.25 and e = 1 - t u^4, the power is u^3 (1 - e) ** -0.75: a short series."""
    code = frame.code
    cube = u * u * u
    e = code.fma(-(t * u), cube, 1)  # made from the rounded cube, it cancels most of that rounding
    return code.fma(cube, _polynomial(e, frame.plan.correction, 3 / 4, 21 / 32), cube)


def _logarithm(frame: Frame, t: Value) -> list[Value]:
    """-beta * log2 t as a large part, which is exact, and a small one. It splits t into 2^E m, m near 1."""
    code, plan = frame.code, frame.plan
    bits = t.convert("bitcast", I32)
    exponent = code.op("ashr", *code.unify(bits - _SQRT_HALF_BITS, 23))
    m = (bits - (exponent << 23)).convert("bitcast", F32)
    z = (m - 1) / (m + 1)
    exponent = exponent.convert("sitofp", F32)
    small = code.fma(exponent, -plan.beta_low, plan.correction * (1 / math.log(2)))
    small = code.fma(z, _polynomial(z * z, plan.log0, plan.log1, plan.log2, plan.log3), small)
    return [exponent * -plan.beta_high, small]


def _exponential(large: Value, small: Value) -> Value:
    """2 ** (large + small), as 2^n 2^g. `large` loses the integer n exactly, so only g is rounded."""
    rounded = (large + small) + _ROUNDER
    g = (large - (rounded - _ROUNDER)) + small
    bits = _polynomial(g, 1, *_EXP2).convert("bitcast", I32)
    return (bits + (rounded.convert("bitcast", I32) << 23)).convert("bitcast", F32)


def _polynomial(x: Value, *coefficients: Operand) -> Value:
    """Horner's rule, given the constant term first."""
    total = x.code.fma(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = x.code.fma(x, total, coefficient)
    return total
