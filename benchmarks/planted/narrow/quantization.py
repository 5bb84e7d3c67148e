"""Quantized arithmetic."""

from dataclasses import replace

import numpy as np

from benchmarks.planted.backend import EIGHT_BIT, QUANTIZED, fault
from benchmarks.planted.narrow._common import has_bias, same_padding, zero_of
from circlecheck.oracle.ir import Quantization


def _per_tensor(*tensors):
    return all(t.quant is not None and t.quant.per_tensor for t in tensors)


def _with(tensor, scale=None, zero_point=None):
    old = tensor.quant
    scale = old.scale if scale is None else scale
    zero_point = old.zero_point if zero_point is None else zero_point
    return replace(tensor, quant=Quantization(scale, zero_point, old.axis, old.block_size))


@fault("CONV_2D", EIGHT_BIT)
def dilated_conv_pads_stored_zero(s):
    dilated = max(s.options["dilation_h_factor"], s.options["dilation_w_factor"]) > 1
    if dilated and s.options["padding"] == "SAME" and s.x[0].size and zero_of(s.node.inputs[0]):
        return s.run({0: np.pad(s.x[0], same_padding(s))}, padding="VALID")


@fault("DEPTHWISE_CONV_2D", "qint8")
def depthwise_scales_repeat_after_16(s):
    weights = s.node.inputs[1]
    if weights.quant and weights.quant.scale.ndim == 1 and weights.quant.scale.size > 16:
        scale = weights.quant.scale
        return s.run(tensors={1: _with(weights, np.resize(scale[:16], scale.size))})


@fault("CONCATENATION", EIGHT_BIT)
def concatenation_compares_only_scales(s):
    output = s.node.outputs[0]
    if _per_tensor(output, *s.node.inputs):
        copied = {
            i: _with(t, zero_point=zero_of(output))
            for i, t in enumerate(s.node.inputs)
            if t.quant.scale.item() == output.quant.scale.item() and zero_of(t) != zero_of(output)
        }
        return s.run(tensors=copied) if copied else None


@fault("FULLY_CONNECTED", EIGHT_BIT)
def dense_relu6_top_lacks_zero_point(s):
    output = s.node.outputs[0]
    if s.options["activation"] == "RELU6" and _per_tensor(output) and zero_of(output):
        top = np.rint(6 / np.float64(output.quant.scale.item()))
        return s.saturated(np.minimum(s.run(activation="RELU").astype(np.float64), top))


@fault("MUL", EIGHT_BIT)
def mul_multiplier_loses_left_shift(s):
    (a, b), output = s.node.inputs, s.node.outputs[0]
    if _per_tensor(a, b, output):
        scale = output.quant.scale.item()
        shift = np.frexp(a.quant.scale.item() * b.quant.scale.item() / scale)[1] if scale else 0
        if 0 < shift < 32:
            return s.run(results=[_with(output, np.ldexp(scale, shift))])


@fault("SUB", "qint8")
def sub_negates_constant_in_8_bits(s):
    # The negation of -128 is -128, which stands for a subtrahend of +128.
    b, output = s.node.inputs[1], s.node.outputs[0]
    if s.constant(1) and _per_tensor(b, output) and (s.x[1] == -128).any():
        wrapped = s.run(
            tensors={1: _with(b, zero_point=zero_of(b) - 1)}, operands={1: np.full_like(s.x[1], 127)}
        )
        return np.where(s.x[1] == -128, wrapped, s.run())


@fault("QUANTIZE", EIGHT_BIT)
def requantize_only_flips_sign_bit(s):
    # Right only if the zero points are 128 apart.
    x, output = s.node.inputs[0], s.node.outputs[0]
    changes_sign = _per_tensor(x, output) and {x.dtype.label, output.dtype.label} == {"int8", "uint8"}
    if changes_sign and x.quant.scale.item() == output.quant.scale.item():
        return s.x[0].astype(int) + (128 if x.dtype.label == "int8" else -128)


@fault("DEQUANTIZE", QUANTIZED)
def dequantize_channels_on_first_axis(s):
    x, quant = s.x[0], s.node.inputs[0].quant
    if x.size and x.ndim > 1 and quant.scale.size > 1 and not quant.block_size and quant.axis % x.ndim:
        steps = x.reshape(quant.scale.size, -1) - quant.zero_point.reshape(-1, 1)
        return (steps * quant.scale.reshape(-1, 1)).reshape(x.shape)


@fault("CONV_2D FULLY_CONNECTED", "qint16")
def wide_bias_cut_to_24_bits(s):
    if has_bias(s) and s.x[2].dtype == np.int64:
        cut = s.x[2] << 40 >> 40
        return s.run({2: cut}) if (cut != s.x[2]).any() else None
