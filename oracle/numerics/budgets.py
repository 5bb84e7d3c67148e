"""The accuracy that elementary functions must have, with the reason for each figure."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import arithmetic
from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import FLOAT32, Precision


@dataclass(frozen=True, slots=True)
class Budget:
    """An error of ``ulps`` units in the last place plus an absolute term, clipped to the range.

    Absolute terms are in units of one float32 rounding at 1 (6e-8), and scale with the type.
    """

    reason: str
    ulps: float
    absolute: float = 0.0
    #: Further ULPs, and a further absolute term, for each unit of the argument's magnitude.
    ulps_per_argument: float = 0.0
    absolute_per_argument: float = 0.0
    #: The absolute error of another method, which is allowed where it is the greater.
    at_least: float = 0.0
    low: float = -math.inf
    high: float = math.inf


BUDGETS = {
    "EXP": Budget(
        "WGSL's 3 + 2|x| ULP, from rounding x*log2(e), and 3 more for a rational approximation",
        ulps=6,
        ulps_per_argument=2,
        low=0.0,
    ),
    "LOG": Budget("WGSL's 3 ULP, one more for the factor ln 2, and its absolute 2^-21 near 1", 4, absolute=8),
    "SQRT": Budget("x * rsqrt(x) with one Newton step reaches 2.2 ULP", 4, low=0.0),
    "RSQRT": Budget("a square root and a division, or one Newton step", 4),
    "CBRT": Budget("C libraries promise 1 to 4 ULP", 4),
    "SIN": Budget(
        "rational kernels reach 3e-7; reducing the argument costs up to two of its roundings, and less beyond 4096",
        ulps=4,
        absolute=8,
        absolute_per_argument=2,
        low=-1.0,
        high=1.0,
    ),
    "TANH": Budget(
        "rational kernels reach 5.2 ULP; 2 / (1 + exp(-2x)) - 1 keeps twice the roundings of its sum and division",
        ulps=12,
        at_least=12,
        low=-1.0,
        high=1.0,
    ),
    "LOGISTIC": Budget(
        "5.5 ULP through exp, or 1.3e-7 as 0.5 + 0.5 tanh(x/2)", 8, absolute=6, low=0.0, high=1.0
    ),
    "ELU": Budget("exp(x) - 1 cancels near 0, leaving the error of exp at 1", 6, absolute=6, low=-1.0),
    "GELU": Budget(
        "x/2 times 1 + erf or 1 + tanh, whose absolute error reaches 8e-7 through a sigmoid",
        8,
        absolute_per_argument=8,
    ),
    "HARD_SWISH": Budget("x/6 + 1/2 cancels near -3, leaving roundings at 1/2", 3, absolute_per_argument=2),
    "POW": Budget(
        "exp(y log x): the budgets of both, with y log x as the argument", ulps=6, ulps_per_argument=6
    ),
    "ATAN2": Budget("OpenCL's 6 ULP", 6, low=-math.pi, high=math.pi),
    "ARC": Budget("OpenCL's 5 ULP for the inverse sine and tangent", 5),
    "ACOS": Budget("OpenCL's 4 ULP, and the error of asin near 1 in pi/2 - asin(x)", 4, absolute=8, low=0.0),
    "SINH": Budget("the budget of exp, whose error at 1 remains near 0", 6, absolute=6, ulps_per_argument=2),
    "COSH": Budget("the budget of exp, and a sum", 7, ulps_per_argument=2),
    "AREA": Budget(
        "the inverse hyperbolic functions are logarithms: that budget, and a root", 6, absolute=12
    ),
    "ERF": Budget("Abramowitz and Stegun's 7.1.26 is off by 1.5e-7, and cancels near 0", 4, absolute=10),
    "EXPM1": Budget("the budget of exp, relative even near 0", 6, ulps_per_argument=2, low=-1.0),
    "LOG1P": Budget("the budget of log, relative even near 0", 4),
    "SOFTPLUS": Budget("log(1 + exp(x)): the budgets of both near 1", 6, absolute=12, low=0.0),
}
BUDGETS["COS"] = BUDGETS["SIN"]


def spend(name: str, exact: Interval, argument: Interval, precision: Precision) -> Interval:
    """Widen a function's exact image by its budget."""
    budget = BUDGETS[name]
    ulps: Any = budget.ulps
    absolute: Any = budget.absolute
    if budget.ulps_per_argument or budget.absolute_per_argument:
        size = argument.magnitude()
        if not argument.finite:
            size = np.nan_to_num(size, posinf=0.0)
        # Beyond 800 every exponential has left even float64's range.
        ulps = ulps + budget.ulps_per_argument * np.minimum(size, 800.0)
        absolute = absolute + budget.absolute_per_argument * size
    if budget.at_least:
        absolute = absolute + np.fmax(budget.at_least - 2 * ulps * np.abs(exact.value), 0.0)
    if precision.unit > FLOAT32.unit:
        # Narrow types need far fewer terms, so an approximation costs them fewer ULPs.
        ulps, absolute = ulps / 2, absolute / 2
    # A result a little above the smallest normal is often flushed with those below it.
    result = arithmetic.rounded(exact, precision, 2 * ulps, absolute * precision.unit + 3 * precision.tiny)
    if budget.low == -math.inf and budget.high == math.inf:
        return result
    slack = 4 * precision.unit
    # A bound of zero keeps the sign, unless the budget is absolute.
    low = budget.low - slack * (abs(budget.low) or bool(budget.absolute))
    return arithmetic.within(result, low, budget.high * (1 + slack))


def elementary(
    name: str, function: Callable[[Array], Array], x: Interval, precision: Precision, *turns: float
) -> Interval:
    """A function that is monotone between its turning points, within its budget."""
    return spend(name, arithmetic.with_turns(function, x, *turns), x, precision)
