"""Cuts both models into the stretches between pairs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.runs import Run, to_real, to_stored
from circlecheck.oracle.ir import Array, Graph, Node, Tensor


@dataclass(frozen=True)
class Stretch:
    pair: Pair
    #: The earlier pairs that either side reads.
    sources: Sequence[Pair]
    before: Graph
    after: Graph

    def feeds(self, before: Run, after: Run) -> tuple[list[Array], list[Array]] | None:
        """BEFORE's values at the sources, for each side; ``None`` if one is unknown, or its sizes differ.

        Where AFTER's grid is coarser, both get the rounded values: that loss belongs to an earlier stretch.
        """
        fed: dict[Tensor, Array] = {}
        for pair in self.sources:
            ours, theirs = before.stored(pair.before), after.stored(pair.after)
            if ours is None or theirs is None or ours.size != theirs.size or not before.is_whole(pair.before):
                return None
            fed[pair.before], fed[pair.after] = ours, pair.to_after(ours, theirs.shape)
            if (pair.before.dtype, pair.before.quant) != (pair.after.dtype, pair.after.quant):
                fed[pair.after] = to_stored(
                    pair.after, pair.to_after(to_real(pair.before, ours), theirs.shape)
                )
                rounded = pair.to_before(to_real(pair.after, fed[pair.after]), ours.shape)
                fed[pair.before] = to_stored(pair.before, rounded)
        own = dict(
            zip([*before.graph.inputs, *after.graph.inputs], [*before.inputs, *after.inputs], strict=True)
        )
        arrays = own | fed
        return [arrays[t] for t in self.before.inputs], [arrays[t] for t in self.after.inputs]


class Cutter:
    """Cuts the stretches of two graphs."""

    def __init__(self, before: Graph, after: Graph) -> None:
        self._sides = _Side(before), _Side(after)

    def stretch(self, pair: Pair, pairs: Iterable[Pair]) -> Stretch:
        """What leads to one pair from some others. An input that none of them holds is fed its own values."""
        others = [each for each in pairs if each is not pair]
        first = self._sides[0].leading_to(pair.before, {each.before for each in others})
        second = self._sides[1].leading_to(pair.after, {each.after for each in others})
        read = {*first.inputs, *second.inputs}
        return Stretch(
            pair, [each for each in others if each.before in read or each.after in read], first, second
        )


class _Side:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._inputs = graph, set(graph.inputs)
        self._place = {node: index for index, node in enumerate(graph.nodes)}
        self._producer = {tensor: node for node in graph.nodes for tensor in node.outputs}
        self._effects = [node for node in graph.nodes if not node.outputs]

    def leading_to(self, result: Tensor, stops: Collection[Tensor]) -> Graph:
        nodes: set[Node] = set(self._effects)
        inputs: dict[Tensor, None] = {}
        pending = [result, *(tensor for node in self._effects for tensor in node.inputs if tensor)]
        while pending:
            tensor = pending.pop()
            if tensor in self._inputs or (tensor in stops and tensor is not result):
                inputs[tensor] = None
            elif (node := self._producer.get(tensor)) and node not in nodes:
                nodes.add(node)
                pending += filter(None, node.inputs)
        computed = {tensor for node in nodes for tensor in node.outputs}
        fed = [tensor for tensor in inputs if tensor not in computed]
        return Graph(fed, [result], sorted(nodes, key=self._place.__getitem__))
