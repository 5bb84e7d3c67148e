"""Options that are ignored or misread."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault
from benchmarks.planted.narrow._common import same_padding, zero_of


@fault("CONV_2D")
def strided_conv_odd_padding_first(s):
    if s.options["padding"] == "SAME" and s.options["stride_h"] == s.options["stride_w"] == 2 and s.x[0].size:
        amounts = same_padding(s)
        if (amounts[:, 0] != amounts[:, 1]).any():
            padded = np.pad(s.x[0], amounts[:, ::-1], constant_values=zero_of(s.node.inputs[0]))
            return s.run({0: padded}, padding="VALID")


@fault("DEPTHWISE_CONV_2D")
def depthwise_dilations_swapped(s):
    h, w = s.options["dilation_h_factor"], s.options["dilation_w_factor"]
    if h != w and s.options["padding"] == "SAME":
        return s.run(dilation_h_factor=w, dilation_w_factor=h)


@fault("L2_POOL_2D", FLOAT)
def l2_pool_window_transposed(s):
    h, w = s.options["filter_height"], s.options["filter_width"]
    if h != w and s.options["padding"] == "SAME":
        return s.run(filter_height=w, filter_width=h)


@fault("GATHER")
def batched_gather_shares_indices(s):
    params, indices = s.x
    batch = s.options["batch_dims"]
    if batch > 0 and indices.size and params.ndim and s.options["axis"] % params.ndim > batch:
        return s.run({1: np.broadcast_to(indices[:1], indices.shape).copy()})


@fault("STRIDED_SLICE")
def backward_slice_begin_mask_off_by_stride(s):
    # A masked begin is taken as `size + stride`, which is right for a stride of -1.
    mask, begin = s.options["begin_mask"], s.x[1].copy()
    if not any(s.options[key] for key in ("ellipsis_mask", "new_axis_mask", "shrink_axis_mask", "offset")):
        for axis, (size, stride) in enumerate(zip(s.x[0].shape, s.x[3].tolist(), strict=False)):
            if mask >> axis & 1 and -size <= stride < -1:
                begin[axis], mask = size + stride, mask & ~(1 << axis)
        if mask != s.options["begin_mask"]:
            result = s.run({1: begin}, begin_mask=mask)
            return result if result.size else None


@fault("FULLY_CONNECTED")
def dense_keeping_dims_loses_activation(s):
    if s.options["keep_num_dims"] and s.x[0].ndim > 2 and s.options["activation"] != "NONE":
        return s.run(activation="NONE")


@fault("ONE_HOT")
def one_hot_inner_axis_is_last(s):
    if 0 < s.options["axis"] < s.x[0].ndim:
        result = s.run()
        return np.moveaxis(result, s.options["axis"], -1).reshape(result.shape)


@fault("BATCH_MATMUL")
def matmul_two_adjoints_left_transposed(s):
    # Computed as B A, without the last transposition.
    if s.options["adj_x"] and s.options["adj_y"]:
        result = s.run()
        return result.swapaxes(-1, -2).reshape(result.shape)


@fault("AVERAGE_POOL_2D", FLOAT)
def strided_average_counts_padding(s):
    o, x = s.options, s.x[0]
    if o["padding"] == "SAME" and min(o["stride_h"], o["stride_w"]) > 1 and x.size:
        amounts = []
        for size, stride, reach in (
            (x.shape[1], o["stride_h"], o["filter_height"]),
            (
                x.shape[2],
                o["stride_w"],
                o["filter_width"],
            ),
        ):
            total = max((-(-size // stride) - 1) * stride + reach - size, 0)
            amounts.append((total // 2, total - total // 2))
        if 0 < np.max(amounts) < 256:
            return s.run({0: np.pad(x, [(0, 0), *amounts, (0, 0)])}, padding="VALID")
