"""Sums of products: convolutions and matrix products, with their bounds and integer accumulators.

A ``Product`` says which products are summed. ``bounded``, ``exact`` and ``accumulators`` then evaluate it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision, dynamic_range, integers, sums
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.numerics.unloaded import Unloaded
from circlecheck.oracle.semantics import fast_convolution
from circlecheck.oracle.semantics.windows import Axis, Window


class Product(NamedTuple):
    """Sums of products, with the output's channels on the last axis."""

    x: Interval
    weights: Interval
    #: Linear in ``x.value`` and in ``weights.value``.
    apply: Callable[[Array, Array], Array]
    #: The most products in one sum.
    terms: int
    #: How many consecutive elements of ``x`` may share a scale when it is quantized on the fly.
    rows: tuple[int, ...]
    #: Whether each sum stays within one channel, which makes it no job for a matrix unit.
    depthwise: bool = False
    #: For a convolution with several taps, views ``weights.value`` as [outputs, *kernel, channels of one group].
    as_filters: Callable[[Array], Array] | None = None
    #: The axis of the weights that runs over the output's channels, if ``apply`` takes any part of it.
    channel_axis: int | None = None


def matmul(x: Interval, y: Interval) -> Product:
    """NumPy's matrix product: leading axes broadcast, and either operand may be a vector."""
    return Product(x, y, np.matmul, x.shape[-1], x.shape[-1:], channel_axis=-1 if len(y.shape) > 1 else None)


def dense(x: Interval, weights: Interval) -> Product:
    """``x`` of [..., inner] times the transpose of ``weights`` of [units, inner]."""
    inner, outer = weights.shape[1], x.shape[:-1]

    def apply(array: Array, matrix: Array) -> Array:
        return (array.reshape(math.prod(outer), inner) @ matrix.T).reshape(*outer, len(matrix))

    return Product(x, weights, apply, inner, (inner,), channel_axis=0)


def convolution(x: Interval, filters: Interval, along: Sequence[Axis]) -> Product:
    """``x`` of [batch, *space, channels] with ``filters`` of [outputs, *kernel, channels of one group]."""
    return _windowed(x, filters, Window(along), math.prod(filters.shape[1:]), _grouped, np.asarray)


def depthwise_convolution(x: Interval, filters: Interval, along: Sequence[Axis]) -> Product:
    """A convolution with a group for each channel, and ``filters`` of [1, *kernel, outputs]."""
    window = Window(along)
    return _windowed(x, filters, window, window.taps, _depthwise, lambda array: array.swapaxes(0, -1))


def transposed_convolution(x: Interval, filters: Interval, along: Sequence[Axis]) -> Product:
    """The transpose of the convolution that ``along`` describes, whose sizes are those of this result.

    ``filters`` are [outputs, *kernel, channels of one group of x].
    """
    # Only the taps that lie a whole number of strides apart meet in one output.
    taps = math.prod(-(-axis.kernel * math.gcd(axis.stride, axis.dilation) // axis.stride) for axis in along)
    return _windowed(x, filters, Window(along, x.shape[1:-1]), taps * filters.shape[-1], _grouped, np.asarray)


def bounded(product: Product, bias: Interval | None, precision: Precision) -> Interval:
    """The sums in floating point, in any order. ``bias`` broadcasts against them."""
    x, weights, apply = product.x, product.weights, product.apply
    if isinstance(weights, Unloaded) and product.channel_axis is not None:
        return _in_tiles(product, weights.tiles(product.channel_axis), bias, precision)
    if precision.wide_products and not product.depthwise:
        # Only the result is narrow, so only that can be flushed.
        wide = replace(precision, sum_unit=FLOAT32.sum_unit, tiny=FLOAT32.tiny)
        result = sums.bilinear(apply, x, weights, bias, product.terms, wide).widened(precision.tiny)
    elif precision.sum_unit > FLOAT32.sum_unit:
        # Adding zero rounds nothing. Only in a narrow accumulator is that worth a count.
        counts = apply(np.sign(x.magnitude()), np.sign(weights.magnitude()))
        terms = int(np.fmin(counts, product.terms).max(initial=0))
        result = sums.bilinear(apply, x, weights, bias, terms, precision)
    else:
        result = sums.bilinear(apply, x, weights, bias, product.terms, precision)
    if precision.algorithms and product.as_filters and x.value.size and weights.value.size:
        filters = product.as_filters(weights.magnitude())
        return result.widened(fast_convolution.error(x.magnitude(), filters, precision))
    return result


def _in_tiles(
    product: Product, tiles: Iterable[tuple[slice, Interval]], bias: Interval | None, precision: Precision
) -> Interval:
    """``bounded`` for a few output channels at a time."""
    by_channel = bias is not None and math.prod(bias.shape[-1:]) > 1
    parts = [
        bounded(product._replace(weights=tile), bias[..., part] if bias and by_channel else bias, precision)
        for part, tile in tiles
    ]
    result = Interval.combine(lambda *arrays: np.concatenate(arrays, -1), *parts)
    result.depth = max(part.depth for part in parts)
    return result


def bounded_dynamic_range(product: Product, bias: Interval | None, precision: Precision) -> Interval:
    """The sums of a kernel with integer weights, which may round ``x`` to 8 bits on the fly or not."""
    result = bounded(product, bias, precision)
    if not product.x.value.size:
        return result
    for length in set(product.rows):
        for rounded in dynamic_range.quantized_rows(product.x, length):
            result = result.hull(bounded(product._replace(x=rounded), bias, precision))
            if not rounded.finite:
                # An infinite scale multiplies even the sum of a window that holds only padding.
                result = result.undetermined_where(term_counts(product) == 0)
    result.depth = product.terms
    return result


def exact(product: Product, bias: Interval | None, dtype: DType) -> Interval:
    """The sums of plain integers; undetermined where they overflow ``dtype`` or an operand is inexact."""
    if bias is None:
        return integers.exactly(product.apply, dtype, product.x, product.weights)
    return integers.exactly(lambda a, b, c: product.apply(a, b) + c, dtype, product.x, product.weights, bias)


def accumulators(product: Product, bias: Interval | None) -> Interval:
    """The int64 sums of stored integers less their zero points, which ``product`` holds as floats.

    They are exact when the operands are, and span all that those allow otherwise.
    """
    x, weights = product.x, product.weights
    # Products of 16-bit integers, and sums of 2**21 of them, are exact in float64.
    total = Interval(product.apply(x.value, weights.value))
    if not (x.is_point() and weights.is_point()):
        spread = product.apply(x.radius(), weights.magnitude())
        total = total.widened(spread + product.apply(np.abs(x.value), weights.radius()))
    total = total.map(lambda array: array.astype(np.int64))
    return total if bias is None else Interval.combine(np.add, total, bias)


def term_counts(product: Product) -> Array:
    """How many products each sum has, leaving out the padding."""
    return product.apply(np.ones(product.x.shape), np.ones(product.weights.shape))


def _windowed(
    x: Interval,
    filters: Interval,
    window: Window,
    terms: int,
    reduce: Callable[[Array, Array], Array],
    as_filters: Callable[[Array], Array],
) -> Product:
    def apply(array: Array, weights: Array) -> Array:
        # Each call passes over all the weights, which only as many gathered elements repay.
        return window.slide(array, lambda patches: reduce(patches, weights), held=weights.size)

    # A filter of one tap is a matrix product, whose rows are pixels.
    image = math.prod(x.shape[1:])
    depthwise = as_filters(filters.value).shape[-1] == 1
    if window.taps == 1:
        return Product(x, filters, apply, terms, (image, x.shape[-1]), depthwise)
    return Product(x, filters, apply, terms, (image,), depthwise, as_filters)


def _grouped(patches: Array, filters: Array) -> Array:
    batch, count, taps, channels = patches.shape
    outputs, width = filters.shape[0], filters.shape[-1]
    if width == channels:
        rows = patches.reshape(batch * count, taps * width)
        return (rows @ filters.reshape(outputs, taps * width).T).reshape(batch, count, outputs)
    groups = channels // width
    parts = patches.reshape(batch * count, taps, groups, width).transpose(2, 0, 1, 3)
    columns = filters.reshape(groups, outputs // groups, taps * width).transpose(0, 2, 1)
    result = parts.reshape(groups, batch * count, taps * width) @ columns
    return result.transpose(1, 0, 2).reshape(batch, count, outputs)


def _depthwise(patches: Array, filters: Array) -> Array:
    batch, count, taps, channels = patches.shape
    outputs = filters.shape[-1]
    if outputs == channels:
        return np.einsum("nptc,tc->npc", patches, filters.reshape(taps, channels))
    result = np.einsum("nptc,tcm->npcm", patches, filters.reshape(taps, channels, outputs // channels))
    return result.reshape(batch, count, outputs)
