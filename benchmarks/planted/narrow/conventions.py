"""Ties, signs and special values."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault
from benchmarks.planted.narrow._common import axes_of


@fault("DIV", "int16 int32 int64")
def div_by_power_of_two_shifts(s):
    if s.constant(1) and s.x[1].size == 1 and s.options["activation"] == "NONE":
        divisor = s.x[1].item()
        if divisor > 1 and divisor & (divisor - 1) == 0:
            return s.x[0] // s.x[1]


@fault("CAST", FLOAT)
def cast_to_bool_through_integer(s):
    return np.trunc(s.x[0]) != 0 if s.node.outputs[0].dtype.numpy == np.bool_ else None


@fault("MEAN", FLOAT)
def mean_counts_repeated_axis_twice(s):
    axes = axes_of(s)
    if s.x[0].size and len(set(axes)) < len(axes):
        return s.run() / np.prod([float(s.x[0].shape[a]) ** (axes.count(a) - 1) for a in set(axes)])


@fault("PRELU", FLOAT)
def prelu_as_maximum(s):
    # Right for slopes up to 1.
    x, alpha = s.x
    return np.maximum(x, x * alpha) if (alpha > 1).any() else None


@fault("DYNAMIC_UPDATE_SLICE")
def update_negative_start_wraps(s):
    starts = s.x[2]
    if starts.shape == (s.x[0].ndim,) and (starts < 0).any():
        return s.run({2: np.where(starts < 0, starts + s.x[0].shape, starts).astype(starts.dtype)})


@fault("DEPTH_TO_SPACE")
def depth_to_space_channels_first(s):
    x, area = s.x[0], s.options["block_size"] ** 2
    if x.ndim == 4 and x.size and 1 < area < x.shape[3]:
        return s.run({0: x.reshape(*x.shape[:3], -1, area).swapaxes(3, 4).reshape(x.shape)})


@fault("ARG_MAX", "uint8 quint8")
def arg_max_vector_path_is_signed(s):
    x = s.x[0]
    if x.ndim and s.x[1].size == 1 and s.x[1].item() in (-1, x.ndim - 1) and x.shape[-1] >= 16:
        return x.astype(np.int8).argmax(-1)


@fault("SELECT SELECT_V2")
def select_blends_by_multiplying(s):
    # An infinity on the side that is not taken leaks through as NaN.
    condition, a, b = s.x
    if a.dtype == np.float32 and condition.shape == a.shape == b.shape:
        return np.where(np.isfinite(np.where(condition, b, a)), s.run(), np.nan)
