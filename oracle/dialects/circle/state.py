"""Resource variables and static hash tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, integers
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.resources import Key
from circlecheck.oracle.ops.rules import agreed, declared, declared_shapes, dims, operand, require

#: Early converters wrote the number of a variable as an int32 constant.
_HANDLES = frozenset({DType.RESOURCE, DType.INT32})


def _user(name: str, operands: str, table: str, dtype: Callable[[Node], Any], **record: Any) -> Op:
    def checked(node: Node) -> Any:
        agreed(node, [0], _HANDLES)
        return dtype(node)

    return define(name, operands, dtype=checked, table=table, quantized="stored", stateful=True, **record)


def _handle(key: Key, shape: tuple[int, ...] = ()) -> Interval:
    array = np.empty(shape, object)
    array.fill(key)
    return Interval(array)


def _key(x: Interval, kind: str) -> Key:
    if x.value.dtype != object and x.value.size == 1 and x.is_point():
        return Key(kind, x.value.item())
    key = x.value.flat[0] if x.value.size == 1 else None
    if not isinstance(key, Key) or key.kind != kind:
        raise RuleViolation(f"its handle does not name a {kind}")
    return key


def _contents(ctx: Context, key: Key) -> Any:
    if key not in ctx.machine.state:
        raise RuleViolation(f"reads a {key.kind} that has no contents yet")
    if ctx.machine.state[key] is None:
        raise NotEvaluable(f"the contents of the {key.kind} are not known")
    return ctx.machine.state[key]


def _nothing(node: Node) -> list[Any]:
    return []


@define(
    "VAR_HANDLE",
    "",
    dtype=lambda node: DType.RESOURCE,
    shape=lambda node: (),
    table="VarHandleOptions",
    options={"container": "", "shared_name": ""},
    stateful=True,
)
def var_handle(ctx: Context, *, container: str, shared_name: str) -> Interval:
    return _handle(Key("variable", (container, shared_name)))


@_user(
    "ASSIGN_VARIABLE",
    "handle value",
    "AssignVariableOptions",
    _nothing,
    shape=_nothing,
    outputs=0,
    lead="value",
)
def assign_variable(ctx: Context, handle: Interval, value: Interval) -> list[Interval]:
    ctx.machine.state[_key(handle, "variable")] = value
    return []


@_user("READ_VARIABLE", "handle", "ReadVariableOptions", declared, shape=declared_shapes)
def read_variable(ctx: Context, handle: Interval) -> Interval:
    value: Interval = _contents(ctx, _key(handle, "variable"))
    if value.value.dtype != Interval.anything((), ctx.dtype).value.dtype:
        raise RuleViolation(f"reads {ctx.dtype} from a variable of another type")
    # Runtimes plan their memory by the declared shape.
    shapes.merge(value.shape, ctx.node.outputs[0].shape)
    return value


@define(
    "HASHTABLE",
    "",
    dtype=lambda node: DType.RESOURCE,
    shape=lambda node: (1,),
    table="HashtableOptions",
    options={"table_id": 0, "key_dtype": DType.INT64, "value_dtype": DType.STRING},
    stateful=True,
)
def hashtable(ctx: Context, *, table_id: int) -> Interval:
    return _handle(Key("table", table_id), (1,))


def _paired(node: Node) -> list[Shape]:
    shapes.merge(operand(node, 1).shape, operand(node, 2).shape)
    return []


@_user(
    "HASHTABLE_IMPORT",
    "handle keys values",
    "HashtableImportOptions",
    _nothing,
    shape=_paired,
    outputs=0,
    lead="keys",
)
def hashtable_import(ctx: Context, handle: Interval, keys: Interval, values: Interval) -> list[Interval]:
    key, state = _key(handle, "table"), ctx.machine.state
    # A static table is filled once; later imports are ignored.
    if key in state:
        return []
    pairs = list(zip(keys.value.ravel().tolist(), values.value.ravel().tolist(), strict=True))
    table = dict(pairs)
    if any(table[name] != value for name, value in pairs):
        raise RuleViolation("gives one key two values")
    state[key] = table if keys.is_point() and values.is_point() else None
    return []


def _like_keys(node: Node) -> Shape:
    require(shapes.element_count(operand(node, 2).shape or ()) != 0, "default_value is empty")
    return dims(node, 1)


@_user(
    "HASHTABLE_FIND",
    "handle keys default_value",
    "HashtableFindOptions",
    lambda node: operand(node, 2).dtype,
    shape=_like_keys,
    lead="default_value",
)
def hashtable_find(ctx: Context, handle: Interval, keys: Interval, default: Interval) -> Interval:
    table = _contents(ctx, _key(handle, "table"))
    if not default.is_point() or not (keys.is_point() or ctx.dtype.is_numeric):
        raise NotEvaluable("a key or the default value is not determined")
    fallback = default.value.flat[0]
    try:
        found = np.array(
            [table.get(key, fallback) for key in keys.value.ravel().tolist()], default.value.dtype
        )
    except (TypeError, ValueError, OverflowError):
        raise RuleViolation(f"reads {ctx.dtype} from a table of another type") from None
    return Interval(found.reshape(keys.shape)).undetermined_where(integers.inexact(keys))


@_user("HASHTABLE_SIZE", "handle", "HashtableSizeOptions", lambda node: DType.INT64, shape=lambda node: (1,))
def hashtable_size(ctx: Context, handle: Interval) -> Interval:
    key = _key(handle, "table")
    size = len(_contents(ctx, key)) if key in ctx.machine.state else 0
    return Interval(np.array([size], np.int64))
