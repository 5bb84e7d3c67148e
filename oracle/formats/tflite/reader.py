"""Reads .tflite and .circle bytes, which may come from anyone, into a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.dialects.circle import custom
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.formats.tflite import option_tables
from circlecheck.oracle.formats.tflite.extras import NodeStorage, TensorStorage
from circlecheck.oracle.formats.tflite.flatbuffer import Buffer, Damage
from circlecheck.oracle.formats.tflite.schema import Schema
from circlecheck.oracle.formats.tflite.tensor_reader import TensorReader, pick
from circlecheck.oracle.ir import Graph, Model, Node, Signature, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes.validation import checked_output_types

#: In the old one-byte field, this says that the code is in the new field.
EXTENDED_CODE = 127
#: An operator that the schema does not know is called this, followed by its code.
UNKNOWN_PREFIX = "BUILTIN_"
_PLAIN = NodeStorage()


def read(schema: Schema, data: bytes) -> Model:
    try:
        return _Reader(schema, Buffer(data)).model()
    except Damage as damage:
        raise InputError(
            f"the .{schema.format} model is truncated or damaged ({damage}); copy or convert it again"
        ) from None


class _Reader:
    def __init__(self, schema: Schema, file: Buffer) -> None:
        self._schema, self._file = schema, file
        self._root = file.table(schema["Model"], file.root())
        self._tensor_reader = TensorReader(schema, file, self._root["buffers"] or ())
        self._codes = [self._code(position) for position in self._root["operator_codes"] or ()]
        self._positions = self._root["subgraphs"] or ()
        self._graphs: dict[int, Graph] = {}
        self._tensors: dict[Graph, list[Tensor]] = {}
        self._heights: dict[Graph, int] = {}
        self._open: list[int] = []

    def model(self) -> Model:
        root, schema, file = self._root, self._schema, self._file
        if not self._positions:
            raise Damage("it has no graph")
        signatures = [file.table(schema["SignatureDef"], at) for at in root["signature_defs"] or ()]
        self._entries = {0, *(signature["subgraph_index"] for signature in signatures)}
        graphs = [self._graph_at(index) for index in range(len(self._positions))]
        model = Model(
            graphs[0], list(map(self._signature, signatures)), description=root["description"] or ""
        )
        for position in root["metadata"] or ():
            entry = file.table(schema["Metadata"], position)
            model.metadata[entry["name"] or ""] = file.copy(self._tensor_reader.buffer(entry["buffer"]))
        used = {self._graphs[index] for index in self._entries}
        used.update(each for graph in graphs for node in graph.nodes for each in node.subgraphs())
        model.spare_graphs = [graph for graph in graphs if graph not in used]
        return model

    def _code(self, position: int) -> tuple[str, str, int]:
        table = self._file.table(self._schema["OperatorCode"], position)
        old, new = table["deprecated_builtin_code"], table["builtin_code"]
        # Circle's own codes are negative, and old files leave the new field 0.
        code = max(old, new) if old else new
        if self._schema.format == "circle" and old < 0:
            code = old
        name = self._schema.op_names.get(code, f"{UNKNOWN_PREFIX}{code}")
        return name, table["custom_code"] or "", table["version"]

    def _signature(self, table: dict[str, Any]) -> Signature:
        graph = self._graph_at(table["subgraph_index"])

        def named(positions: list[int] | None) -> dict[str, Tensor]:
            entries = [self._file.table(self._schema["TensorMap"], at) for at in positions or ()]
            return {e["name"] or "": pick(self._tensors[graph], e["tensor_index"], "tensor") for e in entries}

        return Signature(table["signature_key"] or "", graph, named(table["inputs"]), named(table["outputs"]))

    def _graph_at(self, index: int) -> Graph:
        if graph := self._graphs.get(index):
            # Every caller is checked against the subgraph's interface.
            self._file.charge(2 * (len(graph.inputs) + len(graph.outputs)))
            return graph
        if index in self._open:
            raise InputError(f"subgraph {index} calls itself; recursive models are not supported")
        self._open.append(index)
        self._check_nesting(len(self._open) - 1)
        graph = self._graphs[index] = self._read_graph(index)
        self._open.pop()
        below = [self._heights[each] + 1 for node in graph.nodes for each in node.subgraphs()]
        self._heights[graph] = max(below, default=0)
        self._check_nesting(self._heights[graph])
        return graph

    def _check_nesting(self, depth: int) -> None:
        if depth > limits.MAX_NESTING:
            raise InputError(f"subgraphs are nested deeper than the limit of {limits.MAX_NESTING}")

    def _read_graph(self, index: int) -> Graph:
        schema, file = self._schema, self._file
        table = file.table(schema["SubGraph"], pick(self._positions, index, "subgraph"))
        operators = [file.table(schema["Operator"], position) for position in table["operators"] or ()]
        computed = set(file.numbers(table["inputs"]))
        for operator in operators:
            computed.update(file.numbers(operator["outputs"]))
        computed.update(at for operator in operators for at in file.numbers(operator["intermediates"]))
        tensors = self._tensor_reader.read_all(table["tensors"] or (), computed)
        graph = Graph(
            self._pick_all(tensors, table["inputs"]),
            self._pick_all(tensors, table["outputs"]),
            [self._node(operator, tensors) for operator in operators],
            table["name"] or ("main" if index == 0 else f"subgraph_{index}"),
        )
        self._tensors[graph] = tensors
        _mark_scratch(graph)
        _settle_ranks(graph, inputs_are_ranked=index in self._entries and self._tensor_reader.omits_has_rank)
        return graph

    def _pick_all(self, tensors: list[Tensor], indices: Any) -> list[Tensor]:
        return [pick(tensors, index, "tensor") for index in self._file.numbers(indices)]

    def _node(self, table: dict[str, Any], tensors: list[Tensor]) -> Node:
        file = self._file
        name, custom_code, version = pick(self._codes, table["opcode_index"], "operator code")
        node = Node(
            name,
            [None if at == -1 else pick(tensors, at, "tensor") for at in file.numbers(table["inputs"])],
            self._pick_all(tensors, table["outputs"]),
            version=version,
            intermediates=tuple(self._pick_all(tensors, table["intermediates"])),
        )
        extra = self._read_options(node, table)
        for tensor in (*node.inputs, *node.outputs):
            if tensor and tensor.storage and tensor.storage.details:
                node.unread = f"the {tensor.storage.details[0]} of '{printable(tensor.name)}'"
        large = table["large_custom_options_offset"], table["large_custom_options_size"]
        custom_options = file.copy(file.span(*large) if large[0] > 1 else table["custom_options"])
        if name == "CUSTOM":
            node.options.update(custom_code=custom_code, custom_options=custom_options)
        storage = NodeStorage(
            custom_options=b"" if name == "CUSTOM" else custom_options,
            custom_options_format=table["custom_options_format"],
            mutating_inputs=file.numbers(table["mutating_variable_inputs"]),
            **extra,
        )
        node.storage = None if storage == _PLAIN else storage
        return node

    def _read_options(self, node: Node, operator: dict[str, Any]) -> dict[str, Any]:
        """Set the node's options, and return what its storage must keep of them."""
        schema, op = self._schema, OPS.get(node.op)
        node.options = dict(op.defaults) if op else {}
        union = "builtin_options2" if operator["builtin_options2_type"] else "builtin_options"
        tag, position = operator[union + "_type"], operator[union]
        found = schema.option_tables.get((union, tag))
        table = (op and op.table) or found
        if node.op == "CUSTOM":
            return {}
        if table is None or table not in schema.option_tags:
            return _too_new(node, f"its options table {tag}") if tag else {}
        # Runtimes ignore a table of the wrong type.
        is_given = found == table and position is not None
        fields = (
            self._file.plain(schema[table], position)
            if is_given
            else option_tables.absent_table(schema, table)
        )
        node.options, rest = option_tables.to_options(schema, table, op, fields, self._graph_at)
        if rest:
            node.unread = f"its option {rest[0][0]}, as it is set here"
        kept = {"fields": rest, "table": None if op and op.table else table}
        if is_given and self._file.has_newer_fields(schema[table], position):
            return kept | _too_new(node, f"a field of its {table}")
        return kept


def _too_new(node: Node, what: str) -> dict[str, str]:
    """Note a part of a node that can be neither understood nor written back."""
    node.unread = f"{what}, which is newer than the schema"
    return {"unwritable": f"{what} is newer than the schema"}


def _mark_scratch(graph: Graph) -> None:
    """Let custom operators have operands that nothing fills, such as the arena that Vela gives an NPU."""
    custom = {tensor for node in graph.nodes if node.op == "CUSTOM" for tensor in node.inputs}
    if not custom:
        return
    others = {tensor for node in graph.nodes if node.op != "CUSTOM" for tensor in node.inputs}
    others.update(graph.inputs, graph.outputs, (tensor for node in graph.nodes for tensor in node.outputs))
    for tensor in custom - others:
        if tensor and tensor.data is None and not tensor.variable and not tensor.is_opaque:
            tensor.storage = replace(tensor.storage or TensorStorage(), raw=np.zeros(0, np.uint8))


def _settle_ranks(graph: Graph, inputs_are_ranked: bool) -> None:
    """Files from before ``has_rank`` write a scalar and an unknown shape alike. The rules tell them apart."""
    if inputs_are_ranked:
        for tensor in graph.inputs:
            if tensor.shape is None:
                tensor.shape = ()
    for node in graph.nodes:
        if custom.is_detection(node):
            # Converters do not know this operator, and declare its results as scalars.
            for tensor in node.outputs:
                tensor.shape = tensor.shape or None
        if any(tensor.shape is None for tensor in node.outputs):
            try:
                inferred = checked_output_types(node)
            except CheckFailure:
                continue  # Validation reports it.
            for tensor, (_, shape) in zip(node.outputs, inferred, strict=True):
                if tensor.shape is None:
                    tensor.shape = shape
