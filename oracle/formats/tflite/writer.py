"""Writes a model as .tflite or .circle bytes."""

from __future__ import annotations

import functools
import struct
from typing import Any

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.tflite import flatbuffer
from circlecheck.oracle.formats.tflite.extras import NodeStorage
from circlecheck.oracle.formats.tflite.option_tables import pack_options
from circlecheck.oracle.formats.tflite.reader import EXTENDED_CODE, UNKNOWN_PREFIX
from circlecheck.oracle.formats.tflite.schema import Schema
from circlecheck.oracle.formats.tflite.tensor_writer import TensorWriter
from circlecheck.oracle.formats.tflite.versions import required_version
from circlecheck.oracle.ir import Graph, Model, Node, Signature, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes.legalization import lower_to_circle, needs_lowering

#: Metadata that lists tensors or operators by index, which writing renumbers. Runtimes do without it.
_STALE_METADATA = ("OfflineMemoryAllocation", "model_control_dependencies")
_PLAIN = NodeStorage()


def write(schema: Schema, model: Model) -> bytes:
    graphs = model.graphs()
    if needs_lowering(graphs):
        model = lower_to_circle(model)
        graphs = model.graphs()
    return _Writer(schema, graphs).model(model)


class _Writer:
    def __init__(self, schema: Schema, graphs: list[Graph]) -> None:
        self._schema = schema
        self._graphs = {graph: index for index, graph in enumerate(graphs)}
        self._tensors = TensorWriter(schema)
        self._codes: dict[bytes, int] = {}
        self._indices: dict[Graph, dict[Tensor | None, int]] = {}

    def model(self, model: Model) -> bytes:
        schema = self._schema
        fields = {"subgraphs": flatbuffer.tables([self._graph(graph) for graph in self._graphs])}
        if model.signatures:
            fields["signature_defs"] = flatbuffer.tables(list(map(self._signature, model.signatures)))
        if model.metadata:
            fields["metadata"] = flatbuffer.tables(
                [
                    schema["Metadata"].pack(
                        name=flatbuffer.string(name), buffer=self._tensors.add_buffer(data)
                    )
                    for name, data in model.metadata.items()
                    if name not in _STALE_METADATA
                ]
            )
        root = schema["Model"].pack(
            version=schema.version,
            description=flatbuffer.string(model.description),
            operator_codes=flatbuffer.tables(list(self._codes)),
            **fields,
            buffers=b"",
        )
        return flatbuffer.finish(root, schema.identifier, self._tensors.buffers)

    def _signature(self, signature: Signature) -> bytes:
        schema, indices = self._schema, self._indices[signature.graph]

        def entries(named: dict[str, Tensor]) -> bytes:
            if not all(tensor in indices for tensor in named.values()):
                raise NotExportable(
                    f"signature '{printable(signature.key)}' names a tensor that its graph lacks"
                )
            pack = schema["TensorMap"].pack
            return flatbuffer.tables(
                [pack(name=flatbuffer.string(key), tensor_index=indices[t]) for key, t in named.items()]
            )

        return schema["SignatureDef"].pack(
            inputs=entries(signature.inputs),
            outputs=entries(signature.outputs),
            signature_key=flatbuffer.string(signature.key),
            subgraph_index=self._graphs[signature.graph],
        )

    def _graph(self, graph: Graph) -> bytes:
        tensors = graph.tensors()
        indices: dict[Tensor | None, int] = {tensor: index for index, tensor in enumerate(tensors)}
        indices[None] = -1
        self._indices[graph] = indices
        index_of = indices.__getitem__

        def append(tensor: Tensor) -> int:
            tensors.append(tensor)
            return len(tensors) - 1

        # onert crashes on a tensor with no name.
        pack = self._tensors.pack
        blobs = [
            pack(tensor, tensor.name or f"tensor_{index}", append) for index, tensor in enumerate(tensors)
        ]
        operators = []
        for node in graph.nodes:
            try:
                operators.append(self._operator(node, index_of))
            except (NotExportable, struct.error) as cause:
                why = cause if isinstance(cause, NotExportable) else "an option is out of its field's range"
                raise NotExportable(f"{node.op} node '{printable(node.name)}': {why}") from None
        return self._schema["SubGraph"].pack(
            tensors=flatbuffer.tables(blobs),
            inputs=flatbuffer.integers(tuple(map(index_of, graph.inputs))),
            outputs=flatbuffer.integers(tuple(map(index_of, graph.outputs))),
            operators=flatbuffer.tables(operators),
            name=flatbuffer.string(graph.name),
        )

    def _operator(self, node: Node, index_of: Any) -> bytes:
        schema, options, op, storage = self._schema, node.options, OPS.get(node.op), node.storage or _PLAIN
        is_custom = node.op == "CUSTOM"
        version = required_version(node) if node.version is None else node.version
        code = _operator_code(schema, node.op, options["custom_code"] if is_custom else None, version)
        fields: dict[str, Any] = {
            "opcode_index": self._codes.setdefault(code, len(self._codes)),
            "inputs": flatbuffer.integers(tuple(map(index_of, node.inputs))),
            "outputs": flatbuffer.integers(tuple(map(index_of, node.outputs))),
        }
        table = None if is_custom else (op and op.table) or storage.table
        if table:
            if len(self._graphs) > 1 and node.subgraphs():
                options = {name: self._numbered(value) for name, value in options.items()}
            union, tag, blob = pack_options(schema, op, table, tuple(options.items()), storage.fields)
            fields[union + "_type"], fields[union] = tag, blob
        custom_options = options.get("custom_options") if is_custom else storage.custom_options
        if custom_options:
            fields["custom_options"] = flatbuffer.raw_vector(custom_options, len(custom_options))
        if node.intermediates:
            fields["intermediates"] = flatbuffer.integers(tuple(map(index_of, node.intermediates)))
        if storage is not _PLAIN:
            if storage.unwritable:
                raise NotExportable(storage.unwritable)
            fields["custom_options_format"] = storage.custom_options_format
            if storage.mutating_inputs:
                fields["mutating_variable_inputs"] = flatbuffer.vector("?", storage.mutating_inputs)
        return schema["Operator"].pack(**fields)

    def _numbered(self, option: Any) -> Any:
        if type(option) is tuple:
            return tuple(map(self._numbered, option))
        return self._graphs[option] if type(option) is Graph else option


@functools.lru_cache(1024)
def _operator_code(schema: Schema, op: str, custom_code: str | None, version: int) -> bytes:
    code = int(op.removeprefix(UNKNOWN_PREFIX)) if op.startswith(UNKNOWN_PREFIX) else schema.op_codes.get(op)
    if code is None:
        raise NotExportable(f"a .{schema.format} file cannot hold this operator")
    # Readers differ in which of the two code fields they trust.
    return schema["OperatorCode"].pack_plain(
        {
            "builtin_code": code,
            "version": version,
            "custom_code": custom_code,
            "deprecated_builtin_code": code if -128 <= code < EXTENDED_CODE else EXTENDED_CODE,
        }
    )
