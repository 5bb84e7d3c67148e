"""Operators on the bits of a value."""

from __future__ import annotations

from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import Domain

INTEGERS = (*kinds.INTS, *kinds.SMALL_INTS, kinds.UINT16)
_INTEGER_TYPES = [kind.dtype for kind in INTEGERS]
_ANY_WIDTH = tuple(kind.with_variant("reinterpreted") for kind in (*kinds.FLOATS, *INTEGERS))


@generator("BITWISE_XOR", "RIGHT_SHIFT", kinds=INTEGERS, weight=0.5)
def binary(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    d.emit(
        op,
        x,
        d.partner(kind, x, domain=Domain(0, kind.dtype.bits - 1))
        if op == "RIGHT_SHIFT"
        else d.partner(kind, x),
    )


@generator("BITCAST", kinds=INTEGERS + _ANY_WIDTH, weight=0.4)
def bitcast(d: Draft, op: str, kind: Kind) -> None:
    """Without a variant only the sign's meaning changes, which is all that ONNX can say."""
    bits = kind.dtype.bits
    if not kind.variant:
        d.emit(
            op,
            d.operand(kind),
            dtype=d.source.choice([t for t in (*_INTEGER_TYPES, DType.UINT64) if t.bits == bits]),
        )
        return
    target = d.source.choice([*_INTEGER_TYPES, DType.FLOAT32, DType.FLOAT16, DType.FLOAT64])
    if target.bits <= bits:
        d.emit(op, d.operand(kind, ranks=(0, 6)), dtype=target)
        return
    parts = target.bits // bits
    x = d.reuse(kind, lambda shape: shape[-1:] == (parts,)) or d.fresh(
        kind, (*d.shape(0, 4, elements=200), parts)
    )
    d.emit(op, x, dtype=target)
