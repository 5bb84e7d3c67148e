"""Convolutions, pools and resizes that place a window wrongly or take a fast path too readily."""

import numpy as np

from benchmarks.planted.backend import EIGHT_BIT, FLOAT, fault


def _same_padding(size, span, stride):
    """SAME's padding before and after one axis."""
    total = max((-(-size // stride) - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


def _span(s, taps, axis):
    return (taps - 1) * s.options[f"dilation_{axis}_factor"] + 1


@fault("CONV_2D", FLOAT)
def grouped_conv_deals_filters_in_turn(s):
    """A filter's group is its index modulo the groups, not its index over the filters of a group."""
    x, (filters, _, _, depth) = s.x[0], s.x[1].shape
    if x.size and 1 < (groups := x.shape[3] // depth) < filters:
        parts = [s.run({0: part}) for part in np.split(x, groups, 3)]
        return np.stack([parts[index % groups][..., index] for index in range(filters)], -1)


@fault("CONV_2D")
def pointwise_conv_checks_one_stride(s):
    """A 1 x 1 filter skips im2col when the vertical stride is 1, whatever the horizontal one."""
    if s.x[1].shape[1:3] == (1, 1) and s.options["stride_h"] == 1 and s.options["stride_w"] > 1:
        return np.resize(s.run(stride_w=1), s.run().shape)


@fault("DEPTHWISE_CONV_2D", FLOAT)
def depthwise_pads_for_undilated_filter(s):
    """The strided kernel works out SAME's leading padding from the filter's size before dilation."""
    if (
        s.options["padding"] == "SAME"
        and max(s.options["stride_h"], s.options["stride_w"]) > 1
        and s.x[0].size
    ):
        pads = []
        for axis, size, taps in zip("hw", s.x[0].shape[1:3], s.x[1].shape[1:3], strict=True):
            stride = s.options[f"stride_{axis}"]
            before = _same_padding(size, taps, stride)[0]
            pads.append((before, sum(_same_padding(size, _span(s, taps, axis), stride)) - before))
        if max(s.options["dilation_h_factor"], s.options["dilation_w_factor"]) > 1:
            return s.run({0: np.pad(s.x[0], [(0, 0), *pads, (0, 0)])}, padding="VALID")


@fault("CONV_3D", FLOAT)
def conv_3d_front_padding_from_height(s):
    """The depth axis is offset by the height's leading padding."""
    if s.options["padding"] == "SAME" and s.x[0].size:
        depth, height, width = (
            _same_padding(size, _span(s, taps, axis), s.options[f"stride_{axis}"])
            for axis, size, taps in zip("dhw", s.x[0].shape[1:4], s.x[1].shape[:3], strict=True)
        )
        if height[0] != depth[0]:
            padded = np.pad(s.x[0], [(0, 0), (height[0], sum(depth)), height, width, (0, 0)])
            return s.run({0: padded[:, : s.x[0].shape[1] + sum(depth)]}, padding="VALID")


@fault("TRANSPOSE_CONV", FLOAT)
def transpose_conv_gaps_lack_bias(s):
    """The bias is added with a pixel's first tap, so pixels that no tap reaches stay zero."""
    if len(s.x) > 3 and s.x[3] is not None and s.x[1].dtype.kind == "f":
        ones = {1: np.ones_like(s.x[1]), 2: np.ones_like(s.x[2]), 3: np.zeros_like(s.x[3])}
        return np.where(s.run(ones, activation="NONE") > 0, s.run(), 0)


@fault("AVERAGE_POOL_2D")
def average_pool_taken_as_global(s):
    """A window as large as the image takes the global kernel, even where SAME slides it over the border."""
    height, width = s.x[0].shape[1:3]
    covers = s.options["filter_height"] >= height and s.options["filter_width"] >= width
    if covers and s.options["padding"] == "SAME" and s.x[0].size:
        mean = s.run(padding="VALID", filter_height=height, filter_width=width)
        return np.broadcast_to(mean, s.run().shape)


@fault("MAX_POOL_2D", EIGHT_BIT)
def max_pool_tail_channels_unclamped(s):
    """The channels left over after whole vectors of 16 miss the fused activation."""
    whole = s.x[0].shape[3] // 16 * 16
    if whole and s.options["activation"] != "NONE":
        return np.concatenate([s.run()[..., :whole], s.run(activation="NONE")[..., whole:]], 3)


@fault("RESIZE_BILINEAR", FLOAT)
def bilinear_extrapolates_first_pixel(s):
    """A negative half-pixel coordinate is truncated to pixel 0, and its fraction becomes a negative weight."""
    if s.options["half_pixel_centers"] and (s.x[1] > s.x[0].shape[1:3]).any():
        y = s.x[0].astype(np.float64)
        for axis, new in zip((1, 2), s.x[1].tolist(), strict=True):
            old = y.shape[axis]
            source = (np.arange(new) + 0.5) * old / new - 0.5
            low = source.astype(int)
            weight = (source - low).reshape(-1, *[1] * (3 - axis))
            y = y.take(low, axis) * (1 - weight) + y.take(np.minimum(low + 1, old - 1), axis) * weight
        return y


@fault("RESIZE_NEAREST_NEIGHBOR")
def nearest_corner_ties_to_even(s):
    """With aligned corners, a coordinate midway between two pixels goes to the even one."""
    if s.options["align_corners"] and not s.options["half_pixel_centers"]:
        y = s.x[0]
        for axis, new in zip((1, 2), s.x[1].tolist(), strict=True):
            y = y.take(np.rint(np.arange(new) * (y.shape[axis] - 1) / max(new - 1, 1)).astype(int), axis)
        return y
