"""Pools over two axes. Padding takes no part in a window's result."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.dialects.circle import windows
from circlecheck.oracle.dialects.circle.options import ACTIVATION, PADDING
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define
from circlecheck.oracle.ops.rules import REALS, dims, operand, same
from circlecheck.oracle.semantics import pooling
from circlecheck.oracle.semantics.activations import activate
from circlecheck.oracle.semantics.quantization import MARGIN, rescaling_slack
from circlecheck.oracle.semantics.windows import Window


def kernel_of(node: Node) -> tuple[int, int]:
    return node.options["filter_height"], node.options["filter_width"]


def _shape(node: Node) -> Shape:
    x = dims(node, 0, 4)
    return x[0], *windows.output_sizes(node.options, x[1:3], kernel_of(node)), x[3]


def _pool(name: str, **record: Any) -> Op:
    sizes = dict.fromkeys(("stride_w", "stride_h", "filter_width", "filter_height"), 1)
    options = {"padding": PADDING, **sizes, "activation": ACTIVATION}
    return define(
        name,
        "value",
        dtype=same(0, allow=REALS),
        shape=_shape,
        table="Pool2DOptions",
        options=options,
        **record,
    )


def _window(ctx: Context, x: Interval) -> Window:
    return Window(windows.axes(ctx.node.options, x.shape[1:3], kernel_of(ctx.node)))


def _require_parameters(holds: bool) -> None:
    if not holds:
        raise NotEvaluable("quantization parameters are missing from some of its tensors")


def _mean_slack(ctx: Context) -> Any:
    """At one scale, a mean is one division: a slack of a quarter would let a 2 x 2 pool truncate."""
    x, result = operand(ctx.node, 0).quant, ctx.node.outputs[0].quant
    if not (x and result and x.per_tensor and result.per_tensor and result.scale.item()):
        return DEFAULT_SLACK
    if x.scale == result.scale:
        return MARGIN
    assert ctx.operands[0] is not None
    counts = _window(ctx, ctx.operands[0]).coverage()
    return rescaling_slack(x.scale.item() / result.scale.item() / counts)


@_pool("AVERAGE_POOL_2D", slack=_mean_slack)
def average_pool(ctx: Context, x: Interval, *, activation: str) -> Interval:
    _require_parameters(x.is_float and ctx.dtype.is_float)
    return activate(pooling.window_mean(x, _window(ctx, x), ctx.precision), activation, ctx.precision)


@_pool("L2_POOL_2D")
def l2_pool(ctx: Context, x: Interval, *, activation: str) -> Interval:
    _require_parameters(x.is_float and ctx.dtype.is_float)
    root = pooling.window_root_mean_square(x, _window(ctx, x), ctx.precision)
    return activate(root, activation, ctx.precision)


@_pool("MAX_POOL_2D")
def max_pool(ctx: Context, x: Interval, *, activation: str) -> Interval:
    _require_parameters(x.is_float == ctx.dtype.is_float)
    return activate(pooling.window_max(x, _window(ctx, x)), activation, ctx.precision)
