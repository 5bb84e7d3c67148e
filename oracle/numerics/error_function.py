"""The error functions of the C library on arrays. NumPy has none, and SciPy takes long to load."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics.fusing import fused

_ERF: np.ufunc = np.frompyfunc(math.erf, 1, 1)
_ERFC: np.ufunc = np.frompyfunc(math.erfc, 1, 1)


def erf(x: Array) -> Array:
    return _erf(np.atleast_1d(x)).reshape(np.shape(x))


def erfc(x: Array) -> Array:
    return _erfc(np.atleast_1d(x)).reshape(np.shape(x))


@fused
def _erf(x: Array) -> Array:
    return _ERF(x).astype(np.float64)


@fused
def _erfc(x: Array) -> Array:
    return _ERFC(x).astype(np.float64)
