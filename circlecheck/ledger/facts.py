"""What a ledger's conditions may know of tensors, nodes and subgraphs."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Lookup, reference_lookups
from circlecheck.oracle.ir import Array, DType, Graph, Node, Tensor
from circlecheck.oracle.ops.record import lead_tensor, record_at, type_label
from circlecheck.oracle.ops.registry import record_of, traits_of

#: What every node has, besides its own operands and options.
NODE_NAMES = ("op", "dtype", "inputs", "outputs", "out", "subgraphs")


class TensorFacts:
    """What a condition may know of an operand or a result."""

    def __init__(self, tensor: Tensor, graph: Graph, stored: Array | None) -> None:
        self.values = stored = np.zeros(0) if stored is None else stored
        self.real = tensor.quant.dequantize(stored) if tensor.quant and stored.size else stored
        self.shape, self.rank, self.size = stored.shape, stored.ndim, stored.size
        self.dtype = type_label(tensor)
        self.constant = tensor.data is not None
        self.sparse = getattr(tensor.storage, "sparsity", None) is not None
        self.dynamic = tensor.shape != stored.shape
        self.per_channel = tensor.quant is not None and not tensor.quant.per_tensor
        self.quantized_axis = tensor.quant.axis if tensor.quant and self.per_channel else None
        self.scale, self.zero_point = _parameters(tensor)
        self.is_output = tensor in graph.outputs
        self.uses = sum(node.inputs.count(tensor) for node in graph.nodes)
        self.made_by = next((node.op for node in graph.nodes if tensor in node.outputs), None)
        self.read_by = [node.op for node in graph.nodes if tensor in node.inputs]
        self.name = tensor.name


def _parameters(tensor: Tensor) -> tuple[Any, Any]:
    quant = tensor.quant
    if quant is None:
        return 1.0, 0
    return (
        (quant.scale.item(), quant.zero_point.item()) if quant.per_tensor else (quant.scale, quant.zero_point)
    )


class GraphFacts:
    """What a condition may know of a subgraph."""

    def __init__(self, graph: Graph) -> None:
        self.ops = [node.op for node in graph.all_nodes()]
        #: For each output, the position of the input that it is, or -1.
        self.forwards = [graph.inputs.index(t) if t in graph.inputs else -1 for t in graph.outputs]
        self.moves_input = any(source not in (-1, index) for index, source in enumerate(self.forwards))
        self.repeats_output = _repeats_output(graph)
        self.constant_output = any(tensor.data is not None for tensor in graph.outputs)
        self.unused_input = not set(graph.inputs) <= {
            *graph.outputs,
            *(t for n in graph.nodes for t in n.inputs),
        }
        # Results that a runtime may work out while it prepares the model.
        folded: set[Tensor] = set()
        for node in graph.nodes:
            constant = all(t is None or t.data is not None or t in folded for t in node.inputs)
            if constant or traits_of(node.op).reads_only_shape:
                folded.update(node.outputs)
        self.folded_output = not folded.isdisjoint(graph.outputs)
        self.folded_by = [node.op for node in graph.nodes if folded & {*node.outputs} & {*graph.outputs}]
        self.nested = [GraphFacts(each) for each in graph.walk()[1:]]
        self.constant_branch: bool = any(each.constant_branch for each in self.nested) or any(
            traits_of(node.op).is_branch and (selector.data is not None or selector in folded)
            for node in graph.nodes
            for selector in node.inputs[:1]
            if selector is not None
        )
        self.repeating_branch = any(
            _repeats_output(each)
            for node in graph.all_nodes()
            if traits_of(node.op).is_inlined
            for each in node.subgraphs()
        )


def _repeats_output(graph: Graph) -> bool:
    return len(set(graph.outputs)) < len(graph.outputs)


class NodeFacts:
    """A node's operands and options by name, and ``NODE_NAMES``."""

    def __init__(self, node: Node, graph: Graph, lookup: Lookup) -> None:
        def facts(tensor: Tensor | None) -> TensorFacts | None:
            if tensor is None:
                return None
            return TensorFacts(tensor, graph, lookup(tensor) if tensor.data is None else tensor.data)

        names = vars(self)
        if newest := record_at(node.op):
            # An older version of an operator lacks some of these.
            names.update(dict.fromkeys((*newest.operands, *newest.options)))
        names.update({name: _option(value) for name, value in node.options.items()})
        if packed_options := traits_of(node.op).packed_options:
            names.update(packed_options(node))
        inputs = [facts(tensor) for tensor in node.inputs]
        if op := record_of(node):
            names.update(zip(op.operands, inputs + [None] * len(op.operands), strict=False))
        outputs = [facts(tensor) for tensor in node.outputs]
        names["subgraphs"] = [GraphFacts(each) for each in node.subgraphs()]
        names.update(op=node.op, dtype=type_label(lead_tensor(node)), outputs=outputs)
        names.update(inputs=[each for each in inputs if each], out=outputs[0] if outputs else None)


_FACTS: WeakKeyDictionary[Case, dict[Node, NodeFacts]] = WeakKeyDictionary()


def facts_of(case: Case) -> dict[Node, NodeFacts]:
    """Those of the first call. They are kept while the case lives, since many entries ask."""
    if case not in _FACTS:
        graph, lookup = case.graph, reference_lookups(case)[0]
        _FACTS[case] = {node: NodeFacts(node, graph, lookup) for node in graph.nodes}
    return _FACTS[case]


def _option(value: Any) -> Any:
    if isinstance(value, Graph):
        return GraphFacts(value)
    if isinstance(value, tuple):
        return tuple(map(_option, value))
    return value.label if isinstance(value, DType) else value
