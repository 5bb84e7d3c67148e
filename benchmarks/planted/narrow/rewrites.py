"""Rewrites of two or three operators that are right only in special cases."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault
from benchmarks.planted.narrow._common import same_padding


def _plain(step):
    return step and step.options["activation"] == "NONE"


@fault("CONV_2D DEPTHWISE_CONV_2D", FLOAT)
def uneven_pad_folded_as_centred(s):
    pad = s.fed_by("PAD")
    if pad and pad.constant(1) and s.options["padding"] == "VALID" and not pad.x[1][[0, 3]].any():
        total = pad.x[1].sum(1)
        centred = np.stack([total // 2, total - total // 2], 1).astype(pad.x[1].dtype)
        if (centred != pad.x[1]).any():
            return s.run({0: pad.run({1: centred})})


@fault("CONV_2D FULLY_CONNECTED ADD", FLOAT)
def relu_fused_into_shared_producer(s):
    output = s.node.outputs[0]
    if _plain(s) and s.machine.uses[output] > 1:
        readers = [node.op for node in s.machine.nodes if output in node.inputs]
        if readers.count("RELU") == 1:
            return s.run(activation="RELU")


@fault("MAX_POOL_2D", FLOAT)
def negative_scale_sunk_below_max_pool(s):
    mul = s.fed_by("MUL")
    if _plain(mul) and _plain(s) and mul.constant(1) and mul.x[0].shape == s.x[0].shape:
        scale = mul.x[1]
        if scale.size and scale.shape[-1:] in ((), (scale.size,)) and (scale < 0).any():
            return s.run({0: mul.x[0].astype(np.float32)}) * scale


@fault("CONV_2D", FLOAT)
def input_offset_folded_despite_padding(s):
    # In the bias, the offset counts for padding too.
    add = s.fed_by("ADD")
    if _plain(add) and add.constant(1) and s.constant(1) and s.options["padding"] == "SAME" and s.x[0].size:
        offset, amounts = add.x[1], same_padding(s)
        if amounts.any() and add.x[0].shape == s.x[0].shape and offset.shape[-1:] in ((), (offset.size,)):
            return s.run({0: (np.pad(add.x[0], amounts) + offset).astype(np.float32)}, padding="VALID")


@fault("SLICE")
def slices_merged_without_first_begin(s):
    first = s.fed_by("SLICE")
    offset = first and first.constant(1) and s.constant(1) and s.x[0].size and first.x[1].any()
    if offset and first.node.inputs[0].quant == first.node.outputs[0].quant:
        return s.run({0: first.x[0][tuple(map(slice, s.x[0].shape))].astype(s.x[0].dtype)})


@fault("MAXIMUM", FLOAT)
def crossed_bounds_merged_into_clamp(s):
    # A clamp applies its upper bound last.
    first = s.fed_by("MINIMUM")
    if first and first.constant(1) and s.constant(1):
        return np.minimum(s.run(), first.x[1])


@fault("BATCH_MATMUL", FLOAT)
def batch_transpose_folded_into_adjoint(s):
    first = s.fed_by("TRANSPOSE", operand=1)
    if first and first.constant(1) and s.x[1].dtype == np.float32 and (rank := s.x[1].ndim) > 2:
        order = (first.x[1] % rank).tolist()
        if order[-1] == rank - 2 and order != [*range(rank - 2), rank - 1, rank - 2]:
            return s.run({1: first.x[0].swapaxes(-1, -2).reshape(s.x[1].shape).astype(np.float32)})


@fault("ADD SUB MUL MAX_POOL_2D AVERAGE_POOL_2D")
def common_subexpression_ignores_activation(s):
    def rest(node):
        return {key: value for key, value in node.options.items() if key != "activation"}

    if s.machine.uses[s.node.inputs[0]] < 2:
        return None
    graph = next((g for g in s.machine.model.graphs() if s.node in g.nodes), None)
    for node in graph.nodes[: graph.nodes.index(s.node)] if graph else ():
        if (node.op, node.inputs) == (s.node.op, s.node.inputs) and rest(node) == rest(s.node):
            return s.run(activation=node.options["activation"])


@fault("PADV2 PAD", FLOAT)
def pads_merged_despite_values(s):
    def value(step):
        return step.x[2].flat[0] if len(step.x) > 2 and step.x[2] is not None and step.x[2].size else 0

    first = s.fed_by("PAD", "PADV2")
    if first and s.x[0].ndim and first.constant(1) and s.constant(1) and value(first) != value(s):
        return s.run({0: np.pad(first.x[0].astype(np.float32), first.x[1], constant_values=value(s))})


@fault("ADD", FLOAT)
def multiply_add_drops_inner_activation(s):
    for operand in 0, 1:
        mul = s.fed_by("MUL", operand=operand)
        if mul and not _plain(mul):
            return s.run({operand: mul.run(activation="NONE")})


@fault("TRANSPOSE", FLOAT)
def transposes_cancelled_across_softmax(s):
    middle = s.fed_by("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION")
    first = middle and middle.fed_by("TRANSPOSE")
    if (
        first
        and s.x[0].size
        and (rank := s.x[0].ndim) > 1
        and (first.x[1][s.x[1]] % rank == np.arange(rank)).all()
    ):
        return middle.run({0: first.x[0].astype(np.float32)})
