"""Scales and zero points that are dropped, or taken from the wrong place."""

from dataclasses import replace

import numpy as np

from benchmarks.planted.backend import EIGHT_BIT, QUANTIZED, fault
from circlecheck import Quantization


def _per_tensor(s):
    """Whether the quantized operands and the result each have one scale."""
    quants = [tensor.quant for tensor in s.node.inputs if tensor and tensor.quant]
    return bool(s.node.outputs[0].quant) and all(q.per_tensor for q in [*quants, s.node.outputs[0].quant])


def _with(s, operand, quant):
    return replace(s.node.inputs[operand], quant=quant)


def _store(s, steps):
    """The result that lies some steps above its zero point."""
    return s.saturated(np.rint(steps) + s.node.outputs[0].quant.zero_point.item())


@fault("FULLY_CONNECTED", "qint8 qint16")
def dense_tail_units_reuse_first_scales(s):
    """The units left over after whole tiles of 4 read the per-channel multipliers from the start."""
    quant, units = s.node.inputs[1].quant, len(s.x[1])
    if quant and not quant.block_size and quant.scale.size == units > 4 and units % 4:
        source = np.arange(units)
        source[units // 4 * 4 :] %= 4
        # The multiplier applies to the whole accumulator, so the bias is rescaled too.
        quants = {i: t.quant for i, t in enumerate(s.node.inputs) if i and t and t.quant}
        ratio = quant.scale[source] / quant.scale
        return s.run(
            tensors={i: _with(s, i, Quantization(q.scale * ratio, q.zero_point)) for i, q in quants.items()}
        )


@fault("BATCH_MATMUL", EIGHT_BIT)
def adjoint_matmul_offset_term_uses_rows(s):
    """The product of both zero points is counted once for each of x's last axis, even if x is adjoint."""
    x, y = (tensor.quant for tensor in s.node.inputs)
    if s.options["adj_x"] and y and _per_tensor(s):
        depth, rows = s.x[0].shape[-2:]
        if excess := (rows - depth) * x.zero_point.item() * y.zero_point.item():
            step = x.scale.item() * y.scale.item() / s.node.outputs[0].quant.scale.item()
            return s.saturated(np.rint(s.unrounded() + excess * step))


@fault("ADD", QUANTIZED)
def add_swap_leaves_multipliers(s):
    """To broadcast the first operand, the operands and their offsets change places but the multipliers do not."""
    x, y = (tensor.quant for tensor in s.node.inputs)
    if s.x[0].size < s.x[1].size and y and _per_tensor(s):
        swapped = Quantization(y.scale, x.zero_point), Quantization(x.scale, y.zero_point)
        return s.run(tensors={i: _with(s, i, quant) for i, quant in enumerate(swapped)})


@fault("SUM", EIGHT_BIT)
def sum_offset_counts_one_axis(s):
    """Over several axes, the zero point is taken off only as often as the last of them is long."""
    x, quant = s.x[0], s.node.inputs[0].quant
    axes = sorted({axis % x.ndim for axis in s.x[1].ravel().tolist()}) if x.ndim else []
    if len(axes) > 1 and _per_tensor(s) and quant.zero_point.item():
        total = x.sum(tuple(axes), np.int64, keepdims=s.options["keep_dims"])
        total = total - x.shape[axes[-1]] * quant.zero_point.item()
        return _store(s, total * quant.scale.item() / s.node.outputs[0].quant.scale.item())


@fault("PRELU", EIGHT_BIT)
def prelu_broadcast_slope_lacks_offset(s):
    """The broadcasting kernel uses the stored slope without its zero point."""
    quant = s.node.inputs[1].quant
    if quant and s.x[0].shape != s.x[1].shape and _per_tensor(s):
        return s.run(tensors={1: _with(s, 1, Quantization(quant.scale))})


@fault("LEAKY_RELU", "qint8")
def leaky_relu_branches_on_stored_sign(s):
    """The slope is chosen by the sign of the stored value, before the zero point is taken off."""
    if _per_tensor(s) and s.node.inputs[0].quant.zero_point.item():
        real = s.real() * np.where(s.x[0] < 0, s.options["alpha"], 1)
        return _store(s, real / s.node.outputs[0].quant.scale.item())


@fault("ABS", "qint8")
def abs_offset_saturates_in_8_bits(s):
    """The zero point is taken off in saturating 8-bit lanes, which cuts distances of over 127 steps."""
    if _per_tensor(s):
        zero = s.node.inputs[0].quant.zero_point.item()
        return s.run({0: np.clip(s.x[0].astype(int), zero - 128, zero + 127).astype(np.int8)})
