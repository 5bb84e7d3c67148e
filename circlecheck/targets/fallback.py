"""Tells which nodes of a case a delegate or a provider left to the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.backends.contract import FallenNode
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.formats.registry import is_converted
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.registry import traits_of

FELL_BACK = "fell back to the CPU"


def fallen_nodes(case: Case, format: str, reported: Sequence[FallenNode]) -> frozenset[Node]:
    """The nodes that a backend reports. Where one cannot be told, none counts as tested."""
    identified = identified_nodes(case, format, reported)
    return frozenset(case.graph.nodes) if identified is None else identified


def identified_nodes(case: Case, format: str, reported: Sequence[FallenNode]) -> frozenset[Node] | None:
    if not reported:
        return frozenset()
    nodes = case.graph.nodes
    is_as_written = not is_converted(case, format) and not any(traits_of(n.op).is_expanded for n in nodes)
    meant = [_meant(nodes, each) for each in reported]
    return frozenset().union(*meant) if is_as_written and all(meant) else None


def _meant(nodes: list[Node], reported: FallenNode) -> list[Node]:
    if isinstance(reported, int):
        return nodes[reported : reported + 1]
    name, op = reported
    named = [node for node in nodes if name and getattr(node.storage, "name", "") == name]
    return named or [node for node in nodes if node.op == op]
