"""Activation functions, Clip and Dropout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.operands import (
    attributes,
    has_attribute,
    part_of,
    results,
    scalar,
    typed_generator,
    without_trailing_gaps,
)
from circlecheck.strategies.values import MODERATE

_GATES: dict[str, Sequence[Any]] = {"alpha": (1.702, 0.5, 2.0, -1.0)}
_GELUS: dict[str, Sequence[Any]] = {"approximate": ("tanh",)}
#: Thresholds are mostly halves, which the data often equals.
_ATTRIBUTES: dict[str, dict[str, Sequence[Any]]] = {
    "LeakyRelu": {"alpha": (0.1, 0.2, 0.5, 0.0, 1.0, 2.0, -0.5)},
    "HardSigmoid": {"alpha": (1 / 6, 1 / 6, 0.5, 1.0, -0.25), "beta": (0.6, 0.0, 0.25, -0.5)},
    "Elu": {"alpha": (0.5, 2.0, 0.1, -1.0)},
    "Selu": {"alpha": (1.0, 2.0, 0.5, -1.0), "gamma": (1.0, 3.0, 0.5, -2.0)},
    "Celu": {"alpha": (2.0, 0.5, 0.1, 3.0)},
    "ThresholdedRelu": {"alpha": (2.0, 0.5, 0.0, -1.0, 0.1)},
    "Shrink": {"lambd": (1.0, 1.5, 2.0, 0.0), "bias": (1.0, 2.0, -1.0, 1.5)},
    "Affine": {"alpha": (2.0, 1 / 255, -0.5), "beta": (1.0, -0.45)},
    "Gelu": _GELUS,
    "GeGLU": _GELUS,
    "Swish": _GATES,
    "SwiGLU": _GATES,
    "QuickGelu": {"alpha": (1.0, 0.5, 2.0, -1.0)},
}
_LIMITS = ((0, 6), (0, 6), (-1, 1), (0, 1), (-2.5, 0.5), (1, 3), (-3, -1), (2, 2), (3, 1))


def _attributes(d: Draft, op: str) -> dict[str, Any]:
    return attributes(d, op, **_ATTRIBUTES.get(op.rpartition(".")[2], {}))


@typed_generator("Relu", weight=1.5)
@typed_generator("Sigmoid", weight=1)
@typed_generator("Tanh", "LeakyRelu", "Gelu", "HardSigmoid", "HardSwish", weight=0.5)
@typed_generator(
    "Elu", "Selu", "Celu", "Softplus", "Softsign", "Mish", "ThresholdedRelu", "Shrink", weight=0.2
)
@typed_generator("Swish", "Affine", "com.microsoft.Gelu", "com.microsoft.QuickGelu", weight=0.1)
def activation(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind), **_attributes(d, op))


@typed_generator("SwiGLU", "GeGLU", weight=0.1)
def gated(d: Draft, op: str, kind: Kind) -> None:
    gate = d.operand(kind)
    d.emit(op, gate, d.fresh(kind, d.shape_of(gate)), **_attributes(d, op))


@typed_generator("com.microsoft.BiasGelu", "com.microsoft.FastGelu", weight=0.1)
def biased_gelu(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5))
    if op == "com.microsoft.FastGelu" and d.source.chance(0.4):
        d.emit(op, x)
    else:
        d.emit(op, x, d.operand(kind, d.shape_of(x)[-1:], constant=0.7))


@typed_generator("ImageScaler", weight=0.1)
def image_scaler(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(4, 4), empty=False)
    bias = d.source.rng().standard_normal(d.shape_of(x)[1]).astype(np.float32)
    d.emit(op, x, bias=tuple(bias.tolist()), **attributes(d, op, scale=(1 / 255, 2.0, -0.5)))


@typed_generator("PRelu", weight=0.5)
def prelu(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    shape = d.shape_of(x)
    by_channel = len(shape) > 2 and d.source.chance(0.4)
    slopes = (shape[1], *[1] * (len(shape) - 2)) if by_channel else part_of(d, shape)
    d.emit(op, x, d.fresh(kind, slopes, domain=MODERATE, constant=not d.source.chance(0.25)))


@typed_generator("Clip", weight=1)
def clip(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    limits = zip(("min", "max"), d.source.choice(_LIMITS), strict=True)
    given = {name: max(limit, kind.dtype.min) for name, limit in limits if not d.source.chance(0.25)}
    if has_attribute(d, op, "min"):
        d.emit(op, x, **given)
    else:
        bounds = [scalar(d, given[name], kind.dtype) if name in given else None for name in ("min", "max")]
        d.emit(op, x, *without_trailing_gaps(bounds))


@typed_generator("Dropout", weight=0.25)
def dropout(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind)
    if has_attribute(d, op, "ratio"):
        d.emit(op, x, **attributes(d, op, ratio=(0.1, 0.0, 0.75)))
        return
    ratio = d.source.choice((None, 0.1, 0.5, 0.0))
    # Training is random, unless it drops nothing.
    training = d.source.choice((None, False, ratio == 0))
    operands = [
        None if ratio is None else scalar(d, ratio, DType.FLOAT32),
        None if training is None else d.constant(training, DType.BOOL),
    ]
    declared = results(kind.dtype, DType.BOOL) if d.source.chance(0.4) else ()
    d.emit(op, x, *without_trailing_gaps(operands), declared=declared, **attributes(d, op, seed=(7,)))
