"""How an operator record declares its options.

A record maps each option's name to its default, and the default's type is the option's type: ``bool``,
``int``, ``float``, ``str``, ``bytes``, a ``DType``, a tuple of integers, a ``Choice`` or ``SUBGRAPH``.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import DType, Graph


class Choice:
    """An enumeration, held as its member's name. Members are listed in the schema's order."""

    def __init__(self, *members: str, default: str | None = None) -> None:
        self.members = members
        self.default = default or members[0]


class Marker:
    """An option with no default."""

    def __init__(self, label: str) -> None:
        self.label = label


SUBGRAPH = Marker("a graph")
SUBGRAPHS = Marker("a tuple of graphs")
#: Any Python value.
OPAQUE = Marker("a value")
#: Any value, or ``None`` where it is left out.
OMISSIBLE = Marker("a value or None")


def defaults_of(specs: Mapping[str, Any]) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for name, spec in specs.items():
        if isinstance(spec, Choice):
            defaults[name] = spec.default
        elif spec is OMISSIBLE:
            defaults[name] = None
        elif not isinstance(spec, Marker):
            defaults[name] = _coerce(name, spec, spec)
    return defaults


def complete(
    specs: Mapping[str, Any], defaults: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Every option, with the value that a file would give back."""
    options = dict(defaults)
    for name, value in given.items():
        if name not in specs:
            raise RuleViolation(f"has no option {name!r}; its options are {', '.join(specs) or 'none'}")
        options[name] = _coerce(name, specs[name], value)
    if len(options) < len(specs):
        raise RuleViolation(f"needs the option {next(name for name in specs if name not in options)!r}")
    return options


def _coerce(name: str, spec: Any, value: Any) -> Any:
    kind = type(spec)
    if kind is Choice:
        if value in spec.members:
            return value
        raise RuleViolation(f"option {name} must be one of {', '.join(spec.members)}, not {value!r}")
    try:
        if spec is SUBGRAPH and not isinstance(value, Graph):
            raise TypeError
        if kind is Marker:
            return tuple(value) if spec is SUBGRAPHS else value
        if kind is float:
            return float(np.float32(value))
        if kind is tuple:
            return None if value is None else tuple(map(int, value))
        return DType.of(value) if kind is DType else kind(value)
    except (TypeError, ValueError):
        wanted = spec.label if kind is Marker else f"of type {kind.__name__}"
        raise RuleViolation(f"option {name} must be {wanted}, not {value!r}") from None
