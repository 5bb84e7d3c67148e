"""Fusions and simplifications that miss one of their preconditions."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault


@fault("ADD", FLOAT)
def row_constant_folded_as_bias(s):
    """A constant with as many elements as a dense layer has units becomes its bias, whatever its axis."""
    dense = s.fed_by("FULLY_CONNECTED")
    if dense and s.constant(1) and dense.options["activation"] == "NONE" and s.x[1].size == len(dense.x[1]):
        y = s.run({1: s.x[1].ravel()})
        return y if y.shape == np.broadcast_shapes(s.x[0].shape, s.x[1].shape) else None


@fault("RELU RELU6", FLOAT)
def fused_activation_overwritten(s):
    """A clamp is fused into a producer that already has an activation, and replaces it."""
    producer = s.fed_by("ADD", "SUB", "MUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    if producer and producer.options["activation"] != "NONE":
        return s.run({0: producer.run(activation="NONE")})


@fault("CONCATENATION")
def split_and_join_cancelled_in_any_order(s):
    """Joining all the pieces of a split into the old shape is removed, without a look at their order."""
    split = s.fed_by("SPLIT")
    if split and s.options["activation"] == "NONE" and set(s.node.inputs) == set(split.node.outputs):
        unchanged = (
            s.run().shape == split.x[1].shape and s.node.outputs[0].quant == split.node.inputs[1].quant
        )
        return split.x[1] if unchanged else None


@fault("MEAN", FLOAT)
def means_merged_without_renumbering(s):
    """Two means become one over both lists of axes, though the first dropped axes and so renumbered the rest."""
    first = s.fed_by("MEAN")
    if first and not first.options["keep_dims"] and s.x[0].size and s.x[0].ndim:
        axes = np.concatenate([first.x[1].ravel(), s.x[1].ravel()]).astype(s.x[1].dtype)
        return np.resize(s.run({0: first.x[0], 1: axes}), s.run().shape)


@fault("MAXIMUM", FLOAT)
def leaky_relu_pattern_any_slope(s):
    """max(x, a x) becomes a leaky ReLU even if a exceeds 1, where the two sides change places."""
    for side in (0, 1):
        scaled = s.fed_by("MUL", operand=side)
        plain = scaled and scaled.constant(1) and scaled.options["activation"] == "NONE"
        if plain and scaled.node.inputs[0] is s.node.inputs[1 - side]:
            return np.where(s.x[1 - side] < 0, s.x[side], s.x[1 - side])


@fault("ARG_MAX ARG_MIN", FLOAT)
def arg_skips_decreasing_function(s):
    """A monotonic function before the search is removed, without swapping the search if it decreases."""
    function = s.fed_by("NEG", "RSQRT")
    return s.run({0: function.x[0]}) if function else None
