import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType, Quantization
from suites.oracle.pointwise_helpers import (
    Result,
    check_against_tensorflow,
    f32,
    fused,
    inferred,
    normal,
    truncation_is_flagged,
)


def instance_norm(tf, x, gamma, beta, epsilon, activation):
    mean, variance = tf.nn.moments(tf.constant(x), [1, 2], keepdims=True)
    return fused(tf, tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon), activation)


def lrn(tf, x, radius, bias, alpha, beta):
    # TensorFlow's own kernel has no float64, so the window is a matrix product.
    band = tf.linalg.band_part(np.ones((x.shape[-1],) * 2), *[min(radius, x.shape[-1])] * 2)
    return x / (bias + alpha * tf.matmul(x * x, band)) ** beta


def rope(tf, x, sin, cos, mode):
    if mode == "GPT_J":
        turned = tf.reshape(tf.stack([-x[..., 1::2], x[..., ::2]], -1), x.shape)
    else:
        first, second = tf.split(x, 2, -1)
        turned = tf.concat([-second, first], -1)
    return x * cos + turned * sin


WITNESSES = {
    "SOFTMAX": lambda tf, x, beta: tf.nn.softmax(x * beta),
    "LOG_SOFTMAX": lambda tf, x: tf.nn.log_softmax(x),
    "L2_NORMALIZATION": lambda tf, x, activation: fused(tf, tf.math.l2_normalize(x, -1), activation),
    "LOCAL_RESPONSE_NORMALIZATION": lrn,
    "INSTANCE_NORM": instance_norm,
    "RMS_NORM": lambda tf, x, gamma, epsilon: (
        gamma * x * tf.math.rsqrt(tf.reduce_mean(x * x, -1, True) + epsilon)
    ),
    "ROPE": rope,
}


@pytest.mark.parametrize("op", WITNESSES)
def test_reference_agrees_with_tensorflow(op):
    check_against_tensorflow(op, WITNESSES[op])


def test_lrn_accepts_tensorflows_kernel_and_rejects_another_window():
    tf = pytest.importorskip("tensorflow")
    x, options = normal(1, 2, 2, 20), {"bias": 2.0, "alpha": 0.25, "beta": 0.75}
    result = Result("LOCAL_RESPONSE_NORMALIZATION", x, radius=2, **options)
    assert result.only(tf.nn.lrn(x, 2, **options))
    assert result.accepts(tf.nn.lrn(x, 1, **options)).mean() < 0.1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_correctly_rounded_softmax_is_accepted(dtype):
    mpmath = pytest.importorskip("mpmath")
    x = (normal(40) * 20).astype(dtype)
    with mpmath.workdps(60):
        terms = [mpmath.exp(float(each)) for each in x]
        shares = [term / mpmath.fsum(terms) for term in terms]
        assert Result("SOFTMAX", x).only([float(share) for share in shares])
        assert Result("LOG_SOFTMAX", x).only([float(mpmath.log(share)) for share in shares])


@pytest.mark.parametrize("length", [1, 2, 10, 1000])
@pytest.mark.parametrize("factor", [1 + 1e-4, 1 - 1e-4])
def test_softmax_rejects_an_error_of_1e_4(length, factor):
    result = Result("SOFTMAX", normal(3, length) * 4)
    assert not result.accepts(result.value * factor).any()


@pytest.mark.parametrize(
    ("op", "parameters"),
    [
        ("LOG_SOFTMAX", []),
        ("L2_NORMALIZATION", []),
        ("LOCAL_RESPONSE_NORMALIZATION", []),
        ("RMS_NORM", [[1.5]]),
    ],
)
def test_an_error_of_5e_5_is_rejected(op, parameters):
    result = Result(op, normal(1, 2, 2, 16), *parameters)
    assert not result.accepts(result.value * (1 + 5e-5)).any()


def test_instance_norm_rejects_the_sample_variance():
    result = Result("INSTANCE_NORM", normal(1, 8, 8, 2), [1.0], [0.0])
    assert result.accepts(result.value * np.sqrt(63 / 64)).mean() < 0.05


def test_softmax_judges_masked_rows_and_large_logits():
    result = Result("SOFTMAX", f32([0, -np.inf, 0], [1e30, -1e30, 1e30], [-np.inf] * 3, [np.nan, 0, 0]))
    assert result.determined.all(-1).tolist() == [True, True, False, False]
    assert result.accepts([0.5, 0, 0.5]).all()
    assert not result.accepts(np.nan)[:2].any()


def test_l2_normalization_of_zeros_is_zero():
    assert Result("L2_NORMALIZATION", f32([0, 0], [3e-7, 4e-7], [3, 4])).only(
        [[0, 0], [0.3, 0.4], [0.6, 0.8]]
    )


def test_softmax_widens_int8_only_where_that_is_declared():
    assert inferred("SOFTMAX", ("int8", [2])).dtype is DType.INT8
    assert inferred("SOFTMAX", ("int8", [2]), dtype="int16").dtype is DType.INT16
    with pytest.raises(NodeValidationFailure, match="float32"):
        inferred("SOFTMAX", ("float32", [2]), dtype="int16")


@pytest.mark.parametrize(
    ("op", "shapes", "message"),
    [
        ("SOFTMAX", [[]], "scalar"),
        ("RMS_NORM", [[2, 3], [2]], "gamma must have 1 or 3 elements"),
        ("INSTANCE_NORM", [[2, 3], [3], [3]], "rank 4"),
        ("ROPE", [[1, 1, 1, 3], [3], [3]], "even"),
        ("ROPE", [[1, 1, 1, 4], [2], [4]], "sin_table must have at least 4"),
    ],
)
def test_errors_name_the_cause(op, shapes, message):
    with pytest.raises(NodeValidationFailure, match=message):
        inferred(op, *[("float32", shape) for shape in shapes])


@pytest.mark.parametrize(
    ("op", "quant"),
    [
        ("SOFTMAX", Quantization(2**-8, -128)),
        ("LOG_SOFTMAX", Quantization(2**-4, 127)),
        ("L2_NORMALIZATION", Quantization(2**-7)),
    ],
)
def test_a_truncating_kernel_is_flagged(op, quant):
    x = np.random.default_rng(0).integers(-128, 128, (40, 8)).astype(np.int8)
    assert truncation_is_flagged(op, (x, Quantization(0.013)), quant=quant)
