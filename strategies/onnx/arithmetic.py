"""Elementwise arithmetic."""

from __future__ import annotations

from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets, quantization
from circlecheck.strategies.recipes import generator

_INTEGERS = (*kinds.INTS, *kinds.SMALL_INTS, kinds.UINT16, Kind(DType.UINT64))


@generator("onnx.Add", kinds=kinds.FLOATS + _INTEGERS + quantization.GROUP_KINDS, weight=2)
def binary(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    x = d.operand(kind)
    y = d.partner(kind, x)
    d.emit(op, *((y, x) if d.source.chance(0.3) else (x, y)))
