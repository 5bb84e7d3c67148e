"""Turns a node's options into attributes."""

from __future__ import annotations

from typing import Any

import onnx

from circlecheck.oracle.dialects.onnx.types import tensor_proto
from circlecheck.oracle.ir import Tensor


def attribute_proto(name: str, value: Any, kind: int | None) -> onnx.AttributeProto:
    """An attribute that is no graph. ``kind`` is its type, which an empty list does not show."""
    if isinstance(value, Tensor):
        assert value.data is not None
        value = tensor_proto(value.name, value.data, value.dtype)
    elif isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    elif kind == onnx.AttributeProto.STRINGS:
        value = [each.encode(errors="surrogateescape") for each in value]
    return onnx.helper.make_attribute(name, value, attr_type=kind)  # type: ignore[arg-type]
