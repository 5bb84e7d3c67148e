"""Tensors, nodes, graphs and models. One generic node serves every operator."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ir.dtypes import DType
from circlecheck.oracle.ir.quantization import Quantization
from circlecheck.oracle.ir.shapes import Shape

Array = NDArray[Any]


@dataclass(eq=False, slots=True, repr=False)
class Tensor:
    """A value in a graph. Tensors compare by identity; names need not be unique."""

    name: str
    dtype: DType
    shape: Shape
    quant: Quantization | None = None
    #: A constant's stored values, dense and unpacked. Graphs may share the array: never write to it.
    data: Array | None = None
    #: State that a node updates in place and that lasts from one call to the next. Unless it is fed or
    #: computed, it starts as zero.
    variable: bool = False
    #: The sizes that a file gives for a shape with unknown dimensions.
    shape_hint: tuple[int, ...] | None = None
    #: How a file stores this tensor where ``data`` cannot say (sparsity, raw bytes). Owned by the formats.
    storage: Any = None
    #: What a file calls each dimension; empty for those that it gives no name.
    dim_names: tuple[str, ...] = ()

    @property
    def is_opaque(self) -> bool:
        """Whether the file provides it in a form that the oracle cannot read: raw bytes, or scratch memory."""
        return self.storage is not None and self.storage.raw is not None

    def __repr__(self) -> str:
        from circlecheck.oracle.ir.text import format_type

        return f"{self.name}: {format_type(self)}"


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One application of an operator. ``None`` is an omitted operand.

    Options have the schema's names in snake case. A subgraph is an option whose value is a ``Graph``
    (or a tuple of them).
    """

    op: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    #: The operator's version in Circle, its domain's opset in ONNX. ``None`` lets the writer choose.
    version: int | None = None
    #: Tensors that only carry quantization parameters for a kernel's insides.
    intermediates: tuple[Tensor, ...] = ()
    #: What a file holds for this node beyond ``options``. Owned by the formats.
    storage: Any = None
    #: What a file says of this node that the oracle does not understand. Such a node is never evaluated.
    unread: str = ""

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else self.op.lower()

    def subgraphs(self) -> list[Graph]:
        found: list[Graph] = []
        for value in self.options.values():
            if type(value) is Graph:
                found.append(value)
            elif type(value) is tuple and value and type(value[0]) is Graph:
                found.extend(value)
        return found

    def __repr__(self) -> str:
        from circlecheck.oracle.ir.text import format_node

        return format_node(self)


@dataclass(eq=False, slots=True, repr=False)
class Graph:
    """Nodes in execution order. A subgraph sees only its own inputs and constants."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    nodes: list[Node]
    name: str = "main"

    @property
    def dialect(self) -> str:
        """The dialect of its operators; a graph has only one."""
        return dialect_of(self.nodes[0].op) if self.nodes else "circle"

    def tensors(self) -> list[Tensor]:
        """Every tensor of this graph, once, in order of appearance."""
        seen: dict[Tensor | None, None] = dict.fromkeys(self.inputs)
        for node in self.nodes:
            for tensor in (*node.inputs, *node.outputs, *node.intermediates):
                seen[tensor] = None
        seen.update(dict.fromkeys(self.outputs))
        return [tensor for tensor in seen if tensor is not None]

    def walk(self) -> list[Graph]:
        """This graph and the subgraphs at any depth, each once, parents first."""
        return _reachable([self])

    def all_nodes(self) -> Iterator[Node]:
        for graph in self.walk():
            yield from graph.nodes

    def __repr__(self) -> str:
        from circlecheck.oracle.ir.text import format_graph

        return format_graph(self)


@dataclass(eq=False, slots=True)
class Signature:
    """A named entry point. The dictionaries map public names to tensors of ``graph``."""

    key: str
    graph: Graph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(eq=False, slots=True)
class Model:
    """A main graph with all else that a file holds."""

    graph: Graph
    signatures: list[Signature] = field(default_factory=list)
    metadata: dict[str, bytes] = field(default_factory=dict)
    description: str = ""
    #: Subgraphs of the file that no node or signature refers to.
    spare_graphs: list[Graph] = field(default_factory=list)
    #: The version of each domain that an ONNX file imports. Nodes carry theirs, so a part needs none.
    opsets: dict[str, int] = field(default_factory=dict)
    #: What a file holds beyond the above. Owned by the formats.
    storage: Any = None
    #: The file that it was read from, if that keeps weights in other files, so that its bytes are not enough.
    external_data_of: Path | None = None

    @property
    def dialect(self) -> str:
        return "onnx" if self.opsets else self.graph.dialect

    def graphs(self) -> list[Graph]:
        """Every graph once, the main one first."""
        roots = [self.graph, *(signature.graph for signature in self.signatures), *self.spare_graphs]
        return _reachable(roots)

    def entry(self, signature: str | None) -> Graph:
        """The graph that a signature runs; the main one for ``None``."""
        if signature is None:
            return self.graph
        return {each.key: each.graph for each in self.signatures}[signature]


def _reachable(roots: list[Graph]) -> list[Graph]:
    """Each root is followed by the subgraphs that no earlier root reaches, parents first."""
    seen: dict[Graph, None] = {}
    for root in roots:
        queue = [root]
        for graph in queue:
            if graph not in seen:
                seen[graph] = None
                queue.extend(subgraph for node in graph.nodes for subgraph in node.subgraphs())
    return list(seen)
