"""The operands of quantized products, and the scales and zero points that QLinear operators take apart."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import record_at
from circlecheck.oracle.errors import NodeValidationFailure, NotEvaluable
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.oracle.ops.context import UNCALIBRATED
from circlecheck.oracle.ops.nodes import make_node
from circlecheck.strategies import values
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.onnx.operands import without_trailing_gaps

#: Trials use one opset, whatever the graph's is.
_TRIAL_OPSET = 22


def weights(d: Draft, activations: DType, shape: Static, axis: int | None) -> Tensor:
    """Mostly symmetric int8 constants, as quantizers write them. Their scales may vary along ``axis``."""
    if math.prod(shape) > 4 * d.scale.weights:
        raise Reject
    dtype = DType.UINT8 if activations is DType.UINT8 and d.source.chance(0.4) else DType.INT8
    quant = values.quantization(d.source, dtype)
    if dtype is DType.INT8 and d.source.chance(0.75):
        quant = Quantization(quant.scale)
    data = values.fill(d.source, dtype, shape, quant=quant)
    if dtype is DType.INT8 and d.source.chance(0.3):
        # Seven bits, with which no kernel's pairs of products saturate.
        data = data // 2
    if axis is not None and shape[axis] > 1 and d.source.chance(0.5):
        rng = d.source.rng()
        zero_point = quant.zero_point
        if zero_point.any() and d.source.chance(0.4):
            zero_point = (zero_point + rng.integers(-9, 10, shape[axis])).clip(dtype.min, dtype.max)
        quant = Quantization(quant.scale * 4 ** rng.uniform(-1, 1, shape[axis]), zero_point, axis)
    return d.input(data, dtype, quant) if d.source.chance(0.06) else d.constant(data, dtype, quant)


def parameters(d: Draft, quant: Quantization | None, dtype: DType) -> tuple[Tensor, Tensor]:
    """A scale and a zero point. Now and then they are fed, so that a runtime cannot prepare for them."""
    assert quant is not None
    shape = () if quant.per_tensor else quant.scale.shape
    make = d.input if d.source.chance(0.04) else d.constant
    pair = make(quant.scale.reshape(shape), DType.FLOAT32), make(quant.zero_point.reshape(shape), dtype)
    d.pool[:] = [tensor for tensor in d.pool if tensor not in pair]
    return pair


def spelt(d: Draft, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A quantized tensor, followed by its scale and its zero point."""
    return x, *parameters(d, x.quant, x.dtype)


def plain(x: Tensor) -> Tensor:
    """A new constant or input without its quantization, for an operator that knows no scales."""
    x.quant = None
    return x


def trial(d: Draft, op: str, operands: Sequence[Tensor | None], options: Mapping[str, Any]) -> Any:
    """The result that a standard operator would have, calibrated if it is quantized. The draft stays as it is."""
    record = record_at(op, _TRIAL_OPSET)
    assert record is not None
    own = {name: value for name, value in options.items() if name in record.options}
    try:
        node = make_node(record, operands, own, "trial", version=_TRIAL_OPSET)
        result = node.outputs[0]
        if math.prod(size or 1 for size in result.shape or ()) > d.scale.results:
            raise Reject
        if any(tensor and tensor.quant for tensor in operands):
            result.quant = UNCALIBRATED
            d.interpreter.evaluate(node, [d.values[tensor] if tensor else None for tensor in operands])
    except (NodeValidationFailure, NotEvaluable):
        raise Reject from None
    return result


def integers(d: Draft, data: Any, dtype: DType) -> Tensor:
    """Lengths, positions or a mask: mostly fed, as in deployed models."""
    array = np.asarray(data)
    return d.constant(array, dtype) if d.source.chance(0.3) else d.input(array, dtype)


def with_outputs(
    d: Draft, op: str, operands: Sequence[Tensor | None], wanted: Sequence[bool], **options: Any
) -> None:
    """Emit an operator with some of its optional results. The others have no name, as in a file."""
    count = max(index for index, is_wanted in enumerate(wanted) if is_wanted) + 1
    d.emit(op, *without_trailing_gaps(operands), declared=[(DType.DYNAMIC, None)] * count, **options)
    outputs = d.nodes[-1].outputs
    for index, tensor in enumerate(outputs):
        if not wanted[index]:
            if tensor in d.pool:
                d.pool.remove(tensor)
            outputs[index] = Tensor("", DType.VARIANT, None)
    # Later nodes should mostly go on from the first result.
    if outputs[0] in d.pool:
        d.pool.append(d.pool.pop(d.pool.index(outputs[0])))
