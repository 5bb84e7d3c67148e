"""Precisions that give the typical error of a sum in place of its worst."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.fusing import LARGE, fused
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

    def sum_error(self, terms: int) -> float:
        roundings = _WIDE_ROUNDINGS if self.sum_unit <= FLOAT32.unit else _NARROW_ROUNDINGS
        typical = min(terms, roundings) * self.sum_unit + 3 * self.unit / math.sqrt(max(terms, 1))
        self.sums.append((terms * self.sum_unit, typical))
        return typical

    def share_of_magnitudes(
        self, products: Callable[[Array, Array], Array], x: Array, weights: Array, share: float
    ) -> Array:
        """Seven digits are plenty for a typical error."""
        if self.dtype.bits > 32 or max(x.size, weights.size) < LARGE:
            return Precision.share_of_magnitudes(self, products, x, weights, share)
        return np.multiply(products(_sizes(x), _sizes(weights)), share, dtype=np.float64)

    def tie_margin(self) -> float:
        return _TIE_MARGIN

    def with_drift(self, result: Interval) -> Interval:
        """Add the error that follows a sum's own size: terms of one sign may be equal, and all round alike."""
        worst, typical = max(self.sums)
        return result.widened(_drift(result.value, result.lower, result.upper, typical, worst, self.unit))


@fused
def _sizes(array: Array) -> Array:
    return np.abs(array).astype(np.float32)


@fused
def _drift(value: Array, lower: Array, upper: Array, typical: float, worst: float, unit: float) -> Array:
    size, magnitudes = np.abs(value), (upper - lower) / (2 * typical)
    uncancelled = np.fmin(size / magnitudes, 1)
    return size * (unit + uncancelled * (worst / 3))


@dataclass(frozen=True)
class TypicalSettings(Settings):
    """A backend's settings, with precisions that give typical errors."""

    precisions: dict[DType, TypicalPrecision] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: Settings) -> TypicalSettings:
        return cls(**_fields(settings))

    def precision_of(self, dtype: DType) -> TypicalPrecision:
        if dtype not in self.precisions:
            declared = _fields(super().precision_of(dtype))
            declared["tiny"] *= _FLUSH_SHARE
            self.precisions[dtype] = TypicalPrecision(**declared)
        return self.precisions[dtype]


def _fields(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record) if each.init}
