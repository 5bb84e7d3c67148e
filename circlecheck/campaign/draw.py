"""One attempt at the case of an index: what it has to avoid, and what went into it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Node
from circlecheck.strategies.plan import recipe_for
from circlecheck.strategies.recipes import Recipe

_MOST_REDRAWS = 3


@dataclass
class Draw:
    #: The recipes for which earlier attempts were refused. They go by name, since a twin's recipe is a copy.
    avoided: frozenset[str] = frozenset()
    #: The backends that it is meant for.
    backends: tuple[str, ...] = ()
    recipes: dict[Recipe | None, None] = field(default_factory=dict)
    #: The coverage points of its nodes, as far as generation has worked them out.
    features: dict[Node, list[str]] = field(default_factory=dict)

    @property
    def is_careful(self) -> bool:
        """Whether it takes only what probes have confirmed, because too much has been refused."""
        return len(self.avoided) >= _MOST_REDRAWS

    def avoids(self, recipe: Recipe | None, node: Node) -> bool:
        """Whether a node that a recipe has made must be taken back."""
        is_part = recipe is not None and recipe.is_pattern
        return str(recipe) in self.avoided or (is_part and str(recipe_for(node)) in self.avoided)

    def suspects(self, case: Case, by_name: Mapping[str, Recipe]) -> list[Recipe]:
        """The recipes for which the resulting case may have been refused."""
        nodes = [node for graph in case.model.graphs() for node in graph.nodes]
        ops = {node.op for node in nodes}
        used = [recipe for recipe in self.recipes if recipe and not ops.isdisjoint(recipe.ops)]
        # A pattern varies its operators, so its own probe need not meet them all.
        parts = map(recipe_for, nodes) if any(recipe.is_pattern for recipe in used) else ()
        names = dict.fromkeys(map(str, [*used, *parts]))
        return [by_name[name] for name in names if name in by_name and name not in self.avoided]
