"""Interval arithmetic against exact fractions, and against real float32 results in several orders."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.numerics import Interval, acceptance, arithmetic, integers, sums
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.strategies import tensors

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
BASIC = [
    (arithmetic.add, np.add),
    (arithmetic.subtract, np.subtract),
    (arithmetic.multiply, np.multiply),
    (arithmetic.divide, np.divide),
]
VECTORS = tensors(shape=[32], special=True)


def given_values(array):
    return Interval.of(np.asarray(array, np.float32), DType.FLOAT32)


def accepts(interval, actual):
    return acceptance.accepted(interval, np.asarray(actual, np.float32), DType.FLOAT32).all()


@pytest.mark.parametrize(("second", "second_ieee"), BASIC)
@pytest.mark.parametrize(("first", "first_ieee"), BASIC)
@given(VECTORS, VECTORS, VECTORS)
def test_chains_accept_ieee_results_rounded_once_or_twice(first, first_ieee, second, second_ieee, x, y, z):
    interval = second(first(given_values(x), given_values(y), FLOAT32), given_values(z), FLOAT32)
    assert accepts(interval, second_ieee(first_ieee(x, y), z))
    assert accepts(interval, second_ieee(first_ieee(x.astype(np.float64), y), z))


@given(tensors(shape=[100]), tensors(shape=[100]))
def test_dot_products_hold_the_exact_value_and_any_order(x, w):
    interval = sums.bilinear(np.dot, given_values(x), given_values(w), None, 100, FLOAT32)
    exact = sum(Fraction(float(a)) * Fraction(float(b)) for a, b in zip(x, w, strict=True))
    assert Fraction(float(interval.lower)) <= exact <= Fraction(float(interval.upper))
    for terms in (x * w, np.sort(x * w), (x * w)[::-1]):
        assert accepts(interval, np.cumsum(terms)[-1])
    assert interval.upper - interval.lower <= 1.3e-5 * np.abs(x * w).sum() + 1e-35


def test_a_representable_sum_has_no_slack():
    interval = arithmetic.add(given_values([1.5]), given_values([2.0]), FLOAT32)
    assert not accepts(interval, np.nextafter(np.float32(3.5), np.float32(4)))


@pytest.mark.parametrize(
    ("x", "y", "right"), [(np.inf, 1, np.inf), (np.inf, -np.inf, np.nan), (3e38, 3e38, np.inf)]
)
def test_what_ieee_754_defines_is_judged(x, y, right):
    interval = arithmetic.add(given_values([x]), given_values([y]), FLOAT32)
    assert accepts(interval, [right])
    assert not accepts(interval, [np.finfo(np.float32).max])
    assert acceptance.determined(interval, Tensor("y", DType.FLOAT32, (1,))).all()


@pytest.mark.parametrize("dtype", [DType.INT8, DType.UINT32, DType.INT32, DType.INT64])
def test_integers_are_exact_up_to_overflow(dtype):
    x = Interval(np.array([dtype.max - 1, dtype.max], dtype.numpy))
    result = integers.exactly(np.add, dtype, x, Interval(np.ones(2, dtype.numpy)))
    assert result.lower.tolist() == [dtype.max, dtype.min]
    assert result.upper.tolist() == [dtype.max, dtype.max]
