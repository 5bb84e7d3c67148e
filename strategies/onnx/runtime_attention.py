"""ONNX Runtime's own attention, rotary and embedding operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets, stored
from circlecheck.strategies.onnx.attention import angles, head_width, positions
from circlecheck.strategies.onnx.recurrent import normal
from circlecheck.strategies.recipes import generator


def _sizes(d: Draft) -> tuple[int, int, int, int]:
    """A batch, and numbers of heads, of positions and of elements in a head."""
    return d.source.choice((1, 1, 2, 3)), d.source.integer(1, 4), positions(d), head_width(d)


def _mask(d: Draft, scores: Static, *, has_starts: bool) -> Tensor | None:
    (batch, _, queries, keys), rng = scores, d.source.rng()
    style = d.source.choice(("none", "keys", "keys", "ends", "matrix", "starts" if has_starts else "none"))
    if style == "none" or keys == 1:
        return None
    ends = rng.integers(1, keys + 1, batch)
    if style in ("ends", "starts"):
        return stored.integers(
            d, ends if style == "ends" else np.append(ends, rng.integers(0, ends)), DType.INT32
        )
    seen = rng.random((batch, keys) if style == "keys" else (batch, queries, keys)) < 0.7
    seen[..., 0] = True
    return stored.integers(d, seen, DType.INT32)


def _bias(d: Draft, dtype: DType, scores: Static) -> Tensor | None:
    outer = [1 if d.source.chance(0.4) else size for size in scores[:2]]
    return normal(d, dtype, (*outer, *scores[2:]), fed=0.7) if d.source.chance(0.3) else None


def _options(d: Draft, heads: int) -> dict[str, Any]:
    scale = d.source.choice((0.125, 1.0, 0.3)) if d.source.chance(0.3) else None
    return {"num_heads": heads, "unidirectional": int(d.source.chance(0.35)), "scale": scale}


def _bytes(d: Draft, shape: Static, dtype: DType, terms: int, *, fed: bool = False) -> tuple[Tensor, ...]:
    """Seven-bit values that stand for trained ones, their scale and their zero point."""
    zero = 0 if dtype is DType.INT8 else d.source.integer(100, 150)
    data = d.source.rng().integers(zero - 63, zero + 64, shape)
    quant = Quantization((1 + d.source.fraction()) / 60 / terms**0.5, zero)
    return d.input(data, dtype) if fed else d.constant(data, dtype), *stored.parameters(d, quant, dtype)


@generator("com.microsoft.Attention", kinds=(FLOAT32,), weight=0.5)
@generator("com.microsoft.QAttention", kinds=(kinds.UINT8,), weight=0.5)
def projecting_attention(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    (batch, heads, queries, width), inner, dtype = _sizes(d), d.dim(1, 33), DType.FLOAT32
    options, hidden, keys, past = _options(d, heads), [heads * width] * 3, queries, None
    if d.source.chance(0.3):
        keys += positions(d)
        past = normal(d, dtype, (2, batch, heads, keys - queries, width), fed=0.9)
    elif kind is FLOAT32 and d.source.chance(0.25):
        hidden[2] = heads * head_width(d)
        options["qkv_hidden_sizes"] = tuple(hidden)
    scores, sizes = (batch, heads, queries, keys), ((batch, queries, inner), (inner, sum(hidden)))
    bias, mask = normal(d, dtype, (sum(hidden),), 4), _mask(d, scores, has_starts=True)
    if kind is FLOAT32:
        x, weights = normal(d, dtype, sizes[0], fed=1.0), normal(d, dtype, sizes[1], inner)
        operands = [x, weights, bias, mask, past, None if past else _bias(d, dtype, scores)]
    else:
        x, x_scale, x_zero = _bytes(d, sizes[0], kind.dtype, 1, fed=True)
        weights, scale, zero = _bytes(d, sizes[1], d.source.choice((DType.INT8, DType.UINT8)), inner)
        operands = [x, weights, bias, x_scale, scale, mask, x_zero, zero, past]
    stored.with_outputs(d, op, operands, [True, past is not None], **options)


@generator("com.microsoft.MultiHeadAttention", kinds=(FLOAT32,), weight=0.4)
def multi_head_attention(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    (batch, heads, queries, width), dtype = _sizes(d), kind.dtype
    options = _options(d, heads)
    keys = positions(d) if not options["unidirectional"] and d.source.chance(0.4) else queries
    past = positions(d) if d.source.chance(0.3) else 0
    widths = width, head_width(d) if not past and d.source.chance(0.3) else width
    query = normal(d, dtype, (batch, queries, heads * width), fed=1.0)
    key, value = (normal(d, dtype, (batch, keys, heads * each), fed=1.0) for each in widths)
    bias = normal(d, dtype, (heads * (width + sum(widths)),), 4) if d.source.chance(0.5) else None
    caches = [normal(d, dtype, (batch, heads, past, each), fed=1.0) if past else None for each in widths]
    scores = batch, heads, queries, past + keys
    operands = [query, key, value, bias, _mask(d, scores, has_starts=False), _bias(d, dtype, scores), *caches]
    stored.with_outputs(d, op, operands, [True, *map(bool, caches)], **options)


@generator("com.microsoft.GroupQueryAttention", kinds=(FLOAT32,), weight=0.5)
def group_query_attention(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    (batch, shared, count, _), source, dtype = _sizes(d), d.source, kind.dtype
    heads, width = shared * source.integer(1, 3), source.choice((8, 16, 32, 64))
    past = positions(d) if source.chance(0.6) else 0
    if past and batch > 1:
        # A later prompt of several tokens must come alone.
        count = 1
    options: dict[str, Any] = {
        "num_heads": heads,
        "kv_num_heads": shared,
        "scale": _options(d, heads)["scale"],
    }
    options["softcap"] = source.choice((0.5, 30.0)) if source.chance(0.2) else None
    counts = (heads + 2 * shared,) if source.chance(0.3) else (heads, shared, shared)
    parts = [normal(d, dtype, (batch, count, each * width), fed=1.0) for each in counts]
    caches = [normal(d, dtype, (batch, shared, past, width), fed=1.0) for _ in range(2)]
    lengths = d.input(np.full(batch, past + count - 1), DType.INT32), d.ints(past + count)
    tables: tuple[Tensor, ...] = ()
    if width % 16 == 0 and source.chance(0.6):
        tables = angles(d, dtype, (past + count + source.integer(0, 3), source.choice((width // 2, 8))))
        options |= {"do_rotary": 1, "rotary_interleaved": source.integer(0, 1)}
    operands = [*[*parts, None, None][:3], *caches, *lengths, *tables]
    stored.with_outputs(d, op, operands, [True] * 3, **options)


@generator("com.microsoft.RotaryEmbedding", kinds=(FLOAT32, kinds.FLOAT16), weight=0.3)
def rotary_embedding(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    (batch, heads, count, half), source = _sizes(d), d.source
    shape = (batch, count, 2 * heads * half) if source.chance(0.6) else (batch, heads, count, 2 * half)
    options = {"interleaved": source.integer(0, 1)}
    if source.chance(0.4):
        half = source.integer(1, half)
        options |= {"num_heads": heads, "rotary_embedding_dim": 2 * half}
    spare = source.integer(0, 9)
    ids = [spare] if source.chance(0.3) else source.rng().integers(0, count + spare, (batch, count))
    x, tables = normal(d, kind.dtype, shape, fed=1.0), angles(d, kind.dtype, (count + spare, half))
    d.emit(op, x, stored.integers(d, ids, DType.INT64), *tables, **options)


@generator("com.microsoft.EmbedLayerNormalization", kinds=(FLOAT32,), weight=0.3)
@generator("com.microsoft.QEmbedLayerNormalization", kinds=(FLOAT32,), weight=0.2)
def embedding(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    source, rng, hidden = d.source, d.source.rng(), d.width(33, 64, 768) + 1
    shape, has_segments = (source.integer(1, 3), d.dim(1, 9)), source.chance(0.7)
    rows = d.dim(2, 33), shape[1] + source.integer(0, 3), 2
    ids = d.input(rng.integers(0, rows[0], shape), DType.INT32)
    segments = d.input(rng.integers(0, rows[2], shape), DType.INT32) if has_segments else None
    lengths = rng.integers(1, shape[1] + 1, (shape[0], 1))
    mask = d.input(np.arange(shape[1]) < lengths, DType.INT32)
    sizes = [(count, hidden) for count in rows] + [(hidden,)] * 2
    options = {"epsilon": source.choice((1e-12, 1e-5, 0.1))}
    if "QEmbed" in op:
        dtype = source.choice((DType.UINT8, DType.INT8))
        weights, *parameters = (
            list(each) for each in zip(*(_bytes(d, size, dtype, 1) for size in sizes), strict=True)
        )
    else:
        weights, parameters = [normal(d, kind.dtype, size) for size in sizes], []
    if not has_segments:
        for each in weights, *parameters:
            each[2] = None
    operands = [ids, segments, *weights, mask, *(tensor for each in parameters for tensor in each)]
    if not parameters and source.chance(0.3):
        operands.append(d.input(rng.integers(0, rows[1], shape), DType.INT32))
    stored.with_outputs(d, op, operands, [True, True, not parameters and source.chance(0.3)], **options)
