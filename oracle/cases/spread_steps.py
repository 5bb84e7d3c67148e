"""How far float outputs move with one step of the quantized values that they come from.

Samples may all round to the same step, and the spread of a float does not show that the next is near.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.spread_band import is_real
from circlecheck.oracle.cases.spread_jumps import label_tensors
from circlecheck.oracle.cases.spread_sampler import Sampler
from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.passes.analysis import ancestors, from_constants


def step_sizes(case: Case, settings: Settings, reference: Sequence[Interval | None]) -> list[Array]:
    """For each output of the reference run, how far one step moves each element; zero if it is no such float."""
    sizes = [np.zeros(()) for _ in reference]
    exits = {node for graph in case.entries() for node in _exits(graph)}
    if not exits or not any(x and x.is_float and not x.unknown().all() for x in reference):
        return sizes
    for shuffled in False, True:
        stepped = _Stepped(settings, exits, shuffled).outputs(case)
        for index, (before, after) in enumerate(zip(reference, stepped, strict=True)):
            if before and after and after.is_float and after.shape == before.shape:
                distance = np.abs(after.value - before.value)
                counts = np.isfinite(distance) & ~after.unknown()
                sizes[index] = np.maximum(sizes[index], np.where(counts, distance, 0.0))
    return sizes


class _Stepped(Sampler):
    """The reference run, but with every quantized operand of some nodes a step off, once any has been rounded."""

    def __init__(self, settings: Settings, exits: set[Node], shuffled: bool) -> None:
        super().__init__(settings, None)
        self._exits, self._shuffled = exits, shuffled

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        if node in self._exits and self.roundings:
            operands = [
                self._stepped(x, tensor) if x and tensor and _is_quantized_activation(tensor) else x
                for x, tensor in zip(operands, node.inputs, strict=True)
            ]
        return super().evaluate(node, operands)

    def _stepped(self, x: Interval, tensor: Tensor) -> Interval:
        # Neighbours go opposite ways in one run, since a softmax would not notice a common step.
        count = x.value.size
        order = np.random.default_rng(0).permutation(count) if self._shuffled else np.arange(count)
        down = (order.reshape(x.shape) % 2 == 1) | (x.value == tensor.dtype.max)
        return Interval(np.where(down & (x.value > tensor.dtype.min), x.value - 1, x.value + 1))


def _is_quantized_activation(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.data is None and tensor.dtype.is_integer and is_real(tensor)


def _exits(graph: Graph) -> set[Node]:
    """The nodes that turn computed quantized values into floats which are never quantized again."""
    computed = {t for node in graph.nodes for t in node.outputs if _is_quantized_activation(t)}
    computed -= label_tensors(graph) | from_constants(graph)
    requantized = set(ancestors(graph, list(computed)))
    return {
        node
        for node in graph.nodes
        if node not in requantized
        and not computed.isdisjoint(node.inputs)
        and any(tensor.dtype.is_float for tensor in node.outputs)
    }
