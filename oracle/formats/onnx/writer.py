"""Writes a model of ONNX operators as .onnx bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

import onnx

from circlecheck.oracle import limits
from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.attributes import attribute_proto, attribute_types
from circlecheck.oracle.dialects.onnx.groups import is_group
from circlecheck.oracle.dialects.onnx.records import CAPTURES, OLDEST_OPSET, record_at, schema_at
from circlecheck.oracle.dialects.onnx.schema_rules import is_omitted
from circlecheck.oracle.errors import CheckFailure, NotExportable
from circlecheck.oracle.formats.onnx.external import TOO_LARGE, large_weights, store_outside
from circlecheck.oracle.formats.onnx.extras import NodeStorage
from circlecheck.oracle.formats.onnx.groups import spell_out
from circlecheck.oracle.formats.onnx.splicing import serialized
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor
from circlecheck.oracle.ir.dialects import dialect_of, split_name
from circlecheck.oracle.ops.nodes import output_types
from circlecheck.oracle.ops.registry import record_of

#: For a graph none of whose nodes names one.
_DEFAULT_OPSET = 21
#: Before this, every initializer must be an input too.
_OLDEST_IR = 4
#: The versions that brought narrow integers, which ONNX Runtime's own operators take in any opset.
_IR_OF_BITS = {4: 10, 2: 13}
_PLAIN = NodeStorage()


def write(model: Model, data_file: BinaryIO | None = None) -> bytes:
    """With a ``data_file``, which must lie beside the model, large weights go there."""
    if model.signatures:
        raise NotExportable("ONNX has neither state nor signatures")
    tensors = [tensor for graph in model.graphs() for tensor in graph.tensors()]
    if not data_file and sum(map(_stored_bytes, tensors)) > limits.MAX_ONNX_BYTES:
        raise NotExportable(TOO_LARGE)
    opsets = _opsets(model)
    proto = onnx.ModelProto(producer_name=model.description or "circlecheck")
    proto.opset_import.extend(onnx.helper.make_opsetid(*each) for each in opsets.items())
    needed = onnx.helper.find_min_ir_version_for(list(proto.opset_import), ignore_unknown=True)
    bits = {tensor.dtype.bits for tensor in tensors if tensor.dtype.is_integer}
    proto.ir_version = max(needed, _OLDEST_IR, *(_IR_OF_BITS.get(each, 0) for each in bits))
    for key, value in model.metadata.items():
        proto.metadata_props.add(key=key, value=value.decode(errors="replace"))
    writer = _Writer(opsets, data_file)
    writer.main(model.graph, proto.graph)
    if model.storage:
        _restore_declarations(proto.graph, model.storage.outputs)
    return serialized(proto, writer.left_out)


def _stored_bytes(tensor: Tensor) -> int:
    if tensor.data is None:
        return tensor.storage.raw.size if tensor.is_opaque else 0
    return tensor.data.size * tensor.dtype.bits // 8


def _restore_declarations(graph: onnx.GraphProto, declared: Mapping[str, onnx.TypeProto]) -> None:
    """Say of each output what the file said, where the rules cannot tell."""
    for output in graph.output:
        old, new = declared.get(output.name), output.type.tensor_type
        if old is None or output.type.HasField("sequence_type"):
            continue
        if not new.elem_type:
            output.type.CopyFrom(old)
        elif not new.HasField("shape") and old.tensor_type.HasField("shape"):
            new.shape.CopyFrom(old.tensor_type.shape)
        elif len(new.shape.dim) == len(old.tensor_type.shape.dim):
            for dim, stated in zip(new.shape.dim, old.tensor_type.shape.dim, strict=True):
                if not dim.HasField("dim_value"):
                    dim.CopyFrom(stated)


def _opsets(model: Model) -> dict[str, int]:
    """For each domain, the newest opset that the model or one of its nodes names."""
    opsets = dict(model.opsets)
    for node in model.graph.all_nodes():
        if dialect_of(node.op) != "onnx":
            raise NotExportable(f"a graph has one dialect, and {node.op} is not ONNX's")
        if node.version is not None:
            domain = split_name(node.op)[0]
            opsets[domain] = max(opsets.get(domain, 0), node.version)
    opsets[""] = max(opsets.get("", _DEFAULT_OPSET), OLDEST_OPSET)
    return opsets


class _Names:
    """Hands out names, each once, as close to the wanted ones as can be."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def new(self, wanted: str) -> str:
        name = wanted = wanted or "unnamed"
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name


class _Writer:
    """Names are unique in the whole file, since a subgraph may not shadow an outer one."""

    def __init__(self, opsets: dict[str, int], data_file: BinaryIO | None) -> None:
        self._opsets, self._data_file = opsets, data_file
        self._values, self._nodes = _Names(), _Names()
        #: The large weights of the main graph, whose initializers are written without them.
        self.left_out: dict[str, Array] = {}
        self._depth = 0

    def main(self, graph: Graph, proto: onnx.GraphProto) -> None:
        names = {tensor: self._values.new(tensor.name) for tensor in graph.inputs}
        if any(tensor.dtype not in types.CODES for tensor in graph.inputs):
            raise NotExportable("an input of an .onnx model must be a tensor of a known type")
        # Users know the outputs by name, so they choose before the subgraphs do.
        for tensor in graph.outputs:
            if tensor not in names and tensor.data is None and not tensor.is_opaque:
                names[tensor] = self._values.new(tensor.name)
        self._graph(graph, graph.inputs, names, proto, must_compute=False)

    def _graph(
        self,
        graph: Graph,
        inputs: Sequence[Tensor],
        names: dict[Tensor, str],
        proto: onnx.GraphProto,
        *,
        must_compute: bool,
    ) -> None:
        """With ``must_compute``, every output needs a node of this very graph."""
        proto.name = graph.name or "main"
        proto.input.extend(_value_info(names[tensor], tensor) for tensor in inputs)
        for node in graph.nodes:
            for each in self._spelt_out(node):
                self._node(each, names, proto)
        computed = {tensor for node in graph.nodes for tensor in node.outputs}
        listed: set[Tensor] = set()
        for tensor in graph.outputs:
            result = tensor
            # Identity takes sequences only from opset 14.
            is_handed_on = tensor in inputs and not tensor.dtype.is_numeric
            if tensor in listed or (must_compute and tensor not in computed and not is_handed_on):
                result = replace(tensor, data=None, storage=None)
                self._node(Node("onnx.Identity", [tensor], [result], version=self._opsets[""]), names, proto)
            listed.add(tensor)
            proto.output.append(_value_info(self._operand(result, names, proto), tensor))

    def _spelt_out(self, node: Node) -> list[Node]:
        if not is_group(node):
            return [node]
        nodes = spell_out(replace(node, version=self._opsets[""]))
        for each in nodes:
            record = record_of(each)
            try:
                if record is None:
                    raise CheckFailure(f"there is no {each.op}")
                each.options = record.complete_options(each.options)
                output_types(each)
            except CheckFailure as cause:
                raise NotExportable(f"opset {each.version} cannot hold this QDQ group: {cause}") from None
        return nodes

    def _operand(self, tensor: Tensor, names: dict[Tensor, str], graph: onnx.GraphProto) -> str:
        """A tensor's name. A constant becomes an initializer where it is first read."""
        if tensor not in names:
            if (tensor.data is None and not tensor.is_opaque) or tensor.dtype not in types.CODES:
                raise NotExportable(f"an .onnx file cannot hold the tensor {tensor}")
            names[tensor] = self._values.new(tensor.name)
            graph.initializer.append(self._initializer(names[tensor], tensor))
        return names[tensor]

    def _initializer(self, name: str, tensor: Tensor) -> onnx.TensorProto:
        data = large_weights(tensor)
        if data is None or (self._depth and not self._data_file):
            return types.constant_proto(name, tensor)
        proto = onnx.TensorProto(name=name, data_type=types.CODES[tensor.dtype], dims=data.shape)
        if self._data_file:
            store_outside(proto, data, self._data_file)
        else:
            self.left_out[name] = data
        return proto

    def _node(self, node: Node, names: dict[Tensor, str], graph: onnx.GraphProto) -> None:
        (domain, op_type), storage = split_name(node.op), node.storage or _PLAIN
        record, opset = record_of(node), self._opsets.get(domain)
        if opset is None or record is not record_at(node.op, opset):
            raise NotExportable(f"{node.op} of opset {node.version} is another operator in opset {opset}")
        operands = ["" if tensor is None else self._operand(tensor, names, graph) for tensor in node.inputs]
        proto = onnx.NodeProto(op_type=op_type, domain=domain)
        if storage.name:
            proto.name = self._nodes.new(storage.name)
        own_operands = len(operands)
        kinds = {**storage.attributes, **attribute_types(schema_at(node.op, opset))}
        for name, value in node.options.items():
            if isinstance(value, Graph):
                captures = node.options.get(
                    CAPTURES, len(value.inputs) if record and record.bind else storage.captures
                )
                own_inputs, own_operands = len(value.inputs) - captures, len(operands) - captures
                attribute = proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH)
                self._subgraph(value, own_inputs, operands[own_operands:], attribute.g)
            elif value is None or (record and name == CAPTURES):
                continue
            elif name in storage.attributes or not (
                record and name in record.defaults and record.defaults[name] == value
            ):
                proto.attribute.append(attribute_proto(name, value, kinds.get(name)))
        proto.input.extend(operands[:own_operands])
        for tensor in node.outputs:
            if tensor not in names:
                names[tensor] = "" if is_omitted(tensor) else self._values.new(tensor.name)
            proto.output.append(names[tensor])
            # No rule gives these types back.
            if record is None and types.has_type(tensor.dtype):
                graph.value_info.append(_value_info(names[tensor], tensor))
        graph.node.append(proto)

    def _subgraph(self, graph: Graph, own_inputs: int, captured: list[str], proto: onnx.GraphProto) -> None:
        inputs = graph.inputs[:own_inputs]
        names = {tensor: self._values.new(tensor.name) for tensor in inputs}
        names.update(zip(graph.inputs[own_inputs:], captured, strict=True))
        self._depth += 1
        self._graph(graph, inputs, names, proto, must_compute=True)
        self._depth -= 1


def _value_info(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    info = onnx.ValueInfoProto(name=name)
    if not types.has_type(tensor.dtype):
        return info
    info.type.CopyFrom(types.type_proto(tensor.dtype, tensor.shape))
    if tensor.shape and len(tensor.dim_names) == len(tensor.shape):
        for dim, dim_name in zip(info.type.tensor_type.shape.dim, tensor.dim_names, strict=True):
            if dim_name and not dim.HasField("dim_value"):
                dim.dim_param = dim_name
    return info
