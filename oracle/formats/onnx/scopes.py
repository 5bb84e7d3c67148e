"""Reads the nodes of one graph, or of one call of a function, and resolves the names that they use."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

import onnx

from circlecheck.oracle import limits
from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.attributes import attribute_types
from circlecheck.oracle.dialects.onnx.movement import constant_of
from circlecheck.oracle.dialects.onnx.records import CAPTURES, full_name, schema_at
from circlecheck.oracle.errors import InputError, RuleViolation
from circlecheck.oracle.formats.onnx import constants
from circlecheck.oracle.formats.onnx.errors import damaged, domain_of, text
from circlecheck.oracle.formats.onnx.external import ExternalData
from circlecheck.oracle.formats.onnx.extras import NodeStorage, SpellOut
from circlecheck.oracle.formats.onnx.functions import Call, Functions
from circlecheck.oracle.formats.onnx.ordering import in_execution_order
from circlecheck.oracle.ir import DType, Graph, Node, Tensor, shapes
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.nodes import failure
from circlecheck.oracle.ops.registry import record_of

_Attribute = onnx.AttributeProto


@dataclass(frozen=True)
class Source:
    """What all scopes of one file share."""

    files: ExternalData
    functions: Functions
    spell_out: SpellOut


class Scope:
    """It knows its own values by name, and captures those of the graphs around it."""

    def __init__(self, source: Source, call: Call, outer: Scope | None = None, depth: int = 0) -> None:
        if depth > limits.MAX_NESTING:
            raise InputError(
                f"subgraphs are nested deeper than the limit of {limits.MAX_NESTING}; flatten them"
            )
        self._source, self._call, self._outer, self._depth = source, call, outer, depth
        self._nodes: list[Node] = []
        #: ``None`` is an operand that the call of a function leaves out.
        self._values: dict[str, Tensor | None] = {}
        self._declared: dict[str, onnx.TypeProto] = {}
        #: The tensor that stands here for each outer one.
        self._captured: dict[Tensor, Tensor] = {}

    def graph(self, proto: onnx.GraphProto) -> Graph:
        self._declared = {each.name: each.type for each in (*proto.value_info, *proto.output, *proto.input)}
        stored = [constants.dense(each, self._source.files) for each in proto.initializer]
        stored += [constants.sparse(each, self._source.files) for each in proto.sparse_initializer]
        for tensor in stored:
            self._define(tensor.name, tensor)
        # An input with an initializer is a default that is never overridden.
        names = [each.name for each in proto.input if each.name not in self._values]
        inputs = [self._define(name, self._input(name)) for name in names]
        results = [each.name for each in proto.output]
        self._read(proto.node, set(results))
        return Graph(inputs, list(map(self._result, results)), self._nodes, text(proto.name) or "main")

    def function(self, proto: onnx.FunctionProto, operands: Sequence[Tensor | None]) -> Graph:
        """A function's nodes, which read the very operands of the call."""
        if len(operands) > len(proto.input):
            raise damaged(f"the function {printable(text(proto.name))} is given too many operands")
        self._declared = {each.name: each.type for each in proto.value_info}
        self._values = dict.fromkeys(proto.input) | dict(zip(proto.input, operands, strict=False))
        self._read(proto.node, ())
        inputs = [tensor for tensor in operands if tensor is not None]
        return Graph(inputs, list(map(self._result, proto.output)), self._nodes, text(proto.name))

    def _read(self, protos: Sequence[onnx.NodeProto], results: Container[str]) -> None:
        for proto in in_execution_order(protos):
            if function := self._source.functions.called_by(proto):
                self._inline(proto, function)
                continue
            node = self._node(proto)
            value = _constant_value(node)
            # A Constant is a weight like any other, unless it is a result.
            if value and (proto.output[0] not in results or "sparse_value" in node.storage.attributes):
                self._values[proto.output[0]] = replace(value, name=node.name)
            else:
                self._nodes.append(node)

    def _input(self, name: str) -> Tensor:
        declared = self._declared[name]
        names = tuple(text(dim.dim_param) for dim in declared.tensor_type.shape.dim)
        return Tensor(name, *types.dtype_and_shape(declared), dim_names=names if any(names) else ())

    def _output(self, name: str, node: Node) -> Tensor:
        """A node's result. Declared shapes are often stale, so they are at most a hint."""
        if not name:
            return Tensor("", DType.VARIANT, None)
        dtype, shape = types.dtype_and_shape(self._declared.get(name, onnx.TypeProto()))
        hint: Any = shape if shapes.is_static(shape) and record_of(node) is None else None
        return self._define(name, Tensor(name, dtype, None, shape_hint=hint))

    def _define(self, name: str, tensor: Tensor) -> Tensor:
        if name in self._values:
            raise damaged(f"'{printable(text(name))}' is defined twice")
        tensor.name = self._call.prefix + text(name)
        self._values[name] = tensor
        return tensor

    def _find(self, name: str) -> Tensor | None:
        if name and name not in self._values:
            if self._outer is None:
                raise damaged(f"'{printable(text(name))}' is used, but nothing defines it")
            outer = self._outer._find(name)
            if outer is None or outer.data is not None or outer.is_opaque:
                self._values[name] = outer and replace(outer)
            else:
                self._values[name] = self._captured.setdefault(outer, replace(outer))
        return self._values[name] if name else None

    def _result(self, name: str) -> Tensor:
        tensor = self._find(name)
        if tensor is None:
            raise damaged("a graph or a function lacks one of its results")
        return tensor

    def _inline(self, proto: onnx.NodeProto, function: onnx.FunctionProto) -> None:
        """Put a function's nodes in the place of its call. Its results keep the names that the caller gave."""
        scope = Scope(self._source, self._call.inner(proto, function), depth=self._depth + 1)
        body = scope.function(function, list(map(self._find, proto.input)))
        if len(proto.output) > len(body.outputs):
            raise damaged(f"the function {printable(body.name)} is asked for too many results")
        self._nodes += body.nodes
        unnamed = {tensor for node in body.nodes for tensor in node.outputs}
        for name, tensor in zip(proto.output, body.outputs, strict=False):
            if name and tensor in unnamed:
                unnamed.remove(tensor)
                if tensor.dtype is DType.DYNAMIC and name in self._declared:
                    tensor.dtype = types.dtype_and_shape(self._declared[name])[0]
                self._define(name, tensor)
            elif name:
                copy = Node("onnx.Identity", [tensor], [], version=scope._call.opsets.get(""))
                copy.outputs.append(self._output(name, copy))
                self._nodes.append(copy)

    def _node(self, proto: onnx.NodeProto) -> Node:
        domain, op_type, opsets = domain_of(proto.domain), text(proto.op_type), self._call.opsets
        if domain not in opsets or domain == "onnx" or not op_type.isidentifier():
            raise damaged(f"it imports no operator {printable(f'{domain}.{op_type}'.lstrip('.'))}")
        node = Node(
            full_name(domain, op_type), list(map(self._find, proto.input)), [], version=opsets[domain]
        )
        # Names with two underscores are notes that tools leave for themselves.
        attributes = {k: v for k, v in self._call.attributes_of(proto) if not text(k).startswith("__")}
        bodies = {name: each.g for name, each in attributes.items() if each.type == _Attribute.GRAPH}
        given = {k: constants.option(v, self._source.files) for k, v in attributes.items() if k not in bodies}
        captures = self._subgraphs(node, bodies, given) if bodies else 0
        node.outputs = [self._output(name, node) for name in proto.output]
        name = proto.name and self._call.prefix + text(proto.name)
        kinds = {name: each.type for name, each in attributes.items()}
        node.storage = NodeStorage(name, kinds, captures, self._source.spell_out)
        node.options = _options(node, given)
        return node

    def _subgraphs(self, node: Node, bodies: dict[str, onnx.GraphProto], options: dict[str, Any]) -> int:
        """Add the subgraphs to the options, and count their captures. Each gets all, as the node does."""
        scopes = {name: Scope(self._source, self._call, self, self._depth + 1) for name in bodies}
        graphs = {name: scopes[name].graph(body) for name, body in bodies.items()}
        captured = list(dict.fromkeys(outer for scope in scopes.values() for outer in scope._captured))
        if record := record_of(node):
            node.inputs += [None] * (len(record.operands) - 1 - len(node.inputs))
        node.inputs += captured
        for name, graph in graphs.items():
            graph.inputs += [scopes[name]._captured.get(outer) or replace(outer) for outer in captured]
        options.update(graphs)
        return len(captured)


def _constant_value(node: Node) -> Tensor | None:
    if node.op != "onnx.Constant" or node.unread or len(node.outputs) != 1 or node.inputs:
        return None
    try:
        return constant_of(node)
    except RuleViolation as violation:
        raise failure(node, violation) from None


def _options(node: Node, given: dict[str, Any]) -> dict[str, Any]:
    record = record_of(node)
    if record is None:
        return given
    if CAPTURES in record.options:
        given[CAPTURES] = node.storage.captures
    try:
        for name, kind in attribute_types(schema_at(node.op, node.version)).items():
            if node.storage.attributes.get(name, kind) != kind:
                raise RuleViolation(f"attribute {name} must be of type {_Attribute.AttributeType.Name(kind)}")
        unknown = {name: value for name, value in given.items() if name not in record.options}
        if unknown:
            node.unread = f"its attribute {printable(min(unknown))}"
        return record.complete_options({k: v for k, v in given.items() if k not in unknown}) | unknown
    except RuleViolation as violation:
        raise failure(node, violation) from None
