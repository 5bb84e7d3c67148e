"""The activation functions that recurrent and fused operators choose by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.numerics.arithmetic import constant
from circlecheck.oracle.semantics import activations, elementary

Function = Callable[[Interval], Interval]


def _affine(x: Interval, precision: Precision, alpha: float, beta: float) -> Interval:
    # The factor may be folded into the sum before it, which rounds once more.
    scaled = arithmetic.rounded(arithmetic.corners(np.multiply, x, constant(alpha)), precision, 2)
    return arithmetic.add(scaled, constant(beta), precision)


def _scaled_tanh(x: Interval, precision: Precision, alpha: float, beta: float) -> Interval:
    return _affine(activations.tanh(_affine(x, precision, beta, 0.0), precision), precision, alpha, 0.0)


def _hard_sigmoid(x: Interval, precision: Precision, alpha: float, beta: float) -> Interval:
    return arithmetic.clamp(_affine(x, precision, alpha, beta), 0.0, 1.0)


def _thresholded_relu(x: Interval, precision: Precision, alpha: float) -> Interval:
    # The operator of that name drops the threshold itself, and the recurrent operators' text keeps it.
    result = arithmetic.select(x.upper >= alpha, x.lower <= alpha, x.value > alpha, x, constant(0.0))
    return result.undetermined_where(x.maybe_nan())


def _elu(x: Interval, precision: Precision, alpha: float) -> Interval:
    below = _affine(activations.elu(arithmetic.clamp(x, high=0.0), precision), precision, alpha, 0.0)
    result = arithmetic.select(x.upper >= 0, x.lower < 0, x.value >= 0, x, below)
    return result.undetermined_where(x.maybe_nan())


def _softsign(x: Interval, precision: Precision) -> Interval:
    exact = arithmetic.monotone(lambda array: array / (1 + np.abs(array)), x)
    result = arithmetic.rounded(exact, precision, 1 + arithmetic.DIVISION_ROUNDINGS)
    return result.undetermined_where(~(x.magnitude() * precision.tiny < 1))


def _softplus(x: Interval, precision: Precision) -> Interval:
    """As written, which is the least accurate way, but with no licence to overflow."""
    exact = arithmetic.monotone(lambda array: np.logaddexp(0, array), x)
    small = Interval(np.minimum(x.value, 8.0))
    plain = elementary.log(
        arithmetic.add(elementary.exp(small, precision), constant(1.0), precision), precision
    )
    return arithmetic.rounded(exact, precision, 12, plain.radius())


#: Each function, by its name in lower case, with the defaults of its parameters; ``None`` where there is none.
_FUNCTIONS: dict[str, tuple[Callable[..., Interval], tuple[float | None, ...]]] = {
    "relu": (lambda x, precision: activations.activate(x, "RELU", precision), ()),
    "tanh": (activations.tanh, ()),
    "sigmoid": (activations.logistic, ()),
    "affine": (_affine, (1.0, 0.0)),
    "leakyrelu": (lambda x, precision, alpha: activations.leaky_relu(x, constant(alpha), precision), (0.01,)),
    "thresholdedrelu": (_thresholded_relu, (1.0,)),
    "scaledtanh": (_scaled_tanh, (None, None)),
    "hardsigmoid": (_hard_sigmoid, (0.2, 0.5)),
    "elu": (_elu, (1.0,)),
    "softsign": (_softsign, ()),
    "softplus": (_softplus, ()),
    "clip": (lambda x, precision, low, high: arithmetic.clamp(x, low, high), (None, None)),
    "hardswish": (activations.hard_swish, ()),
}


def parameter_count(name: str) -> int:
    if name.lower() not in _FUNCTIONS:
        raise NotEvaluable(f"no reference for the activation {name!r}")
    return len(_FUNCTIONS[name.lower()][1])


def named(name: str, given: Sequence[float | None], precision: Precision) -> Function:
    """A function with its parameters. One that is ``None``, or missing from the end, takes its default."""
    count = parameter_count(name)
    function, defaults = _FUNCTIONS[name.lower()]
    padded = [*given, None, None][:count]
    values = [default if value is None else value for value, default in zip(padded, defaults, strict=True)]
    if None in values:
        raise NotEvaluable(f"the activation {name} has no default for its parameters")
    parameters = np.array(values, np.float32).tolist()
    return lambda x: function(x, precision, *parameters)
