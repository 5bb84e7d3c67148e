"""What the runs of a large float model share when they take each node in turn: its weights and its products.

The runs' operands differ only by their moves. Products are linear, so a run's sums are those of the first run
plus the products of that difference. Float32 is enough for these: it errs by roundings of the difference, and
the result is then moved by roundings of the operand, which is at least a thousand times larger.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.fusing import fused
from circlecheck.oracle.numerics.magnitudes import Products

#: An operand is near another if no element differs by more than this share of the largest.
_NEAR = 2.0**-10


class _Sums(NamedTuple):
    x: Array
    weights: Array
    share: float
    narrow_weights: Array
    #: How far an element of a near operand may be from that of ``x``.
    reach: float
    value: Array
    error: Array

    def is_like(self, x: Array, weights: Array, share: float) -> bool:
        """Whether other sums of the same node differ from these only in the values of ``x``."""
        is_same_view = weights.__array_interface__ == self.weights.__array_interface__
        return is_same_view and (x.shape, share) == (self.x.shape, self.share)


@dataclass
class Shared:
    """What the runs have worked out for the present node."""

    constants: dict[Tensor, Interval] = field(default_factory=dict)
    sums: _Sums | None = None

    def clear(self) -> None:
        self.constants, self.sums = {}, None


def sums_and_errors(
    products: Products, x: Array, weights: Array, share: float, shared: Shared | None
) -> tuple[Array, Array]:
    """Sums of products, and a share of their terms' magnitudes. Seven digits are plenty for a typical error."""
    first = shared.sums if shared else None
    if first and first.is_like(x, weights, share):
        difference, is_near = _difference(x, first.x, first.reach)
        if is_near.all():
            return _sum(first.value, products(difference, first.narrow_weights)), first.error
    value, sizes = products(x, weights), _sizes(x)
    error = np.multiply(products(sizes, _sizes(weights)), share, dtype=np.float64)
    if shared and not first:
        reach = _NEAR * float(sizes.max(initial=0))
        shared.sums = _Sums(x, weights, share, weights.astype(np.float32), reach, value, error)
    return value, error


@fused
def _sizes(array: Array) -> Array:
    return np.abs(array).astype(np.float32)


@fused
def _difference(first: Array, second: Array, reach: float) -> tuple[Array, Array]:
    difference = first - second
    return difference.astype(np.float32), np.abs(difference) <= reach


@fused
def _sum(wide: Array, narrow: Array) -> Array:
    return wide + narrow.astype(np.float64)
