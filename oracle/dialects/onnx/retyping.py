"""Which types a node may be given in place of its own, for ``convert_precision``."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import numpy as np
from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx import groups, types
from circlecheck.oracle.dialects.onnx.movement import constant_of
from circlecheck.oracle.dialects.onnx.records import record_at, schema_at
from circlecheck.oracle.dialects.onnx.schema_rules import has_subgraphs
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import DType, Node, Tensor

CAST = "onnx.Cast"
#: Operators that see their operands' bits.
_BITWISE = re.compile(r"\.(Bit|Pack$|Unpack$)")
#: Operators whose integers stand for real numbers, and saturate at the ends of their type.
_QUANTIZED = re.compile(r"[qQ]uantize|\.Q[A-Z]|Integer|NBits")
#: The attributes that name the type of a node's first result.
_TYPE_OPTIONS = ("to", "dtype", "output_dtype", "output_datatype")


def has_fixed_types(node: Node) -> bool:
    if node.unread or schema_at(node.op, node.version) is None or groups.is_group(node):
        return True
    # A cast to bool is a comparison with zero, which a cast to an integer would not do.
    is_test = node.op in (CAST, "onnx.CastLike") and node.outputs[0].dtype is DType.BOOL
    return is_test or bool(_BITWISE.search(node.op))


def takes_operand(node: Node, index: int, dtype: DType) -> bool:
    schema, tensor = _schema(node), node.inputs[index]
    assert tensor is not None
    if has_subgraphs(schema) and index >= len(schema.inputs) - (node.op != "onnx.If"):
        return True
    # An integer in the place of a mask may mean something else.
    if tensor.dtype is DType.BOOL and node.outputs[0].dtype not in (DType.BOOL, DType.SEQ_BOOL):
        return False
    return _may_change(node, tensor.dtype, dtype) and _allows(schema.inputs, index, dtype)


def gives_output(node: Node, index: int, dtype: DType) -> bool:
    return _may_change(node, node.outputs[index].dtype, dtype) and _allows(
        _schema(node).outputs, index, dtype
    )


def _schema(node: Node) -> OpSchema:
    schema = schema_at(node.op, node.version)
    assert schema is not None
    return schema


def _may_change(node: Node, old: DType, new: DType) -> bool:
    """Quantization keeps its integers, and its scales must stay the very numbers that they are."""
    return not _QUANTIZED.search(node.op) or (old.is_float and new.bits > old.bits)


def _allows(formals: Sequence[OpSchema.FormalParameter], index: int, dtype: DType) -> bool:
    allowed = formals[min(index, len(formals) - 1)].types
    if dtype.element:
        return any(types.CONSTRAINED.get(name.removeprefix("seq(")[:-1]) is dtype.element for name in allowed)
    return any(types.CONSTRAINED.get(name) is dtype for name in allowed)


def fixed_ends(node: Node) -> tuple[int, int]:
    """How many of the first inputs and outputs of a node's subgraphs keep their types."""
    return (2, 1) if node.op == "onnx.Loop" else (0, 0)


def restate_type(old: Node, node: Node, retyped: Callable[[Tensor, DType], Tensor]) -> None:
    """Make the attributes that choose a node's result type agree with the one that it now declares."""
    if not node.outputs or node.outputs[0].dtype is old.outputs[0].dtype:
        return
    dtype = node.outputs[0].dtype.element or node.outputs[0].dtype
    for name in _TYPE_OPTIONS:
        if name in node.options:
            node.options[name] = types.CODES[dtype]
    if node.op == "onnx.Constant":
        node.options = dict.fromkeys(node.options) | {"value": retyped(constant_of(old), dtype)}
    elif node.op == "onnx.ConstantOfShape":
        zero = Tensor("value", DType.FLOAT32, (1,), data=np.zeros(1, np.float32))
        node.options["value"] = retyped(old.options["value"] or zero, dtype)


def cast_node(source: Tensor, result: Tensor, opset: int | None) -> Node:
    node = Node(CAST, [source], [result], version=opset)
    for tensor in source, result:
        if not _allows(_schema(node).outputs, 0, tensor.dtype):
            raise CheckFailure(
                f"opset {opset} has no Cast for {tensor.dtype}; convert the model to a newer opset"
            )
    record = record_at(CAST, opset)
    assert record is not None
    node.options = record.complete_options({"to": types.CODES[result.dtype]})
    return node
