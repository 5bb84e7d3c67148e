"""Operators that scale each element by a statistic of its neighbours, and the rotary embedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.common import FLOAT, defined_on, method_slack, real_operand, scale_of
from circlecheck.oracle.dialects.circle.options import ACTIVATION
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.record import DEFAULT_SLACK, OPS, define, is_quantized
from circlecheck.oracle.ops.rules import agreed, dims, operand, require, same
from circlecheck.oracle.semantics import normalization
from circlecheck.oracle.semantics.activations import activate

#: L2_NORMALIZATION never divides by less than this.
L2_EPSILON = 1e-6


def _has_last_axis(node: Node) -> Shape:
    require(dims(node), "x must not be a scalar")
    return dims(node)


def _softmax_type(node: Node) -> DType:
    """TF Lite also turns 8-bit logits into 16-bit probabilities, where the output is declared so."""
    logits, declared = operand(node, 0), node.outputs[0].dtype
    widens = declared is DType.INT16 and logits.dtype in (DType.INT8, DType.UINT8)
    return declared if widens else logits.dtype


def _softmax_slack(ctx: Context) -> Any:
    x, logits = real_operand(ctx), operand(ctx.node, 0)
    if not x.value.size:
        return DEFAULT_SLACK
    # Fixed-point kernels sum terms that each lose up to a unit: of 19 bits for 8-bit logits, and of 15 bits
    # for 16-bit ones, whose table also stops at exp(-10), which is 1.5 units.
    per_term, own = (2.0**-19, 2.0**-19) if logits.dtype.bits <= 8 else (2 * 2.0**-15, 3 * 2.0**-15)
    share = normalization.softmax(x, ctx["beta"], ctx.precision).upper
    return method_slack(ctx, (own + np.fmin(share, 1) * (x.shape[-1] + 3) * per_term) / scale_of(ctx))


@define(
    "SOFTMAX",
    "x",
    dtype=_softmax_type,
    shape=_has_last_axis,
    table="SoftmaxOptions",
    options={"beta": 1.0},
    slack=_softmax_slack,
)
def softmax_(ctx: Context, x: Interval, *, beta: float) -> Interval:
    return normalization.softmax(defined_on(FLOAT, ctx, x), beta, ctx.precision)


@define("LOG_SOFTMAX", "x", dtype=same(0), shape=_has_last_axis, table="LogSoftmaxOptions")
def log_softmax(ctx: Context, x: Interval) -> Interval:
    return normalization.log_softmax(defined_on(FLOAT, ctx, x), ctx.precision)


@define(
    "L2_NORMALIZATION",
    "x",
    dtype=same(0),
    shape=_has_last_axis,
    table="L2NormOptions",
    options={"activation": ACTIVATION},
)
def l2_normalization(ctx: Context, x: Interval, *, activation: str) -> Interval:
    # Integer kernels never look at the scale, so they know no epsilon.
    optional = is_quantized(operand(ctx.node, 0))
    result = normalization.l2_normalize(
        defined_on(FLOAT, ctx, x), L2_EPSILON, ctx.precision, epsilon_optional=optional
    )
    return activate(result, activation, ctx.precision)


def _lrn_shape(node: Node) -> Shape:
    require(node.options["radius"] >= 0, f"radius must not be negative, but is {node.options['radius']}")
    return _has_last_axis(node)


@define(
    "LOCAL_RESPONSE_NORMALIZATION",
    "x",
    dtype=same(0),
    shape=_lrn_shape,
    table="LocalResponseNormalizationOptions",
    options={"radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
)
def local_response_normalization(
    ctx: Context, x: Interval, *, radius: int, bias: float, alpha: float, beta: float
) -> Interval:
    return normalization.local_response(defined_on(FLOAT, ctx, x), radius, bias, alpha, beta, ctx.precision)


def _check_per_channel(node: Node, index: int, channels: int | None) -> None:
    shape = operand(node, index).shape
    count = None if shape is None else shapes.element_count(shape)
    require(
        None in (count, channels) or count in (1, channels),
        f"{OPS[node.op].operand_name(index)} must have 1 or {channels} elements, but has {count}",
    )


def _normalized_type(node: Node) -> DType:
    """The type of ``x``. Quantized models may keep gamma and beta in a wider one."""
    return operand(node, 0).dtype if is_quantized(operand(node, 0)) else agreed(node, range(len(node.inputs)))


def _flat(x: Interval) -> Interval:
    return x.map(np.ravel)


def _instance_norm_shape(node: Node) -> Shape:
    shape = dims(node, 0, 4)
    _check_per_channel(node, 1, shape[3])
    _check_per_channel(node, 2, shape[3])
    return shape


@define(
    "INSTANCE_NORM",
    "x gamma beta",
    dtype=_normalized_type,
    shape=_instance_norm_shape,
    table="InstanceNormOptions",
    options={"epsilon": 1e-5, "activation": ACTIVATION},
)
def instance_norm(
    ctx: Context, x: Interval, gamma: Interval, beta: Interval, *, epsilon: float, activation: str
) -> Interval:
    scale, shift = (_flat(defined_on(FLOAT, ctx, each)) for each in (gamma, beta))
    result = normalization.by_moments(defined_on(FLOAT, ctx, x), (1, 2), scale, shift, epsilon, ctx.precision)
    return activate(result, activation, ctx.precision)


def _rms_norm_shape(node: Node) -> Shape:
    shape = _has_last_axis(node)
    _check_per_channel(node, 1, dims(node)[-1])
    return shape


@define(
    "RMS_NORM",
    "x gamma",
    dtype=_normalized_type,
    shape=_rms_norm_shape,
    table="RmsNormOptions",
    options={"epsilon": 1e-6},
)
def rms_norm(ctx: Context, x: Interval, gamma: Interval, *, epsilon: float) -> Interval:
    scale = _flat(defined_on(FLOAT, ctx, gamma))
    return normalization.by_root_mean_square(defined_on(FLOAT, ctx, x), (-1,), scale, epsilon, ctx.precision)


def _rope_shape(node: Node) -> Shape:
    shape, width = _has_last_axis(node), dims(node)[-1]
    require(width is None or width % 2 == 0, f"the last dimension must be even, but is {width}")
    for index in (1, 2):
        table = operand(node, index).shape
        count = None if table is None else shapes.element_count(table)
        require(
            count is None or width is None or count >= width,
            f"{OPS[node.op].operand_name(index)} must have at least {width} elements, but has {count}",
        )
    return shape


@define(
    "ROPE",
    "x sin_table cos_table",
    dtype=same(),
    shape=_rope_shape,
    table="RoPEOptions",
    options={"mode": Choice("GPT_NEOX", "GPT_J")},
)
def rope(ctx: Context, x: Interval, sin_table: Interval, cos_table: Interval, *, mode: str) -> Interval:
    # Kernels read only the first row of each table, for every position.
    sine, cosine = (_flat(defined_on(FLOAT, ctx, table))[: x.shape[-1]] for table in (sin_table, cos_table))
    return normalization.rotate(
        defined_on(FLOAT, ctx, x), sine, cosine, ctx.precision, interleaved=mode == "GPT_J"
    )
