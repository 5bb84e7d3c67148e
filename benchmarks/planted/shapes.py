"""Vector tails, high ranks, broadcasting and empty tensors."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault


@fault("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1", FLOAT)
def clamp_skips_tail(s):
    result = s.run()
    if result.size > 16 and (tail := result.size % 16):
        result.flat[-tail:] = s.x[0].flat[-tail:]
    return result


@fault("ADD", FLOAT)
def add_last_lane_unwritten(s):
    result = s.run()
    if result.size > 8 and result.size % 8 == 7:
        result.flat[-1] = 0
    return result


@fault("FULLY_CONNECTED", FLOAT)
def dense_drops_odd_term(s):
    if s.x[1].dtype == np.float32 and s.x[1].shape[-1] > 8 and s.x[1].shape[-1] % 4 == 1:
        weights = s.x[1].copy()
        weights[:, -1] = 0
        return s.run({1: weights})


@fault("CONV_2D", FLOAT)
def conv_tail_channels_lack_bias(s):
    if s.constant(2) and s.x[2].size > 8:
        return s.run({2: np.where(np.arange(s.x[2].size) < s.x[2].size // 8 * 8, s.x[2], 0)})


@fault("SUM", FLOAT)
def sum_stops_at_256(s):
    axes = {axis % s.x[0].ndim for axis in s.x[1].ravel().tolist()} if s.x[0].ndim else ()
    if s.x[0].ndim - 1 in axes and s.x[0].shape[-1] > 256:
        return s.run({0: s.x[0][..., :256]})


@fault("L2_NORMALIZATION", FLOAT)
def l2_norm_by_blocks(s):
    if s.x[0].ndim and s.x[0].shape[-1] > 32:
        return np.concatenate([_l2(part) for part in np.split(s.x[0], [32], -1)], -1)


def _l2(part):
    return part / np.maximum(np.linalg.norm(part.astype(np.float64), axis=-1, keepdims=True), 1e-6)


@fault("TRANSPOSE")
def transpose_rank_5_inverts_permutation(s):
    if s.x[0].ndim >= 5:
        return s.x[0].transpose(np.argsort(s.x[1] % s.x[0].ndim))


@fault("MAXIMUM MINIMUM")
def extreme_broadcasts_four_axes(s):
    result = s.run()
    if result.ndim > 4 and result.size and s.x[0].shape != s.x[1].shape:
        result[1:] = result[0]
    return result


@fault("SLICE")
def slice_rank_6_ignores_first_begin(s):
    if s.x[0].ndim >= 6:
        return s.run({1: s.x[1] * (np.arange(s.x[1].size) > 0)})


@fault("SUB")
def sub_swaps_to_broadcast(s):
    if s.x[0].size == 1 < s.x[1].size and s.node.inputs[0].quant is None:
        return s.run({0: s.x[1], 1: s.x[0]})


@fault("PRELU", FLOAT)
def prelu_reads_first_slope(s):
    return s.run({1: np.full_like(s.x[1], s.x[1].flat[0])}) if s.x[1].ndim == 1 and s.x[1].size else None


@fault("TILE")
def tile_repeats_elements(s):
    if s.x[0].ndim:
        return s.run({0: np.repeat(s.x[0], s.x[1][-1], -1), 1: np.append(s.x[1][:-1], 1)})


@fault("AVERAGE_POOL_2D")
def average_pool_first_image_only(s):
    return np.repeat(s.run()[:1], len(s.x[0]), 0) if len(s.x[0]) > 2 else None


@fault("CONCATENATION")
def concatenation_stops_at_empty(s):
    sizes = [x.size for x in s.x]
    if 0 in sizes:
        return s.run({i: np.zeros_like(x) for i, x in enumerate(s.x) if i > sizes.index(0)})


@fault("REDUCE_PROD")
def product_of_nothing_is_zero(s):
    return np.zeros_like(s.run()) if s.x[0].size == 0 else None


@fault("PADV2")
def pad_of_empty_is_unwritten(s):
    return np.zeros_like(s.run()) if s.x[0].size == 0 else None
