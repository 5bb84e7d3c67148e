"""What a file holds of a node beyond its meaning, kept so that it can be written back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class NodeStorage:
    name: str = ""
    #: The type of each attribute that the file gives, even at its default.
    attributes: Mapping[str, int] = field(default_factory=dict)
    #: How many inputs of its own each subgraph has, before those that it captures.
    parameters: Mapping[str, int] = field(default_factory=dict)
