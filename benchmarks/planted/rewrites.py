"""Rewrites of two or three operators that are right only in special cases."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault


@fault("MAX_POOL_2D AVERAGE_POOL_2D", FLOAT)
def pad_folded_into_pool(s):
    pad = s.fed_by("PAD")
    if pad and not pad.x[1][[0, 3]].any() and pad.x[0].size:
        # A pool's own padding leaves the border out, where PAD's zeros count.
        return s.run({0: np.pad(pad.x[0], pad.x[1], "edge")})


@fault("MUL", FLOAT)
def scale_folded_without_bias(s):
    dense = s.fed_by("FULLY_CONNECTED")
    if dense and s.constant(1) and dense.constant(2) and dense.options["activation"] == "NONE":
        bias = dense.x[2].astype(np.float32)
        return s.run({0: s.x[0] - bias}) + bias if s.options["activation"] == "NONE" else None


@fault("ADD", FLOAT)
def bias_folded_across_activation(s):
    conv = s.fed_by("CONV_2D")
    if conv and s.constant(1) and conv.options["activation"] == "RELU":
        return np.maximum(s.run({0: conv.run(activation="NONE")}), 0)


@fault("TRANSPOSE")
def transposes_composed_backwards(s):
    first = s.fed_by("TRANSPOSE")
    if first and s.x[0].ndim:
        return first.x[0].transpose(s.x[1]).transpose(first.x[1])


@fault("CAST")
def cast_pair_removed(s):
    first = s.fed_by("CAST")
    return first.x[0] if first and first.node.inputs[0].dtype is s.node.outputs[0].dtype else None


@fault("DEQUANTIZE")
def quantize_pair_removed(s):
    first = s.fed_by("QUANTIZE")
    return first.x[0] if first and first.node.inputs[0].quant is None else None


@fault("SQRT", FLOAT)
def root_of_square_removed(s):
    square = s.fed_by("SQUARE")
    return square.x[0] if square else None


@fault("SUB", FLOAT)
def constants_merged_with_wrong_sign(s):
    first = s.fed_by("SUB")
    if first and s.constant(1) and first.constant(1) and first.options["activation"] == "NONE":
        return s.run({1: -s.x[1]})


@fault("MUL", FLOAT)
def swish_of_another_tensor(s):
    gate = s.fed_by("LOGISTIC", operand=1)
    return s.run({0: gate.x[0]}) if gate and gate.x[0].shape == s.x[0].shape else None


@fault("DIV", FLOAT)
def softmax_pattern_any_axis(s):
    total = s.fed_by("SUM", operand=1)
    powers = s.machine.producers.get(s.node.inputs[0])
    if total and powers and powers.node.op == "EXP" and total.node.inputs[0] is s.node.inputs[0]:
        return s.run({1: s.x[0].sum(-1, np.float64, keepdims=True)}) if s.x[0].ndim else None


@fault("MEAN", FLOAT)
def transpose_sunk_below_mean(s):
    transpose = s.fed_by("TRANSPOSE")
    return s.run({0: transpose.x[0]}) if transpose else None


@fault("RELU", FLOAT)
def relu_hoisted_above_negation(s):
    negation = s.fed_by("NEG")
    return negation.run({0: s.run({0: negation.x[0]})}) if negation else None
