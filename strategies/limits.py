"""What a piece of hardware takes: ranks, sizes, windows and options, for all operators or for one."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import Op
from circlecheck.oracle.ops.registry import DIALECTS, find_op
from circlecheck.strategies.kinds import type_named
from circlecheck.strategies.measures import MEASURES, measured
from circlecheck.strategies.recipes import Recipe, recipes_of

_COUNTS = ("rank", "size", "batch", "channels", "kernel", "stride", "dilation", "groups")
_DEMANDS = ("constant_weights", "static_shapes")
_BOUNDS = ("min", "max", "multiple_of")


@dataclass(frozen=True)
class Allowed:
    """Some listed values; or, without a list, the multiples of a number within bounds."""

    values: tuple[Any, ...] | None = None
    low: float = -math.inf
    high: float = math.inf
    step: int = 1

    def __contains__(self, value: Any) -> bool:
        if self.values is not None:
            return any(_same(value, each) for each in self.values)
        is_number = isinstance(value, int | float)
        return is_number and self.low <= value <= self.high and (self.step == 1 or value % self.step == 0)

    def __and__(self, other: Allowed) -> Allowed:
        if self.values is None and other.values is None:
            return Allowed(
                None, max(self.low, other.low), min(self.high, other.high), math.lcm(self.step, other.step)
            )
        return Allowed(tuple(x for x in self.values or other.values or () if x in self and x in other))


def _same(value: Any, listed: Any) -> bool:
    if isinstance(value, float) and isinstance(listed, int | float):
        return math.isclose(value, listed, rel_tol=1e-6)  # a file holds float32
    return str(value).lower() == listed.lower() if isinstance(listed, str) else bool(value == listed)


#: What is allowed of each measure and option.
Table = Mapping[str, Allowed]


class Limits:
    """Several sets of limits, all of which hold. In each, an operator's own limit replaces the general one."""

    def __init__(self, sets: Sequence[Mapping[str | None, Table]] = ()) -> None:
        self._sets = tuple(sets)
        self._tables: dict[str, Table] = {}

    @classmethod
    def parse(cls, given: Mapping[str, Any] | None, what: str = "the limits") -> Limits:
        if not given:
            return cls()
        try:
            if not isinstance(given, Mapping):
                raise InputError('write them as a dictionary, such as {"kernel": [1, 3]}')
            tables: dict[str | None, Table] = {}
            for key, value in _operator_tables(given):
                # A name such as Add is of both dialects.
                records = {find_op(key, dialect) for dialect in (("circle",) if key.isupper() else DIALECTS)}
                table = _table(value, records)
                tables |= {record.name: table for record in records}
            general = {key: value for key, value in given.items() if not _is_operator_table(key, value)}
            tables[None] = _table(general, () if general.keys() <= MEASURES.keys() else _all_records())
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        return cls([tables])

    def __add__(self, other: Limits) -> Limits:
        return Limits(self._sets + other._sets)

    def __bool__(self) -> bool:
        return bool(self._sets)

    def of(self, op: str) -> Table:
        if op not in self._tables:
            table: dict[str, Allowed] = {}
            for tables in self._sets:
                for name, allowed in {**tables[None], **tables.get(op, {})}.items():
                    table[name] = table[name] & allowed if name in table else allowed
            self._tables[op] = table
        return self._tables[op]

    def allow(self, recipe: Recipe) -> bool:
        """Whether a recipe's types are within the limits."""
        table, variant = self.of(recipe.name), recipe.kind.variant
        if "dtype" in table and recipe.kind.type_label not in table["dtype"]:
            return False
        has_weights = variant[:1] == "w" and variant[1:].isdigit() and "weight_dtype" in table
        return not has_weights or f"int{variant[1:]}" in table["weight_dtype"]

    def breach(self, node: Node) -> str:
        """The first limit that a node is beyond, in words; empty if there is none."""
        for name, allowed in self.of(node.op).items():
            for value in measured(node, name):
                if value not in allowed:
                    return f"{node.op} has {name} {value}"
        return ""

    def problem(self, case: Case) -> str:
        nodes = (node for graph in case.entries() for node in graph.all_nodes())
        return next(filter(None, map(self.breach, nodes)), "") if self else ""


NO_LIMITS = Limits()


def _is_operator_table(key: str, value: Any) -> bool:
    return isinstance(value, Mapping) and key not in MEASURES and not value.keys() & set(_BOUNDS)


def _operator_tables(given: Mapping[str, Any], domain: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    for key, value in given.items():
        if domain + key in ("onnx", "com", "com.microsoft") and isinstance(value, Mapping):
            yield from _operator_tables(
                value, f"{domain}{key}."
            )  # TOML reads [onnx.Conv] as one table in another
        elif _is_operator_table(key, value):
            yield domain + key, value


def _all_records() -> list[Op]:
    return [*OPS.values(), *(find_op(recipe.name) for recipe in recipes_of("onnx") if not recipe.is_pattern)]


def _table(given: Mapping[str, Any], records: Collection[Op]) -> Table:
    names = {*MEASURES, *(name for record in records for name in record.options)}
    for name in given.keys() - names:
        close = difflib.get_close_matches(str(name), sorted(names), n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose an option, or one of {', '.join(MEASURES)}"
        raise InputError(f"nothing is called {name!r}; {hint}")
    table = {name: _allowed(name, value) for name, value in given.items()}
    for name in table.keys() - MEASURES.keys():
        _check_choices(
            name, table[name], [record.options[name] for record in records if name in record.options]
        )
    return table


def _check_choices(name: str, allowed: Allowed, specs: Sequence[Any]) -> None:
    """A misspelt value would quietly leave no case."""
    choices = sorted({str(member) for spec in specs for member in getattr(spec, "members", ())})
    if all(hasattr(spec, "members") for spec in specs):
        for value in allowed.values or ():
            if not any(_same(choice, value) for choice in choices):
                raise InputError(f"{name} cannot be {value!r}; choose from {', '.join(choices)}")


def _allowed(name: str, given: Any) -> Allowed:
    if name in _DEMANDS:
        if not isinstance(given, bool):
            raise InputError(f"{name} is true or false, not {given!r}")
        return Allowed((True,) if given else (True, False))
    if isinstance(given, Mapping):
        low, high, step = given.get("min", -math.inf), given.get("max", math.inf), given.get("multiple_of", 1)
        are_numbers = isinstance(low, int | float) and isinstance(high, int | float) and type(step) is int
        if given.keys() - set(_BOUNDS) or not (are_numbers and step > 0 and low <= high):
            raise InputError(f"the bounds of {name} are numbers, called min, max and multiple_of")
        return Allowed(None, low, high, step)
    values = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not values or (name in _COUNTS and not all(type(each) is int and each >= 0 for each in values)):
        kind = "whole numbers, each for any axis" if name in _COUNTS else "values"
        raise InputError(f"{name} takes a list of {kind}, not {given!r}")
    if name.endswith("dtype"):
        labels = [type_named(each) for each in values]
        return Allowed((*labels, *(f"q{label}" for label in labels)))
    return Allowed(values)
