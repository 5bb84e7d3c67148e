"""Attention and embeddings as exporters write them out for transformers."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT32, FLOAT64, Kind
from circlecheck.strategies.onnx.patterns.layers import layer_norm
from circlecheck.strategies.onnx.patterns.pieces import (
    GENTLE,
    cast,
    commuted,
    emit,
    index,
    pattern,
    reshape,
    start,
    twist,
)
from circlecheck.strategies.templates import number

_LAYER_NORMALIZATION_OPSET = 17
_BERT_OPS = "MatMul Add Reshape Transpose Div Softmax Unsqueeze Cast Sub Mul"


def _visible(d: Draft, shape: Static) -> np.ndarray:
    """Which keys are attended to; the first always is."""
    visible = d.source.rng().random(shape) < 0.7
    visible[..., 0] = True
    return visible


@pattern("attention", "MatMul Transpose Mul Add Softmax", 6, (FLOAT32, FLOAT64), weight=1.5)
def attention(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "axis", "shared heads", "early scale", "select", "no mask")
    *batch, length, width = *d.shape(1, 2, empty=False, elements=6), d.dim(1, 9), d.dim(1, 17)
    query = start(d, kind, (*batch, length, width), domain=GENTLE)
    keys, rank = length if d.source.chance(0.6) else d.dim(1, 9), len(batch) + 2
    if changed == "shared heads":
        batch[-1] = 1
    key, value = (d.fresh(kind, (*batch, keys, width), domain=GENTLE) for _ in range(2))
    op, factor = d.source.choice((("Mul", width**-0.5), ("Div", width**0.5)))
    if changed == "early scale":
        query = emit(d, op, query, number(d, factor, query))
    scores = emit(d, "MatMul", query, emit(d, "Transpose", key, perm=(*range(rank - 2), rank - 1, rank - 2)))
    if changed != "early scale":
        scores = emit(d, op, scores, number(d, factor, scores, odd=0.15))
    visible = _visible(d, d.source.choice(((length, keys), (keys,), d.shape_of(scores))))
    hidden, feed = d.source.choice((-1e4, -1e9, -math.inf)), d.source.choice((d.input, d.constant))
    if changed == "select":
        scores = emit(d, "Where", feed(visible, DType.BOOL), scores, number(d, hidden, scores))
    elif changed != "no mask":
        scores = commuted(d, "Add", scores, feed(np.where(visible, 0, hidden), kind.dtype))
    return emit(d, "MatMul", emit(d, "Softmax", scores, axis=rank - 1 - (changed == "axis")), value)


def _weights(d: Draft, shape: Static, size: float = 0.5) -> Tensor:
    """Of the size that training leaves, so that a long chain stays determined."""
    return d.constant(d.source.rng().standard_normal(shape) * size, DType.FLOAT32)


def _normalized(d: Draft, x: Tensor) -> Tensor:
    if (d.opset or 0) < _LAYER_NORMALIZATION_OPSET:
        return layer_norm(d, x)
    width = d.shape_of(x)[-1:]
    return emit(d, "LayerNormalization", x, _weights(d, width), _weights(d, width), axis=-1)


def _linear(d: Draft, x: Tensor) -> Tensor:
    width = d.shape_of(x)[-1]
    return emit(d, "Add", emit(d, "MatMul", x, _weights(d, (width, width))), _weights(d, (width,)))


def _padding_mask(d: Draft, batch: int, length: int, changed: str) -> Tensor:
    """From ones and zeros for the tokens, what is added to their scores."""
    mask = d.input(_visible(d, (batch, length)), DType.INT64)
    d.symbols[mask] = ("batch", "tokens")
    for axis in 1, 3 if changed == "mask axis" else 2:
        mask = emit(d, "Unsqueeze", mask, axes=(axis,))
    hidden = emit(d, "Sub", d.constant(1.0, DType.FLOAT32), cast(d, mask, DType.FLOAT32))
    return emit(d, "Mul", hidden, d.constant(-2.0 if changed == "mask value" else -1e4, DType.FLOAT32))


@pattern("BERT attention", _BERT_OPS, 36, (FLOAT32,), since=13, weight=0.5)
@pattern("old BERT attention", _BERT_OPS, 36, (FLOAT32,), since=9, until=12, weight=1)
def bert_attention(d: Draft, kind: Kind) -> Tensor:
    """A whole block, from the normalisation before it to the residual sum."""
    changed = twist(d, "scale", "mask value", "mask axis", "softmax axis", "key order")
    batch, length, heads, size = (d.source.integer(low, low + 2) for low in (1, 2, 1, 2))
    size = length if changed == "key order" else size
    tokens = d.input(d.source.rng().standard_normal((batch, length, heads * size)), kind.dtype)
    # With known sizes, the products become Gemms before the block is recognised.
    d.symbols[tokens] = ("batch", "tokens", "")
    x = _normalized(d, tokens)

    def projected(*perm: int) -> Tensor:
        return emit(d, "Transpose", reshape(d, _linear(d, x), (0, 0, heads, size)), perm=perm)

    query, value = projected(0, 2, 1, 3), projected(0, 2, 1, 3)
    key = projected(0, 2, 1, 3) if changed == "key order" else projected(0, 2, 3, 1)
    divisor = d.constant(size if changed == "scale" else math.sqrt(size), kind.dtype)
    scores = emit(d, "Div", emit(d, "MatMul", query, key), divisor)
    scores = emit(d, "Add", scores, _padding_mask(d, batch, length, changed))
    mixed = emit(d, "MatMul", emit(d, "Softmax", scores, axis=2 if changed == "softmax axis" else 3), value)
    joined = reshape(d, emit(d, "Transpose", mixed, perm=(0, 2, 1, 3)), (0, 0, heads * size))
    return emit(d, "Add", _linear(d, joined), x)


@pattern("rotary embedding", "Slice Neg Concat Mul Add", 7, (FLOAT32,), since=10, weight=0.4)
def rotary_embedding(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "sign", "order", "halves")
    length, half = d.dim(1, 5), d.dim(1, 9)
    x = start(d, kind, (d.dim(1, 2), d.dim(1, 3), length, 2 * half), domain=GENTLE)
    first, second = (emit(d, "Slice", x, starts=(at,), ends=(at + half,), axes=(3,)) for at in (0, half))
    parts = (second, emit(d, "Neg", first)) if changed == "sign" else (emit(d, "Neg", second), first)
    turned = emit(d, "Concat", *(parts[::-1] if changed == "order" else parts), axis=3)
    angles = d.source.rng().uniform(0, 6, (1, 1, length, 2 * half))
    if changed != "halves":
        angles[..., half:] = angles[..., :half]
    cosine, sine = (d.input(function(angles), kind.dtype) for function in (np.cos, np.sin))
    return emit(d, "Add", emit(d, "Mul", x, cosine), emit(d, "Mul", turned, sine))


@pattern("embeddings", "Gather Add LayerNormalization", 6, (FLOAT32,), weight=0.4)
def embeddings(d: Draft, kind: Kind) -> Tensor:
    """The sum of a token's, a position's and a segment's rows, normalised."""
    changed = twist(d, "positions", "negative")
    batch, length, width, rows = d.dim(1, 3), d.dim(2, 5), d.dim(2, 17), 7

    def looked_up(indices: Tensor) -> Tensor:
        return emit(d, "Gather", _weights(d, (rows, width)), indices)

    tokens, segments = d.source.rng().integers(
        -rows if changed == "negative" else 0, rows, (2, batch, length)
    )
    positions = np.tile(np.arange(length), (batch, 1)) + (changed == "positions")
    total = emit(d, "Add", looked_up(d.input(tokens, DType.INT64)), looked_up(index(d, positions)))
    return _normalized(d, emit(d, "Add", total, looked_up(d.input(segments, DType.INT64))))
