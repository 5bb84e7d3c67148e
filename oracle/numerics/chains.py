"""Chains of additions and multiplications by constants, which an optimiser may multiply out and refold.

A folded batch norm computes ``(x - m) * s + b`` as ``x * s + (b - m * s)``. In every such form each of the
terms ``x * s``, ``m * s`` and ``b`` passes through at most the chain's roundings, so the error is within that
many roundings of the sum of the terms' magnitudes, however much they cancel. One operation alone has no other
form, and gets nothing more.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import arithmetic
from circlecheck.oracle.numerics.interval import Chain, Interval
from circlecheck.oracle.numerics.precision import Precision


def shifted(result: Interval, x: Interval, y: Interval, precision: Precision) -> Interval:
    """``result``, which is ``x + y`` or ``x - y``, as a link of a chain if one operand is a constant."""
    if x.constant == y.constant:
        return result
    x, addend = (y, x) if x.constant else (x, y)
    chain = x.chain or _start(x, result, precision)
    grain = min(chain.grain, _grain(addend)) if result.exact else 0.0
    longer = Chain(chain.terms + addend.magnitude(), chain.roundings + 1, chain.allowed, grain)
    return _linked(result, longer, x, precision)


def scaled(result: Interval, x: Interval, y: Interval, precision: Precision) -> Interval:
    """``result``, which is ``x * y``, as a link of a chain if one operand is a constant."""
    if x.constant == y.constant:
        return result
    x, factor = (y, x) if x.constant else (x, y)
    chain, size = x.chain or _start(x, result, precision), factor.magnitude()
    grain = chain.grain * _grain(factor) if result.exact else 0.0
    longer = Chain(chain.terms * size, chain.roundings + 1, chain.allowed * size, grain)
    if factor.exact and chain.grain and np.all(chain.terms <= 2 * chain.grain):
        # As in an attention mask, (1 - m) * -1e38: each term is the factor itself or nothing, in every form.
        result.chain = longer
        return result
    return _linked(result, longer, x, precision)


def divided(result: Interval, x: Interval, y: Interval, precision: Precision) -> Interval:
    """``result``, which is ``x / y``, as a link of a chain if the divisor is a constant."""
    if x.constant or not y.constant:
        return result
    chain, size = x.chain or _start(x, result, precision), np.abs(y.value)
    roundings = chain.roundings + arithmetic.DIVISION_ROUNDINGS
    return _linked(result, Chain(chain.terms / size, roundings, chain.allowed / size, 0.0), x, precision)


def _start(x: Interval, result: Interval, precision: Precision) -> Chain:
    terms = x.magnitude()
    if x.depth:
        # The factors may be folded into a dot product's weights. Its radius bounds its products' magnitudes.
        terms = terms + x.radius() / precision.sum_error(x.depth)
    return Chain(terms, 0, 0.0, _grain(x) if result.exact else 0.0)


def _linked(result: Interval, chain: Chain, before: Interval, precision: Precision) -> Interval:
    """Widen a result by as much of its chain's error as the earlier links have not allowed."""
    if before.chain and not _never_rounds(chain, precision):
        error: Any = chain.terms * (chain.roundings * precision.unit)
        # A term may be flushed to zero, which loses no more than the term.
        error = error + np.minimum(chain.terms, chain.roundings * precision.tiny)
        more = np.where(np.isfinite(error), np.fmax(error - chain.allowed, 0.0), 0.0)
        result = arithmetic.overflowing(result.widened(more), precision)
        chain = chain._replace(allowed=error, grain=0.0)
    result.chain = chain
    return result


def _never_rounds(chain: Chain, precision: Precision) -> bool:
    """Whether the type holds every partial result of every form, as it does for small whole numbers."""
    return chain.grain >= precision.tiny and bool(np.all(chain.terms * precision.unit <= chain.grain))


def _grain(x: Interval) -> float:
    """The greatest power of two that divides every element; 0 if they are not known exactly."""
    if not (x.exact and x.finite):
        return 0.0
    fractions, exponents = np.frexp(x.value[x.value != 0])
    digits: Array = np.ldexp(fractions, 53).astype(np.int64)
    return float(np.ldexp(digits & -digits, exponents - 53).min(initial=math.inf))
