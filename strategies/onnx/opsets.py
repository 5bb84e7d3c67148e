"""The one opset of a graph, which its first generator draws."""

from __future__ import annotations

import functools
from collections.abc import Callable

from circlecheck.oracle.dialects.onnx.quantization import QUANTIZE
from circlecheck.oracle.dialects.onnx.records import NEWEST_OPSET, OLDEST_OPSET, schema_at
from circlecheck.oracle.dialects.onnx.types import CONSTRAINED
from circlecheck.oracle.ir import DType
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind

#: Runtimes lag behind the ``onnx`` package by some opsets, and refuse a newer model whole.
_WIDELY_TAKEN = range(OLDEST_OPSET, 24)
#: What exporters write today comes first, and most often.
_USUAL = {21: 6, 17: 4, 13: 4, 18: 3, 11: 2}
_ODDS: dict[int, float] = {opset: _USUAL.get(opset, 1) for opset in (*_USUAL, *_WIDELY_TAKEN)}
_ODDS |= dict.fromkeys(range(_WIDELY_TAKEN.stop, NEWEST_OPSET + 1), 0.4)


def need(d: Draft, op: str, dtype: DType) -> int:
    """The graph's opset, which must let the operator give or take ``dtype``."""
    if d.opset is None:
        draw(d, lambda opset: dtype in _dtypes(op, opset))
    assert d.opset is not None
    if dtype not in _dtypes(op, d.opset):
        raise Reject
    return d.opset


def draw(d: Draft, fits: Callable[[int], bool]) -> None:
    """Give a graph one of the opsets that fit, among those that its plan allows."""
    odds = {opset: share for opset, share in _ODDS.items() if fits(opset)}
    if d.plan.opsets is None:
        odds = {opset: share for opset, share in odds.items() if opset in _WIDELY_TAKEN} or odds
    else:
        odds = {opset: share for opset, share in odds.items() if opset in d.plan.opsets}
    if not odds:
        raise Reject
    d.opset = d.source.weighted(odds)


def need_kind(d: Draft, op: str, kind: Kind) -> int:
    """``need`` for an operator that is a QDQ group in a quantized kind."""
    return need(d, QUANTIZE if kind.quantized else op, kind.dtype)


@functools.cache
def _dtypes(op: str, opset: int) -> frozenset[DType | None]:
    schema = schema_at(op, opset)
    if schema is None or schema.deprecated:
        return frozenset()
    names = [name for each in schema.type_constraints for name in each.allowed_type_strs]
    # Without a type parameter, each operand spells its type out.
    return frozenset(map(CONSTRAINED.get, names or [each.type_str for each in schema.inputs]))
