"""Normalisations. Where ONNX's function body takes the variance as a difference, so may a runtime."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.dialects.onnx import pointwise, types
from circlecheck.oracle.dialects.onnx.pointwise import has_axis, require_shape, wanted_shapes
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.reductions import Axes, reduced_axes
from circlecheck.oracle.dialects.onnx.softmax import along
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Dims, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, operand, require
from circlecheck.oracle.ops.traits import NON_NEGATIVE, declare
from circlecheck.oracle.semantics import elementary, moments, normalization, reductions

#: What MeanVarianceNormalization adds to the deviation, until opset 29 makes it an attribute.
_DEVIATION_EPSILON = float(np.float32(1e-9))


def _stash_type(ctx: Context) -> DType:
    """The type of the first stage; the result's own in a version that cannot state one."""
    if "stash_type" not in ctx.node.options:
        return ctx.dtype
    stash = types.DTYPES.get(ctx["stash_type"], DType.DYNAMIC)
    if not stash.is_float:
        raise NotEvaluable("stash_type is no floating-point type")
    return stash


def _stashed(ctx: Context, x: Interval, stash: DType) -> tuple[Interval, Precision]:
    """The operand in the type of the first stage, and its precision. A runtime may keep a wider operand."""
    own = ctx.machine.settings.precision_of(operand(ctx.node, 0).dtype)
    precision = ctx.machine.settings.precision_of(stash)
    return (arithmetic.rounded_once(x, precision) if precision.unit > own.unit else x), precision


def _scaled(ctx: Context, standard: Interval, scale: Interval, shift: Interval | None) -> Interval:
    """The second stage. The first one's result may be rounded to the operand's type and to the result's."""
    own = ctx.machine.settings.precision_of(operand(ctx.node, 0).dtype)
    standard = arithmetic.rounded(standard, max(own, ctx.precision, key=lambda each: each.unit), 2)
    scaled = arithmetic.multiply(standard, scale, ctx.precision)
    if shift is None:
        return scaled
    # Kernels fold the mean into the shift, which rounds it once more.
    return arithmetic.add(scaled, arithmetic.rounded(shift, ctx.precision), ctx.precision)


def _standardized(
    x: Interval, axes: Axes, epsilon: float, precision: Precision, *, may_cancel: bool
) -> tuple[Interval, Interval, Interval]:
    """``(x - mean) * factor``, the mean and the factor."""
    mean, variance = moments.moments(x, axes, precision, may_cancel=may_cancel)
    factor = moments.inverse_deviation(variance, epsilon, precision)
    return arithmetic.multiply(moments.centred(x, mean, precision), factor, precision), mean, factor


def _axes_from(axis: int, x: Interval) -> Axes:
    return tuple(range(len(x.shape)))[axis:]


def layer_shapes(node: Node) -> list[Shape]:
    """The result, and the statistics of each layer."""
    shape = has_axis(node)
    for index in (1, 2):
        pointwise.require_broadcast_to(node, index, shape)
    leading = shape[: node.options["axis"]]
    statistics = leading + (1,) * (len(shape) - len(leading))
    return wanted_shapes(node, [shape, statistics, statistics])


def layer_in(
    ctx: Context,
    x: Interval,
    scale: Interval,
    shift: Interval | None,
    axis: int,
    epsilon: float,
    stash: DType,
) -> list[Interval]:
    """Layer normalisation with its first stage in ``stash``: the result, the mean and the inverse deviation."""
    x, precision = _stashed(ctx, x, stash)
    standard, mean, factor = _standardized(x, _axes_from(axis, x), epsilon, precision, may_cancel=True)
    return [_scaled(ctx, standard, scale, shift), mean, factor]


def root_mean_square_in(
    ctx: Context, x: Interval, scale: Interval, axis: int, epsilon: float, stash: DType
) -> list[Interval]:
    """The same without a mean or a shift."""
    x, precision = _stashed(ctx, x, stash)
    power = moments.mean_square(x, _axes_from(axis, x), precision)
    factor = moments.inverse_deviation(power, epsilon, precision)
    return [_scaled(ctx, arithmetic.multiply(x, factor, precision), scale, None), factor]


@onnx_op("LayerNormalization", shape=layer_shapes)
def layer(
    ctx: Context, x: Interval, scale: Interval, shift: Interval | None, *, axis: int, epsilon: float
) -> list[Interval]:
    return layer_in(ctx, x, scale, shift, axis, epsilon, _stash_type(ctx))[: len(ctx.node.outputs)]


@onnx_op("RMSNormalization", shape=layer_shapes)
def root_mean_square(
    ctx: Context, x: Interval, scale: Interval, *, axis: int, epsilon: float
) -> list[Interval]:
    return root_mean_square_in(ctx, x, scale, axis, epsilon, _stash_type(ctx))[: len(ctx.node.outputs)]


def _with_channels(node: Node) -> Dims:
    shape = dims(node)
    require(len(shape) >= 2, f"needs a batch and channels, but has shape {shapes.format_shape(shape)}")
    return shape


def by_channel(parameter: Interval, x: Interval) -> Interval:
    """A parameter whose axes line up with those of ``x`` from the channels on."""
    spare = len(x.shape) - 1 - len(parameter.shape)
    return parameter.map(lambda array: array.reshape(array.shape + (1,) * spare))


def _instance_shape(node: Node) -> Shape:
    shape = _with_channels(node)
    for index in (1, 2):
        require_shape(node, index, (shape[1],))
    return shape


@onnx_op("InstanceNormalization", shape=_instance_shape)
def instance(ctx: Context, x: Interval, scale: Interval, shift: Interval, *, epsilon: float) -> Interval:
    standard, _, _ = _standardized(x, _axes_from(2, x), epsilon, ctx.precision, may_cancel=False)
    return _scaled(ctx, standard, by_channel(scale, x), by_channel(shift, x))


def _group_shape(node: Node) -> Shape:
    shape, count = _with_channels(node), node.options["num_groups"]
    require(
        count > 0 and (shape[1] or 0) % count == 0, f"cannot split {shape[1]} channels into {count} groups"
    )
    for index in (1, 2):
        require_shape(node, index, (shape[1] if "stash_type" in node.options else count,))
    return shape


@onnx_op("GroupNormalization", shape=_group_shape)
def group_with_shared_scales(
    ctx: Context, x: Interval, scale: Interval, shift: Interval, *, epsilon: float, num_groups: int
) -> Interval:
    """It has one scale for each group, where later versions have one for each channel."""
    scale, shift = (each.map(lambda array: array.repeat(x.shape[1] // num_groups)) for each in (scale, shift))
    return group(ctx, x, scale, shift, epsilon=epsilon, num_groups=num_groups)


@onnx_op("GroupNormalization", since=21, shape=_group_shape)
def group(
    ctx: Context, x: Interval, scale: Interval, shift: Interval, *, epsilon: float, num_groups: int
) -> Interval:
    stashed, precision = _stashed(ctx, x, _stash_type(ctx))
    grouped = stashed.map(
        lambda array: array.reshape(x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups)
    )
    standard, _, _ = _standardized(grouped, (2,), epsilon, precision, may_cancel=True)
    standard = standard.map(lambda array: array.reshape(x.shape))
    return _scaled(ctx, standard, by_channel(scale, x), by_channel(shift, x))


def _batch_shapes(node: Node) -> list[Shape]:
    shape = dims(node)
    require(shape, "needs a batch, but has a scalar")
    each = shape[1:2] if node.options.get("spatial", 1) else shape[1:]
    for index in range(1, 5):
        require_shape(node, index, each or (1,))
    if node.options.get("training_mode") == 0:
        require(len(node.outputs) == 1, "has one output unless it trains")
    return wanted_shapes(node, [shape, *[each or (1,)] * 4])


@onnx_op("BatchNormalization", since=7, shape=_batch_shapes)
def batch(
    ctx: Context, x: Interval, *parameters: Interval, epsilon: float, momentum: float, training_mode: int = 0
) -> list[Interval]:
    if len(ctx.node.outputs) > 1 and not training_mode:
        raise NotEvaluable("the statistics that training gives are not defined before opset 14")
    # The parameters may have narrower types than the data.
    narrowest = (ctx.machine.settings.precision_of(tensor.dtype) for tensor in ctx.node.inputs if tensor)
    precision = max(narrowest, key=lambda each: each.unit)
    scale, shift, mean, variance = (by_channel(each, x) for each in parameters)
    running = []
    if training_mode:
        axes = tuple(axis for axis in range(len(x.shape)) if axis != 1)
        current = moments.moments(x, axes, precision, may_cancel=False)
        running = [
            _blended(old, new, momentum, precision)
            for old, new in zip((mean, variance), current, strict=True)
        ]
        mean, variance = current
    factor = arithmetic.multiply(moments.inverse_deviation(variance, epsilon, precision), scale, precision)
    return [moments.affine(x, mean, factor, shift, precision), *running][: len(ctx.node.outputs)]


def _blended(old: Interval, new: Interval, momentum: float, precision: Precision) -> Interval:
    kept = arithmetic.rounded_once(arithmetic.constant(momentum), precision)
    taken = arithmetic.subtract(arithmetic.constant(1.0), kept, precision)
    parts = arithmetic.multiply(old, kept, precision), arithmetic.multiply(new, taken, precision)
    return arithmetic.add(*parts, precision).map(np.ravel)


def _mean_variance_shape(node: Node) -> Shape:
    reduced_axes(node, node.options["axes"], len(dims(node)))
    return dims(node)


@onnx_op("MeanVarianceNormalization", since=9, shape=_mean_variance_shape)
def mean_variance(ctx: Context, x: Interval, *, axes: Axes, epsilon: float = _DEVIATION_EPSILON) -> Interval:
    """Epsilon is added after the root. From opset 29 the variance is centred, and in float32 at least."""
    is_stable = "epsilon" in ctx.node.options
    is_widened = is_stable and ctx.dtype.bits < 32
    precision = ctx.machine.settings.precision_of(DType.FLOAT32) if is_widened else ctx.precision
    over = reduced_axes(ctx.node, axes, len(x.shape))
    mean, variance = moments.moments(x, over, precision, may_cancel=not is_stable)
    guard = arithmetic.rounded_once(arithmetic.constant(epsilon), precision)
    deviation = arithmetic.add(elementary.sqrt(variance, precision), guard, precision)
    return arithmetic.rounded(
        arithmetic.divide(moments.centred(x, mean, precision), deviation, precision), ctx.precision
    )


def _lp_shape(node: Node) -> Shape:
    require(node.options["p"] in (1, 2), "p must be 1 or 2")
    return has_axis(node)


@onnx_op("LpNormalization", shape=_lp_shape)
def by_norm(ctx: Context, x: Interval, *, axis: int, p: int) -> Interval:
    """A row of zeros stays as it is."""
    terms = elementary.absolute(x, ctx.dtype) if p == 1 else arithmetic.square(x, ctx.precision)
    norm = reductions.total(terms, (axis,), True, ctx.dtype, ctx.precision)
    if p == 2:
        norm = elementary.sqrt(norm, ctx.precision)
    is_zero = (x.magnitude() == 0).all(axis, keepdims=True)
    return arithmetic.divide(x, norm.map(lambda array: np.where(is_zero, 1.0, array)), ctx.precision)


def _lrn_shape(node: Node) -> Shape:
    require(node.options["size"] > 0, "size must be positive")
    return _with_channels(node)


@onnx_op("LRN", shape=_lrn_shape)
def local_response(
    ctx: Context, x: Interval, *, size: int, alpha: float, beta: float, bias: float
) -> Interval:
    def of_channels(rows: Interval) -> Interval:
        return normalization.local_response(
            rows, size // 2, bias, alpha / size, beta, ctx.precision, even=size % 2 == 0
        )

    return along(1, x, of_channels)


declare("onnx.BatchNormalization onnx.LayerNormalization onnx.InstanceNormalization", mainstream=True)
declare("onnx.BatchNormalization", domain=lambda node: {4: NON_NEGATIVE}, flag_options=("training_mode",))
declare("onnx.InstanceNormalization onnx.GroupNormalization onnx.LRN", batch_axis=0)
declare("onnx.LayerNormalization onnx.RMSNormalization onnx.LpNormalization", axis_options=("axis",))
