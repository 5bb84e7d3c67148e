"""Finds misspelt names in an entry's conditions, which would otherwise only make them false."""

from __future__ import annotations

import ast
import difflib
import functools
from collections.abc import Iterable

from circlecheck.ledger.conditions import FUNCTIONS
from circlecheck.ledger.entry import CASE_NAMES, KnownFault
from circlecheck.ledger.facts import NODE_NAMES, GraphFacts, TensorFacts
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import DType, Graph, Tensor
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import onnx_dialect, record_at
from circlecheck.oracle.ops.registry import traits_of

_OPSETS = range(1, 40)


def check_spelling(entry: KnownFault) -> None:
    """Raise ``InputError`` for a name or an attribute that no case could have."""
    subjects = entry.ops[0] if entry.ops else _all_operators(entry)
    if any(traits_of(op).packed_options for op in subjects if entry.ops):
        return  # these names are known only from a node
    others = _all_operators(entry) if entry.open_ended else frozenset().union(*entry.ops)
    names = {"inf", *FUNCTIONS, *CASE_NAMES, *NODE_NAMES, *others, *_operands_and_options(subjects)}
    attributes = {*NODE_NAMES, *_fact_names(), *_operands_and_options(others)}
    for condition in filter(None, (entry.when, entry.where)):
        nodes = list(ast.walk(condition.tree))
        bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.Name):
                _require(node.id, names | bound, condition.text)
            elif isinstance(node, ast.Attribute):
                _require(node.attr, attributes, condition.text)


def _require(name: str, known: set[str], text: str) -> None:
    if name not in known:
        hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, known, 1))
        raise InputError(f"cannot evaluate `{text}`: nothing is called {name!r}{hint}")


def _all_operators(entry: KnownFault) -> frozenset[str]:
    named = frozenset().union(*entry.ops)
    if named and all(dialect_of(op) == "circle" for op in named):
        return frozenset(OPS)
    return frozenset({*named, *OPS, *onnx_dialect().newest_records()})


def _operands_and_options(ops: Iterable[str]) -> set[str]:
    return {name for op in ops for name in _names_in_any_version(op)}


@functools.cache
def _names_in_any_version(op: str) -> set[str]:
    records = filter(None, {record_at(op, version) for version in _OPSETS})
    return {name for record in records for name in (*record.operands, *record.options)}


@functools.cache
def _fact_names() -> set[str]:
    graph = Graph([], [], [])
    return {*vars(GraphFacts(graph)), *vars(TensorFacts(Tensor("", DType.FLOAT32, ()), graph, None))}
