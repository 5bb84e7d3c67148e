"""What one rounding costs in each floating-point type."""

from __future__ import annotations

from dataclasses import dataclass

from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import magnitudes
from circlecheck.oracle.numerics.magnitudes import Products


@dataclass(frozen=True, slots=True)
class Precision:
    dtype: DType
    #: The relative error of one rounding to nearest.
    unit: float
    #: The smallest normal number. Anything below it may be flushed to zero.
    tiny: float
    #: The relative error of one addition inside a sum.
    sum_unit: float
    #: How many of a sum's roundings may add up.
    max_terms: float = float("inf")
    #: Whether matrix products, and convolutions that sum over channels, accumulate in float32 all the same.
    wide_products: bool = False
    #: The fast algorithms that convolutions may use.
    algorithms: frozenset[str] = frozenset()

    def sum_error(self, terms: int) -> float:
        """The error of a sum or dot product in any order, relative to the sum of its terms' magnitudes.

        This is the classical (1 + u)**n - 1, with three roundings to spare for a bias, a scale folded
        into the weights and the result.
        """
        exponent = min(terms, self.max_terms) * self.sum_unit + 3 * self.unit
        return exponent * (1 + exponent) if exponent < 1 else 1e6

    def sums_and_errors(
        self, products: Products, x: Array, weights: Array, terms: int, share: float
    ) -> tuple[Array, Array]:
        """Some sums of products, and a share of the magnitudes of their terms."""
        return products(x, weights), magnitudes.summed(products, x, weights, terms, share)

    def tie_margin(self) -> float:
        """How near to a tie, in steps, dynamic quantization may go either way. Only sampled runs have any."""
        return 0.0


FLOAT32 = Precision(DType.FLOAT32, 2.0**-24, 2.0**-126, 2.0**-24)
#: Integer kernels accumulate exactly. The few roundings leave room for one that emulates them in float32.
QUANTIZED = Precision(DType.FLOAT32, 2.0**-24, 0.0, 2.0**-24, max_terms=16)

PRECISIONS = {
    DType.FLOAT16: Precision(DType.FLOAT16, 2.0**-11, 2.0**-14, 2.0**-11),
    # bfloat16 instructions accumulate in float32.
    DType.BFLOAT16: Precision(DType.BFLOAT16, 2.0**-8, 2.0**-126, 2.0**-24),
    DType.FLOAT32: FLOAT32,
    DType.COMPLEX64: FLOAT32,
    # The reference is float64 too, so its own roundings and those of its bounds count.
    DType.FLOAT64: Precision(DType.FLOAT64, 2.0**-51, 2.0**-1022, 2.0**-51),
    DType.COMPLEX128: Precision(DType.FLOAT64, 2.0**-51, 2.0**-1022, 2.0**-51),
}
