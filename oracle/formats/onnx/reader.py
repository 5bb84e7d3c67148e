"""Reads .onnx bytes into a typed model."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from circlecheck.oracle.dialects.onnx.records import NEWEST_OPSET, OLDEST_OPSET
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.formats.onnx.errors import damaged, text, unsupported
from circlecheck.oracle.formats.onnx.external import ExternalData
from circlecheck.oracle.formats.onnx.extras import ModelStorage
from circlecheck.oracle.formats.onnx.function_bodies import spell_out
from circlecheck.oracle.formats.onnx.functions import Call, Functions, opsets_of
from circlecheck.oracle.formats.onnx.groups import fold_groups
from circlecheck.oracle.formats.onnx.missing_types import fill_missing_types
from circlecheck.oracle.formats.onnx.scopes import Scope, Source
from circlecheck.oracle.ir import DType, Graph, Model
from circlecheck.oracle.ir.dialects import split_name
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.passes.inference import refine_types


def read(data: bytes, path: Path | None = None) -> Model:
    """``path`` is where the bytes came from, beside which their external data lies."""
    try:
        proto = onnx.load_from_string(data)
    except DecodeError:
        raise damaged("it is no whole protocol buffer") from None
    if not proto.HasField("graph") or not proto.opset_import:
        raise damaged("it has no graph, or names no opset")
    opsets = opsets_of(proto.opset_import)
    for each in (opsets, *(opsets_of(function.opset_import) for function in proto.functions)):
        _check_opset(each)
    source = Source(ExternalData(path), Functions(proto.functions), spell_out)
    source.functions.check_size(proto.graph.node)
    try:
        graph = _typed(Scope(source, Call(opsets)).graph(proto.graph))
    except CheckFailure as cause:
        raise InputError(f"not a valid model: {cause}; check it with onnx.checker") from None
    for subgraph in graph.walk():
        fold_groups(subgraph)
    # The functions are gone, and their domains with them.
    local = {function.domain for function in proto.functions} - {""}
    local -= {split_name(node.op)[0] for node in graph.all_nodes()}
    return Model(
        graph,
        metadata={text(entry.key): text(entry.value).encode() for entry in proto.metadata_props},
        description=text(proto.producer_name),
        opsets={domain: opsets[domain] for domain in opsets if domain not in local} or {"": OLDEST_OPSET},
        storage=ModelStorage({each.name: _copy(each.type) for each in proto.graph.output}),
        external_data_of=path.absolute() if path and source.files.is_used else None,
    )


def _check_opset(opsets: Mapping[str, int]) -> None:
    if not OLDEST_OPSET <= opsets.get("", OLDEST_OPSET) <= NEWEST_OPSET:
        raise InputError(
            f"the model has opset {opsets['']}, and only {OLDEST_OPSET} to {NEWEST_OPSET} are read; "
            "convert it with onnx.version_converter, or upgrade onnx"
        )


def _typed(graph: Graph) -> Graph:
    """Files declare few of their values' types, and some wrongly."""
    for tensor in graph.inputs:
        if not tensor.dtype.is_numeric and tensor.dtype is not DType.STRING:
            name = printable(tensor.name)
            raise unsupported(f"inputs that are not plain tensors, such as '{name}' of {tensor.dtype}")
    typed = refine_types(graph)
    if fill_missing_types(typed, [tensor.dtype for tensor in graph.outputs]):
        return refine_types(typed)
    return typed


def _copy(declared: onnx.TypeProto) -> onnx.TypeProto:
    """A part of a message keeps the whole alive, weights and all."""
    return onnx.TypeProto.FromString(declared.SerializeToString())
