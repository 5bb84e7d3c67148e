"""Derives a record for each version of each operator from its schema."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import onnx
from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx import fallbacks, schema_rules
from circlecheck.oracle.dialects.onnx.known import with_known
from circlecheck.oracle.dialects.onnx.runtime_schemas import LAST_OPSETS, SIGNATURES, runtime_schema
from circlecheck.oracle.ir.dialects import split_name
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import OMISSIBLE, OPAQUE, SUBGRAPH
from circlecheck.oracle.ops.record import Op, Reference

#: Before this, operators broadcast by attributes.
OLDEST_OPSET = 7
NEWEST_OPSET: int = onnx.defs.onnx_opset_version()
#: The option that counts a node's captured operands, where it has any number of its own before them.
CAPTURES = "captures"

_F = TypeVar("_F", bound=Reference)
#: For each operator, the reference and the record's fields from each opset on.
_DEFINITIONS: dict[str, dict[int, tuple[Reference, dict[str, Any]]]] = {}


class _OnnxOp(Op):
    def evaluate(self, ctx: Context, operands: Sequence[Interval | None]) -> list[Interval]:
        fallbacks.require_computable(ctx.node)
        return super().evaluate(ctx, operands)


def onnx_op(op_type: str, *, since: int = 1, known: str = "", **fields: Any) -> Callable[[_F], _F]:
    """Define an operator's reference, from opset ``since`` until a later definition.

    One outside the standard domain goes by its full name, as ``com.microsoft.Gelu``.

    ``fields`` are those of ``Op``, and replace what is derived; ``options`` and ``structural`` may name what
    only some versions have. With ``quantized="real"`` the operator forms QDQ groups. The reference gets its
    keyword's own default for an attribute that a version lacks. It gets the operands in ``known``, such as scales
    or positions, exact; where they are not determined the node is unevaluated.
    """

    def register(reference: _F) -> _F:
        name = op_type if "." in op_type else full_name("", op_type)
        versions = _DEFINITIONS.setdefault(name, {})
        if since in versions:
            raise AssertionError(f"{name} is defined twice from opset {since}")
        versions[since] = (with_known(reference, known) if known else reference), fields
        return reference

    return register


def full_name(domain: str, op_type: str) -> str:
    return f"{domain or 'onnx'}.{op_type}"


@functools.lru_cache(4096)
def schema_at(name: str, opset: int | None) -> OpSchema | None:
    """An operator's newest schema at or below an opset; ``None`` if there is none."""
    if name in SIGNATURES:
        is_dropped = opset is not None and opset > LAST_OPSETS.get(name, opset)
        return None if is_dropped else runtime_schema(name)
    domain, op_type = split_name(name)
    try:
        if opset is None:
            return onnx.defs.get_schema(op_type, domain)
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


@functools.lru_cache(4096)
def record_at(name: str, opset: int | None) -> Op | None:
    schema = schema_at(name, opset)
    return None if schema is None else _record(name, schema.since_version)


def newest_records() -> dict[str, Op]:
    """The standard operators and those of ONNX Runtime's that have a reference, by name."""
    names = {full_name("", schema.name) for schema in onnx.defs.get_all_schemas() if not schema.domain}
    names |= _DEFINITIONS.keys()
    return {name: op for name in sorted(names) if (op := record_at(name, None))}


@functools.cache
def _record(name: str, version: int) -> Op:
    schema = schema_at(name, version)
    assert schema is not None
    definitions = _DEFINITIONS.get(name, {})
    since = max((since for since in definitions if since <= version), default=None)
    reference, given = fallbacks.definition(schema) if since is None else definitions[since]
    fields: dict[str, Any] = {
        "operands": _operands(schema),
        "dtype": functools.partial(schema_rules.output_dtypes, schema),
        "shape": functools.partial(schema_rules.output_shapes, schema),
        "outputs": 1 if schema.max_output == 1 else functools.partial(schema_rules.output_count, schema),
        "quantized": "stored",
        **given,
    }
    special = given.get("options", {})
    fields["options"] = {key: special.get(key, _option(each)) for key, each in schema.attributes.items()}
    if schema_rules.has_subgraphs(schema) and not fields["operands"].endswith("captured*"):
        fields["options"][CAPTURES] = 0
    formal = [operand.name for operand in schema.inputs]
    for role in "structural", "integers":
        fields[role] = " ".join(each for each in given.get(role, "").split() if each in formal)
    record = _OnnxOp(name, version=version, **fields)
    if reference is not None:
        record(reference)
    return record


def _operands(schema: OpSchema) -> str:
    kinds = OpSchema.FormalParameterOption
    marks = {kinds.Single: "", kinds.Optional: "?", kinds.Variadic: "*"}
    specs = [operand.name.replace(" ", "_") + marks[operand.option] for operand in schema.inputs]
    if schema_rules.has_subgraphs(schema) and not specs[-1].endswith("*"):
        specs.append("captured*")
    return " ".join(specs)


def _option(attribute: OpSchema.Attribute) -> Any:
    """An attribute as a record declares it."""
    if attribute.type == OpSchema.AttrType.GRAPH:
        return SUBGRAPH if attribute.required else OMISSIBLE
    if attribute.required:
        return OPAQUE
    if not attribute.default_value.type:
        return OMISSIBLE
    default = onnx.helper.get_attribute_value(attribute.default_value)
    if isinstance(default, bytes):
        return default.decode()
    if attribute.type == OpSchema.AttrType.INTS:
        return tuple(default)
    return default if isinstance(default, int | float) else OMISSIBLE
