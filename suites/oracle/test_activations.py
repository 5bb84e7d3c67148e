import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType, Quantization
from suites.oracle.pointwise_helpers import (
    Result,
    check_against_tensorflow,
    f32,
    inferred,
    truncation_is_flagged,
)

WITNESSES = {
    "RELU": lambda tf, x: tf.nn.relu(x),
    "RELU6": lambda tf, x: tf.nn.relu6(x),
    "RELU_N1_TO_1": lambda tf, x: tf.clip_by_value(x, -1, 1),
    "RELU_0_TO_1": lambda tf, x: tf.clip_by_value(x, 0, 1),
    "LEAKY_RELU": lambda tf, x, alpha: tf.nn.leaky_relu(x, alpha),
    "PRELU": lambda tf, x, alpha: tf.nn.relu(x) - alpha * tf.nn.relu(-x),
    "ELU": lambda tf, x: tf.nn.elu(x),
    "GELU": lambda tf, x, approximate: tf.nn.gelu(x, approximate),
    "HARD_SWISH": lambda tf, x: x * tf.nn.relu6(x + 3) / 6,
    "LOGISTIC": lambda tf, x: tf.sigmoid(x),
    "TANH": lambda tf, x: tf.tanh(x),
}


@pytest.mark.parametrize("op", WITNESSES)
def test_reference_agrees_with_tensorflow(op):
    check_against_tensorflow(op, WITNESSES[op])


@pytest.mark.parametrize("op", ["ELU", "GELU", "LOGISTIC", "TANH"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_correctly_rounded_results_are_accepted(op, dtype):
    mpmath = pytest.importorskip("mpmath")
    function = {
        "ELU": lambda x: x if x > 0 else mpmath.expm1(x),
        "GELU": lambda x: x * mpmath.ncdf(x),
        "LOGISTIC": mpmath.sigmoid,
        "TANH": mpmath.tanh,
    }[op]
    x = np.outer([1, -1], np.geomspace(1e-8, 80, 40)).ravel().astype(dtype)
    with mpmath.workdps(40):
        exact = [float(function(mpmath.mpf(float(each)))) for each in x]
    assert Result(op, x).only(exact)


@pytest.mark.parametrize("op", ["ELU", "GELU", "HARD_SWISH", "LOGISTIC", "TANH", "LEAKY_RELU"])
def test_an_error_of_2e_5_is_rejected(op):
    result = Result(op, f32(-1, -0.5, 0.3, 2))
    assert not result.accepts(result.value * (1 + 2e-5)).any()


@pytest.mark.parametrize("factor", [1 + 1e-4, 1 - 1e-4])
def test_tanh_rejects_an_error_of_1e_4_from_a_hundredth_up(factor):
    # Below that, the absolute error of a tanh through a sigmoid is the greater.
    result = Result("TANH", np.geomspace(1e-2, 1e20, 200, dtype=np.float32))
    assert not result.accepts(result.value * factor).any()


def test_the_two_forms_of_gelu_are_told_apart():
    x = f32(-2, -1, 1, 2)
    assert not Result("GELU", x).accepts(Result("GELU", x, approximate=True).value).any()


def test_relu_of_nan_is_undetermined():
    assert Result("RELU", f32(np.nan, np.inf, -np.inf)).determined.tolist() == [False, True, True]


def test_relu_keeps_int8():
    assert inferred("RELU", ("int8", [1, 3, 100, 100])).dtype is DType.INT8


def test_prelu_names_both_types():
    with pytest.raises(NodeValidationFailure, match=r"PRELU.*float32 and float16"):
        inferred("PRELU", ("float32", [2]), ("float16", [2]))


def test_prelu_takes_8_bit_slopes_for_16_bit_activations():
    x, alpha = (np.int16([-1000, 1000]), Quantization(0.01)), (np.int8([64]), Quantization(2**-7))
    assert Result("PRELU", x, alpha).only([-500, 1000])


@pytest.mark.parametrize(
    "op", ["RELU", "RELU6", "LEAKY_RELU", "ELU", "GELU", "HARD_SWISH", "LOGISTIC", "TANH"]
)
def test_a_truncating_kernel_is_flagged(op):
    x = (np.arange(-128, 128, dtype=np.int8), Quantization(0.0171, 3))
    assert truncation_is_flagged(op, x, quant=Quantization(0.0133, -50))
