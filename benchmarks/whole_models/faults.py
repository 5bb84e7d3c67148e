"""Copies of a graph with one layer spoilt, and outputs that are garbage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.ir.rewrite import substitute, substitute_node
from circlecheck.oracle.passes.analysis import from_constants

FLOAT_WEIGHTS, QUANTIZED_WEIGHTS, STALE_SKIP = (
    "float weights 1% off",
    "quantized weights halved",
    "stale skip connection",
)
GARBAGE = ("zeros", "reversed", "noise")
_WEIGHTED = ("CONV", "FULLY_CONNECTED", "MATMUL", "SVDF", "LSTM", "RNN", "GRU", "GEMM")


def spoilt_weights(graph: Graph) -> Iterator[tuple[str, Tensor, Graph]]:
    """For each layer with weights, the kind of fault, its largest weights, and the graph with those changed."""
    unpacked = from_constants(graph)
    stored = {node.outputs[0]: node.inputs[0] for node in graph.nodes if unpacked.intersection(node.outputs)}
    for node in graph.nodes:
        if node.op != "CUSTOM" and not any(word in node.op.upper() for word in _WEIGHTED):
            continue
        operands = [stored.get(tensor, tensor) for tensor in node.inputs if tensor]
        matrices = [tensor for tensor in operands if tensor.data is not None and tensor.data.ndim > 1]
        if not matrices:
            continue
        weights = max(matrices, key=lambda tensor: tensor.data.size)
        if weights.dtype.is_float:
            kind, data = FLOAT_WEIGHTS, (weights.data.astype(np.float64) * 1.01).astype(weights.data.dtype)
        elif weights.quant:
            halved = weights.quant.dequantize(weights.data) / 2
            kind, data = QUANTIZED_WEIGHTS, weights.quant.quantize(halved, weights.dtype)
        else:
            continue
        yield kind, weights, substitute(graph, {weights: replace(weights, data=data, storage=None)})


def skip_connections(graph: Graph) -> list[tuple[Node, Tensor]]:
    """Each sum of two activations of one shape, with the one that has come the shorter way."""
    depth = dict.fromkeys(graph.inputs, 0)
    found = []
    for node in graph.nodes:
        fed = [tensor for tensor in node.inputs if tensor in depth]
        if not fed:
            continue
        depth.update(dict.fromkeys(node.outputs, 1 + max(depth[tensor] for tensor in fed)))
        if node.op in ("ADD", "onnx.Add") and len(set(fed)) == 2 and fed[0].shape == fed[1].shape:
            skip = min(fed, key=depth.get)
            if skip.dtype.is_float or skip.quant:
                found.append((node, skip))
    return found


def with_stale_skip(graph: Graph, node: Node, skip: Tensor) -> Graph:
    """The graph with one more input, which ``node`` reads in place of ``skip``."""
    stale = replace(skip, name="stale")
    nodes = [substitute_node(each, {skip: stale}) if each is node else each for each in graph.nodes]
    return replace(graph, inputs=[*graph.inputs, stale], nodes=nodes)


def garbage(
    tensors: Sequence[Tensor], sound: Sequence[Array], seed: int
) -> Iterator[tuple[str, list[Array]]]:
    """Zeros, the values reversed along their last axis, and noise within their range, where these differ."""
    rng = np.random.default_rng(seed)
    zero_points = [t.quant.zero_point.flat[0] if t.quant and t.dtype.is_integer else 0 for t in tensors]
    zeros = [np.full_like(x, zero) for x, zero in zip(sound, zero_points, strict=True)]
    flipped = [np.flip(x, -1) if x.ndim else x for x in sound]
    noise = [rng.uniform(x.min(), x.max(), x.shape).astype(x.dtype) if x.size else x for x in sound]
    for kind, arrays in zip(GARBAGE, (zeros, flipped, noise), strict=True):
        if not all(map(np.array_equal, arrays, sound)):
            yield kind, arrays
