"""Pools over regions of interest. The text leaves their edges open, so these follow the R-CNN papers' code."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, sums
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import indexing, resampling

#: The most samples along one side of a region. Real ones have some tens.
_MOST_SAMPLES = 4096


def _pooled(node: Node, columns: int, bins: tuple[int, ...]) -> Shape:
    x, (count, width) = dims(node, 0, 4), dims(node, 1, 2)
    shapes.merge_dim(width, columns, "the width of rois and the numbers in a region")
    require(len(bins) == 2 and min(bins) > 0, "needs a positive height and width")
    require(0 not in x[2:], "the image has no pixels")
    return count, x[1], *bins


def _aligned(node: Node) -> Shape:
    shapes.merge_dim(dims(node, 1, 2)[0], dims(node, 2, 1)[0], "the numbers of regions and of batch indices")
    require(node.options["sampling_ratio"] >= 0, "sampling_ratio is negative")
    return _pooled(node, 4, (node.options["output_height"], node.options["output_width"]))


def _stacked(ctx: Context, results: list[Interval]) -> Interval:
    if not results:
        return Interval(np.zeros(ctx.shape))
    return Interval.combine(lambda *arrays: np.stack(arrays), *results)


def _samples(ctx: Context, ends: Interval, bins: int) -> tuple[Array, float] | None:
    """The [bins, samples] positions along one side of a region, and their drift; ``None`` if these are open."""
    scale, is_shifted = (
        ctx["spatial_scale"],
        ctx.node.options.get("coordinate_transformation_mode") == "half_pixel",
    )
    start, end = ends.value * scale - (0.5 if is_shifted else 0.0)
    reach = abs(start) + abs(end) + 1
    if not (ends.finite and reach < 2**20):
        return None
    # Ends that are few sixty-fourths are scaled and subtracted exactly.
    never_rounds = start * 64 % 1 == end * 64 % 1 == 0 and reach < 2**12
    error = (0.0 if never_rounds else 4 * FLOAT32.unit * reach) + 2 * abs(scale) * ends.radius().max()
    least, length, most = (
        max(end - start + side, -math.inf if is_shifted else 1.0) for side in (-error, 0, error)
    )
    count = ctx["sampling_ratio"] or math.ceil(length / bins)
    is_agreed = ctx["sampling_ratio"] or math.ceil(least / bins) == math.ceil(most / bins)
    if not (is_agreed and 0 < count * bins <= _MOST_SAMPLES):
        return None
    steps = np.arange(bins * count).reshape(bins, count) + 0.5
    return start + steps * (length / (bins * count)), error + 6 * FLOAT32.unit * reach


def _bin_means(ctx: Context, image: Interval, axis: int, positions: Array, drift: float) -> Interval:
    """The mean of each bin's samples along one axis. A sample over a pixel beyond the outer ones is zero."""
    size, flat = image.shape[axis], positions.ravel()
    taps = resampling.taps_at(flat, drift, resampling.LINEAR).mapped(lambda pixels: pixels.clip(0, size - 1))
    samples = resampling.along_axis(image, axis, taps, ctx.precision)
    beyond = np.maximum(-1 - flat, flat - size)[(..., *[None] * (2 - axis))]
    if beyond.max() > -drift:
        samples = arithmetic.select(
            beyond > -drift, beyond <= drift, beyond > 0, arithmetic.constant(0), samples
        )
    binned = (*image.shape[:axis], *positions.shape, *image.shape[axis + 1 :])
    return sums.mean(
        lambda array: array.reshape(binned).sum(axis + 1), samples, positions.shape[1], ctx.precision
    )


def _aligned_region(ctx: Context, image: Interval, largest: Array, corners: Interval) -> Interval:
    """``largest`` is the greatest magnitude in each channel."""
    rows = _samples(ctx, corners[1::2], ctx["output_height"])
    columns = _samples(ctx, corners[0::2], ctx["output_width"])
    if rows is None or columns is None:
        return Interval.anything(ctx.shape[1:], ctx.dtype)
    means = _bin_means(ctx, _bin_means(ctx, image, 1, *rows), 2, *columns)
    # Kernels add all samples of a bin in one sum, which rounds more often than two nested ones.
    terms = rows[0].shape[1] * columns[0].shape[1]
    wider = means.widened(largest * terms * ctx.precision.sum_unit)
    # For a sample outside, kernels multiply some pixel by zero.
    return wider.undetermined_where(~np.isfinite(largest))


@onnx_op(
    "RoiAlign",
    shape=_aligned,
    integers="batch_indices",
    options={
        "mode": Choice("avg", "max"),
        "coordinate_transformation_mode": Choice("half_pixel", "output_half_pixel"),
    },
)
def roi_align(ctx: Context, x: Interval, rois: Interval, batch_indices: Interval, *, mode: str) -> Interval:
    if mode == "max":
        raise NotEvaluable("whether it takes the largest sample or the largest weighted pixel is disputed")
    images, doubtful = indexing.trusted(batch_indices, x.shape[0], ctx.undefined)
    if doubtful is not None:
        return Interval.anything(ctx.shape, ctx.dtype)
    largest = x.magnitude().max((2, 3), keepdims=True)
    return _stacked(
        ctx, [_aligned_region(ctx, x[n], largest[n], rois[index]) for index, n in enumerate(images)]
    )


def _bin_edges(first: int, last: int, bins: int, size: int) -> list[tuple[slice, slice]]:
    """For each bin, the pixels that it surely holds, and those that it may hold if float32 rounds its edges."""
    length = max(last - first + 1, 1)
    index = np.arange(bins + 1)
    edges = np.array([index * length / bins, index.astype(np.float32) * np.float32(length / bins)])
    starts = (np.floor(edges[:, :-1]) + first).clip(0, size).astype(int).T
    stops = (np.ceil(edges[:, 1:]) + first).clip(0, size).astype(int).T
    return [(slice(a.max(), b.min()), slice(a.min(), b.max())) for a, b in zip(starts, stops, strict=True)]


def _bin_max(sure: Interval, possible: Interval) -> Interval:
    """The largest pixel of each channel in a bin; zero if it has none."""
    zeros = Interval(np.zeros(sure.shape[0]))
    surely, possibly = (
        part.map(lambda array: array.max((1, 2))) if part.value.size else zeros for part in (sure, possible)
    )
    return surely.hull(possibly).undetermined_where(possible.maybe_nan().any((1, 2)))


def _max_region(ctx: Context, x: Interval, roi: Interval) -> Interval:
    scaled = arithmetic.rounded_once(roi[1:].map(lambda array: array * ctx["spatial_scale"]), FLOAT32)
    # Halves round away from zero.
    corners = scaled.map(lambda array: np.trunc(array + np.copysign(0.5, array)))
    if not (roi[0].is_point() and corners.is_point() and corners.magnitude().max() < 2**20):
        return Interval.anything(ctx.shape[1:], ctx.dtype)
    require(0 <= roi.value[0] < x.shape[0], "a batch index is out of range")
    image, (left, top, right, bottom) = x[int(roi.value[0])], map(int, corners.value)
    _, channels, height, width = ctx.shape
    bins = [
        _bin_max(image[:, rows[0], columns[0]], image[:, rows[1], columns[1]])
        for rows in _bin_edges(top, bottom, height, x.shape[2])
        for columns in _bin_edges(left, right, width, x.shape[3])
    ]
    return Interval.combine(lambda *arrays: np.stack(arrays, -1).reshape(channels, height, width), *bins)


@onnx_op("MaxRoiPool", shape=lambda node: _pooled(node, 5, tuple(node.options["pooled_shape"])))
def max_roi_pool(ctx: Context, x: Interval, rois: Interval) -> Interval:
    require(ctx["spatial_scale"] > 0, "spatial_scale must be positive")
    return _stacked(ctx, [_max_region(ctx, x, rois[index]) for index in range(rois.shape[0])])


declare("onnx.RoiAlign", index_operand="batch_indices", flag_options=("sampling_ratio",))
declare("onnx.MaxRoiPool", jumps=True)
