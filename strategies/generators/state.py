"""Resource variables and hash tables. Each needs a handle and a writer before anything can be read."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import bodies, kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator, pattern

_VARIABLES = "VAR_HANDLE ASSIGN_VARIABLE READ_VARIABLE"
_TABLES = "HASHTABLE HASHTABLE_IMPORT HASHTABLE_FIND"
_WORDS = (b"a", b"b", b"ab", b"", b"A", b"a ", b"a\x00b", "é".encode(), b"long" * 9)


def _address(d: Draft, x: Tensor) -> dict[str, str]:
    """A name that no other variable of the model has."""
    return {"container": d.source.choice(("", "c")), "shared_name": f"{x.name}_{len(d.nodes)}"}


def _read(d: Draft, handle: Tensor, like: Tensor) -> Any:
    return d.emit("READ_VARIABLE", handle, declared=[(like.dtype, like.shape)], quant=like.quant)


def _initialized(d: Draft, x: Tensor) -> Any:
    """The handle of a variable that gets a constant like ``x`` on the first call only."""
    if d.depth:
        raise Reject
    address, init = _address(d, x), d.child()
    init.emit("ASSIGN_VARIABLE", init.emit("VAR_HANDLE", **address), bodies.another(init, x))
    d.emit("CALL_ONCE", init_subgraph=bodies.finish(init, [], "init"))
    return d.emit("VAR_HANDLE", **address)


@generator(*_VARIABLES.split(), kinds=kinds.EVERY, weight=0.1, size=3)
def stored_and_read(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, constant=0.1)
    handle = d.emit("VAR_HANDLE", **_address(d, x))
    d.emit("ASSIGN_VARIABLE", handle, x)
    _read(d, handle, x)


@generator("CALL_ONCE", kinds=kinds.EVERY, weight=0.2, size=4)
def delayed(d: Draft, op: str, kind: Kind) -> None:
    """What was read must not change when the variable is written afterwards."""
    x = d.operand(kind)
    handle = _initialized(d, x)
    _read(d, handle, x)
    d.emit("ASSIGN_VARIABLE", handle, x)


@pattern(
    "accumulator", ops=f"{_VARIABLES} CALL_ONCE ADD", size=6, kinds=(kinds.FLOAT32, kinds.INT32), weight=0.3
)
def accumulator(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 5))
    handle = _initialized(d, x)
    before = _read(d, handle, x)
    d.emit("ASSIGN_VARIABLE", handle, d.emit("ADD", before, x))

    _read(d, handle, x)


@pattern("reassigned variable", ops=_VARIABLES, size=5, kinds=kinds.EVERY, weight=0.1)
def reassigned(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind)
    handle = d.emit("VAR_HANDLE", **_address(d, x))
    for value in (x, bodies.another(d, x)):
        d.emit("ASSIGN_VARIABLE", handle, value)
        _read(d, handle, x)


@pattern("two handles", ops=_VARIABLES, size=5, kinds=kinds.EVERY, weight=0.1)
def two_handles(d: Draft, name: str, kind: Kind) -> None:
    """They name one variable, or two that differ only in their container."""
    x = d.operand(kind)
    address = _address(d, x)
    first = d.emit("VAR_HANDLE", **address)
    second = d.emit("VAR_HANDLE", **address | ({"container": "other"} if d.source.chance(0.5) else {}))
    d.emit("ASSIGN_VARIABLE", first, x)
    d.emit("ASSIGN_VARIABLE", second, bodies.another(d, x))
    _read(d, first, x)


def _words(d: Draft, picks: Any) -> Tensor:
    return d.constant(np.array(_WORDS, object)[np.asarray(picks, np.intp)], DType.STRING)


def _table(d: Draft, keys: Tensor, values: Tensor) -> Any:
    if d.depth:
        raise Reject
    table = d.emit("HASHTABLE", table_id=len(d.nodes), key_dtype=keys.dtype, value_dtype=values.dtype)
    d.emit("HASHTABLE_IMPORT", table, keys, values)
    return table


def _vocabulary(d: Draft) -> Tensor:
    return _words(d, d.source.permutation(len(_WORDS))[: d.source.integer(1, len(_WORDS) - 1)])


@generator(*_TABLES.split(), "HASHTABLE_SIZE", kinds=[kinds.INT64], weight=0.1, size=3)
def table(d: Draft, op: str, kind: Kind) -> None:
    keys = _vocabulary(d)
    handle = _table(d, keys, d.operand(kind, d.shape_of(keys), constant=0.3))
    if op == "HASHTABLE_SIZE":
        d.emit(op, handle)
        return
    wanted = _words(d, d.source.rng().integers(len(_WORDS), size=d.repeated_shape(1, 3, 1, 40)))
    d.emit("HASHTABLE_FIND", handle, wanted, d.fresh(kind, (1,), constant=not d.source.chance(0.3)))


@pattern("two tables", ops=_TABLES, size=6, kinds=[kinds.INT64], weight=0.3)
def two_tables(d: Draft, name: str, kind: Kind) -> None:
    """Numbers to words and back, since only numbers are judged."""
    x, words, others = d.operand(kind, ranks=(1, 4)), _vocabulary(d), _vocabulary(d)
    numbers = list(dict.fromkeys([*d.values[x].value.ravel()[:4].tolist(), *range(len(_WORDS))]))
    first = _table(d, d.ints(numbers[: d.shape_of(words)[0]], DType.INT64), words)
    found = d.emit("HASHTABLE_FIND", first, x, _words(d, [0]))
    second = _table(d, others, d.fresh(kind, d.shape_of(others), constant=True))
    d.emit("HASHTABLE_FIND", second, found, d.ints([-1], DType.INT64))
