"""Maps a node's options to the fields of the schema's options table and back, guided by its record."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.tflite.extras import Fields
from circlecheck.oracle.formats.tflite.schema import Schema
from circlecheck.oracle.ir import DType, Graph
from circlecheck.oracle.ops import Op
from circlecheck.oracle.ops.options import Choice

#: Fields that a record may call otherwise: Circle's names for LiteRT's, and names that the builder takes.
_RENAMED = {
    "fused_activation_function": "activation",
    "adjoint_lhs": "adj_x",
    "adjoint_rhs": "adj_y",
    "adj_x": "adjoint_lhs",
    "adj_y": "adjoint_rhs",
    "name": "composite_name",
    "version": "composite_version",
}
#: Members of enumerations whose value is not their place in the list.
_MEMBER_VALUES = {"SHUFFLED16x1FLOAT32": 127}
#: Where a runtime that finds no table at all departs from the schema's default.
_WITHOUT_TABLE = {"pot_scale_int16": False}


def refers_to_graphs(field: str) -> bool:
    return field.endswith(("subgraph_index", "subgraph_indices")) or field in (
        "subgraph",
        "called_computations",
    )


@functools.cache
def option_names(schema: Schema, table: str, op: Op | None) -> dict[str, str]:
    """The option that each field maps to. Subgraphs are options even without a record: their indices move."""
    names = {}
    for field in schema[table].fields:
        if refers_to_graphs(field):
            names[field] = field.removesuffix("_index").removesuffix("_indices")
        elif op is not None and (name := field if field in op.options else _RENAMED.get(field)) in op.options:
            names[field] = name
    return names


def absent_table(schema: Schema, table: str) -> dict[str, Any]:
    return {name: _WITHOUT_TABLE.get(name, value) for name, value in schema[table].defaults.items()}


def to_options(
    schema: Schema, table: str, op: Op | None, fields: Mapping[str, Any], graph_at: Callable[[int], Graph]
) -> tuple[dict[str, Any], Fields]:
    """A table's fields as options, and those that no option stands for."""
    names, defaults = option_names(schema, table, op), schema[table].defaults
    options = dict(op.defaults) if op else {}
    rest = []
    for field, value in fields.items():
        name = names.get(field)
        if name is None:
            if value != defaults[field] and value not in ((), b"", ""):
                rest.append((field, value))
        elif refers_to_graphs(field):
            options[name] = graph_at(value) if type(value) is int else tuple(map(graph_at, value or ()))
        elif op and value is not None:
            option = _to_option(schema, op.options[name], value)
            if option is None:
                rest.append((field, value))
            else:
                options[name] = option
    return options, tuple(rest)


def _to_option(schema: Schema, spec: Any, value: Any) -> Any:
    """A field's value as an option's; ``None`` for a member that its enumeration does not have yet."""
    kind = type(spec)
    if kind is Choice or kind is DType:
        members = (
            schema.types if kind is DType else {_member_value(spec, each): each for each in spec.members}
        )
        return members.get(value)
    if kind is bytes and isinstance(value, str):
        return value.encode(errors="surrogateescape")
    if kind is tuple:
        return tuple(int(each) if type(each) is bool else each for each in value)
    return kind(value) if kind in (bool, int, float) else value


def _member_value(spec: Choice, member: str) -> int:
    return _MEMBER_VALUES.get(member) or spec.members.index(member)


@functools.lru_cache(4096)
def pack_options(
    schema: Schema, op: Op | None, table: str, options: Fields, rest: Fields
) -> tuple[str, int, bytes]:
    """The operator's field, the union tag and the blob of an options table. Subgraphs come as indices."""
    if table not in schema.option_tags:
        raise NotExportable(f"a .{schema.format} file cannot hold {table}")
    layout = schema[table]
    field_of = {name: field for field, name in option_names(schema, table, op).items()}
    fields = {}
    for field, value in rest:
        field = field if field in layout.fields else _RENAMED.get(field, field)
        if field not in layout.fields:
            raise NotExportable(f"a .{schema.format} file cannot hold the field {field} of {table}")
        fields[field] = value
    defaults = op.defaults if op else {}
    for name, value in {**defaults, **dict(options)}.items():
        spec = op.options.get(name) if op else None
        if name not in field_of:
            if name not in defaults or value != defaults[name]:
                raise NotExportable(f"a .{schema.format} file cannot hold {name}={value!r} in {table}")
        elif field_of[name] in fields:
            continue  # The file's value is one that no option stands for.
        elif type(spec) is Choice:
            fields[field_of[name]] = _member_value(spec, value)
        else:
            fields[field_of[name]] = schema.type_code(value) if type(value) is DType else value
    return *schema.option_tags[table], layout.pack_plain(fields)
