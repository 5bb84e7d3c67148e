"""Activation functions as operators of their own."""

from __future__ import annotations

from circlecheck.oracle.ir import Quantization
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.outputs import prescribed, sometimes_kept
from circlecheck.strategies.recipes import generator

_REAL = kinds.FLOATS + kinds.QUANTIZED


@generator("RELU", kinds=(*_REAL, kinds.INT32, kinds.INT8), weight=1.5)
@generator("RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "ELU", "HARD_SWISH", kinds=_REAL, weight=0.8)
def plain(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    d.emit(op, x, quant=sometimes_kept(d, x))


@generator("GELU", kinds=_REAL)
def gelu(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind), approximate=d.source.chance(0.5))


@generator("LEAKY_RELU", kinds=_REAL)
def leaky_relu(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    # max(x, alpha * x) is the same function only for alpha up to 1.
    alpha = d.source.choice((0.5, 0.2, 0.2, 0.1, 0.01, 0.3, 0.0, 1.0, 2.5, -0.5))
    d.emit(op, x, alpha=alpha, quant=sometimes_kept(d, x))


@generator("PRELU", kinds=_REAL)
def prelu(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(0, 4) if d.source.chance(0.95) else (5, 7))
    shape = d.shape_of(x)
    if kind == kinds.QINT16 and not d.source.chance(0.1):
        # The slopes of a 16-bit model have 8 bits.
        kind = kinds.QINT8
    style = d.source.integer(0, 5)
    if style < 3:
        # One slope for each channel, as Keras shares them: [C] or [1, 1, C].
        per_channel = (1,) * max(len(shape) - 2, 0) * (style == 2) + shape[-1:]
        alpha = d.fresh(kind, per_channel, constant=not d.source.chance(0.2))
    elif style < 5:
        alpha = d.fresh(
            kind, [1 if d.source.chance(0.4) else size for size in shape[style - 3 :]], constant=True
        )
    else:
        alpha = d.partner(kind, x, max_rank=max(len(shape), 4))
    d.emit(op, x, alpha)


@generator("LOGISTIC", "TANH", kinds=_REAL, weight=1.2)
def sigmoid(d: Draft, op: str, kind: Kind) -> None:
    # 16-bit kernels have a path of their own for inputs with three or four integer bits.
    fixed_point = kind == kinds.QINT16 and d.source.chance(0.3)
    x = d.operand(kind, quant=Quantization(2.0 ** -d.source.integer(11, 12)) if fixed_point else None)
    d.emit(op, x, quant=prescribed(op, x))
