"""The activation functions that recurrent and fused operators choose by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from circlecheck.oracle.dialects.onnx import activations
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.numerics.arithmetic import constant
from circlecheck.oracle.ops.context import Context

Function = Callable[[Interval], Interval]


def _affine(ctx: Context, x: Interval, *, alpha: float, beta: float = 0.0) -> Interval:
    scaled = arithmetic.multiply(x, constant(alpha), ctx.precision)
    return arithmetic.add(scaled, constant(beta), ctx.precision)


def _scaled_tanh(ctx: Context, x: Interval, *, alpha: float, beta: float) -> Interval:
    return _affine(ctx, activations.tanh(ctx, _affine(ctx, x, alpha=beta)), alpha=alpha)


def _clip(ctx: Context, x: Interval, *, alpha: float, beta: float) -> Interval:
    low, high = (arithmetic.rounded_once(constant(each), ctx.precision) for each in (alpha, beta))
    return arithmetic.extremum(lambda a, b, c: np.minimum(np.maximum(a, b), c), x, low, high)


#: By name in lower case: the function, and its defaults for alpha and beta, or ``None`` where there is none.
_FUNCTIONS: dict[str, tuple[Callable[..., Interval], tuple[float | None, ...]]] = {
    "relu": (activations.relu, ()),
    "tanh": (activations.tanh, ()),
    "sigmoid": (activations.sigmoid, ()),
    "affine": (_affine, (None, None)),
    "leakyrelu": (activations.leaky_relu, (0.01,)),
    "thresholdedrelu": (activations.thresholded_relu, (1.0,)),
    "scaledtanh": (_scaled_tanh, (None, None)),
    "hardsigmoid": (activations.hard_sigmoid, (0.2, 0.5)),
    "elu": (activations.elu, (1.0,)),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "clip": (_clip, (None, None)),
    "hardswish": (activations.hard_swish, ()),
}


def parameter_count(name: str) -> int:
    if name.lower() not in _FUNCTIONS:
        raise NotEvaluable(f"no reference for the activation {name!r}")
    return len(_FUNCTIONS[name.lower()][1])


def named(ctx: Context, name: str, given: Sequence[float | None]) -> Function:
    """A function with its parameters. One that is ``None``, or missing from the end, takes its default."""
    padded = [*given, None, None][: parameter_count(name)]
    function, defaults = _FUNCTIONS[name.lower()]
    values = [default if value is None else value for value, default in zip(padded, defaults, strict=True)]
    if None in values:
        raise NotEvaluable(f"the activation {name} has no default for its parameters")
    parameters = dict(zip(("alpha", "beta"), np.array(values, np.float32).tolist(), strict=False))
    return lambda x: function(ctx, x, **parameters)
