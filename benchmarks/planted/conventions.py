"""Ties, signs and special values."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault

INTEGERS = "int8 int16 int32 int64"


@fault("ROUND", FLOAT)
def round_half_away(s):
    x = s.x[0].astype(np.float64)
    return np.trunc(x + np.copysign(0.5, x))


@fault("ARG_MAX ARG_MIN")
def arg_takes_last_tie(s):
    axis = s.x[1].item()
    return s.x[0].shape[axis] - 1 - s.run({0: np.flip(s.x[0], axis)})


@fault("TOPK_V2")
def top_k_unstable(s):
    values, indices = s.outputs({0: s.x[0][..., ::-1]})
    return [values, s.x[0].shape[-1] - 1 - indices]


@fault("FLOOR_DIV", INTEGERS)
def floor_div_truncates(s):
    a, b = s.x
    return s.run() + ((np.fmod(a, b) != 0) & ((a < 0) != (b < 0)))


@fault("FLOOR_MOD")
def floor_mod_sign_of_dividend(s):
    return np.fmod(*s.x)


@fault("CAST", FLOAT)
def cast_floors(s):
    return s.run({0: np.floor(s.x[0])}) if s.node.outputs[0].dtype.is_integer else None


@fault("GREATER_EQUAL")
def greater_equal_is_strict(s):
    return s.run(op="GREATER")


@fault("SIGN")
def sign_of_zero_is_one(s):
    return np.where(s.x[0] == 0, 1, s.run())


@fault("POW", FLOAT)
def pow_through_logarithm(s):
    return np.where(s.x[0] < 0, np.nan, s.run())


@fault("MAX_POOL_2D", FLOAT)
def max_pool_starts_at_zero(s):
    return np.maximum(s.run(), 0)


@fault("RIGHT_SHIFT", INTEGERS)
def right_shift_is_logical(s):
    unsigned = s.x[0].dtype.str.replace("i", "u")
    return s.x[0].astype(unsigned) >> s.x[1].astype(unsigned)


@fault("SCATTER_ND")
def scatter_overwrites_duplicates(s):
    result, (indices, updates, _) = s.run(), s.x
    if indices.size and updates.size:
        result[tuple(np.moveaxis(indices, -1, 0))] = updates
    return result


@fault("DIV", FLOAT)
def div_by_zero_gives_zero(s):
    return np.where(s.x[1] == 0, 0, s.run())


@fault("ABS", FLOAT)
def abs_clamps_infinity(s):
    return np.minimum(s.run(), np.finfo(np.float32).max)


@fault("REVERSE_V2")
def reverse_negative_axis_is_last(s):
    return s.run({1: np.where(s.x[1] < 0, -1, s.x[1])})
