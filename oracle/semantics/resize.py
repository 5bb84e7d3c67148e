"""Resizes the spatial axes of a batch of images, which has its channels last."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.precision import FLOAT32

#: TF Lite's integer kernels hold the ratio of the sizes with this many steps to a pixel.
_FIXED_POINT = 1024


class Scaling(NamedTuple):
    """How the output's pixels lie on the input's along one axis."""

    old: int
    new: int
    #: Whether the first and the last pixels of both coincide.
    ends_aligned: bool
    #: Whether pixel ``i`` lies at ``i + 0.5``.
    centred: bool

    @property
    def ratio(self) -> tuple[int, int]:
        """Input pixels to an output pixel, as a numerator and a denominator."""
        return (self.old - 1, self.new - 1) if self.ends_aligned and self.new > 1 else (self.old, self.new)


@functools.lru_cache(1024)
def nearest_pixels(scaling: Scaling) -> tuple[Array, ...]:
    """The input pixel of each output pixel; then other choices, where float32 falls short of a border."""
    numerator, denominator = scaling.ratio
    halves = 2 * np.arange(scaling.new) + scaling.centred
    choices = [(halves * numerator + scaling.ends_aligned * denominator) // (2 * denominator)]
    centres = (halves / 2).astype(np.float32)
    for position in (
        centres * np.float32(numerator / denominator),
        centres / np.float32(denominator / numerator if numerator else np.inf),
    ):
        choices.append(np.floor(position.astype(np.float64) + scaling.ends_aligned / 2).astype(np.int64))
    exact, *others = (np.minimum(choice, scaling.old - 1) for choice in choices)
    return exact, *(other for other in others if np.count_nonzero(other != exact))


def nearest(x: Interval, scalings: Sequence[Scaling]) -> Interval:
    for axis, scaling in enumerate(scalings, 1):
        picks = [x.map(functools.partial(np.take, indices=p, axis=axis)) for p in nearest_pixels(scaling)]
        x = functools.reduce(Interval.hull, picks)
    return x


class _Blend(NamedTuple):
    """Each output pixel as a mix of two input pixels."""

    first: Array
    second: Array
    share: Array

    @classmethod
    def at(cls, positions: Array, size: int) -> _Blend:
        inside = positions.clip(0, size - 1)
        first = inside.astype(np.int64)
        return cls(first, np.minimum(first + 1, size - 1), inside - first)


class _Sampling(NamedTuple):
    exact: _Blend
    #: With a fixed-point ratio, if that differs.
    coarse: _Blend | None
    #: The error of a position that was computed in float32, in pixels.
    drift: Array
    #: The distinct triples of input pixels that such a position may touch, and which one each output pixel has.
    distinct: Array
    which: Array


@functools.lru_cache(1024)
def _sampling(scaling: Scaling) -> _Sampling:
    numerator, denominator = scaling.ratio
    index, half = np.arange(scaling.new), scaling.centred
    positions = (index + half / 2) * numerator / denominator - half / 2
    step = (_FIXED_POINT * numerator + denominator // 2) // denominator
    coarse = (index * step + half * (step // 2 - _FIXED_POINT // 2)) / _FIXED_POINT
    # The ratio or its reciprocal, the product and the offset each round once.
    drift = 4 * FLOAT32.unit * (positions + 1)
    near = np.stack([np.floor(positions - drift), np.rint(positions), np.floor(positions + drift) + 1])
    near = near.clip(0, scaling.old - 1).astype(np.int64)
    distinct, which = np.unique(near, axis=1, return_inverse=True)
    return _Sampling(
        _Blend.at(positions, scaling.old),
        _Blend.at(coarse, scaling.old) if np.count_nonzero(coarse != positions) else None,
        drift,
        distinct,
        which.ravel(),
    )


def _blended(x: Interval, rows: _Blend, columns: _Blend) -> Interval:
    down, across = rows.share[:, None, None], columns.share[:, None]

    def blend(array: Array) -> Array:
        array = _mixed(array.take(columns.first, 2), array.take(columns.second, 2), across)
        return _mixed(array.take(rows.first, 1), array.take(rows.second, 1), down)

    return x.map(blend)


@fused
def _mixed(first: Array, second: Array, share: Array) -> Array:
    return first * (1 - share) + second * share


@fused
def _within(array: Array, lower: Array, upper: Array, margin: float) -> Array:
    return np.minimum(np.maximum(array, lower - margin), upper + margin)


@fused
def _blending_error(
    low: Array, high: Array, drift: Array, unit: float, tiny: float, limit: float
) -> tuple[Array, Array]:
    """The error between neighbours from ``low`` to ``high``, and whether their magnitudes are below a limit."""
    largest = np.maximum(high, -low)
    # Two blends of the form a + (b - a) * t, in which b - a may be twice the largest neighbour.
    return largest * (10 * unit) + 4 * tiny + (high - low) * drift, largest < limit


def _extreme_nearby(pick: np.ufunc, array: Array, rows: _Sampling, columns: _Sampling) -> Array:
    extremes = pick.reduce(pick.reduce(array.take(rows.distinct, 1), 1).take(columns.distinct, 2), 2)
    return np.asarray(extremes.take(columns.which, 2).take(rows.which, 1))


def bilinear(
    x: Interval, scalings: Sequence[Scaling], precision: Precision, *, fixed_point_error: float = 0.0
) -> Interval:
    """Interpolate along two axes.

    A kernel may hold the ratios of the sizes in fixed point, as long as that costs at most ``fixed_point_error``.
    """
    rows, columns = map(_sampling, scalings)
    # Each part frees its arrays before the next begins, since they are as large as the result.
    error, fits = _bilinear_error(x, rows, columns, precision)
    return _sampled(x, rows, columns, fixed_point_error).widened(error).undetermined_where(~fits)


def _sampled(x: Interval, rows: _Sampling, columns: _Sampling, fixed_point_error: float) -> Interval:
    result = _blended(x, rows.exact, columns.exact)
    if not (fixed_point_error and (rows.coarse or columns.coarse)):
        return result
    coarse = _blended(x, rows.coarse or rows.exact, columns.coarse or columns.exact)
    coarse = coarse.map(lambda array: _within(array, result.lower, result.upper, fixed_point_error))
    return result.hull(coarse)


def _bilinear_error(
    x: Interval, rows: _Sampling, columns: _Sampling, precision: Precision
) -> tuple[Array, Array]:
    low = _extreme_nearby(np.minimum, x.lower, rows, columns)
    high = _extreme_nearby(np.maximum, x.upper, rows, columns)
    drift = (rows.drift[:, None] + columns.drift)[..., None]
    # Kernels differ on an infinity whose weight is zero, and b - a may overflow.
    return _blending_error(low, high, drift, precision.unit, precision.tiny, precision.dtype.max / 2)
