"""Lost precision."""

import ml_dtypes
import numpy as np

from benchmarks.planted.backend import FLOAT, fault


def _through(array, dtype):
    return array.astype(dtype).astype(array.dtype)


def _short_mantissa(array, bits):
    return (np.array(array, np.float32).view(np.uint32) >> (23 - bits) << (23 - bits)).view(np.float32)


@fault("CONV_2D", FLOAT)
def conv_float16_weights(s):
    return s.run({1: _through(s.x[1], np.float16)}) if s.x[1].dtype == np.float32 else None


@fault("FULLY_CONNECTED", FLOAT)
def long_dense_float16_weights(s):
    if s.x[1].dtype == np.float32 and s.x[1].shape[-1] >= 256:
        return s.run({1: _through(s.x[1], np.float16)})


@fault("BATCH_MATMUL", FLOAT)
def matmul_tf32(s):
    if s.x[1].dtype == np.float32:
        return s.run({0: _short_mantissa(s.x[0], 10), 1: _short_mantissa(s.x[1], 10)})


@fault("DEPTHWISE_CONV_2D", FLOAT)
def depthwise_bfloat16_bias(s):
    return s.run({2: _through(s.x[2], ml_dtypes.bfloat16)}) if s.constant(2) else None


@fault("CUMSUM", FLOAT)
def cumsum_float16_accumulator(s):
    if not s.options["exclusive"] and not s.options["reverse"]:
        return np.cumsum(s.x[0].astype(np.float16), s.x[1].item(), np.float16)


@fault("AVERAGE_POOL_2D", FLOAT)
def average_pool_float16_reciprocal(s):
    count = s.options["filter_width"] * s.options["filter_height"]
    return s.run({0: s.x[0] * (float(np.float16(1 / count)) * count)})


@fault("TANH", FLOAT)
def tanh_pade(s):
    x = np.clip(s.x[0].astype(np.float64), -4.97, 4.97)
    z = x * x
    return x * (135135 + z * (17325 + z * (378 + z))) / (135135 + z * (62370 + z * (3150 + 28 * z)))


@fault("EXP", FLOAT)
def exp_cubic(s):
    power = np.clip(s.x[0].astype(np.float64) * np.log2(np.e), -200, 200)
    f = power - np.floor(power)
    return 2 ** np.floor(power) * (1 + f * (0.6951786 + f * (0.2261273 + f * 0.0781455)))


@fault("RSQRT", FLOAT)
def rsqrt_estimate_only(s):
    return _short_mantissa(s.run(), 12)


@fault("LOGISTIC", FLOAT)
def logistic_saturates_early(s):
    return np.where(np.abs(s.x[0]) > 8, s.x[0] > 0, s.run())


@fault("HARD_SWISH", FLOAT)
def hard_swish_short_sixth(s):
    return s.x[0] * np.clip(s.x[0] + 3, 0, 6) * np.float32(0.1667)


@fault("SIN COS", FLOAT)
def sine_reduces_in_float32(s):
    return s.run({0: np.fmod(s.x[0], np.float32(2 * np.pi))})


@fault("MUL", "int32")
def mul_int32_through_float(s):
    return s.run().astype(np.float32)


@fault("SUB", "int64")
def sub_int64_in_32_bits(s):
    return s.run().astype(np.int32)


@fault("SQRT", "float64")
def sqrt_float64_in_float32(s):
    return s.run().astype(np.float32)


@fault("SOFTMAX", FLOAT)
def softmax_keeps_maximum(s):
    powers = np.exp(s.x[0].astype(np.float64) * s.options["beta"]).astype(np.float32)
    total = powers.sum(-1, keepdims=True)
    return np.where((total == 0) | np.isinf(total), powers / total, s.run())
