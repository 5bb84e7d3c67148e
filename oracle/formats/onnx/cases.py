"""Writes a case's model, with what only its inputs or its file can tell."""

from __future__ import annotations

from dataclasses import replace

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.formats.onnx.external import as_one_file
from circlecheck.oracle.formats.onnx.extras import ModelStorage
from circlecheck.oracle.formats.onnx.writer import write

#: A larger graph is a real model, which takes too long to evaluate only to be written.
_FEW_NODES = 32


def write_case(case: Case) -> bytes:
    """ONNX's checker wants the rank of each output, so a small case states those that no rule gives."""
    if case.file:
        return as_one_file(case.file)
    model, graph = case.model, case.graph
    unranked = [tensor for tensor in graph.outputs if tensor.shape is None and tensor.dtype.is_numeric]
    if not unranked or model.storage or len(graph.nodes) > _FEW_NODES:
        return write(model)
    values = expect(case).values[0]
    ranks = {
        t.name: types.type_proto(t.dtype, (None,) * len(values[t].shape)) for t in unranked if t in values
    }
    return write(replace(model, storage=ModelStorage(ranks)))
