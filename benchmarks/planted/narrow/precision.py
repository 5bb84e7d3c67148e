"""Lost precision."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault
from benchmarks.planted.narrow._common import axes_of


@fault("MEAN", FLOAT)
def global_mean_float16_row_means(s):
    x = s.x[0]
    if x.ndim == 4 and x.size and set(axes_of(s)) == {1, 2} and min(x.shape[1:3]) > 1:
        rows = x.mean(2, np.float64, keepdims=True).astype(np.float16)
        return s.run({0: np.broadcast_to(rows, x.shape).astype(np.float32)})


@fault("LOG", FLOAT)
def log_near_one_is_linear(s):
    return np.where(np.abs(s.x[0] - 1) < 1 / 64, s.x[0] - 1, s.run())


@fault("LOG_SOFTMAX", FLOAT)
def log_softmax_underflows(s):
    # The logarithm of a stored softmax.
    result = s.run()
    return np.where(result < -104, -np.inf, result)


@fault("SQUARED_DIFFERENCE", FLOAT)
def squared_difference_expanded(s):
    a, b = s.x
    if a.shape != b.shape:
        return a * a - np.float32(2) * a * b + b * b


@fault("DIV", FLOAT)
def constant_divisor_float16_reciprocal(s):
    if s.constant(1) and s.x[1].size == 1 < s.x[0].size and 1e-3 < abs(s.x[1].item()) < 1e3:
        return s.run({1: (1 / s.x[1]).astype(np.float16).astype(np.float32)}, op="MUL")


@fault("EQUAL NOT_EQUAL", "int32 int64")
def integer_equality_in_float32(s):
    return (s.x[0].astype(np.float32) == s.x[1].astype(np.float32)) == (s.node.op == "EQUAL")


@fault("TRANSPOSE_CONV", FLOAT)
def transpose_conv_overlap_in_float16(s):
    if 1 < s.options["stride_h"] < s.x[1].shape[1] and 1 < s.options["stride_w"] < s.x[1].shape[2]:
        return s.run().astype(np.float16)
