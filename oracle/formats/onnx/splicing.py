"""Serializes a model with one copy of its large weights. The protobuf library would make four."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from circlecheck.oracle.ir import Array

_Parts = Sequence[bytes | memoryview]
_LENGTH_DELIMITED = 2


def serialized(model: onnx.ModelProto, weights: Mapping[str, Array]) -> bytes:
    """The bytes of a model whose main graph's initializers lack these ``weights``. It takes the model apart."""
    if not weights:
        return bytes(model.SerializeToString())
    initializers: list[bytes | memoryview] = []
    for tensor in model.graph.initializer:
        parts: list[bytes | memoryview] = [tensor.SerializeToString()]
        if tensor.name in weights:
            raw = weights[tensor.name].ravel().view(np.uint8).data
            parts += _field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, [raw])
        initializers += _field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, parts)
    model.graph.ClearField("initializer")
    graph = _field(onnx.ModelProto.GRAPH_FIELD_NUMBER, [model.graph.SerializeToString(), *initializers])
    model.ClearField("graph")
    return b"".join([model.SerializeToString(), *graph])


def _field(number: int, content: _Parts) -> _Parts:
    return [_varint(number << 3 | _LENGTH_DELIMITED), _varint(sum(map(len, content))), *content]


def _varint(number: int) -> bytes:
    """Seven bits to a byte, the lowest first. The top bit says that more follow."""
    *others, last = (number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7))
    return bytes([*(bits | 0x80 for bits in others), last])
