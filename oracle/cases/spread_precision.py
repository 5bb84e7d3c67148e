"""Precisions that give the typical error of a sum in place of its worst."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from circlecheck.oracle.cases.spread_sharing import Shared, sums_and_errors
from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.fusing import LARGE, fused
from circlecheck.oracle.numerics.magnitudes import Products
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops import Settings

#: A sum in a usual order errs by a third of a rounding of its terms' magnitudes. Wide accumulators can
#: afford a margin for unusual orders; narrow ones would leave no useful spread.
_WIDE_ROUNDINGS, _NARROW_ROUNDINGS = 4, 1
#: Bounds let each of a sum's terms be flushed to zero. Those errors cancel like any others.
_FLUSH_SHARE = 1 / 32
#: Float32's errors tip few elements over a tie of dynamic quantization, often none in any sample. But one on a
#: backend moves its whole row, and with that more elements in each later layer. So samples tip many.
_TIE_MARGIN = 1 / 16


@dataclass(frozen=True, slots=True)
class TypicalPrecision(Precision):
    """Gives the typical error of a sum in place of the worst, and notes the sums that it is asked about."""

    #: For each sum, its worst relative error if all its roundings go one way, and its typical error.
    sums: list[tuple[float, float]] = field(default_factory=list, compare=False)
    shared: Shared | None = field(default=None, compare=False)

    def sum_error(self, terms: int) -> float:
        roundings = _WIDE_ROUNDINGS if self.sum_unit <= FLOAT32.unit else _NARROW_ROUNDINGS
        typical = min(terms, roundings) * self.sum_unit + 3 * self.unit / math.sqrt(max(terms, 1))
        self.sums.append((terms * self.sum_unit, typical))
        return typical

    def sums_and_errors(
        self, products: Products, x: Array, weights: Array, terms: int, share: float
    ) -> tuple[Array, Array]:
        if self.dtype.bits > 32 or max(x.size, weights.size) < LARGE:
            return Precision.sums_and_errors(self, products, x, weights, terms, share)
        # Only a node's first sums are sure to be the same ones in every run.
        return sums_and_errors(products, x, weights, share, self.shared if len(self.sums) == 1 else None)

    def tie_margin(self) -> float:
        return _TIE_MARGIN

    def with_drift(self, result: Interval) -> Interval:
        """Add the error that follows a sum's own size: terms of one sign may be equal, and all round alike."""
        worst, typical = max(self.sums)
        return result.widened(_drift(result.value, result.lower, result.upper, typical, worst, self.unit))

    def drifted_end(self, result: Interval, upward: Array) -> Array:
        """One end of each element of ``with_drift``, in a single pass, for a result that is finite."""
        worst, typical = max(self.sums)
        return _drifted_end(upward, result.value, result.lower, result.upper, typical, worst, self.unit)


@fused
def _drift(value: Array, lower: Array, upper: Array, typical: float, worst: float, unit: float) -> Array:
    size, magnitudes = np.abs(value), (upper - lower) / (2 * typical)
    uncancelled = np.fmin(size / magnitudes, 1)
    return size * (unit + uncancelled * (worst / 3))


@fused
def _drifted_end(
    upward: Array, value: Array, lower: Array, upper: Array, typical: float, worst: float, unit: float
) -> Array:
    drift = _drift(value, lower, upper, typical, worst, unit)
    return np.where(upward, upper + drift, lower - drift)


@dataclass(frozen=True)
class TypicalSettings(Settings):
    """A backend's settings, with precisions that give typical errors."""

    precisions: dict[DType, TypicalPrecision] = field(default_factory=dict)
    shared: Shared | None = None

    @classmethod
    def of(cls, settings: Settings, shared: Shared | None = None) -> TypicalSettings:
        return cls(**_fields(settings), shared=shared)

    def precision_of(self, dtype: DType) -> TypicalPrecision:
        if dtype not in self.precisions:
            declared = _fields(super().precision_of(dtype))
            declared["tiny"] *= _FLUSH_SHARE
            self.precisions[dtype] = TypicalPrecision(**declared, shared=self.shared)
        return self.precisions[dtype]


def _fields(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record) if each.init}
