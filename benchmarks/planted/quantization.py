"""Quantized arithmetic."""

from dataclasses import replace

import numpy as np

from benchmarks.planted.backend import EIGHT_BIT, FLOAT, QUANTIZED, fault
from circlecheck.oracle.ir import Quantization


def _with(tensor, scale=None, zero_point=None):
    old = tensor.quant
    scale, zero_point = (
        old.scale if scale is None else scale,
        old.zero_point if zero_point is None else zero_point,
    )
    return replace(tensor, quant=Quantization(scale, zero_point, old.axis, old.block_size))


@fault("FULLY_CONNECTED", EIGHT_BIT)
def dense_truncates(s):
    if s.options["activation"] == "NONE" and s.options["weights_format"] == "DEFAULT":
        return s.saturated(np.floor(s.unrounded()))


@fault("MEAN", QUANTIZED)
def mean_rounds_towards_zero(s):
    return s.saturated(np.trunc(s.unrounded())) if s.x[0].size else None


@fault("QUANTIZE", FLOAT)
def quantize_wraps(s):
    scale, zero_point = s.node.outputs[0].quant.parameters(s.x[0].shape)
    return np.clip(np.nan_to_num(np.rint(s.x[0].astype(np.float64) / scale)) + zero_point, -1e9, 1e9).astype(
        int
    )


@fault("CONV_2D", "qint8")
def conv_first_channel_scale(s):
    weights = s.node.inputs[1]
    return s.run(tensors={1: _with(weights, np.full_like(weights.quant.scale, weights.quant.scale[0]))})


@fault("DEPTHWISE_CONV_2D", "quint8")
def depthwise_assumes_centred_weights(s):
    return s.run(tensors={1: _with(s.node.inputs[1], zero_point=128)})


@fault("PAD", QUANTIZED)
def pad_with_stored_zero(s):
    return np.pad(s.x[0], s.x[1]) if s.x[0].ndim else None


@fault("ADD", EIGHT_BIT)
def add_shares_zero_point(s):
    return s.run(tensors={1: _with(s.node.inputs[1], zero_point=s.node.inputs[0].quant.zero_point)})


@fault("RELU", QUANTIZED)
def relu_not_rescaled(s):
    return np.maximum(s.x[0], s.node.inputs[0].quant.zero_point.item())


@fault("MUL", "qint16")
def mul_int16_coarse_multiplier(s):
    output = s.node.outputs[0]
    fraction, exponent = np.frexp(output.quant.scale)
    return s.run(results=[_with(output, np.ldexp(np.rint(fraction * 256) / 256, exponent))])


@fault("BATCH_MATMUL", "qint8")
def matmul_int16_accumulator(s):
    a, b = (tensor.quant for tensor in s.node.inputs)
    output = s.node.outputs[0].quant
    if a.per_tensor and b.per_tensor:
        reach = 32767 * a.scale.item() * b.scale.item() / output.scale.item()
        return np.clip(s.run(), np.floor(output.zero_point[0] - reach), np.ceil(output.zero_point[0] + reach))


@fault("TANH", "qint8")
def tanh_table_of_128(s):
    return s.run({0: s.x[0] & ~1})


@fault("LESS GREATER", QUANTIZED)
def compare_stored_integers(s):
    return (np.less if s.node.op == "LESS" else np.greater)(*s.x)
