"""Mathematical functions of one operand, and casts."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.outputs import sometimes_kept
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights
from circlecheck.strategies.values import ANY, NON_NEGATIVE, POSITIVE, Domain

_SIGNED_INTS = (*kinds.INTS, kinds.INT8, kinds.INT16)
_TABLED = (*kinds.FLOATS, kinds.QINT8, kinds.QINT16)
_TARGETS = Weights(
    {DType.FLOAT32: 30, DType.INT32: 20, DType.INT64: 10, DType.BOOL: 8, DType.FLOAT16: 5, DType.FLOAT64: 4}
    | {DType.INT8: 4, DType.UINT8: 4, DType.INT16: 3, DType.UINT32: 1, DType.UINT16: 1}
)


@generator("ABS", kinds=_TABLED + _SIGNED_INTS)
@generator("NEG", kinds=kinds.FLOATS + _SIGNED_INTS)
@generator("NEG", kinds=[kinds.QINT8, kinds.QINT16], weight=0.2)
@generator("SIGN", kinds=kinds.FLOATS + _SIGNED_INTS, weight=0.6)
def signed(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    d.emit(op, x, quant=sometimes_kept(d, x))


@generator("SQUARE", kinds=_TABLED + kinds.INTS)
def square(d: Draft, op: str, kind: Kind) -> None:
    root = math.sqrt(kind.dtype.max)
    d.emit(op, d.operand(kind, domain=ANY if kind.quantized or kind.dtype.is_float else Domain(-root, root)))


@generator("RSQRT", "LOG", kinds=_TABLED)
@generator("SQRT", kinds=kinds.FLOATS)
@generator("SQRT", kinds=[kinds.QINT8, kinds.QINT16], weight=0.3)
def rooted(d: Draft, op: str, kind: Kind) -> None:
    if kind == kinds.QINT16 and d.source.chance(0.3):
        # Evenly drawn integers seldom lie next to the pole, where a table is at its worst.
        stored = np.floor(2 ** d.source.rng().uniform(0, 15, d.dim(4, 64)))
        d.emit(op, d.input(stored, kind.dtype, values.quantization(d.source, kind.dtype, POSITIVE)))
        return
    # Zero is a pole, and a negative float gives NaN: both are defined, and both end a useful chain.
    domain = NON_NEGATIVE if op == "SQRT" or d.source.chance(0.2) else POSITIVE
    d.emit(op, d.operand(kind, domain=ANY if kind.dtype.is_float and d.source.chance(0.04) else domain))


@generator("EXP", kinds=_TABLED)
def exp(d: Draft, op: str, kind: Kind) -> None:
    if kind.quantized:
        d.emit(op, d.operand(kind, domain=Domain(high=20)))
        return
    edge = math.log(kind.dtype.max)
    if d.source.chance(0.06):
        # Where the result overflows or underflows.
        data = d.source.rng().normal(d.source.choice((edge, -edge)), 1.0, d.shape(1))
        d.emit(op, d.input(data, kind.dtype))
    else:
        d.emit(op, d.operand(kind, domain=ANY if d.wild else Domain(high=0.9 * edge)))


@generator("SIN", "COS", kinds=_TABLED)
def wave(d: Draft, op: str, kind: Kind) -> None:
    if kind.dtype.is_float and d.source.chance(0.1):
        # Only the range is known of the result at a huge argument, so most arguments are ordinary.
        rng = d.source.rng()
        data = rng.standard_normal(d.dim(24, 130)) * 4
        data[rng.integers(data.size, size=2)] = kind.dtype.max ** rng.uniform(0.15, 1, 2) * np.array([1, -1])
        d.emit(op, d.input(data, kind.dtype))
    else:
        d.emit(op, d.operand(kind, domain=Domain(-4, 4) if kind == kinds.FLOAT16 else Domain(-1e7, 1e7)))


@generator("CEIL", "FLOOR", "ROUND", kinds=kinds.FLOATS, weight=0.7)
def to_whole(d: Draft, op: str, kind: Kind) -> None:
    if d.source.chance(0.12):
        # Ties, and their neighbours, up to where every float is whole: adding a half goes wrong on both.
        rng, shape, numpy_type = d.source.rng(), d.shape(1), kind.dtype.numpy
        reach = 2.0 ** rng.integers(-1, np.finfo(numpy_type).nmant + 3, shape)
        ties = (np.rint(rng.uniform(-2, 2, shape) * reach) / 2).astype(numpy_type)
        towards = np.where(rng.random(shape) < 0.5, ties, 2 * ties * rng.integers(0, 2, shape))
        d.emit(op, d.input(np.nextafter(ties, towards.astype(numpy_type)), kind.dtype))
    else:
        d.emit(op, d.operand(kind))


def cast_target(d: Draft) -> DType:
    return d.source.weighted(_TARGETS)


def emit_cast(d: Draft, x: Tensor, target: DType) -> Tensor:
    result: Tensor = d.emit("CAST", x, dtype=target, in_data_type=x.dtype, out_data_type=target)
    return result


def held_by(*targets: DType) -> Domain:
    """The values that all of some types can take without overflow."""
    integers = [dtype for dtype in targets if dtype.is_integer]
    if not integers:
        return ANY
    high = min(min(dtype.max for dtype in integers), 2**62)
    return Domain(max(dtype.min for dtype in integers), high, strict=True)


@generator(
    "CAST",
    kinds=(*kinds.FLOATS, *kinds.INTS, *kinds.SMALL_INTS, kinds.UINT16, kinds.BOOL, kinds.COMPLEX64),
    weight=2,
)
@generator("CAST", kinds=[kind.with_variant("complex") for kind in (kinds.FLOAT32, kinds.INT32)], weight=0.2)
def cast(d: Draft, op: str, kind: Kind) -> None:
    target = DType.COMPLEX64 if kind.variant else cast_target(d)
    domain = held_by(target)
    if domain is not ANY and kind.dtype.is_float and domain.low < 0:
        domain = Domain(max(domain.low, kind.dtype.min), min(domain.high, kind.dtype.max), strict=True)
    emit_cast(d, d.operand(kind, domain=ANY if kind.dtype.is_complex else domain), target)
