"""Collects the nodes that stand in for one that a file cannot hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Graph, Node, Quantization, Tensor
from circlecheck.oracle.ir.rewrite import substitute_node
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.nodes import make_node


class Block:
    """A list of nodes under construction."""

    def __init__(self, stem: str) -> None:
        self.stem = stem
        self.nodes: list[Node] = []
        self._count = 0

    def ending_in(self, results: list[Tensor], outputs: list[Tensor]) -> list[Node]:
        """The nodes, writing ``outputs`` in place of ``results``."""
        produced = {tensor for node in self.nodes for tensor in node.outputs}
        moved: dict[Tensor, Tensor] = {}
        for result, output in zip(results, outputs, strict=True):
            if result not in produced or result in moved or result.quant != output.quant:
                result = self.copy(result)
            moved[result] = output
        return [substitute_node(node, moved) for node in self.nodes]

    def name(self, what: str) -> str:
        self._count += 1
        return f"{self.stem}/{what}_{self._count}"

    def constant(self, values: Any, dtype: DType = DType.INT32, quant: Quantization | None = None) -> Tensor:
        data = np.asarray(values, dtype.numpy)
        return Tensor(self.name("const"), dtype, data.shape, quant, data)

    def op(self, op: str, *operands: Tensor | None, **options: Any) -> Tensor:
        node = make_node(OPS[op], operands, options, self.name(op.lower()))
        result = node.outputs[0]
        if operands[0] and result.dtype is operands[0].dtype:
            result.quant = operands[0].quant
        self.nodes.append(node)
        return result

    def copy(self, tensor: Tensor) -> Tensor:
        known = tensor.shape is not None and None not in tensor.shape
        return self.op("RESHAPE", tensor, self.constant(tensor.shape) if known else self.op("SHAPE", tensor))

    def inline(self, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
        moved = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            moved.update({tensor: replace(tensor, name=self.name(tensor.name)) for tensor in node.outputs})
            self.nodes.append(substitute_node(node, moved))
        return [moved.get(tensor, tensor) for tensor in graph.outputs]
