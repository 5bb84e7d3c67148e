"""An .onnx file in ONNX's own text syntax, short enough for a bug report."""

from __future__ import annotations

import math
from collections.abc import Iterator

import onnx

from circlecheck.oracle.ir.text import printable

#: A constant with more elements is shown by its type alone.
_SHOWN_ELEMENTS = 32
_SHOWN_LINES = 200


def model_text(data: bytes) -> str:
    model = onnx.load_from_string(data)
    for tensor in _constants(model.graph):
        if math.prod(tensor.dims) > _SHOWN_ELEMENTS:
            tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
    lines = [printable(line) for line in onnx.printer.to_text(model).splitlines()]
    if len(lines) > _SHOWN_LINES:
        lines[_SHOWN_LINES:] = [f"... and {len(lines) - _SHOWN_LINES:,} more lines"]
    return "\n".join(lines)


def _constants(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _constants(attribute.g)
