from fractions import Fraction

import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import Quantization
from suites.oracle.pointwise_helpers import (
    Result,
    check_against_tensorflow,
    f32,
    inferred,
    normal,
    truncation_is_flagged,
)

REDUCTIONS = {
    "SUM": "reduce_sum", "MEAN": "reduce_mean", "REDUCE_PROD": "reduce_prod", "REDUCE_MAX": "reduce_max",
    "REDUCE_MIN": "reduce_min", "REDUCE_ANY": "reduce_any", "REDUCE_ALL": "reduce_all",
}  # fmt: skip


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction_agrees_with_tensorflow(op):
    def witness(tf, x, axes, keep_dims):
        # TensorFlow refuses a repeated axis, which TF Lite counts once.
        return getattr(tf, REDUCTIONS[op])(x, np.unique(axes % x.ndim), keep_dims)

    check_against_tensorflow(op, witness)


@pytest.mark.parametrize("op", ["ARG_MAX", "ARG_MIN"])
def test_search_agrees_with_tensorflow(op):
    name = op.lower().replace("_", "")
    check_against_tensorflow(op, lambda tf, x, axis, output_type: getattr(tf, name)(x, axis.item()))


def test_cumsum_agrees_with_tensorflow():
    check_against_tensorflow("CUMSUM", lambda tf, x, axis, **options: tf.cumsum(x, axis, **options))


@pytest.mark.parametrize(("op", "function"), [("SUM", np.add), ("REDUCE_PROD", np.multiply)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_order_and_the_exact_result_are_accepted(op, function, dtype):
    rng = np.random.default_rng(1)
    x = (rng.choice([-1, 1], 100) * rng.uniform(0.5, 1.5, 100)).astype(dtype)
    result = Result(op, x, [0])
    assert result.only(float(function.reduce(np.array([Fraction(float(each)) for each in x]))))
    for order in (np.sort(x), np.sort(x)[::-1], rng.permutation(x)):
        assert result.accepts(function.accumulate(order)[-1])


@pytest.mark.parametrize("op", ["SUM", "MEAN", "REDUCE_PROD", "CUMSUM"])
def test_an_error_of_1e_5_is_rejected(op):
    result = Result(op, 1 + np.abs(normal(4, 16)), [1])
    assert not result.accepts(result.value * (1 + 1e-5)).any()


def test_integers_are_exact_until_they_overflow():
    result = Result("SUM", np.int64([[2**53 + 1, 2], [2**62, 2**62]]), [1])
    assert result.determined.tolist() == [True, False]
    assert result.value[0] == 2**53 + 3
    assert Result("MEAN", np.int8([[-128, -127], [127, 126]]), [1]).only([-127, 126])


def test_reductions_of_nothing():
    empty = np.zeros((2, 0), np.float32)
    assert Result("SUM", empty, [1]).only(0)
    assert Result("REDUCE_PROD", empty, [1]).only(1)
    assert Result("REDUCE_ALL", empty.astype(bool), [1]).only(True)
    assert Result("REDUCE_MAX", empty.astype(np.int32), [1]).only(-(2**31))
    for op in ("MEAN", "REDUCE_MAX", "ARG_MAX"):
        assert not Result(op, empty, [1]).determined.any()


@pytest.mark.parametrize("op", ["REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "ARG_MIN"])
def test_only_the_row_with_a_nan_is_undetermined(op):
    assert Result(op, f32([1, np.nan], [-np.inf, -np.inf]), [1]).determined.tolist() == [False, True]


def test_the_first_of_equal_elements_wins():
    assert Result("ARG_MAX", np.int32([1, 7, 7]), 0).only(1)
    assert Result("ARG_MIN", np.int8([0, -128, -128]), 0).only(1)


@pytest.mark.parametrize(
    ("axes", "keep_dims", "shape"),
    [
        ([1, -2], False, (None, 1)),
        ([], False, (None, 5, 1)),
        (("int32", [2]), True, (None, None, 1)),
        (("int32", []), False, (None, None)),
        (("int32", [2]), False, None),
    ],
)
def test_partial_shapes(axes, keep_dims, shape):
    axes = np.array(axes, np.int32) if isinstance(axes, list) else axes
    assert inferred("SUM", ("float32", [None, 5, 1]), axes, keep_dims=keep_dims).shape == shape


def test_errors_name_the_cause():
    with pytest.raises(NodeValidationFailure, match="axis 2 is out of range"):
        inferred("MEAN", ("float32", [2, 2]), [2])
    with pytest.raises(NodeValidationFailure, match="int32 or int64, not float32"):
        inferred("ARG_MAX", ("float32", [2]), 0, output_type="float32")


@pytest.mark.parametrize("op", ["SUM", "MEAN"])
def test_a_truncating_kernel_is_flagged(op):
    x = np.random.default_rng(0).integers(-20, 20, (200, 7)).astype(np.int8)
    assert truncation_is_flagged(op, (x, Quantization(0.013, 2)), [1], quant=Quantization(0.017, 5))
