"""Options that are ignored or misread."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault


@fault("CONV_2D")
def conv_ignores_dilation(s):
    return s.run(dilation_w_factor=1, dilation_h_factor=1) if s.options["padding"] == "SAME" else None


@fault("DEPTHWISE_CONV_2D")
def depthwise_one_stride(s):
    return s.run(stride_w=s.options["stride_h"])


@fault("TRANSPOSE_CONV")
def transpose_conv_ignores_activation(s):
    return s.run(activation="NONE")


@fault("ADD SUB MUL")
def arithmetic_relu6_unbounded(s):
    return s.run(activation="RELU") if s.options["activation"] == "RELU6" else None


@fault("SOFTMAX")
def softmax_ignores_beta(s):
    return s.run(beta=1.0)


@fault("LEAKY_RELU")
def leaky_relu_fixed_alpha(s):
    return s.run(alpha=float(np.float32(0.2)))


@fault("GELU", FLOAT)
def gelu_always_approximate(s):
    return s.run(approximate=True)


@fault("RESIZE_BILINEAR")
def bilinear_ignores_half_pixel(s):
    return s.run(half_pixel_centers=False)


@fault("RESIZE_NEAREST_NEIGHBOR")
def nearest_ignores_align_corners(s):
    return s.run(align_corners=False)


@fault("CUMSUM")
def cumsum_reverse_is_inclusive(s):
    return s.run(exclusive=False) if s.options["reverse"] else None


@fault("MIRROR_PAD")
def mirror_pad_always_symmetric(s):
    return s.run(mode="SYMMETRIC")


@fault("BATCH_MATMUL")
def matmul_square_ignores_adjoint(s):
    return s.run(adj_y=False) if s.x[1].shape[-1] == s.x[1].shape[-2] else None


@fault("STRIDED_SLICE")
def strided_slice_ignores_begin_mask(s):
    return s.run(begin_mask=0)


@fault("LOCAL_RESPONSE_NORMALIZATION")
def lrn_divides_alpha(s):
    return s.run(alpha=s.options["alpha"] / (2 * s.options["radius"] + 1))


@fault("REDUCE_MAX REDUCE_MIN", reshapes=True)
def extreme_ignores_keep_dims(s):
    return s.run(keep_dims=False) if s.machine.is_result(s.node.outputs[0]) else None


@fault("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm_ignores_cell_clip(s):
    return s.run(cell_clip=0.0)


@fault("FAKE_QUANT")
def fake_quant_ignores_narrow_range(s):
    return s.run(narrow_range=False)
