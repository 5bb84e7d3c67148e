"""Cases of long sums under ONNX's operators. They have the data of their Circle counterparts."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.oracle.ops.nodes import make_node
from circlecheck.oracle.ops.record import record_at

COUNTERPARTS = {"onnx.MatMul": "BATCH_MATMUL", "onnx.Gemm": "FULLY_CONNECTED", "onnx.Conv": "CONV_2D"}
_USUAL_OPSET = 17


def in_onnx(op: str, counterpart: Case, opsets: Collection[int] | None = None) -> Case:
    """The same sums by an ONNX operator, in the usual opset or the nearest of ``opsets``."""
    opset = min(opsets or [_USUAL_OPSET], key=lambda each: abs(each - _USUAL_OPSET))
    dtype, record = counterpart.graph.inputs[0].dtype, record_at(op, opset)
    assert record is not None
    x, *constants = (channels_first(op, array) for array in operands_of(counterpart))
    operands = [Tensor("x", dtype, x.shape)]
    operands += [Tensor(f"c{index}", dtype, each.shape, data=each) for index, each in enumerate(constants)]
    node = make_node(record, operands, {"transB": 1} if op == "onnx.Gemm" else {}, "y", version=opset)
    return Case.of(Graph(operands[:1], node.outputs, [node]), [x])


def operands_of(case: Case) -> list[Array]:
    (node,) = case.graph.nodes
    return [case.inputs[0] if tensor.data is None else tensor.data for tensor in node.inputs if tensor]


def channels_first(op: str, array: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(array, -1, 1)) if op == "onnx.Conv" and array.ndim > 1 else array


def channels_last(op: str, array: Array) -> Array:
    return np.moveaxis(array, 1, -1) if op == "onnx.Conv" and array.ndim > 1 else array
