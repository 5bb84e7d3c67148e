"""Geometry that several faults share."""

import numpy as np


def axes_of(s):
    """A reduction's axes, counted from the front, with repeats."""
    return [axis % s.x[0].ndim for axis in s.x[1].ravel().tolist()] if s.x[0].ndim else []


def has_bias(s):
    return len(s.x) > 2 and s.x[2] is not None


def same_padding(s):
    """What SAME adds around each axis of a 2-D convolution's input."""
    amounts = [(0, 0)]
    for axis, letter in (1, "h"), (2, "w"):
        size, stride = s.x[0].shape[axis], s.options[f"stride_{letter}"]
        reach = (s.x[1].shape[axis] - 1) * s.options[f"dilation_{letter}_factor"] + 1
        total = max((-(-size // stride) - 1) * stride + reach - size, 0)
        amounts.append((total // 2, total - total // 2))
    return np.array([*amounts, (0, 0)])


def zero_of(tensor):
    return int(tensor.quant.zero_point.flat[0]) if tensor.quant else 0
