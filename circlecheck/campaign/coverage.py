"""What a campaign has covered, and which of that each backend refuses or gets wrong."""

from __future__ import annotations

import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from circlecheck.judging.measurement import cell_of
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ops.registry import record_of
from circlecheck.strategies.recipes import Recipe

_SHAPE_CLASSES = {0: "scalar", 5: "rank 5", 6: "rank 6", 7: "rank 7", 8: "rank 8"}
#: The bad cases that it takes for a point and for each of its generalisations: the more general, the more.
_ENOUGH = (2, 3, 8)


def features(node: Node) -> list[str]:
    """A node as points of operator x dtype x (option or shape class), such as ``ADD:int32 rank 5``."""
    found = {""}
    for tensor in (*node.inputs, *node.outputs):
        if tensor is None or tensor.shape is None:
            continue
        if 0 in tensor.shape:
            found.add("empty")
        if len(tensor.shape) in _SHAPE_CLASSES and (tensor.shape or tensor.data is None):
            found.add(_SHAPE_CLASSES[len(tensor.shape)])
    if node.inputs and node.outputs and node.inputs[0] and node.inputs[0].dtype is not node.outputs[0].dtype:
        found.add(f"{node.inputs[0].dtype} to {node.outputs[0].dtype}")
    found.update(_onnx_features(node) if dialect_of(node.op) == "onnx" else _circle_features(node))
    cell = cell_of(node)
    return [f"{cell} {feature}" for feature in found]


def _circle_features(node: Node) -> Iterator[str]:
    for name, value in node.options.items():
        kind = type(value)
        if kind is str:
            yield f"{name}={value}"
        elif value is True or (kind is int and (value > 1 or value < 0 or (value and "dims" in name))):
            yield name


def _onnx_features(node: Node) -> Iterator[str]:
    """The operator's version, its number of operands and results, and the attributes that say something."""
    record = record_of(node)
    assert record is not None
    yield f"version {record.version} of {node.op}"
    yield f"{sum(tensor is not None for tensor in node.inputs)} to {len(node.outputs)} tensors"
    for name, value in node.options.items():
        if isinstance(value, str) and value.isidentifier():
            yield f"{name}={value}"
        elif isinstance(value, tuple):
            # All zeros or all ones is how exporters spell out a default.
            if set(value) not in ({0}, {1}):
                yield name
        elif isinstance(value, int | float) and value != record.defaults.get(name):
            yield name


def pairs(nodes: Sequence[Node]) -> list[str]:
    producers = {tensor: node.op for node in nodes for tensor in node.outputs}
    return [f"{producers[t]}>{node.op}" for node in nodes for t in node.inputs if t in producers]


@functools.cache
def _generalisations(point: str) -> tuple[str, ...]:
    cell, _, feature = point.partition(" ")
    return (point, f"{cell.partition(':')[0]} {feature}", f"* {feature}") if feature else (point,)


class StoredCoverage(Struct):
    seen: dict[str, int]
    pairs: dict[str, int]
    good: dict[str, dict[str, int]]
    bad: dict[str, dict[str, int]]


@dataclass
class Coverage:
    seen: Counter[str] = field(default_factory=Counter)
    pairs: Counter[str] = field(default_factory=Counter)
    #: By backend, how often each point was in a graph that passed, and in a node that did not.
    good: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    bad: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, other: Coverage | StoredCoverage) -> None:
        self.seen.update(other.seen)
        self.pairs.update(other.pairs)
        for mine, theirs in ((self.good, other.good), (self.bad, other.bad)):
            for backend, counts in theirs.items():
                mine[backend].update(counts)

    def unproductive(self, backend: str, evidence: int = 1) -> list[str]:
        """The points at which a backend mostly refuses, or meets a fault already found.

        ``evidence`` multiplies the number of bad cases that it takes to say so.
        """
        good: Counter[str] = Counter()
        bad: Counter[str] = Counter()
        for total, counts in ((good, self.good[backend]), (bad, self.bad[backend])):
            for point, count in counts.items():
                for general in _generalisations(point):
                    total[general] += count

        failing = {each for each, count in bad.items() if count >= evidence * min(_ENOUGH) + good[each]}

        def is_unproductive(point: str) -> bool:
            if failing.isdisjoint(_generalisations(point)):
                return False
            # A point's own good record outweighs a general claim.
            levels = zip(_generalisations(point), _ENOUGH, strict=False)
            return bad[point] >= good[point] and any(bad[g] >= evidence * n + good[g] for g, n in levels)

        return sorted(filter(is_unproductive, self.seen))

    def boosts(self, recipes: Iterable[Recipe]) -> dict[str, float]:
        """Better odds for the recipes whose operator and dtype have been met least."""
        counts = {str(r): self.seen[f"{r.name}:{r.kind.type_label} "] for r in recipes if not r.is_pattern}
        usual = statistics.median([count for count in counts.values() if count] or [0])
        return {
            key: round(min(3.0, (usual / (count + 1)) ** 0.5), 2)
            for key, count in counts.items()
            if count + 1 < usual
        }

    def stored(self) -> StoredCoverage:
        return StoredCoverage(self.seen, self.pairs, dict(self.good), dict(self.bad))

    @classmethod
    def of(cls, stored: StoredCoverage) -> Coverage:
        coverage = cls()
        coverage.add(stored)
        return coverage
