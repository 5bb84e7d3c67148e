"""ONNX idioms for axes, shapes and indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, Value, lowering
from circlecheck.oracle.ir import Dim, DType, Node, Tensor
from circlecheck.oracle.ops.record import is_quantized

_F = TypeVar("_F", bound=Callable[..., Any])

#: Ends of a Slice that lie beyond any axis.
LAST, FIRST = 2**63 - 1, -(2**63)


def moving(*ops: str) -> Callable[[_F], _F]:
    """Register a lowering of several steps that moves the stored integers of quantized tensors.

    One pair of DequantizeLinear and QuantizeLinear around several nodes is no form that quantizers emit.
    """

    def register(function: _F) -> _F:
        @lowering(*ops, stored=True)
        def checked(b: Emitter, node: Node, *operands: Tensor | None) -> Any:
            quants = [t.quant for t in (*operands, *node.outputs) if t and t.quant and is_quantized(t)]
            if not all(quant.per_tensor and quant == quants[0] for quant in quants):
                raise NotExportable(f"{node.op} must keep its quantization parameters")
            return function(b, node, *operands)

        return function

    return register


def stored_zero(b: Emitter, tensor: Tensor) -> str:
    return b.const(
        tensor.quant.zero_point.item() if tensor.quant and is_quantized(tensor) else 0, tensor.dtype
    )


def int64(b: Emitter, tensor: Tensor, shape: Sequence[int] | None = None) -> str:
    """An integer operand as ONNX wants it, optionally reshaped. A constant stays one."""
    if tensor.data is not None:
        return b.ints(tensor.data if shape is None else tensor.data.reshape(shape))
    value = b.cast(tensor, DType.INT64)
    return value if shape is None or tensor.shape == tuple(shape) else b.reshape(value, shape)


def as_scalar(b: Emitter, tensor: Tensor) -> str:
    return b.read(tensor) if tensor.shape == () else b.reshape(tensor, ())


def unsqueeze(b: Emitter, value: Value, *axes: int) -> str:
    return b.op("Unsqueeze", value, b.ints(axes)) if axes else b.read(value)


def cut(b: Emitter, value: Value, axis: int, start: int, stop: int, step: int = 1) -> str:
    return b.op("Slice", value, *[b.ints([each]) for each in (start, stop, axis, step)])


def permuted(b: Emitter, value: Value, order: Sequence[int]) -> str:
    return b.read(value) if list(order) == sorted(order) else b.op("Transpose", value, perm=list(order))


def reshape_partial(b: Emitter, value: Value, shape: Sequence[Dim]) -> str:
    """Reshape to dimensions of which one may be unknown."""
    if list(shape).count(None) > (0 not in shape):
        raise NotExportable("too little of a shape is known")
    return b.reshape(value, [-1 if size is None else size for size in shape])


def full(b: Emitter, shape: str, value: Any, dtype: DType) -> str:
    if not dtype.is_numeric or dtype.is_complex:
        raise NotExportable(f"ConstantOfShape cannot give {dtype}")
    return b.op("ConstantOfShape", shape, value=onnx.numpy_helper.from_array(np.full(1, value, dtype.numpy)))


def pads(b: Emitter, table: Tensor) -> str:
    """Rows of (before, after) as ONNX lists them: every before, then every after."""
    if table.data is not None:
        return b.ints(table.data.T.ravel())
    return b.reshape(b.op("Transpose", int64(b, table), perm=[1, 0]), [-1])


def scatter_rows(b: Emitter, target: str, ids: str, rows: Value, reduction: str) -> str:
    return b.op("ScatterND", target, unsqueeze(b, ids, -1), rows, reduction=reduction)
