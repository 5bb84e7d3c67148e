"""Tiles, fast paths, broadcasting and shared buffers."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault
from benchmarks.planted.narrow._common import axes_of, has_bias, zero_of


@fault("CONV_2D")
def pointwise_conv_batch_stride(s):
    # The next image is taken to start where this one's last strided row ends.
    x, stride = s.x[0], s.options["stride_h"]
    if s.x[1].shape[1:3] == (1, 1) and x.size and len(x) > 1 and x.shape[1] % stride:
        height = x.shape[1]
        rows = np.arange(len(x))[:, None] * (-(-height // stride) * stride) + np.arange(height)
        return s.run({0: x.reshape(-1, *x.shape[2:]).take(rows, 0, mode="clip")})


@fault("CONV_2D")
def conv_3x3_tile_lacks_halo(s):
    o, x = s.options, s.x[0]
    plain = o["padding"] == "SAME" and o["stride_w"] == o["dilation_w_factor"] == 1
    if plain and s.x[1].shape[1:3] == (3, 3) and x.size and x.shape[2] > 16:
        result, cut = s.run(), x.copy()
        cut[:, :, 15::16] = zero_of(s.node.inputs[0])
        result[:, :, 16::16] = s.run({0: cut})[:, :, 16::16]
        return result


@fault("DEPTHWISE_CONV_2D")
def depthwise_odd_multiplier_cycles_channels(s):
    x = s.x[0]
    multiplier = s.x[1].shape[3] // x.shape[3] if x.size else 0
    if multiplier > 1 and multiplier % 2 and x.shape[3] > 1:
        return s.run({0: np.tile(x, multiplier)})


@fault("FULLY_CONNECTED")
def dense_leftover_rows_lack_bias(s):
    if has_bias(s) and s.x[1].size and s.x[1].ndim == 2:
        rows = s.x[0].size // s.x[1].shape[1]
        if rows > 4 and rows % 4 == 3:
            result = s.run()
            flat = result.reshape(rows, -1)
            flat[-1] = s.run({2: np.zeros_like(s.x[2])}).reshape(rows, -1)[-1]
            return flat.reshape(result.shape)


@fault("BATCH_MATMUL")
def matmul_batch_broadcast_by_modulo(s):
    a, b = s.x
    if (
        a.ndim == b.ndim == 4
        and a.size
        and b.size
        and a.shape[0] == b.shape[0] > 1 == b.shape[1] < a.shape[1]
    ):
        return s.run({1: np.resize(b, a.shape[:2] + b.shape[2:])})


@fault("MUL")
def mul_column_broadcast_as_row(s):
    a, b = s.x
    if min(a.ndim, b.ndim) >= 2 and b.shape[-1] == 1 < b.shape[-2] == a.shape[-1] == a.shape[-2] == b.size:
        return s.run({1: b.swapaxes(-1, -2)})


@fault("SOFTMAX", FLOAT)
def softmax_tail_left_out_of_sum(s):
    x = s.x[0]
    if x.ndim and x.size and x.shape[-1] > 32 and (tail := x.shape[-1] % 8):
        result = s.run()
        return result / result[..., :-tail].sum(-1, np.float64, keepdims=True)


@fault("CONCATENATION")
def concatenation_in_place_repeated_operand(s):
    # Producers write straight into the result, and each has one place there.
    inputs = s.node.inputs
    again = [i for i, t in enumerate(inputs) if t in inputs[:i] and t in s.machine.producers]
    return s.run({i: np.zeros_like(s.x[i]) for i in again}) if again else None


@fault("RESIZE_NEAREST_NEIGHBOR")
def nearest_doubling_checks_only_height(s):
    x = s.x[0]
    if x.size and s.x[1].size == 2:
        height, width = s.x[1].ravel().tolist()
        if height == 2 * x.shape[1] and width > x.shape[2] and width != 2 * x.shape[2]:
            return s.run({0: x.take(np.arange(width) // 2, 2, mode="clip")})


@fault("REDUCE_MAX SUM")
def reduction_merges_separated_axes(s):
    x, axes = s.x[0], sorted(set(axes_of(s)))
    if x.size and x.ndim >= 4 and len(axes) == 2 and axes[1] - axes[0] == 2:
        order = list(x.shape)
        order[axes[1] - 1], order[axes[1]] = order[axes[1]], order[axes[1] - 1]
        return s.run({0: x.reshape(order).swapaxes(axes[1] - 1, axes[1])})


@fault("PAD")
def pad_channels_only_behind(s):
    amounts = s.x[1]
    if s.x[0].ndim == 4 and (amounts >= 0).all() and amounts[3, 0] and not amounts[:3].any():
        amounts = amounts.copy()
        amounts[3] = 0, amounts[3].sum()
        return s.run({1: amounts})
