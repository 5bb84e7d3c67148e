"""Operators that give values without computing any."""

from __future__ import annotations

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.generators.reshaping import new_shape
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator

PLAIN_KINDS = (*kinds.FLOATS, *kinds.INTS, *kinds.SMALL_INTS, kinds.BOOL)
_ALLOWZERO_OPSET = 14
_SPELT_OPSET = 12
_SPELT = {DType.FLOAT32: "value_float", DType.INT64: "value_int"}


@generator("onnx.Reshape", kinds=PLAIN_KINDS, weight=2)
def reshape(d: Draft, op: str, kind: Kind) -> None:
    opset = opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    old = d.shape_of(x)
    target, options = new_shape(d, old), {}
    if opset >= _ALLOWZERO_OPSET and (0 in target or d.source.chance(0.15)):
        options["allowzero"] = 1
    elif any(size == 0 and old[axis : axis + 1] != (0,) for axis, size in enumerate(target)):
        raise Reject
    if target and 0 not in target and d.source.chance(0.35):
        target[d.source.integer(0, len(target) - 1)] = -1
    if not options and d.source.chance(0.5):
        # A zero copies the operand's size.
        target = [0 if old[axis : axis + 1] == (size,) else size for axis, size in enumerate(target)]
    d.emit(op, x, d.ints(target, DType.INT64), **options)


@generator("onnx.Identity", kinds=PLAIN_KINDS, weight=0.3)
def identity(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    d.emit(op, d.operand(kind))


@generator("onnx.Constant", kinds=PLAIN_KINDS, weight=0.3)
def constant(d: Draft, op: str, kind: Kind) -> None:
    opset = opsets.need(d, op, kind.dtype)
    data = values.fill(d.source, kind.dtype, d.shape(0, 4), wild=d.wild)
    if opset < _SPELT_OPSET or kind.dtype not in _SPELT or data.ndim > 1 or d.source.chance(0.3):
        d.emit(op, value=Tensor("value", kind.dtype, data.shape, data=data))
    elif data.ndim == 0:
        d.emit(op, **{_SPELT[kind.dtype]: data.item()})
    else:
        d.emit(op, **{_SPELT[kind.dtype] + "s": tuple(data.tolist())})
