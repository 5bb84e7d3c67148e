"""Operators that scale each element by a statistic of its neighbours, and the rotary embedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision, arithmetic, budgets, softmax, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.elementwise import FLOAT, defined_on, real_operand, scale_of
from circlecheck.oracle.ops.options import ACTIVATION, Choice
from circlecheck.oracle.ops.record import DEFAULT_SLACK, OPS, define, is_quantized
from circlecheck.oracle.ops.rules import agreed, dims, operand, require, same
from circlecheck.oracle.semantics.activations import activate

#: L2_NORMALIZATION never divides by less than this.
L2_EPSILON = 1e-6
#: How many roundings of its own size an LRN window may inherit from a running sum over the channels.
_INHERITED_ROUNDINGS = 256


def _has_last_axis(node: Node) -> Shape:
    require(dims(node), "x must not be a scalar")
    return dims(node)


def _row_sum(array: Array) -> Array:
    return np.add.reduce(array, -1, keepdims=True)


def _inverse_root(x: Interval, precision: Precision) -> Interval:
    """``1 / sqrt(x)`` as a factor. Dividing by the root instead costs a division's roundings too."""
    root = budgets.elementary("SQRT", np.sqrt, x, precision)
    return arithmetic.divide(arithmetic.constant(1.0), root, precision)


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
    share = softmax.softmax(x, ctx["beta"], ctx.precision).upper
    return DEFAULT_SLACK + (own + np.fmin(share, 1) * (x.shape[-1] + 3) * per_term) / scale_of(ctx)


@define(
    "SOFTMAX",
    "x",
    dtype=_softmax_type,
    shape=_has_last_axis,
    table="SoftmaxOptions",
    options={"beta": 1.0},
    slack=_softmax_slack,
)
def softmax_(ctx: Context, x: Interval) -> Interval:
    return softmax.softmax(x, ctx["beta"], ctx.precision) if defined_on(FLOAT, ctx, x).value.size else x


@define("LOG_SOFTMAX", "x", dtype=same(0), shape=_has_last_axis, table="LogSoftmaxOptions")
def log_softmax(ctx: Context, x: Interval) -> Interval:
    return softmax.log_softmax(x, ctx.precision) if defined_on(FLOAT, ctx, x).value.size else x


@define(
    "L2_NORMALIZATION",
    "x",
    dtype=same(0),
    shape=_has_last_axis,
    table="L2NormOptions",
    options={"activation": ACTIVATION},
)
def l2_normalization(ctx: Context, x: Interval) -> Interval:
    precision = ctx.precision
    squares = arithmetic.square(defined_on(FLOAT, ctx, x), precision)
    total = sums.total(_row_sum, squares, x.shape[-1], precision)
    factor = _inverse_root(arithmetic.clamp(total, L2_EPSILON**2), precision)
    result = arithmetic.multiply(x, factor, precision)
    if is_quantized(operand(ctx.node, 0)):
        # Integer kernels never look at the scale, so they know no epsilon.
        result = result.undetermined_where((total.upper > 0) & (total.lower < L2_EPSILON**2))
    return activate(result, ctx["activation"], precision)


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
def local_response_normalization(ctx: Context, x: Interval) -> Interval:
    precision, radius = ctx.precision, max(0, min(ctx["radius"], x.shape[-1] - 1))

    def window_sum(array: Array) -> Array:
        result = array.copy()
        for offset in range(1, radius + 1):
            result[..., offset:] += array[..., :-offset]
            result[..., :-offset] += array[..., offset:]
        return result

    squares = arithmetic.square(defined_on(FLOAT, ctx, x), precision)
    total = sums.total(window_sum, squares, 2 * radius + 1, precision)
    # ONNX stores alpha times the window's size, and divides again.
    alpha = arithmetic.rounded(arithmetic.constant(ctx["alpha"]), precision, 2)
    bias = arithmetic.constant(ctx["bias"])
    base = arithmetic.add(arithmetic.multiply(total, alpha, precision), bias, precision)
    size = base.magnitude()
    inherited = np.fmin((2 * radius + 1) * size + 2 * size.cumsum(-1), _INHERITED_ROUNDINGS * size)
    base = base.widened(inherited * precision.unit)
    exponent = Interval(np.nan_to_num(ctx["beta"] * np.log(size), posinf=0.0, neginf=0.0))
    factor = budgets.spend("POW", arithmetic.monotone(lambda t: t ** -ctx["beta"], base), exponent, precision)
    result = arithmetic.multiply(x, arithmetic.rounded(factor, precision, 5), precision)
    return result.undetermined_where(base.lower <= 0)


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


def _standardized(ctx: Context, x: Interval, axes: tuple[int, ...], terms: int) -> Interval:
    """``x / sqrt(mean(x * x) + epsilon)``."""
    precision = ctx.precision
    squares = arithmetic.square(x, precision)
    power = sums.mean(lambda array: np.add.reduce(array, axes, keepdims=True), squares, terms, precision)
    padded = arithmetic.add(power, arithmetic.constant(ctx["epsilon"]), precision)
    return arithmetic.multiply(x, _inverse_root(padded, precision), precision)


@define(
    "INSTANCE_NORM",
    "x gamma beta",
    dtype=_normalized_type,
    shape=_instance_norm_shape,
    table="InstanceNormOptions",
    options={"epsilon": 1e-5, "activation": ACTIVATION},
)
def instance_norm(ctx: Context, x: Interval, gamma: Interval, beta: Interval) -> Interval:
    precision, terms = ctx.precision, x.shape[1] * x.shape[2]
    defined_on(FLOAT, ctx, x)
    mean = sums.mean(lambda array: np.add.reduce(array, (1, 2), keepdims=True), x, terms, precision)
    unit = _standardized(ctx, arithmetic.subtract(x, mean, precision), (1, 2), terms)
    scaled = arithmetic.multiply(unit, _flat(defined_on(FLOAT, ctx, gamma)), precision)
    # Kernels fold the mean into beta, which rounds it once more.
    shift = arithmetic.rounded(_flat(defined_on(FLOAT, ctx, beta)), precision)
    return activate(arithmetic.add(scaled, shift, precision), ctx["activation"], precision)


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
def rms_norm(ctx: Context, x: Interval, gamma: Interval) -> Interval:
    unit = _standardized(ctx, defined_on(FLOAT, ctx, x), (-1,), x.shape[-1])
    return arithmetic.multiply(unit, _flat(defined_on(FLOAT, ctx, gamma)), ctx.precision)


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


def rope_partners(width: int, mode: str) -> tuple[Array, Array]:
    """For each position, the one that it is rotated with, and the sign of that one's term."""
    positions = np.arange(width)
    partners = (positions + width // 2) % max(width, 1) if mode == "GPT_NEOX" else positions ^ 1
    return partners, np.where(positions < partners, -1.0, 1.0)


@define(
    "ROPE",
    "x sin_table cos_table",
    dtype=same(),
    shape=_rope_shape,
    table="RoPEOptions",
    options={"mode": Choice("GPT_NEOX", "GPT_J")},
)
def rope(ctx: Context, x: Interval, sin_table: Interval, cos_table: Interval) -> Interval:
    precision, width = ctx.precision, x.shape[-1]
    partners, signs = rope_partners(width, ctx["mode"])
    # Kernels read only the first row of each table, for every position.
    sine = arithmetic.corners(
        np.multiply, _flat(defined_on(FLOAT, ctx, sin_table))[:width], arithmetic.constant(signs)
    )
    straight = arithmetic.multiply(
        defined_on(FLOAT, ctx, x), _flat(defined_on(FLOAT, ctx, cos_table))[:width], precision
    )
    return arithmetic.add(straight, arithmetic.multiply(x[..., partners], sine, precision), precision)
