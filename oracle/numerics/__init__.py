"""Intervals, error budgets and fixed-point arithmetic."""

from circlecheck.oracle.numerics.interval import Interval
from circlecheck.oracle.numerics.precision import Precision

__all__ = ["Interval", "Precision"]
