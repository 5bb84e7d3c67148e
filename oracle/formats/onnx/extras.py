"""What a file holds beyond the graph's meaning, kept so that it can be written back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import onnx

from circlecheck.oracle.ir import Graph, Node

#: Gives a node as a graph of the operators that its definition spells it out in; or raises ``NotEvaluable``.
SpellOut = Callable[[Node], Graph]


@dataclass(frozen=True, eq=False)
class NodeStorage:
    name: str = ""
    #: The type of each attribute that the file gives, even at its default.
    attributes: Mapping[str, int] = field(default_factory=dict)
    #: How many of its last operands are outer values that its subgraphs capture.
    captures: int = 0
    spell_out: SpellOut | None = None


@dataclass(frozen=True, eq=False)
class ModelStorage:
    #: The type that the file declares for each output, by name.
    outputs: Mapping[str, onnx.TypeProto] = field(default_factory=dict)
