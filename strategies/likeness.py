"""The operators, types, options and sizes of a user's model, as limits for generated graphs."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Model, Node
from circlecheck.oracle.ops.registry import record_of, traits_of
from circlecheck.strategies.measures import WINDOW_OPTIONS, measured
from circlecheck.strategies.recipes import recipes_of

_LISTED = ("dtype", "rank", "kernel", "stride", "dilation", "weight_dtype")
#: The others compute their results' sizes, which would seldom be among the model's.
_SIZED = ("batch", "channels")


class Likeness(NamedTuple):
    ops: tuple[str, ...]
    opset: int | None
    limits: dict[str, Any]
    #: The model's operators that cannot be generated.
    left_out: tuple[str, ...]


def likeness_of(model: Model) -> Likeness:
    by_op: dict[str, list[Node]] = defaultdict(list)
    for graph in model.graphs():
        for node in graph.nodes:
            by_op[node.op].append(node)
    recipes = [recipe for recipe in recipes_of(model.dialect) if recipe.name in by_op]
    typed = {r.name for r in recipes if r.kind.type_label in _values(by_op[r.name], "dtype")}
    if not typed:
        raise InputError("none of the model's operators can be generated in the types that it has")
    limits = {op: _limits_of(op, by_op[op]) for op in sorted(typed)}
    return Likeness(tuple(limits), model.opsets.get(""), limits, tuple(sorted(by_op.keys() - typed)))


def _values(nodes: list[Node], name: str) -> list[Any]:
    return sorted({value for node in nodes for value in measured(node, name)})


def _limits_of(op: str, nodes: list[Node]) -> dict[str, Any]:
    traits, record = traits_of(op), record_of(nodes[0])
    keeps_sizes = traits.elementwise or traits.batch_axis is not None or _values(nodes, "weight_dtype")
    names = [*_LISTED, *(_SIZED if keeps_sizes else ())]
    for name, default in record.defaults.items() if record else ():
        is_window = any(pattern.fullmatch(name) for pattern in WINDOW_OPTIONS.values())
        if isinstance(default, str | bool | float) and not is_window:
            names.append(name)
    limits: dict[str, Any] = {name: values for name in names if (values := _values(nodes, name))}
    if sizes := _values(nodes, "size"):
        limits["size"] = {"min": 1, "max": max(sizes[-1], 1)}
    if _values(nodes, "groups") == [1]:
        limits["groups"] = [1]
    return limits | {"constant_weights": _values(nodes, "constant_weights") == [True]}
