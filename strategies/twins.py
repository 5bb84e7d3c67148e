"""A node again on the same operands, exactly or with one detail changed: only the first may be merged."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ops import record_of
from circlecheck.strategies.draft import Draft, Reject

#: Options of which any value is as valid, and as widely supported, as the one that was drawn.
_FLAGS = ("keep_dims", "exclusive", "reverse", "approximate")
_FACTORS = ("alpha", "beta")
_OTHER_ACTIVATION = {"NONE": "RELU", "RELU": "NONE", "RELU6": "RELU", "RELU_N1_TO_1": "NONE"}
_ORDERED = ("SUB", "LESS", "GREATER", "LESS_EQUAL", "GREATER_EQUAL", "CONCATENATION", "PACK")
_ONNX_ORDERED = ("Sub", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Concat")
_ONNX_FLAGS = ("keepdims", "exclusive", "reverse", "select_last_index", "count_include_pad", "upper")
_ONNX_FACTORS = ("alpha", "beta", "gamma", "epsilon")


def twin(d: Draft) -> None:
    """Emit a twin of the latest node."""
    node = d.nodes[-1]
    record = record_of(node)
    assert record is not None
    if record.stateful or record.outputs != 1 or node.subgraphs() or node.intermediates:
        raise Reject
    if any(tensor and (tensor.variable or tensor.storage) for tensor in node.inputs):
        raise Reject
    is_onnx = dialect_of(node.op) == "onnx"
    changes = _attribute_changes(node) if is_onnx else _option_changes(node)
    changes += [
        (index, tensor)
        for index, tensor in enumerate(node.inputs)
        if tensor and tensor.data is not None and tensor.data.size > 1
        if index not in record.structural + record.integers
        # ONNX's records do not mark their lengths and indices.
        if tensor.dtype.is_float or not is_onnx
    ]
    operands, options = list(node.inputs), dict(node.options)
    if node.op.removeprefix("onnx.") in _ORDERED + _ONNX_ORDERED and d.source.chance(0.4):
        operands.reverse()
    elif changes and d.source.chance(0.8):
        place, value = d.source.choice(changes)
        if isinstance(place, str):
            options[place] = value
        else:
            operands[place] = d.constant(np.flip(value.data).copy(), value.dtype, value.quant)
    (result,) = node.outputs
    try:
        d.emit(node.op, *operands, declared=[(result.dtype, result.shape)], quant=result.quant, **options)
    except CheckFailure:
        raise Reject from None


def _option_changes(node: Node) -> list[tuple[Any, Any]]:
    options = node.options
    changes: list[tuple[Any, Any]] = [(name, not options[name]) for name in _FLAGS if name in options]
    changes += [(name, options[name] / 2) for name in _FACTORS if name in options]
    if options.get("activation") in _OTHER_ACTIVATION and node.op != "CONCATENATION":
        changes.append(("activation", _OTHER_ACTIVATION[options["activation"]]))
    return changes


def _attribute_changes(node: Node) -> list[tuple[Any, Any]]:
    options = {name: value for name, value in node.options.items() if value is not None}
    changes: list[tuple[Any, Any]] = [(name, 1 - options[name]) for name in _ONNX_FLAGS if name in options]
    return changes + [(name, options[name] / 2) for name in _ONNX_FACTORS if name in options]
