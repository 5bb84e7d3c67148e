"""ONNX Runtime's operators for language models: GroupQueryAttention and its own RotaryEmbedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.attention import at_positions
from circlecheck.oracle.dialects.onnx.pointwise import require_shape, wanted_shapes
from circlecheck.oracle.dialects.onnx.products import require_broadcast_to
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.runtime_attention import head_width, refuse
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import FLOATS, agreed, dims, operand, optional, require, values
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import attention


def _rotary_shape(node: Node) -> Shape:
    require(len(dims(node, 0)) in (3, 4), "its input must have rank 3 or 4")
    require_shape(node, 3, dims(node, 2, 2))
    return dims(node, 0)


def _rotated(
    ctx: Context, heads: Interval, tables: Any, positions: Array, interleaved: int | None
) -> Interval:
    cosine, sine = at_positions(tables[0], tables[1], positions)
    require(2 * cosine.shape[-1] <= heads.shape[-1], "its tables are wider than half a head")
    return attention.rotated(heads, cosine[:, None], sine[:, None], ctx.precision, bool(interleaved))


@onnx_op("com.microsoft.RotaryEmbedding", shape=_rotary_shape, known="position_ids", integers="position_ids")
def rotary_embedding(
    ctx: Context, x: Interval, ids: Interval, *tables: Interval, interleaved: int
) -> Interval:
    refuse(ctx, "is_packed_batching")
    rotated = 2 * tables[0].shape[1]
    if (
        ctx["scale"] not in (None, 1.0)
        or not rotated
        or ctx["rotary_embedding_dim"] not in (None, 0, rotated)
    ):
        raise NotEvaluable("no reference for a scale, or for tables that are not half the rotated width")
    heads = x
    if len(x.shape) == 3:
        count = ctx["num_heads"] or x.shape[2] // rotated
        head_width(x.shape[2], count)
        heads = attention.split_heads(x, count)
    if not ctx["rotary_embedding_dim"] and heads.shape[3] != rotated:
        raise NotEvaluable("its tables do not cover a head, and it states no rotary_embedding_dim")
    batch, _, length, _ = heads.shape
    # A single number is the first position.
    positions = ids.value + np.arange(length)[None] if ids.shape in ((), (1,)) else ids.value
    require(positions.shape in ((1, length), (batch, length)), "position_ids does not fit the input")
    result = _rotated(ctx, heads, tables, positions, interleaved)
    return attention.join_heads(result) if len(x.shape) == 3 else result


def _grouped_dtypes(node: Node) -> list[DType]:
    dtype = agreed(node, (0, 1, 2, 7, 8, 10), FLOATS)
    cache = agreed(node, (3, 4)) if optional(node, 3) else dtype
    pairs = zip(node.outputs, (dtype, cache, cache, dtype), strict=False)
    return [DType.VARIANT if tensor.dtype is DType.VARIANT else own for tensor, own in pairs]


def _grouped_shapes(node: Node) -> list[Shape]:
    (batch, queries, hidden), heads, shared = (
        dims(node, 0, 3),
        node.options["num_heads"],
        node.options["kv_num_heads"],
    )
    require(min(heads, shared) > 0 and heads % shared == 0, f"{shared} heads of keys do not divide {heads}")
    require(bool(optional(node, 1)) == bool(optional(node, 2)), "key and value must come together")
    require(bool(optional(node, 3)) == bool(optional(node, 4)), "past_key and past_value must come together")
    width = head_width(hidden, heads if optional(node, 1) else heads + 2 * shared)
    result = batch, queries, width and width * heads
    if node.options["kv_cache_bit_width"] or node.options["sliding_window_cache"] or optional(node, 16):
        return wanted_shapes(node, [result, None, None, None])
    for index in 1, 2:
        require_shape(node, index, (batch, None, width and width * shared))
        require_shape(node, index + 2, (batch, shared, None, width))
    past = shapes.merge_dim(dims(node, 3, 4)[2], dims(node, 4, 4)[2]) if optional(node, 3) else 0
    total = values(node, 6)
    require(total is None or len(total) == 1, "total_sequence_length must have one element")
    # A cache with room to spare keeps its length.
    cache = batch, shared, None if past is None or total is None else max(past, total[0]), width
    return wanted_shapes(node, [result, cache, cache, (batch, heads, queries, total[0] if total else None)])


def _cache(past: Interval | None, new: Interval, starts: Array, shape: tuple[int, ...]) -> Interval:
    """Each row's earlier positions and then its new ones, with zeros after them."""

    def filled(old: Array, added: Array) -> Array:
        cache = np.zeros(shape)
        for row, start in enumerate(starts):
            cache[row, :, :start] = old[row, :, :start]
            cache[row, :, start : start + added.shape[2]] = added[row]
        return cache

    return Interval.combine(filled, past or new, new)


@onnx_op(
    "com.microsoft.GroupQueryAttention",
    dtype=_grouped_dtypes,
    shape=_grouped_shapes,
    structural="seqlens_k total_sequence_length",
)
def group_query_attention(ctx: Context, *operands: Any, num_heads: int, kv_num_heads: int) -> list[Interval]:
    query, key, value, past_key, past_value, last, total, cosine, sine, _, bias, *_ = operands
    unknown = "position_ids head_sink k_scale v_scale q_norm_weight k_norm_weight query_seqlens"
    refuse(ctx, "sliding_window_cache kv_cache_bit_width qk_output", unknown)
    is_plain_cache = past_key is None or operand(ctx.node, 3).dtype is ctx.dtype
    if ctx["smooth_softmax"] == 1 or not ctx["causal"] or not is_plain_cache or len(ctx.node.outputs) > 3:
        raise NotEvaluable(
            "no reference for a smooth softmax, a quantized cache, or attention that is not causal"
        )
    if key is None:
        packed = attention.split_heads(query, num_heads + 2 * kv_num_heads)
        query, key, value = (
            packed[:, :num_heads],
            packed[:, num_heads:-kv_num_heads],
            packed[:, -kv_num_heads:],
        )
    else:
        query, key, value = map(
            attention.split_heads, (query, key, value), (num_heads, kv_num_heads, kv_num_heads)
        )
    (batch, _, count, width), keys, lengths = query.shape, total.value.item(), last.value.ravel() + 1
    # The first prompt has no past, and may be padded at its end.
    starts = np.zeros_like(lengths) if keys == count else lengths - count
    fits = len(lengths) == batch and ((lengths > 0) & (lengths <= keys) & (starts >= 0)).all()
    require(
        fits and starts.max(initial=0) <= (past_key.shape[2] if past_key else 0), "seqlens_k does not fit"
    )
    if key.shape[2] != count or value.shape[2] != count or 0 <= ctx["local_window_size"] < keys:
        raise NotEvaluable("no reference for cross attention, or for a local window that hides a key")
    positions = starts[:, None] + np.arange(count)
    if ctx["do_rotary"]:
        require(cosine and sine and len(cosine.shape) == 2 and cosine.shape == sine.shape, "needs two tables")
        query, key = (
            _rotated(ctx, each, (cosine, sine), positions, ctx["rotary_interleaved"]) for each in (query, key)
        )
    shape = batch, kv_num_heads, max(keys, past_key.shape[2] if past_key else 0), width
    caches = _cache(past_key, key, starts, shape), _cache(past_value, value, starts, shape)
    key, value = (
        each.map(lambda array: array[:, :, :keys].repeat(num_heads // kv_num_heads, 1)) for each in caches
    )
    scores = attention.scores(query, key, ctx["scale"] or width**-0.5, ctx.precision)
    if (ctx["softcap"] or 0) > 0:
        scores = attention.soft_capped(scores, ctx["softcap"], ctx.precision)
    if bias is not None:
        require_broadcast_to(bias.shape, scores.shape, "attention_bias")
        scores = arithmetic.add(scores, bias, ctx.precision)
    own, end = positions[:, None, :, None], lengths[:, None, None, None]
    shares = attention.weights(attention.masked(scores, np.arange(keys) <= own), ctx.precision)
    result = attention.attend(shares, value, ctx.precision).undetermined_where(own >= end)
    stale = np.arange(shape[2])[:, None] >= end
    return [attention.join_heads(result), *(each.undetermined_where(stale) for each in caches)][
        : len(ctx.node.outputs)
    ]


declare("com.microsoft.RotaryEmbedding", flag_options=("interleaved",))
declare("com.microsoft.GroupQueryAttention", flag_options=("do_rotary", "rotary_interleaved"))
