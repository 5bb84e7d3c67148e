"""Intervals, error budgets and fixed-point arithmetic.

An ``Interval`` holds, for each element, a reference *value* and the bounds of what is acceptable. A *precision* says
what one rounding costs, and a *budget* what an approximated function may be off by. A *slack* is the steps beyond the
nearest by which a quantized result may be off.
"""

from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import Precision

__all__ = ["Interval", "Precision"]
