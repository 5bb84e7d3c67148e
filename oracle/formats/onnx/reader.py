"""Reads .onnx bytes into a typed model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from circlecheck.oracle import limits
from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.attributes import attribute_types
from circlecheck.oracle.dialects.onnx.records import NEWEST_OPSET, OLDEST_OPSET, full_name, schema_at
from circlecheck.oracle.errors import CheckFailure, InputError, RuleViolation
from circlecheck.oracle.formats.onnx.extras import NodeStorage
from circlecheck.oracle.formats.onnx.groups import fold_groups
from circlecheck.oracle.ir import DType, Graph, Model, Node, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.nodes import check_size, failure
from circlecheck.oracle.ops.registry import record_of
from circlecheck.oracle.passes.inference import refine_types

_Attribute = onnx.AttributeProto


def read(data: bytes) -> Model:
    try:
        proto = onnx.load_from_string(data)
    except DecodeError:
        raise _damaged("it is no whole protocol buffer") from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise _damaged("it has no graph, or names no opset")
    if proto.functions:
        raise _unsupported("local functions", "inline them with onnx.inliner")
    opsets = {_domain(each.domain): each.version for each in proto.opset_import}
    if not OLDEST_OPSET <= opsets.get("", OLDEST_OPSET) <= NEWEST_OPSET:
        raise InputError(
            f"the model has opset {opsets['']}, and only {OLDEST_OPSET} to {NEWEST_OPSET} are read; "
            "convert it with onnx.version_converter, or upgrade onnx"
        )
    if not all(0 < version < 2**31 for version in opsets.values()):
        raise _damaged("an opset is out of range")
    try:
        # Files declare few of their values' types, and some wrongly.
        graph = refine_types(_Scope(opsets, None).graph(proto.graph))
    except CheckFailure as cause:
        raise InputError(f"not a valid model: {cause}; check it with onnx.checker") from None
    for tensor in graph.inputs:
        if tensor.dtype not in types.CODES:
            raise _unsupported(f"inputs that are not plain tensors, such as '{printable(tensor.name)}'")
    for each in graph.walk():
        fold_groups(each)
    metadata = {_text(entry.key): _text(entry.value).encode() for entry in proto.metadata_props}
    return Model(graph, metadata=metadata, description=_text(proto.producer_name), opsets=opsets)


class _Scope:
    """Reads one graph. It knows the values by name, and captures those of the graphs around it."""

    def __init__(self, opsets: dict[str, int], outer: _Scope | None) -> None:
        self._opsets, self._outer = opsets, outer
        self._depth: int = outer._depth + 1 if outer else 0
        if self._depth > limits.MAX_NESTING:
            raise InputError(f"subgraphs are nested deeper than the limit of {limits.MAX_NESTING}")
        self._values: dict[str, Tensor] = {}
        self._declared: dict[str, onnx.TypeProto] = {}
        #: The tensor that stands here for each outer one.
        self._captured: dict[Tensor, Tensor] = {}

    def graph(self, proto: onnx.GraphProto) -> Graph:
        if proto.sparse_initializer:
            raise _unsupported("sparse initializers")
        self._declared = {each.name: each.type for each in (*proto.value_info, *proto.output, *proto.input)}
        for initializer in proto.initializer:
            self._define(_constant(initializer))
        # An input with an initializer is a default that is never overridden.
        names = [each.name for each in proto.input if each.name not in self._values]
        inputs = [self._define(self._variable(name)) for name in names]
        nodes = [self._node(node) for node in proto.node]
        outputs = [self._find(each.name) for each in proto.output]
        return Graph(inputs, outputs, nodes, _text(proto.name) or "main")

    def _variable(self, name: str) -> Tensor:
        declared = self._declared.get(name, onnx.TypeProto())
        dtype, shape = types.dtype_and_shape(declared)
        names = tuple(_text(dim.dim_param) for dim in declared.tensor_type.shape.dim)
        return Tensor(_text(name), dtype, shape, dim_names=names if any(names) else ())

    def _define(self, tensor: Tensor) -> Tensor:
        if tensor.name in self._values:
            raise _damaged(f"'{printable(tensor.name)}' is defined twice")
        self._values[tensor.name] = tensor
        return tensor

    def _find(self, name: str) -> Tensor:
        if name not in self._values:
            if self._outer is None:
                raise _damaged(f"'{printable(_text(name))}' is used before anything defines it")
            outer = self._outer._find(name)
            self._values[name] = replace(outer)
            if outer.data is None:
                self._captured[outer] = self._values[name]
        return self._values[name]

    def _node(self, proto: onnx.NodeProto) -> Node:
        domain, op_type = _domain(proto.domain), _text(proto.op_type)
        if domain not in self._opsets or domain == "onnx" or not op_type.isidentifier():
            raise _damaged(f"it imports no operator {printable(f'{domain}.{op_type}'.lstrip('.'))}")
        operands = [self._find(name) if name else None for name in proto.input]
        node = Node(full_name(domain, op_type), operands, [], version=self._opsets[domain])
        given = {_text(each.name): _value(each) for each in proto.attribute if each.type != _Attribute.GRAPH}
        bodies = {_text(each.name): each.g for each in proto.attribute if each.type == _Attribute.GRAPH}
        parameters = {}
        for name, (graph, count) in self._subgraphs(node, bodies).items():
            given[name], parameters[name] = graph, count
        for name in proto.output:
            # An optional result that nobody wants has no name.
            node.outputs.append(
                self._define(self._variable(name)) if name else Tensor("", DType.VARIANT, None)
            )
        kinds = {each.name: each.type for each in proto.attribute}
        node.storage = NodeStorage(_text(proto.name), kinds, parameters)
        node.options = _options(node, given)
        return node

    def _subgraphs(self, node: Node, bodies: dict[str, onnx.GraphProto]) -> dict[str, tuple[Graph, int]]:
        """Each subgraph with its number of own inputs. All get what any of them captures, as the node does."""
        scopes = {name: _Scope(self._opsets, self) for name in bodies}
        graphs = {name: scopes[name].graph(body) for name, body in bodies.items()}
        captured = list(dict.fromkeys(outer for scope in scopes.values() for outer in scope._captured))
        node.inputs += captured
        found = {}
        for name, graph in graphs.items():
            found[name] = graph, len(graph.inputs)
            graph.inputs += [scopes[name]._captured.get(outer) or replace(outer) for outer in captured]
        return found


def _options(node: Node, given: dict[str, Any]) -> dict[str, Any]:
    record = record_of(node)
    if record is None:
        return given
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


def _value(attribute: onnx.AttributeProto) -> Any:
    """An attribute as an option: a number, a text, a tuple of either, a tensor or a type."""
    kind = attribute.type
    if kind == _Attribute.TENSOR:
        return _constant(attribute.t)
    if kind == _Attribute.STRING:
        return attribute.s.decode(errors="surrogateescape")
    if kind == _Attribute.STRINGS:
        return tuple(each.decode(errors="surrogateescape") for each in attribute.strings)
    if kind in (_Attribute.INT, _Attribute.FLOAT):
        return attribute.i if kind == _Attribute.INT else attribute.f
    if kind in (_Attribute.INTS, _Attribute.FLOATS):
        return tuple(attribute.ints if kind == _Attribute.INTS else attribute.floats)
    raise _unsupported(f"attributes of type {_Attribute.AttributeType.Name(kind)}")


def _constant(proto: onnx.TensorProto) -> Tensor:
    name = _text(proto.name)
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise _unsupported("external data", "save the model as one file")
    if proto.data_type not in types.DTYPES:
        raise _unsupported(f"constants of type {proto.data_type} in TensorProto, such as '{printable(name)}'")
    dtype = types.DTYPES[proto.data_type]
    try:
        check_size(proto.dims)
        if dtype is DType.STRING:
            data = np.array(list(proto.string_data), object).reshape(tuple(proto.dims))
        else:
            data = onnx.numpy_helper.to_array(proto).astype(dtype.numpy, copy=False)
    except (TypeError, ValueError, OverflowError):
        raise _damaged(f"the data of '{printable(name)}' does not fit its shape") from None
    return Tensor(name, dtype, data.shape, data=data)


def _domain(name: str) -> str:
    if not _text(name).isprintable():
        raise _damaged("a domain's name is not printable")
    return "" if name == "ai.onnx" else name


def _text(value: str | bytes) -> str:
    """A name. The protobuf library gives bytes for one that is not UTF-8."""
    if not isinstance(value, str):
        raise _damaged("a name is not UTF-8")
    return value


def _damaged(cause: str) -> InputError:
    return InputError(f"the .onnx model is truncated or damaged ({cause}); copy or export it again")


def _unsupported(what: str, advice: str = "export the model without them") -> InputError:
    return InputError(f"not supported in .onnx files yet: {what}; {advice}")
