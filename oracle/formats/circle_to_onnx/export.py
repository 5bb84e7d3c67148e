"""Exports a graph to ONNX."""

from __future__ import annotations

import importlib
import pkgutil

import onnx

from circlecheck.oracle.formats.circle_to_onnx import lowerings
from circlecheck.oracle.formats.circle_to_onnx.emitter import LOWERINGS, Emitter
from circlecheck.oracle.ir import Graph

__all__ = ["LOWERINGS", "export"]

OPSET = 21
_IR_VERSION = 10

for _family in pkgutil.iter_modules(lowerings.__path__):
    importlib.import_module(f"{lowerings.__name__}.{_family.name}")


def export(graph: Graph) -> bytes:
    model = onnx.ModelProto(ir_version=_IR_VERSION, producer_name="circlecheck")
    model.opset_import.add(domain="", version=OPSET)
    model.graph.name = "main"
    emitter = Emitter(model.graph)
    inputs = [
        emitter.add_input(tensor.dtype, tensor.shape, f"input_{i}") for i, tensor in enumerate(graph.inputs)
    ]
    for tensor, value in zip(graph.outputs, emitter.inline(graph, inputs), strict=True):
        emitter.add_output(value, tensor.dtype, tensor.shape)
    return bytes(model.SerializeToString())
