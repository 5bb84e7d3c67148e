"""A reference value with the range of acceptable results, for every element of a tensor."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.precision import PRECISIONS


class Chain(NamedTuple):
    """The additions and multiplications by constants that a value has just gone through; see ``chains.py``."""

    #: The sum of the magnitudes of its terms, when it is multiplied out.
    terms: Any
    roundings: int
    #: How much its interval has been widened for other forms of it.
    allowed: Any
    #: A power of two that divides all its terms, or 0 once anything has been rounded.
    grain: float


class Interval:
    """Three arrays of one shape, never written to, with ``lower <= value <= upper``.

    Floats are held as float64, complex numbers as complex128 with each part bounded apart, and all
    else in its own type. Two states are special:

    * both bounds NaN: the result must be NaN;
    * the type's whole range (``-inf`` to ``inf`` for floats): anything goes, NaN too.
    """

    __slots__ = ("_finite", "chain", "constant", "depth", "given", "lower", "upper", "value")

    def __init__(self, value: Any, lower: Any = None, upper: Any = None, *, depth: int = 0) -> None:
        self.value: Array = np.asarray(value)
        self.lower: Array = self.value if lower is None else np.asarray(lower)
        self.upper: Array = self.value if upper is None else np.asarray(upper)
        #: The length of the dot product that this came from: a later addend may be folded into it.
        self.depth = depth
        #: Whether these are a tensor's very bits, so that even the sign of a zero holds.
        self.given = False
        #: Whether this is a constant or computed from constants alone, so that an optimiser may fold it.
        self.constant = False
        self.chain: Chain | None = None
        self._finite: bool | None = None

    @classmethod
    def of(cls, stored: Array, dtype: DType) -> Interval:
        """The interval of a tensor's actual contents. Subnormal numbers may be read as zero."""
        if dtype.is_complex:
            return cls(stored.astype(np.complex128))
        if not dtype.is_float:
            return cls(stored)
        # No hardware flushes float16 on reading it: its subnormals are normal in float32.
        tiny = 0.0 if dtype is DType.FLOAT16 else PRECISIONS[dtype].tiny
        value, ordinary = _as_float64(stored, tiny)
        interval = cls(value)
        if np.count_nonzero(ordinary) == interval.value.size:
            interval._finite = True
        elif np.count_nonzero(value[small := np.abs(value) < tiny]):
            flushed = np.where(small, np.copysign(0.0, value), value)
            interval = cls(value, np.minimum(value, flushed), np.maximum(value, flushed))
        interval.given = True
        return interval

    @classmethod
    def anything(cls, shape: Sequence[int], dtype: DType) -> Interval:
        held = np.complex128 if dtype.is_complex else np.float64 if dtype.is_float else dtype.numpy
        return cls(np.zeros(shape, held)).undetermined_where(np.True_)

    @classmethod
    def combine(cls, function: Callable[..., Any], *operands: Interval) -> Interval:
        """Apply a function that only moves elements, or never decreases in any operand, without rounding."""
        value = function(*[operand.value for operand in operands])
        if all(operand.exact for operand in operands):
            return cls(value)
        return cls(
            value,
            function(*[operand.lower for operand in operands]),
            function(*[operand.upper for operand in operands]),
        )

    def map(self, function: Callable[[Array], Any]) -> Interval:
        """``combine`` for this operand alone."""
        if self.lower is self.upper:
            return Interval(function(self.value))
        return Interval(function(self.value), function(self.lower), function(self.upper), depth=self.depth)

    def __getitem__(self, index: Any) -> Interval:
        return self.map(lambda array: array[index])

    def transposed(self) -> Interval:
        """With its last two axes swapped."""
        return self.map(lambda array: array.swapaxes(-1, -2))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def is_float(self) -> bool:
        return self.value.dtype.kind == "f"

    @property
    def exact(self) -> bool:
        """Whether the width is zero by construction. See ``is_point`` for a test of the values."""
        return self.lower is self.upper

    def is_point(self) -> bool:
        return self.lower is self.upper or bool((self.lower == self.upper).all())

    @property
    def finite(self) -> bool:
        """Whether every bound is finite, so that no special case needs a look."""
        if self._finite is None:
            self._finite = self.value.dtype.kind not in "fc" or (
                _all_finite(self.lower) and (self.lower is self.upper or _all_finite(self.upper))
            )
        return self._finite

    def magnitude(self) -> Array:
        """The largest absolute value that each element may have."""
        return np.abs(self.value) if self.exact else _magnitude(self.lower, self.upper)

    def radius(self) -> Array:
        """How far each element may be from its reference value."""
        return _radius(self.value, self.lower, self.upper)

    def unknown(self) -> Array:
        """Where anything goes."""
        low, high = _whole_range(self.value.dtype)
        return (self.lower == low) & (self.upper == high)

    def maybe_nan(self) -> Array:
        return np.isnan(self.lower) | self.unknown()

    def undetermined_where(self, mask: Any) -> Interval:
        """Let anything go where ``mask``, which broadcasts to this shape, is true."""
        if not np.count_nonzero(mask):
            return self
        low, high = _whole_range(self.value.dtype)
        return Interval(self.value, np.where(mask, low, self.lower), np.where(mask, high, self.upper))

    def widened(self, error: Any) -> Interval:
        """Allow an absolute error more. Infinite bounds stay as they are; an error of NaN bounds nothing."""
        lower, upper, finite = _widened(self.lower, self.upper, error)
        if np.count_nonzero(finite) == np.size(finite):
            wider = Interval(self.value, lower, upper, depth=self.depth)
            wider._finite = True
            return wider
        if not self.finite:
            lower = np.where(np.isfinite(self.lower), lower, self.lower)
            upper = np.where(np.isfinite(self.upper), upper, self.upper)
        wider = Interval(self.value, lower, upper, depth=self.depth)
        return wider if wider.finite else wider.undetermined_where(np.isnan(lower) & ~np.isnan(self.lower))

    def hull(self, other: Interval) -> Interval:
        """Accept what either accepts; the reference value stays this one's."""
        both = Interval(self.value, np.minimum(self.lower, other.lower), np.maximum(self.upper, other.upper))
        return both if both.finite else both.undetermined_where(np.isnan(self.lower) != np.isnan(other.lower))

    def __repr__(self) -> str:
        return f"Interval(value={self.value!r}, lower={self.lower!r}, upper={self.upper!r})"


@fused
def _as_float64(stored: Array, tiny: float) -> tuple[Array, Array]:
    """The elements as float64, and which are finite and not subnormal."""
    value = stored.astype(np.float64)
    size = np.abs(value)
    return value, (size < np.inf) & ((size >= tiny) | (size == 0))


@fused
def _widened(lower: Array, upper: Array, error: Any) -> tuple[Array, Array, Array]:
    lower, upper = lower - error, upper + error
    return lower, upper, np.isfinite(lower) & np.isfinite(upper)


@fused
def _magnitude(lower: Array, upper: Array) -> Array:
    return np.maximum(np.abs(lower), np.abs(upper))


@fused
def _radius(value: Array, lower: Array, upper: Array) -> Array:
    return np.maximum(upper - value, value - lower)


def _all_finite(array: Array) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def _whole_range(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    if dtype.kind == "f":
        return -math.inf, math.inf
    if dtype.kind == "c":
        return complex(-math.inf, -math.inf), complex(math.inf, math.inf)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return dtype.type(limits.min), dtype.type(limits.max)
    return False, True
