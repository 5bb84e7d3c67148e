"""What a backend declares about its arithmetic."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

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
    #: The type in which sums are accumulated, where that is not the one in which they are stored.
    accumulator: DType | None = None
    #: The fast algorithms that convolutions may use: ``winograd`` and ``fft``.
    algorithms: frozenset[str] = frozenset()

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
        return PRECISIONS.get(self.precision or dtype if dtype is DType.FLOAT32 else dtype, FLOAT32)
