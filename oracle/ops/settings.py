"""What a backend declares about its arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import Precision
from circlecheck.oracle.numerics.precision import FLOAT32, PRECISIONS


@dataclass(frozen=True)
class Settings:
    """What a backend declares about its arithmetic."""

    #: The narrower type in which float32 models are computed.
    precision: DType | None = None
    #: Demand this bit-exact fixed-point result from the operators that define one.
    rounding: Literal["single", "double"] | None = None
    #: Further error by operator, as ``absolute``, ``relative`` and quantization ``steps``.
    budgets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    #: The type in which sums of products are accumulated: float32, or that of ``precision``.
    accumulator: DType | None = None
    #: The fast algorithms that convolutions may use: ``winograd`` and ``fft``.
    algorithms: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.accumulator not in (None, DType.FLOAT32, self.precision):
            raise InputError(
                f"an accumulator of {self.accumulator} needs a precision of {self.accumulator} too"
            )

    @classmethod
    def declared(
        cls,
        precision: str | None = None,
        rounding: Literal["single", "double"] | None = None,
        budgets: Mapping[str, Mapping[str, float]] | None = None,
        accumulator: str | None = None,
        algorithms: Iterable[str] = (),
    ) -> Settings:
        """The settings for declarations as a backend or a file states them, with types by name."""
        return cls(
            DType.of(precision) if precision else None,
            rounding,
            budgets or {},
            DType.of(accumulator) if accumulator else None,
            frozenset(algorithms),
        )

    def precision_of(self, dtype: DType) -> Precision:
        if dtype is DType.FLOAT32 and self.precision:
            dtype = self.precision
        return _precision(dtype, self.accumulator, self.algorithms)


@functools.cache
def _precision(dtype: DType, accumulator: DType | None, algorithms: frozenset[str]) -> Precision:
    precision = PRECISIONS.get(dtype, FLOAT32)
    if accumulator is None and not algorithms:
        return precision
    return replace(
        precision,
        sum_unit=precision.unit if accumulator is dtype else precision.sum_unit,
        wide_products=accumulator is DType.FLOAT32 and dtype is DType.FLOAT16,
        algorithms=algorithms,
    )
