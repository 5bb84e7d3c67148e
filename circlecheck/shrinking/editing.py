"""Rebuilds a case around changed operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.case import Case, Invocation
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes import infer_types, validate

#: A leaf with new contents: the tensor to put in its place, and its stored values.
Change = tuple[Tensor, Array]


class Editor:
    """The leaves (inputs, constants, state) of a case whose calls all get the same inputs."""

    def __init__(self, case: Case) -> None:
        self.case, self.graph = case, case.graph
        self.leaves: dict[Tensor, Array] = dict(zip(self.graph.inputs, case.inputs, strict=True))
        #: Leaves that hold shapes, axes or indices rather than data.
        self.structural: set[Tensor] = set()
        for node in self.graph.nodes:
            op = OPS.get(node.op)
            for index, tensor in enumerate(node.inputs):
                if tensor is None or not tensor.dtype.is_numeric:
                    continue
                if tensor.variable:
                    self.leaves[tensor] = np.zeros(tensor.shape or (), tensor.dtype.numpy)  # type: ignore[arg-type]
                elif tensor.data is not None:
                    self.leaves[tensor] = tensor.data
                if op and index in op.structural + op.integers:
                    self.structural.add(tensor)
        self.data = {t: x for t, x in self.leaves.items() if t not in self.structural and t.dtype.is_numeric}

    def rebuild(
        self,
        changes: Mapping[Tensor, Change] | None = None,
        *,
        options: Mapping[Node, Mapping[str, Any]] | None = None,
        results: Callable[[Tensor], Tensor] | None = None,
    ) -> Case | None:
        """The case with the changes made and its types inferred again; ``None`` if it is no longer valid."""
        renamed: dict[Tensor | None, Tensor] = {}
        feeds = dict(zip(self.graph.inputs, self.case.inputs, strict=True))
        for old, (new, contents) in (changes or {}).items():
            array = np.array(contents, new.dtype.numpy, order="C")
            renamed[old] = _holding(new, array)
            if old in feeds:
                feeds[old] = array
        if results:
            renamed.update({tensor: results(tensor) for node in self.graph.nodes for tensor in node.outputs})
        nodes = [
            replace(
                node,
                inputs=[renamed.get(tensor, tensor) for tensor in node.inputs],
                outputs=[renamed.get(tensor, tensor) for tensor in node.outputs],
                options={**node.options, **(options or {}).get(node, {})},
            )
            for node in self.graph.nodes
        ]
        inputs, outputs = (
            [renamed.get(t, t) for t in side] for side in (self.graph.inputs, self.graph.outputs)
        )
        try:
            graph = infer_types(Graph(inputs, outputs, nodes))
            validate(graph)
        except CheckFailure:
            return None
        return Case(Model(graph), [Invocation(list(feeds.values()))] * len(self.case.calls))


def _holding(tensor: Tensor, array: Array) -> Tensor:
    if tensor.data is not None:
        # A sparse layout belongs to one shape.
        storage = tensor.storage if array.shape == tensor.data.shape else None
        return replace(tensor, shape=array.shape, data=array, storage=storage)
    if tensor.shape is None or None not in tensor.shape or len(tensor.shape) != array.ndim:
        return replace(tensor, shape=array.shape, shape_hint=None)
    shape = tuple(None if old is None else new for old, new in zip(tensor.shape, array.shape, strict=True))
    return replace(tensor, shape=shape, shape_hint=array.shape)
