"""Fourier transforms, windows, the mel filter bank, and Det."""

from __future__ import annotations

from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.operands import (
    attributes,
    has_attribute,
    typed_generator,
    without_trailing_gaps,
)
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE, MODERATE


def _count_type(d: Draft) -> DType:
    return d.source.choice((DType.INT64, DType.INT64, DType.INT32))


@typed_generator("DFT", weight=0.15)
def dft(d: Draft, op: str, kind: Kind) -> None:
    inverse, onesided = d.source.chance(0.4), d.source.chance(0.4)
    is_complex = inverse if onesided else d.source.chance(0.5)
    shape = (*d.repeated_shape(2, 4, 2, 300), 2 if is_complex else 1)
    is_attribute = has_attribute(d, op, "axis")
    default = 1 if is_attribute else -2
    axis = default
    if d.source.chance(0.6):
        axis = d.source.integer(1 if is_attribute else 0, len(shape) - 2)
        axis -= len(shape) if d.source.chance(0.3) else 0
    if 0 in shape or (shape[axis] == 1 and inverse and onesided):
        raise Reject
    length = d.ints(d.dim(1, 2 * shape[axis] + 2), _count_type(d)) if d.source.chance(0.5) else None
    options = {"inverse": int(inverse), "onesided": int(onesided)}
    if is_attribute:
        options["axis"] = axis
    listed = None if is_attribute or axis == default else d.ints(axis, DType.INT64)
    d.emit(op, d.operand(kind, shape, domain=FINITE), *without_trailing_gaps([length, listed]), **options)


@typed_generator("STFT", weight=0.15)
def stft(d: Draft, op: str, kind: Kind) -> None:
    length = d.source.choice((400, 512, 256)) if d.scale.is_deployed else d.dim(2, 33)
    step, count_type = d.source.integer(max(1, length // 8), length + 2), _count_type(d)
    parts = 2 if d.source.chance(0.2) else 1
    signal = d.fresh(kind, (d.dim(1, 3), length + d.source.integer(0, 5 * step), parts), domain=FINITE)
    window = (
        d.fresh(kind, (length,), domain=MODERATE, constant=d.source.chance(0.7))
        if d.source.chance(0.7)
        else None
    )
    stated = d.ints(length, count_type) if window is None or d.source.chance(0.5) else None
    onesided = int(parts == 1 and not d.source.chance(0.3))
    d.emit(op, signal, d.ints(step, count_type), *without_trailing_gaps([window, stated]), onesided=onesided)


@generator("onnx.HannWindow", "onnx.HammingWindow", "onnx.BlackmanWindow", kinds=kinds.FLOATS, weight=0.05)
def window(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    options = attributes(d, op, periodic=(0,), alpha=(0.5, 0.6), beta=(0.5, 0.4))
    d.emit(op, d.ints(d.dim(2, 513), _count_type(d)), output_datatype=CODES[kind.dtype], **options)


@generator("onnx.MelWeightMatrix", kinds=kinds.FLOATS, weight=0.05)
def mel_weights(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    rate, count_type = d.source.choice((16000, 8192, 22050, 44100)), _count_type(d)
    counts = d.dim(2, 40), d.source.choice((16, 64, 255, 400, 512)), rate
    edges = d.source.choice((0, 20, 125, 300)), rate * d.source.choice((0.5, 0.475, 0.25))
    operands = [d.ints(each, count_type) for each in counts] + [
        d.constant(each, DType.FLOAT32) for each in edges
    ]
    d.emit(op, *operands, output_datatype=CODES[kind.dtype])


@typed_generator("Det", weight=0.15)
def det(d: Draft, op: str, kind: Kind) -> None:
    size = d.dim(1, 7)
    batch = d.repeated_shape(0, 2, size * size, 24)
    d.emit(op, d.operand(kind, (*batch, size, size), domain=MODERATE))
