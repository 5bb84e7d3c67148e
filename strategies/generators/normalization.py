"""Operators that scale each element by a statistic of its neighbours, and the rotary embedding."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.outputs import prescribed
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE, MODERATE

_REAL = kinds.FLOATS + kinds.QUANTIZED
EPSILONS = (1e-5, 1e-6, 1e-3, 0.1, 1e-12)


def _rows(d: Draft, kind: Kind, max_rank: int = 7) -> Tensor:
    if not d.source.chance(0.1):
        return d.operand(kind, ranks=(1, max_rank))
    # A long row fills a narrow accumulator, most of all when its values are equal.
    shape = d.dim(1, 2), d.dim(127, 1025)
    if not (kind.quantized and d.source.chance(0.5)):
        return d.fresh(kind, shape)
    level = d.source.integer(kind.dtype.min, kind.dtype.max)
    return d.input(np.full(shape, level), kind.dtype, values.quantization(d.source, kind.dtype))


@generator("SOFTMAX", kinds=_REAL, weight=1.5)
@generator("SOFTMAX", kinds=[kinds.QINT8.with_variant("to16")], weight=0.3)
def softmax(d: Draft, op: str, kind: Kind) -> None:
    x = _rows(d, kind)
    beta = d.source.choice((0.5, 2.0, 0.1, 1.7)) if d.source.chance(0.3) else 1.0
    if kind.variant:
        shares = d.emit(op, x, beta=beta, dtype=DType.INT16, quant=Quantization(2.0**-16, -(2**15)))
        # Other 16-bit operators demand a zero point of 0.
        d.pool.remove(shares)
    else:
        d.emit(op, x, beta=beta, quant=prescribed(op, x))


@generator("LOG_SOFTMAX", kinds=_REAL, weight=0.7)
def log_softmax(d: Draft, op: str, kind: Kind) -> None:
    x = _rows(d, kind)
    d.emit(op, x, quant=prescribed(op, x))


@generator("L2_NORMALIZATION", kinds=_REAL, weight=0.8)
@generator("L2_NORMALIZATION", kinds=[FLOAT32.with_variant("fused")], weight=0.2)
def l2_normalization(d: Draft, op: str, kind: Kind) -> None:
    if kind == FLOAT32 and d.source.chance(0.08):
        # Norms on both sides of the epsilon.
        x = d.input(d.source.rng().standard_normal(d.shape(1, 4)) * 10 ** -d.source.integer(5, 8), kind.dtype)
    else:
        x = _rows(d, kind, 7 if d.source.chance(0.03) else 4)
    activation = d.source.choice(("RELU", "RELU6", "RELU_N1_TO_1")) if kind.variant else "NONE"
    d.emit(op, x, activation=activation, quant=prescribed(op, x))


@generator("LOCAL_RESPONSE_NORMALIZATION", kinds=kinds.FLOATS, weight=0.8)
def local_response_normalization(d: Draft, op: str, kind: Kind) -> None:
    d.emit(
        op,
        d.operand(kind, ranks=(4, 4)),
        radius=d.source.choice((1, 2, 2, 0, 3, 5)),
        bias=d.source.choice((1.0, 1.0, 2.0, 0.5, 1.5, 9.0)),
        alpha=d.source.choice((0.125, 1.0, 1e-4, 2e-5, 0.01, 0.01)),
        beta=d.source.choice((0.5, 0.75, 0.75, 1.0, 0.6, 2.0)),
    )


def _per_channel(d: Draft, kind: Kind, channels: int) -> Tensor:
    size = 1 if d.source.chance(0.2) else channels
    return d.fresh(kind, (size,), domain=MODERATE, constant=not d.source.chance(0.2))


@generator("INSTANCE_NORM", kinds=kinds.FLOATS, weight=0.5)
def instance_norm(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(4, 4), empty=False, domain=FINITE)
    gamma, beta = (_per_channel(d, kind, d.shape_of(x)[-1]) for _ in range(2))
    d.emit(op, x, gamma, beta, epsilon=d.source.choice(EPSILONS), activation=d.activation(kind))


@generator("RMS_NORM", kinds=kinds.FLOATS, weight=0.5)
def rms_norm(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 7) if d.source.chance(0.1) else (3, 4), empty=False)
    d.emit(op, x, _per_channel(d, kind, d.shape_of(x)[-1]), epsilon=d.source.choice(EPSILONS))


@generator("ROPE", kinds=(*kinds.FLOATS, FLOAT32.with_variant("GPT_J")), weight=0.4)
def rope(d: Draft, op: str, kind: Kind) -> None:
    x = d.reuse(kind, lambda shape: len(shape) == 4 and shape[-1] % 2 == 0)
    if x is None and d.scale.is_deployed:
        x = d.fresh(kind, (*d.repeated_shape(3, 3, 64, 40), 64))
    x = x or d.fresh(kind, (*d.shape(3, 3, elements=40), 2 * d.dim(1, 33)))
    # Tables of one row: what further rows would mean is not established.
    angles = d.source.rng().uniform(-np.pi, np.pi, (1, 1, 1, d.shape_of(x)[-1]))
    make = d.input if d.source.chance(0.5) else d.constant
    tables = make(np.sin(angles), kind.dtype), make(np.cos(angles), kind.dtype)
    d.emit(op, x, *tables, mode=kind.variant or "GPT_NEOX")
