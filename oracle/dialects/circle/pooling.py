"""Pools over two axes. Padding takes no part in a window's result."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Node, Shape
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import ACTIVATION, PADDING
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.rules import REALS, dims, same
from circlecheck.oracle.semantics import windows
from circlecheck.oracle.semantics.activations import activate
from circlecheck.oracle.semantics.windows import Window


def kernel_of(node: Node) -> tuple[int, int]:
    return node.options["filter_height"], node.options["filter_width"]


def _shape(node: Node) -> Shape:
    x = dims(node, 0, 4)
    return x[0], *windows.output_sizes(node.options, x[1:3], kernel_of(node)), x[3]


def _pool(name: str) -> Op:
    sizes = dict.fromkeys(("stride_w", "stride_h", "filter_width", "filter_height"), 1)
    options = {"padding": PADDING, **sizes, "activation": ACTIVATION}
    return define(
        name, "value", dtype=same(0, allow=REALS), shape=_shape, table="Pool2DOptions", options=options
    )


def _window(ctx: Context, x: Interval) -> Window:
    if x.is_float != ctx.dtype.is_float or not (x.is_float or ctx.node.op == "MAX_POOL_2D"):
        raise NotEvaluable("quantization parameters are missing from some of its tensors")
    return Window(windows.axes(ctx.node.options, x.shape[1:3], kernel_of(ctx.node)))


def _mean(ctx: Context, window: Window, x: Interval) -> Interval:
    total = sums.total(lambda array: window.slide(array, lambda p: p.sum(2)), x, window.taps, ctx.precision)
    count = window.coverage()
    # The sum's spare roundings cover a reciprocal; this one lets the quotient be flushed.
    return arithmetic.rounded(total.map(lambda array: array / count), ctx.precision)


@_pool("AVERAGE_POOL_2D")
def average_pool(ctx: Context, x: Interval) -> Interval:
    return activate(_mean(ctx, _window(ctx, x), x), ctx["activation"], ctx.precision)


@_pool("L2_POOL_2D")
def l2_pool(ctx: Context, x: Interval) -> Interval:
    """The root of the mean square, not of the sum of squares."""
    mean = _mean(ctx, _window(ctx, x), arithmetic.square(x, ctx.precision))
    root = budgets.elementary("SQRT", np.sqrt, arithmetic.within(mean, 0.0, np.inf), ctx.precision)
    return activate(root, ctx["activation"], ctx.precision)


@_pool("MAX_POOL_2D")
def max_pool(ctx: Context, x: Interval) -> Interval:
    window = _window(ctx, x)
    lowest = -np.inf if x.is_float else ctx.dtype.min

    def largest(array: Array, fill: object = lowest) -> Array:
        return window.slide(array, lambda patches: patches.max(2), fill)

    result = x.map(largest)
    result.depth = 0
    if not x.finite:
        result = result.undetermined_where(largest(x.maybe_nan(), False))
    return activate(result, ctx["activation"], ctx.precision)
