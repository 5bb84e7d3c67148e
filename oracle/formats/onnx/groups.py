"""Folds QDQ groups into single nodes on quantized tensors, and spells them out again."""

from __future__ import annotations

import collections
from dataclasses import replace

import numpy as np

from circlecheck.oracle.dialects.onnx.groups import data_operands, forms_groups
from circlecheck.oracle.dialects.onnx.movement import constant_of
from circlecheck.oracle.dialects.onnx.ports import quantized_ports
from circlecheck.oracle.dialects.onnx.quantization import DEQUANTIZE, QUANTIZE, parameters
from circlecheck.oracle.dialects.onnx.records import schema_at
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.ir import Array, DType, Graph, Node, Quantization, Tensor
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.rules import operand, optional


def fold_groups(graph: Graph) -> None:
    """Fold a typed graph's groups in place, and give the tensors at their ends their quantization."""
    producers = {tensor: node for node in graph.nodes for tensor in node.outputs}
    readers: dict[Tensor | None, list[Node]] = collections.defaultdict(list)
    for node in graph.nodes:
        for tensor in node.inputs:
            readers[tensor].append(node)
    # On such an operator's own integers, a quantization would mark it as a group.
    plain = {tensor for node in filter(forms_groups, graph.nodes) for tensor in (*node.inputs, *node.outputs)}
    ends = _quantize_ends(graph, producers, plain)
    _quantize_ports(graph, producers, plain)
    folded: set[Node] = set()
    for node in filter(forms_groups, graph.nodes):
        result, *further = node.outputs
        if further or result in graph.outputs or len(readers[result]) != 1:
            continue
        (last,) = readers[result]
        if last.op != QUANTIZE or last not in ends:
            continue
        firsts = _dequantizers(node, producers)
        if firsts and ends.issuperset(firsts.values()):
            for index, first in firsts.items():
                node.inputs[index] = first.inputs[0]
            node.outputs, last.outputs = last.outputs, []
            folded.update((*firsts.values(), last))
    _drop_unused(graph, folded, producers)


def _dequantizers(node: Node, producers: dict[Tensor, Node]) -> dict[int, Node]:
    """The DequantizeLinear behind each data operand; none unless all have one."""
    schema = schema_at(node.op, node.version)
    assert schema is not None
    found = {}
    for index in data_operands(schema, node):
        producer = producers.get(operand(node, index))
        if producer is None or producer.op != DEQUANTIZE:
            return {}
        found[index] = producer
    return found


def _quantize_ports(graph: Graph, producers: dict[Tensor, Node], plain: set[Tensor | None]) -> None:
    """Give the same to the tensors of QLinear operators, so that their widths are counted in steps."""
    for node in graph.nodes:
        for tensor, scale, zero_point in quantized_ports(node):
            step, zero = _constant(scale, producers), _constant(zero_point, producers)
            if tensor.quant or tensor in plain or not tensor.dtype.is_integer:
                continue
            if step is None or step.size != 1 or not 0 < step.item() < np.inf:
                continue
            if zero_point is None or (zero is not None and zero.size == 1):
                tensor.quant = Quantization(step.item(), 0 if zero is None else zero.item())


def _quantize_ends(graph: Graph, producers: dict[Tensor, Node], plain: set[Tensor | None]) -> set[Node]:
    """Set each integer tensor's quantization from the first node that states one; give those that agree."""
    ends = set()
    for node in graph.nodes:
        if node.op not in (QUANTIZE, DEQUANTIZE) or node.unread:
            continue
        real, stored = operand(node, 0), node.outputs[0]
        if node.op == DEQUANTIZE:
            real, stored = stored, real
        quant = _stated(node, producers)
        if quant is None or not stored.dtype.is_integer or stored in plain:
            continue
        stored.quant = stored.quant or quant
        if stored.quant == quant and real.dtype is operand(node, 1).dtype is DType.FLOAT32:
            ends.add(node)
    return ends


def _stated(node: Node, producers: dict[Tensor, Node]) -> Quantization | None:
    """The parameters of a QuantizeLinear or DequantizeLinear, if they are plain constants."""
    scale, zero_point = (_constant(optional(node, index), producers) for index in (1, 2))
    if scale is None or (zero_point is None and optional(node, 2)):
        return None
    if node.options.get("block_size") or node.options.get("precision") or node.options.get("output_dtype"):
        return None
    if not operand(node, 0).shape and scale.size != 1:
        return None
    if not (np.isfinite(scale) & (scale > 0)).all():
        return None
    return parameters(node, scale, zero_point)


def _constant(tensor: Tensor | None, producers: dict[Tensor, Node]) -> Array | None:
    if tensor is None:
        return None
    producer = producers.get(tensor)
    if producer and producer.op == "onnx.Constant" and not producer.unread:
        return constant_of(producer).data
    return tensor.data


def _drop_unused(graph: Graph, folded: set[Node], producers: dict[Tensor, Node]) -> None:
    """Remove the ends of groups, and the Constants that gave them their parameters, unless others need them."""
    spare = folded | {producers[t] for node in folded for t in node.inputs[1:] if t in producers}
    needed: set[Tensor | None] = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if node not in spare or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]


def spell_out(group: Node) -> list[Node]:
    """The nodes that a group stands for."""
    nodes, operands = [], list(group.inputs)
    for index, stored in enumerate(group.inputs):
        if stored and is_quantized(stored):
            operands[index] = real = Tensor(f"{stored.name}_dequantized", DType.FLOAT32, stored.shape)
            nodes.append(_end(DEQUANTIZE, stored, real, stored, group.version))
    (result,) = group.outputs
    real = Tensor(f"{result.name}_real", DType.FLOAT32, result.shape)
    middle = replace(group, inputs=operands, outputs=[real])
    return [*nodes, middle, _end(QUANTIZE, real, result, result, group.version)]


def _end(op: str, source: Tensor, target: Tensor, stored: Tensor, opset: int | None) -> Node:
    quant = stored.quant
    if quant is None or quant.block_size:
        raise NotExportable("a QDQ group's tensors must be quantized by tensor or by axis")
    shape = () if quant.per_tensor else quant.scale.shape
    zero = quant.zero_point.astype(stored.dtype.numpy).reshape(shape)
    if not np.array_equal(zero.ravel(), quant.zero_point):
        raise NotExportable(f"a zero point does not fit {stored.dtype}")
    scale = Tensor(f"{stored.name}_scale", DType.FLOAT32, shape, data=quant.scale.reshape(shape))
    zero_point = Tensor(f"{stored.name}_zero_point", stored.dtype, shape, data=zero)
    options = {} if quant.per_tensor else {"axis": quant.axis}
    return Node(op, [source, scale, zero_point], [target], options, opset)
