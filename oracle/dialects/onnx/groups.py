"""What sound runtimes may make of a QDQ group: its nodes one by one in float32, or one integer kernel."""

from __future__ import annotations

import functools

import numpy as np
from onnx.defs import OpSchema

from circlecheck.oracle.ir import DType, Node, Quantization
from circlecheck.oracle.numerics import Precision
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.registry import record_of
from circlecheck.oracle.ops.rules import operand, require
from circlecheck.oracle.semantics import quantization


def forms_groups(node: Node) -> bool:
    """Whether a node's operator can be the middle of a QDQ group."""
    record = record_of(node)
    return record is not None and record.quantized == "real" and not node.unread


def is_group(node: Node) -> bool:
    return forms_groups(node) and any(map(is_quantized, (*node.inputs, *node.outputs)))


def data_operands(schema: OpSchema, node: Node) -> list[int]:
    """The operands that a group holds quantized: those of the result's type, and so no axes or indices."""
    is_data = _of_result_type(schema)
    present = [index for index, tensor in enumerate(node.inputs) if tensor is not None]
    return [index for index in present if is_data[min(index, len(is_data) - 1)]]


@functools.cache
def _of_result_type(schema: OpSchema) -> list[bool]:
    return [formal.type_str == schema.outputs[0].type_str for formal in schema.inputs]


def result_dtype(schema: OpSchema, node: Node) -> DType:
    """A group's result is of the type that it declares, by default that of its first operand."""
    operands = [operand(node, index) for index in data_operands(schema, node)]
    require(all(map(is_quantized, operands)), "a QDQ group's operands must all be quantized")
    require(len(node.outputs) == 1, "a QDQ group has one result")
    result = node.outputs[0]
    if result.dtype is DType.DYNAMIC:
        return operands[0].dtype
    require(is_quantized(result), "a QDQ group's result must be quantized")
    return result.dtype


def precision(ctx: Context) -> Precision:
    """The precision of a node that may be a group, whose sums need not be exact as an integer kernel's are."""
    return ctx.machine.settings.precision_of(ctx.dtype)


def product_slack(ctx: Context) -> float | quantization.GrowingSlack:
    """The slack of a kernel that sums products exactly, and scales them with a fixed-point multiplier."""
    x, weights, result = _parameters(ctx.node)
    multipliers = np.outer(x.scale, weights.scale) / result.scale.min().item()
    multipliers *= abs(ctx.node.options.get("alpha", 1.0))
    slack = float(np.max(quantization.rescaling_slack(multipliers)))
    bits = ctx.node.outputs[0].dtype.bits
    return quantization.GrowingSlack(slack, quantization.SHORT_MULTIPLIER) if bits > 8 else slack


def sum_slack(ctx: Context) -> float:
    a, b, result = _parameters(ctx.node)
    coarser = max(a.scale.max().item(), b.scale.max().item())
    return quantization.sum_slack(coarser, result.scale.min().item(), ctx.node.outputs[0].dtype.bits)


def _parameters(node: Node) -> list[Quantization]:
    """Those of the first two operands and of the result."""
    return [tensor.quant for tensor in (*node.inputs[:2], *node.outputs) if tensor and tensor.quant]
