"""ONNX Runtime's QLinear operators other than products. Each is judged as the QDQ group that it replaces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from circlecheck.oracle.dialects.onnx import ports
from circlecheck.oracle.dialects.onnx.known import exactly
from circlecheck.oracle.dialects.onnx.products import channels_first, channels_last
from circlecheck.oracle.dialects.onnx.quantization import positive
from circlecheck.oracle.dialects.onnx.records import onnx_op, record_at
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Quantization, Shape, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import quantized
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.nodes import output_shapes
from circlecheck.oracle.ops.record import Op
from circlecheck.oracle.ops.rules import operand, require
from circlecheck.oracle.ops.traits import declare

#: The standard operator behind each. They take its attributes under the same names.
_STANDARD = {
    "QLinearAdd": "Add",
    "QLinearMul": "Mul",
    "QLinearSigmoid": "Sigmoid",
    "QLinearLeakyRelu": "LeakyRelu",
    "QLinearSoftmax": "Softmax",
    "QLinearAveragePool": "AveragePool",
    "QLinearGlobalAveragePool": "GlobalAveragePool",
    "QLinearConcat": "Concat",
    "QLinearWhere": "Where",
    "NhwcMaxPool": "MaxPool",
}
#: The first at which pools drop a window that starts in the padding, as ONNX Runtime's do.
_OPSET = 22
_LEADS = {"QLinearConcat": "inputs", "QLinearWhere": "X"}


def _operand_places(node: Node) -> tuple[int, ...]:
    """Where the operands of the standard operator are."""
    layout = ports.layout(node)
    if layout is None:
        return (0,)
    return (0, *layout[0]) if node.op.endswith("Where") else layout[0]


def _is_channels_last(node: Node) -> bool:
    return bool(node.options.get("channels_last", node.op.endswith("NhwcMaxPool")))


def _standard(node: Node, operands: Sequence[Tensor], result: Tensor) -> tuple[Op, Node]:
    """The standard node on these tensors, with their channels first."""
    opset = node.options.get("opset", _OPSET)
    record = record_at(f"onnx.{_STANDARD[node.op.rpartition('.')[2]]}", opset if 0 < opset < 2**31 else 0)
    require(record, f"there is no opset {opset}")
    assert record is not None
    if _is_channels_last(node) and (shape := operands[0].shape) is not None:
        require(len(shape) > 2, "its operand must have rank 3 or more")
        operands = [replace(operands[0], shape=(shape[0], shape[-1], *shape[1:-1]), data=None)]
    shared = {name: value for name, value in node.options.items() if name in record.options}
    return record, Node(record.name, list(operands), [result], record.complete_options(shared), opset)


def _shape(node: Node) -> Shape:
    require(
        not node.op.endswith("Concat") or len(node.inputs) % 3 == 2, "needs a scale and zero point for each"
    )
    operands = [operand(node, index) for index in _operand_places(node)]
    require(operands, "needs something to join")
    reals = [each if each.dtype is DType.BOOL else Tensor("", DType.FLOAT32, each.shape) for each in operands]
    (shape,) = output_shapes(*_standard(node, reals, Tensor("", DType.FLOAT32, None)))
    return (shape[0], *shape[2:], shape[1]) if shape and _is_channels_last(node) else shape


def _quantization(ctx: Context, at: int) -> Quantization:
    """The scale at a position, with the zero point after it."""
    scale, zero_point = exactly(ctx, at), exactly(ctx, at + 1)
    parts = filter(None, (scale, zero_point))
    require(all(each.value.size == 1 for each in parts), "a scale or zero point must have one element")
    assert scale is not None
    return Quantization(positive(scale.value).item(), zero_point.value.item() if zero_point else 0)


def _as_group(ctx: Context, *operands: Any) -> Interval:
    node, layout = ctx.node, ports.layout(ctx.node)
    tensors, values = [], []
    for index in _operand_places(node):
        is_scaled = layout is not None and index in layout[0]
        quant = _quantization(ctx, index + 1) if is_scaled else None
        tensors.append(Tensor("", operand(node, index).dtype, operands[index].shape, quant))
        values.append(channels_first(operands[index]) if _is_channels_last(node) else operands[index])
    quant = _quantization(ctx, layout[1]) if layout else None
    record, standard = _standard(node, tensors, Tensor("", ctx.dtype, None, quant))
    if record.reference is None:
        raise NotEvaluable(record.reason)
    inner = Context(record, standard, values, ctx.machine)
    (result,) = quantized.evaluate_as_real(inner) if layout else record.evaluate(inner, values)
    return channels_last(result) if _is_channels_last(node) else result


for _name in _STANDARD:
    onnx_op(f"com.microsoft.{_name}", shape=_shape, lead=_LEADS.get(_name))(_as_group)

declare("com.microsoft.QLinearAdd com.microsoft.QLinearMul", kernel_group="QLinearAdd")
declare("com.microsoft.QLinearSoftmax com.microsoft.QLinearConcat", axis_options=("axis",))
declare(
    "com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool com.microsoft.NhwcMaxPool",
    batch_axis=0,
    flag_options=("channels_last", "ceil_mode", "count_include_pad"),
)
