"""Turns a node's options into attributes."""

from __future__ import annotations

import functools
from typing import Any

import onnx
from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx.types import constant_proto
from circlecheck.oracle.ir import Tensor


@functools.cache
def attribute_types(schema: OpSchema | None) -> dict[str, int]:
    """The ``AttributeProto`` type of each attribute that a schema has."""
    attributes: dict[str, Any] = schema.attributes if schema else {}
    return {name: int(attribute.type) for name, attribute in attributes.items()}


def attribute_proto(name: str, value: Any, kind: int | None) -> onnx.AttributeProto:
    """An attribute that is no graph. ``kind`` is its type, which an empty list does not show."""
    if isinstance(value, Tensor):
        value, kind = constant_proto(value.name, value), None
    elif isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    elif kind == onnx.AttributeProto.STRINGS:
        value = [each.encode(errors="surrogateescape") for each in value]
    return onnx.helper.make_attribute(name, value, attr_type=kind)
