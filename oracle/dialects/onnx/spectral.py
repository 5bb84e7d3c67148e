"""Fourier transforms, windows, the mel filter bank, and Det."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.dialects.onnx import pointwise
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, casts
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, operand, optional, require, values
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import determinant, signals


def _positive(node: Node, index: int, default: int | None = None) -> int | None:
    """A scalar operand that counts something; ``None`` if it is not known."""
    if optional(node, index) is None:
        return default
    pointwise.require_one_value(node, index)
    (count,) = values(node, index) or [None]
    require(count is None or count > 0, f"operand {index} must be positive, but is {count}")
    return count


def _signal_axis(node: Node, given: Sequence[int] | None, rank: int) -> int:
    """The axis is an attribute until opset 20, and an operand since."""
    axis = shapes.normalize_axis(given[0] if given else node.options.get("axis", -2), rank)
    require(axis != rank - 1, "the last axis holds the parts of a complex number")
    return axis


def _default_length(node: Node, samples: int | None) -> int | None:
    is_half = node.options["inverse"] and node.options["onesided"]
    return 2 * (samples - 1) if is_half and samples is not None else samples


def _dft_shape(node: Node) -> Shape:
    shape, inverse, onesided = list(dims(node)), node.options["inverse"], node.options["onesided"]
    require(len(shape) >= 2 and shape[-1] in (None, 1, 2), "the last axis must hold one or two parts")
    if onesided:
        shapes.merge_dim(shape[-1], 2 if inverse else 1, "the parts given and those that onesided takes")
    shape[-1] = 1 if inverse and onesided else 2
    pointwise.require_one_value(node, 2)
    given = values(node, 2) if optional(node, 2) else []
    if given is None:
        return (*[None] * (len(shape) - 1), shape[-1])
    axis = _signal_axis(node, given, len(shape))
    length = _positive(node, 1, _default_length(node, shape[axis]))
    require(length is None or length > 0, "the signal is empty")
    shape[axis] = length // 2 + 1 if length and onesided and not inverse else length
    return tuple(shape)


@onnx_op("DFT", shape=_dft_shape, structural="dft_length axis")
def dft(
    ctx: Context,
    x: Interval,
    length: Interval | None,
    axis: Interval | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Interval:
    along = _signal_axis(ctx.node, axis.value.ravel().tolist() if axis else None, len(x.shape))
    count = length.value.item() if length else _default_length(ctx.node, x.shape[along])
    assert count
    signal = x.map(lambda array: np.moveaxis(array, along, -2))
    result = signals.fourier(signal, count, ctx.precision, inverse=bool(inverse), onesided=bool(onesided))
    return result.map(lambda array: np.moveaxis(array, -2, along))


def _stft_shape(node: Node) -> Shape:
    batch, samples, parts = dims(node, 0, 3)
    require(parts in (None, 1, 2), "the last axis must hold one or two parts")
    require(parts != 2 or not node.options["onesided"], "a complex signal has no one-sided spectrum")
    step, length = _positive(node, 1), _positive(node, 3, None if optional(node, 2) else samples)
    if optional(node, 2):
        length = shapes.merge_dim(length, dims(node, 2, 1)[0], "frame_length and the window's length")
    if length is None:
        return batch, None, None, 2
    require(length > 0 and (samples is None or length <= samples), "a frame must lie within the signal")
    frames = (samples - length) // step + 1 if samples and step else None
    return batch, frames, length // 2 + 1 if node.options["onesided"] else length, 2


@onnx_op("STFT", shape=_stft_shape, structural="frame_step frame_length")
def stft(
    ctx: Context,
    signal: Interval,
    step: Interval,
    window: Interval | None,
    length: Interval | None,
    *,
    onesided: int,
) -> Interval:
    count = window.shape[0] if window else signal.shape[1]
    if length:
        count = length.value.item()
    starts = np.arange(ctx.shape[1]) * step.value.item()
    frames = signal[:, starts[:, None] + np.arange(count)]
    if window:
        frames = arithmetic.multiply(frames, window[:, None], ctx.precision)
    return signals.fourier(frames, count, ctx.precision, inverse=False, onesided=bool(onesided))


def _window(ctx: Context, size: Interval, periodic: int, *coefficients: float) -> Interval:
    """The function bodies compute in float32, and cast the result."""
    count = size.value.item()
    period = count if periodic else count - 1
    if period <= 0:
        return Interval.anything(ctx.shape, ctx.dtype)
    precision = ctx.machine.settings.precision_of(DType.FLOAT32)
    return casts.cast(
        signals.cosine_window(count, period, coefficients, precision), DType.FLOAT32, ctx.dtype, ctx.precision
    )


def _window_shape(node: Node) -> Shape:
    pointwise.require_one_value(node, 0)
    return tuple(values(node, 0) or [None])


@onnx_op("HannWindow", shape=_window_shape, structural="size")
def hann(ctx: Context, size: Interval, *, periodic: int) -> Interval:
    return _window(ctx, size, periodic, 0.5, -0.5)


@onnx_op("HammingWindow", shape=_window_shape, structural="size")
def hamming(
    ctx: Context, size: Interval, *, periodic: int, alpha: float = 25 / 46, beta: float = 21 / 46
) -> Interval:
    return _window(ctx, size, periodic, alpha, -beta)


@onnx_op("BlackmanWindow", shape=_window_shape, structural="size")
def blackman(ctx: Context, size: Interval, *, periodic: int) -> Interval:
    return _window(ctx, size, periodic, 0.42, -0.5, 0.08)


def _mel_shape(node: Node) -> Shape:
    bands, length, _ = (_positive(node, index) for index in range(3))
    pointwise.require_one_value(node, 3, 4)
    return length and length // 2 + 1, bands


@onnx_op(
    "MelWeightMatrix",
    shape=_mel_shape,
    structural="num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz",
)
def mel_weights(ctx: Context, *operands: Interval) -> Interval:
    """The text does not place the triangles, so they lie as in ONNX's own example.

    The corners divide the range evenly in mels, short of its top, and are rounded down to whole bins.
    """
    bands, length, rate, low, high = (each.value.item() for each in operands)
    if not 0 <= low < high <= rate / 2:
        ctx.undefined("the edges are out of order, or beyond half the sample rate")
        raise NotEvaluable("the edges are out of order, or beyond half the sample rate")
    # Mels are logarithms of 700 Hz plus the frequency.
    raised = np.geomspace(700 + low, 700 + high, bands + 2, endpoint=False)
    edges = ctx.machine.settings.precision_of(operand(ctx.node, 3).dtype)
    error = 32 * max(edges.unit, FLOAT32.unit) * raised

    def weights(hertz: Array) -> Array:
        return signals.triangles(ctx.shape[0], np.floor(np.maximum(hertz, 0) * (length + 1) / rate))

    value = weights(raised - 700)
    is_open = (weights(raised - 700 - error) != weights(raised - 700 + error)).any(0)
    result = arithmetic.rounded(Interval(value), FLOAT32, 2)
    return casts.cast(result, DType.FLOAT32, ctx.dtype, ctx.precision).undetermined_where(is_open)


def _det_shape(node: Node) -> Shape:
    shape = dims(node)
    require(len(shape) >= 2, "needs a matrix")
    shapes.merge_dim(shape[-2], shape[-1], "a matrix's rows and columns")
    return shape[:-2]


@onnx_op("Det", shape=_det_shape)
def det(ctx: Context, x: Interval) -> Interval:
    return determinant.determinant(x, ctx.precision)


declare("onnx.DFT", axis_operand="axis", axis_options=("axis",), flag_options=("inverse", "onesided"))
declare("onnx.DFT onnx.STFT", helper_group="onnx.DFT")
declare("onnx.HannWindow onnx.HammingWindow onnx.BlackmanWindow", helper_group="onnx.HannWindow")
