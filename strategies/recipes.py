"""The register of generators."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.strategies.kinds import Kind

if TYPE_CHECKING:
    from circlecheck.strategies.draft import Draft

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Recipe:
    """One way to extend a graph: an operator, or a pattern of several, in one kind."""

    name: str
    kind: Kind
    function: Callable[[Draft, str, Kind], Any]
    #: The operators that it cannot do without, and the fewest nodes that it adds.
    ops: frozenset[str]
    size: int
    weight: float

    @property
    def dialect(self) -> str:
        return dialect_of(min(self.ops))

    @property
    def is_pattern(self) -> bool:
        return self.name not in self.ops

    def __str__(self) -> str:
        return f"{self.name}:{self.kind}"


#: Circle's recipes.
RECIPES: list[Recipe] = []
_REGISTERED: dict[str, list[Recipe]] = {"circle": RECIPES, "onnx": []}
_PACKAGES = {"circle": "circlecheck.strategies.generators", "onnx": "circlecheck.strategies.onnx"}


def recipes_of(dialect: str) -> list[Recipe]:
    """All of a dialect's recipes. Its generators load on first use."""
    importlib.import_module(_PACKAGES[dialect])
    return _REGISTERED[dialect]


def _register(recipes: Iterable[Recipe]) -> None:
    for recipe in recipes:
        _REGISTERED[recipe.dialect].append(recipe)


def generator(*ops: str, kinds: Iterable[Kind], weight: float = 1.0, size: int = 1) -> Callable[[_F], _F]:
    """Register ``function(draft, op, kind)``, which emits that operator.

    List every kind that any runtime takes: a probe learns which of them a backend does.
    """

    def register(function: _F) -> _F:
        _register(Recipe(op, k, function, frozenset({op}), size, weight) for k in kinds for op in ops)
        return function

    return register


def pattern(
    name: str, *, ops: str, size: int, kinds: Iterable[Kind], weight: float = 1.0
) -> Callable[[_F], _F]:
    """Register ``function(draft, name, kind)``, which emits a chain that optimisers rewrite."""

    def register(function: _F) -> _F:
        _register(Recipe(name, kind, function, frozenset(ops.split()), size, weight) for kind in kinds)
        return function

    return register
