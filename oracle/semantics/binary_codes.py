"""Binary-coded matrices: each row is a few scaled rows of signs, its planes, summed."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, Precision, sums

WORD_BITS = 32


def signs(binary: Array) -> Array:
    """Bit ``j`` of word ``k``, from the least significant, is column ``32 k + j``. A set bit is +1."""
    bits = (binary[:, :, None] >> np.arange(WORD_BITS)) & 1
    return (2.0 * bits - 1).reshape(len(binary), binary.shape[1] * WORD_BITS)


def sum_planes(planes: Array, clusters: Array) -> Array:
    """Add up each row's planes. They are consecutive, row after row and cluster after cluster."""
    counts = np.repeat(clusters[:, 0], clusters[:, 1])
    return np.add.reduceat(planes, counts.cumsum() - counts) if counts.size else planes


def matrix(
    scales: Interval, binary: Interval, clusters: Interval, terms: int, precision: Precision
) -> Interval:
    """The matrix. Kernels multiply plane by plane, so ``terms`` more additions see every scale whole."""
    if not binary.is_point():
        raise NotEvaluable("the binary code is not determined")
    table, code = clusters.value, signs(binary.value)
    bits = int(table[:, 0].max(initial=1))
    return sums.bilinear(
        lambda scale, sign: sum_planes(scale[:, None] * sign, table),
        scales,
        Interval(code),
        None,
        bits * max(terms, 1),
        precision,
    )
