"""Attention and RotaryEmbedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.records import record_at
from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets, stored
from circlecheck.strategies.onnx.recurrent import normal
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import MODERATE

#: Opset 24 brings ``nonpad_kv_seqlen`` and masks that are too short.
_LENGTHS_OPSET = 24


def head_width(d: Draft) -> int:
    return d.source.choice((64, 128, 80)) if d.scale.is_deployed else d.dim(1, 17)


def positions(d: Draft) -> int:
    return d.source.choice((1, 33, 65, 129)) if d.scale.is_deployed else d.dim(1, 9)


def _heads(d: Draft, dtype: DType, shape: Static, is_packed: bool) -> Tensor:
    batch, heads, count, width = shape
    return normal(d, dtype, (batch, count, heads * width) if is_packed else shape, fed=0.9)


def _query(d: Draft, kind: Kind) -> tuple[Tensor, Static]:
    """A query, and its shape as [batch, heads, positions, width]."""
    found = d.reuse(
        kind, lambda dims: len(dims) in (3, 4) and 0 not in dims and dims[-2] < 130, domain=MODERATE
    )
    if found is None:
        shape = (
            d.source.choice((1, 1, 2, 3)),
            d.source.choice((1, 2, 2, 3, 4, 4, 6)),
            positions(d),
            head_width(d),
        )
        return _heads(d, kind.dtype, shape, d.source.chance(0.4)), shape
    if len(dims := d.shape_of(found)) == 4:
        return found, dims
    heads = d.source.choice([count for count in range(1, 7) if dims[2] % count == 0])
    return found, (dims[0], heads, dims[1], dims[2] // heads)


def _mask(d: Draft, dtype: DType, scores: Static) -> Tensor:
    """Truth values, or floats that hide keys as exporters do. Now and then a query sees nothing."""
    source, rng = d.source, d.source.rng()
    outer = [1 if source.chance(0.4) else size for size in scores[:2]][source.integer(0, 2) :]
    shape = (*outer, 1 if source.chance(0.1) else scores[2], scores[3])
    seen = rng.random(shape) < 0.7
    style: Any = source.choice(("bool", "bool", "bias", -np.inf, dtype.min, -1e4))
    if style not in ("bool", -np.inf) or source.chance(0.7):
        seen[..., 0] = True
    if style == "bool":
        return stored.integers(d, seen, DType.BOOL)
    return d.input(rng.standard_normal(shape) if style == "bias" else np.where(seen, 0, style), dtype)


def _options(d: Draft, op: str) -> dict[str, Any]:
    source, record = d.source, record_at(op, d.opset)
    options: dict[str, Any] = {"is_causal": int(source.chance(0.4))}
    if source.chance(0.35):
        options["scale"] = source.choice((0.125, 1.0, 0.3, 0.01))
    if source.chance(0.25):
        options["softcap"] = source.choice((0.5, 2.0, 30.0))
    if source.chance(0.1):
        options["softmax_precision"] = CODES[DType.FLOAT32]
    for name in "left_window_size", "right_window_size":
        if record and name in record.options and source.chance(0.3):
            options[name] = source.integer(0, 3)
    if options["is_causal"]:
        options.pop("right_window_size", None)
    return options


@generator("onnx.Attention", kinds=kinds.FLOATS, weight=2)
def attention(d: Draft, op: str, kind: Kind) -> None:
    opset, source, dtype = opsets.need(d, op, kind.dtype), d.source, kind.dtype
    query, (batch, heads, queries, width) = _query(d, kind)
    is_packed, options = len(d.shape_of(query)) == 3, _options(d, op)
    shared = source.choice([count for count in range(heads, 0, -1) if heads % count == 0])
    keys = positions(d) if source.chance(0.5) else queries
    widths = width, head_width(d) if source.chance(0.3) else width
    key, value = (_heads(d, dtype, (batch, shared, keys, each), is_packed) for each in widths)
    if is_packed:
        options |= {"q_num_heads": heads, "kv_num_heads": shared}
    caches: list[Tensor | None] = [None, None]
    lengths, total = None, keys
    if source.chance(0.35):
        total += positions(d) - source.integer(0, 1)
        caches = [_heads(d, dtype, (batch, shared, total - keys, each), False) for each in widths]
    elif opset >= _LENGTHS_OPSET and source.chance(0.35):
        counts = source.rng().integers(1, keys + 1, batch)
        lengths = stored.integers(d, counts, DType.INT64)
        total = source.integer(min(max(2, counts.max()), keys), keys)
    mask = _mask(d, dtype, (batch, heads, queries, total)) if source.chance(0.55) else None
    has_scores = source.chance(0.3)
    if has_scores:
        options["qk_matmul_output_mode"] = source.integer(0, 3)
    wanted = [True, *map(bool, caches), has_scores]
    stored.with_outputs(d, op, [query, key, value, mask, *caches, lengths], wanted, **options)


def angles(d: Draft, dtype: DType, shape: Static) -> tuple[Tensor, Tensor]:
    """Tables of cosines and sines."""
    turns = d.source.rng().uniform(-np.pi, np.pi, shape)
    return d.constant(np.cos(turns), dtype), d.constant(np.sin(turns), dtype)


@generator("onnx.RotaryEmbedding", kinds=(FLOAT32, kinds.FLOAT16))
def rotary_embedding(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    source, options = d.source, {"interleaved": int(d.source.chance(0.45))}
    x = d.reuse(kind, lambda dims: len(dims) == 4 and 0 not in dims and dims[3] % 2 == 0)
    if x is None:
        shape = source.integer(1, 3), source.integer(1, 4), positions(d), 2 * -(-head_width(d) // 2)
        x = _heads(d, kind.dtype, shape, source.chance(0.4))
    else:
        shape = d.shape_of(x)  # type: ignore[assignment]
    batch, heads, count, rotated = shape
    if len(d.shape_of(x)) == 3:
        options["num_heads"] = heads
    if source.chance(0.4):
        rotated = options["rotary_embedding_dim"] = 2 * source.integer(1, rotated // 2)
    if source.chance(0.4):
        d.emit(op, x, *angles(d, kind.dtype, (batch, count, rotated // 2)), **options)
        return
    rows = count + source.integer(0, 9)
    ids = stored.integers(d, source.rng().integers(0, rows, (batch, count)), DType.INT64)
    d.emit(op, x, *angles(d, kind.dtype, (rows, rotated // 2)), ids, **options)
