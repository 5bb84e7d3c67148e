"""The activations that operators fuse."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets

CLAMPS = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def activate(x: Interval, activation: str, precision: Precision) -> Interval:
    if activation == "NONE":
        return x
    if activation in CLAMPS:
        clamped = arithmetic.clamp(x, *CLAMPS[activation])
        clamped.depth = 0
        return clamped
    if activation == "TANH" and x.is_float:
        return budgets.elementary("TANH", np.tanh, x, precision)
    raise NotEvaluable(f"the fused activation {activation} has no agreed definition here")
