"""Says in plain words what a fault needs."""

from __future__ import annotations

from collections.abc import Iterable

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Node
from circlecheck.shrinking.options import unusual_options
from circlecheck.shrinking.peculiarities import BATCH, EMPTY, LONG_AXES, MANY_ELEMENTS, of_option
from circlecheck.shrinking.scope import ANY_OPERATOR
from circlecheck.strategies.measures import measured

_WORDS = {
    BATCH: "a batch of several images",
    EMPTY: "an empty tensor",
    MANY_ELEMENTS: "more than a few elements",
    ANY_OPERATOR: "no operator in particular",
    "high rank": "a rank over 4",
    "negative axis": "an axis counted from the end",
    "several scales": "a scale for each channel or block",
    "dynamic shape": "a dynamic shape",
    "no trips": "a loop with no trips",
}


def in_words(needs: Iterable[str], case: Case) -> list[str]:
    """Each need with the value that the shrunk case has for it."""
    nodes = case.graph.nodes
    words = dict(_WORDS)
    for node in nodes:
        words |= {of_option(name): _option(node, name) for name in unusual_options(node)}
    channels = max((size for node in nodes for size in measured(node, "channels")), default=0)
    are_images = any(rank > 3 for node in nodes for rank in measured(node, "rank"))
    words |= {
        need: f"over {size:,} channels" for need, size in LONG_AXES.items() if are_images and channels > size
    }
    return [words.get(need, need) for need in sorted(needs)]


def _option(node: Node, name: str) -> str:
    value = node.options[name]
    if isinstance(value, bool):
        return name if value else f"no {name}"
    if isinstance(value, str) and value.isidentifier():
        return f"{value} {name}"
    return (
        f"{name} {value}"
        if isinstance(value, int | float | tuple) and len(str(value)) < 24
        else f"option {name}"
    )
