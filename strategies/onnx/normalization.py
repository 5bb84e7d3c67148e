"""Softmaxes, normalisations and losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx.operands import (
    any_axis,
    attributes,
    has_attribute,
    part_of,
    results,
    scalar,
    typed_generator,
    without_trailing_gaps,
)
from circlecheck.strategies.values import FINITE, MODERATE, Domain

_EPSILONS = (1e-6, 1e-3, 0.1, 1.0, 1e-12)
_ONE_AXIS_OPSET = 13


def _data(d: Draft, kind: Kind, ranks: tuple[int, int]) -> Tensor:
    """Mostly any data. Sometimes its variance is near the usual epsilons, or its mean is far from zero."""
    style = d.source.weighted({"any": 78, "faint": 15, "offset": 7})
    if style == "any":
        return d.operand(kind, ranks=ranks, empty=False, domain=FINITE)
    noise = d.source.rng().standard_normal(d.shape(*ranks, empty=False))
    if style == "faint":
        return d.input(noise * d.source.choice((3e-3, 1e-3, 1e-2, 1e-6)), kind.dtype)
    return d.input(noise + d.source.choice((5, 20, 300)), kind.dtype)


def _parameter(d: Draft, kind: Kind, shape: tuple[int, ...], domain: Domain = MODERATE) -> Tensor:
    return d.fresh(kind, shape, domain=domain, constant=not d.source.chance(0.2))


def _epsilon(d: Draft, op: str) -> dict[str, Any]:
    return attributes(d, op, epsilon=_EPSILONS)


@typed_generator("Softmax", weight=1.2)
@typed_generator("LogSoftmax", weight=0.4)
@typed_generator("Hardmax", weight=0.2)
def softmax(d: Draft, op: str, kind: Kind) -> None:
    assert d.opset is not None
    x = (
        d.fresh(kind, (d.dim(1, 2), d.dim(127, 1025)))
        if d.source.chance(0.06)
        else d.operand(kind, ranks=(1, 7))
    )
    rank = len(d.shape_of(x))
    has_default_axis = rank > 1 or d.opset >= _ONE_AXIS_OPSET
    d.emit(op, x, **({} if has_default_axis and d.source.chance(0.35) else {"axis": any_axis(d, op, rank)}))


@typed_generator("BatchNormalization", weight=0.8)
def batch(d: Draft, op: str, kind: Kind) -> None:
    x = _data(d, kind, (2, 5))
    options = _epsilon(d, op) | attributes(d, op, momentum=(0.5, 0.99))
    shape = d.shape_of(x)[1:2]
    if has_attribute(d, op, "spatial") and d.source.chance(0.3):
        options["spatial"], shape = 0, d.shape_of(x)[1:]
    parameters = [_parameter(d, kind, shape) for _ in range(3)]
    # Trained variances are often near the epsilon.
    variance = _parameter(d, kind, shape, Domain(0, d.source.choice((8, 8, 1e-3, 1e-5)), strict=True))
    if has_attribute(d, op, "training_mode") and d.source.chance(0.15):
        options |= {"training_mode": 1, "declared": results(*[kind.dtype] * 3)}
    d.emit(op, x, *parameters, variance, **options)


@typed_generator("InstanceNormalization", weight=0.5)
def instance(d: Draft, op: str, kind: Kind) -> None:
    x = _data(d, kind, (3, 5))
    scale, shift = (_parameter(d, kind, d.shape_of(x)[1:2]) for _ in range(2))
    d.emit(op, x, scale, shift, **_epsilon(d, op))


@typed_generator("GroupNormalization", weight=0.3)
def group(d: Draft, op: str, kind: Kind) -> None:
    x = _data(d, kind, (3, 5))
    channels = d.shape_of(x)[1]
    count = d.source.choice([count for count in range(1, channels + 1) if channels % count == 0])
    scale, shift = (_parameter(d, kind, (channels,)) for _ in range(2))
    d.emit(op, x, scale, shift, num_groups=count, **_epsilon(d, op))


@typed_generator("LayerNormalization", weight=0.8)
@typed_generator("RMSNormalization", weight=0.4)
@typed_generator("SimplifiedLayerNormalization", weight=0.1)
def layer(d: Draft, op: str, kind: Kind) -> None:
    x = _data(d, kind, (1, 5))
    axis = d.axis(len(d.shape_of(x))) if d.source.chance(0.5) else -1
    shape = d.shape_of(x)[axis:]
    has_shift = op == "onnx.LayerNormalization" and not d.source.chance(0.3)
    shapes = [part_of(d, shape) if d.source.chance(0.15) else shape for _ in range(2 if has_shift else 1)]
    most = {"onnx.LayerNormalization": 2, "onnx.SimplifiedLayerNormalization": 1}.get(op, 0)
    statistics = d.source.integer(0, most) if d.source.chance(0.3) else 0
    declared = results(kind.dtype, *[DType.FLOAT32] * statistics)
    d.emit(
        op,
        x,
        *[_parameter(d, kind, each) for each in shapes],
        axis=axis,
        declared=declared,
        **_epsilon(d, op),
    )


@typed_generator(
    "com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization", weight=0.1
)
def skip_layer(d: Draft, op: str, kind: Kind) -> None:
    x = _data(d, kind, (2, 3))
    shape = d.shape_of(x)
    shared = d.source.choice((shape[1:], (1, *shape[1:]))) if len(shape) == 3 else shape
    skip = d.fresh(kind, shared if d.source.chance(0.2) else shape, domain=FINITE)
    count = 2 if op == "com.microsoft.SkipLayerNormalization" else 1
    optional = [_parameter(d, kind, shape[-1:]) if d.source.chance(0.6) else None for _ in range(count)]
    options = _epsilon(d, op)
    if op == "com.microsoft.SkipLayerNormalization" and d.source.chance(0.3):
        options["declared"] = results(kind.dtype, DType.FLOAT32, DType.FLOAT32, kind.dtype)
    d.emit(op, x, skip, _parameter(d, kind, shape[-1:]), *without_trailing_gaps(optional), **options)


@typed_generator("MeanVarianceNormalization", weight=0.15)
def mean_variance(d: Draft, op: str, kind: Kind) -> None:
    x = _data(d, kind, (1, 5))
    rank, options = len(d.shape_of(x)), _epsilon(d, op)
    if rank < 4 or d.source.chance(0.5):
        options["axes"] = tuple(sorted(d.source.permutation(rank)[: d.source.integer(1, rank)]))
    d.emit(op, x, **options)


@typed_generator("LpNormalization", weight=0.25)
def by_norm(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5))
    axis = d.axis(len(d.shape_of(x))) if d.source.chance(0.6) else -1
    d.emit(op, x, axis=axis, **attributes(d, op, p=(1,)))


@typed_generator("LRN", weight=0.25)
def local_response(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(3, 5) if d.source.chance(0.1) else (4, 4))
    options = attributes(d, op, alpha=(0.5, 1.0, 0.01, 2e-5), beta=(0.5, 1.0, 0.6, 2.0), bias=(2.0, 0.5, 9.0))
    d.emit(op, x, size=d.source.choice((5, 3, 3, 5, 1, 7, 11, 2, 4)), **options)


@typed_generator("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss", weight=0.1)
def loss(d: Draft, op: str, kind: Kind) -> None:
    scores = d.operand(kind, ranks=(2, 4), empty=False, domain=FINITE)
    batch, classes, *rest = d.shape_of(scores)
    rng, options = d.source.rng(), attributes(d, op, reduction=("none", "sum"), ignore_index=(0, -1, classes))
    labels = rng.integers(classes, size=(batch, *rest))
    if "ignore_index" in options:
        labels = np.where(rng.random(labels.shape) < 0.3, options["ignore_index"], labels)
    operands = [scores, scalar(d, labels, d.source.choice((DType.INT64, DType.INT32)), fed=0.7)]
    if d.source.chance(0.5):
        operands.append(_parameter(d, kind, (classes,), Domain(0.125, 8, strict=True)))
    if op == "onnx.SoftmaxCrossEntropyLoss" and d.source.chance(0.4):
        options["declared"] = results(kind.dtype, kind.dtype)
    d.emit(op, *operands, **options)
