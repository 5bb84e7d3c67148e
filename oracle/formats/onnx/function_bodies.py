"""Reads the function body by which ONNX defines an operator, for one node."""

from __future__ import annotations

from dataclasses import replace

import onnx
from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.records import schema_at
from circlecheck.oracle.dialects.onnx.schema_rules import is_omitted, node_proto
from circlecheck.oracle.errors import CheckFailure, InputError, NotEvaluable
from circlecheck.oracle.formats.onnx.external import ExternalData
from circlecheck.oracle.formats.onnx.functions import Call, Functions
from circlecheck.oracle.formats.onnx.scopes import Scope, Source
from circlecheck.oracle.ir import Graph, Node
from circlecheck.oracle.passes.inference import refine_types


def spell_out(node: Node) -> Graph:
    """A typed graph from a node's operands to its results, both without the omitted ones."""
    schema = schema_at(node.op, node.version)
    assert schema is not None
    proto = node_proto(schema, node)
    function = _function(schema, node, proto)
    asked = zip(function.output, node.outputs, strict=False)
    function.output[:] = [name for name, tensor in asked if not is_omitted(tensor)]
    call = Call({schema.domain: schema.since_version}).inner(proto, function)
    scope = Scope(Source(ExternalData(None), Functions(), spell_out), call)
    operands = [tensor and replace(tensor, data=None, quant=None) for tensor in node.inputs]
    try:
        return refine_types(scope.function(function, operands))
    except (CheckFailure, InputError) as cause:
        raise NotEvaluable(f"its function body does not fit it: {cause}") from None


def _function(schema: OpSchema, node: Node, proto: onnx.NodeProto) -> onnx.FunctionProto:
    """The body for the operator's own opset. Some depend on the attributes and the operands' types."""
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        given = [types.type_proto(t.dtype, t.shape) if t else onnx.TypeProto() for t in node.inputs]
        data = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            min(schema.context_dependent_function_opset_versions),  # type: ignore[attr-defined]
            proto.SerializeToString(),
            [each.SerializeToString() for each in given],
        )
    else:
        data = schema.get_function_with_opset_version(min(schema.function_opset_versions))  # type: ignore[attr-defined]
    if not data:
        raise NotEvaluable("ONNX defines no function body for these operands and attributes")
    return onnx.FunctionProto.FromString(data)
