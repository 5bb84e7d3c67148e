"""Attention and RotaryEmbedding."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.dialects.onnx.pointwise import wanted_shapes
from circlecheck.oracle.dialects.onnx.products import require_broadcast_to
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dim, Dims, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import attention

#: From here on, a mask with too few columns is padded.
_PADDED_MASK_OPSET = 24


def _by_heads(node: Node, index: int, option: str) -> Dims:
    """An operand's shape as [batch, heads, positions, width]."""
    shape = dims(node, index, len(dims(node, 0)))
    require(len(shape) in (3, 4), "its operands must have rank 3 or 4")
    if len(shape) == 4:
        require(shape[1] != 0, "needs at least one head")
        return shape
    (batch, positions, hidden), heads = shape, node.options[option] or 0
    require(heads > 0 and (hidden or 0) % heads == 0, f"{option} must divide a hidden size of {hidden}")
    return batch, heads, positions, hidden and hidden // heads


def plus(a: Dim, b: Dim) -> Dim:
    return None if a is None or b is None else a + b


def _attention_shapes(node: Node) -> list[Shape]:
    batch, heads, queries, width = _by_heads(node, 0, "q_num_heads")
    key, value = (_by_heads(node, index, "kv_num_heads") for index in (1, 2))
    shapes.merge(key, (batch, value[1], value[2], width))
    shapes.merge_dim(batch, value[0], "the batches of Q and V")
    require(width != 0, "a head must not be empty")
    require((heads or 0) % (key[1] or 1) == 0, f"{key[1]} heads of K do not divide {heads} of Q")
    require(bool(optional(node, 4)) == bool(optional(node, 5)), "past_key and past_value must come together")
    total = key[2]
    if optional(node, 4):
        past = dims(node, 4, 4)[2]
        shapes.merge(dims(node, 4), (*key[:2], past, key[3]))
        shapes.merge(dims(node, 5, 4), (*value[:2], past, value[3]))
        total = plus(past, total)
    if optional(node, 6):
        shapes.merge(dims(node, 6, 1), (batch,))
    result: Dims = batch, heads, queries, value[3]
    if len(dims(node, 0)) == 3:
        result = batch, queries, shapes.element_count((heads, value[3]))
    caches = [(*each[:2], total, each[3]) for each in (key, value)]
    return wanted_shapes(node, [result, *caches, (batch, heads, queries, total)])


def _visible(ctx: Context, shape: tuple[int, ...], past: int, lengths: Interval | None) -> Array:
    """Which keys each query may see, by its position alone."""
    queries, keys = shape[-2:]
    key, offset = np.arange(keys), np.asarray(past)
    visible: Any = np.True_
    if lengths is not None:
        require(not past, "nonpad_kv_seqlen cannot go with past_key")
        length = lengths.value.reshape(-1, 1, 1, 1)
        require(((length >= 0) & (length <= keys)).all(), "nonpad_kv_seqlen is out of range")
        visible, offset = key < length, length - queries
    distance = key - (np.arange(queries)[:, None] + offset)
    if ctx["is_causal"]:
        visible = visible & (distance <= 0)
    if (left := ctx.node.options.get("left_window_size", -1)) >= 0:
        visible = visible & (distance >= -left)
    if (right := ctx.node.options.get("right_window_size", -1)) >= 0:
        visible = visible & (distance <= right)
    return np.asarray(visible)


def _with_mask(ctx: Context, scores: Interval, mask: Interval, precision: Precision) -> Interval:
    if operand(ctx.node, 3).dtype.is_integer or not (mask.is_float or mask.is_point()):
        raise NotEvaluable("no reference for a mask of integers, or of truth values that are not determined")
    missing = scores.shape[-1] - mask.shape[-1] if mask.shape else 0
    if missing > 0 and (ctx.op.version or 0) >= _PADDED_MASK_OPSET:
        if mask.shape[-1] == 1:
            raise NotEvaluable("a mask of one column may be broadcast or padded")
        pads = [(0, 0)] * (len(mask.shape) - 1) + [(0, missing)]
        fill = -np.inf if mask.is_float else False
        mask = mask.map(lambda array: np.pad(array, pads, constant_values=fill))
    require_broadcast_to(mask.shape, scores.shape, "attn_mask")
    return arithmetic.add(scores, mask, precision) if mask.is_float else attention.masked(scores, mask.value)


def _coarsest(ctx: Context, *dtypes: DType) -> Precision:
    return max(map(ctx.machine.settings.precision_of, dtypes), key=lambda precision: precision.unit)


@onnx_op("Attention", shape=_attention_shapes, known="nonpad_kv_seqlen", integers="nonpad_kv_seqlen")
def attention_(
    ctx: Context,
    query: Interval,
    key: Interval,
    value: Interval,
    mask: Interval | None,
    past_key: Interval | None,
    past_value: Interval | None,
    lengths: Interval | None = None,
    *,
    scale: float | None,
    softcap: float,
    softmax_precision: int | None,
    qk_matmul_output_mode: int,
) -> list[Interval]:
    require(0 <= qk_matmul_output_mode <= 3, "qk_matmul_output_mode must be from 0 to 3")
    if softcap < 0 or (scale is not None and scale <= 0):
        raise NotEvaluable("a negative softcap, or a scale that is not positive, has no agreed meaning")
    is_packed = len(query.shape) == 3
    if is_packed:
        query = attention.split_heads(query, ctx["q_num_heads"])
        key, value = (attention.split_heads(each, ctx["kv_num_heads"]) for each in (key, value))
    caches = attention.appended(past_key, key), attention.appended(past_value, value)
    sharing = query.shape[1] // key.shape[1]
    key, value = (each.map(lambda array: array.repeat(sharing, 1)) for each in caches)
    first = operand(ctx.node, 0).dtype
    precision = _coarsest(ctx, first)
    raw = attention.scores(query, key, scale or query.shape[-1] ** -0.5, precision)
    capped = attention.soft_capped(raw, softcap, precision) if softcap else raw
    biased = capped if mask is None else _with_mask(ctx, capped, mask, precision)
    biased = attention.masked(biased, _visible(ctx, raw.shape, past_key.shape[2] if past_key else 0, lengths))
    inner = _coarsest(ctx, first, types.DTYPES.get(softmax_precision or 0, first))
    shares = attention.weights(biased if inner == precision else arithmetic.rounded(biased, inner), inner)
    result = attention.attend(shares, value, _coarsest(ctx, first, operand(ctx.node, 2).dtype))
    stage = (raw, capped, _or_lowest(biased, first), shares)[qk_matmul_output_mode]
    return [attention.join_heads(result) if is_packed else result, *caches, stage][: len(ctx.node.outputs)]


def _or_lowest(scores: Interval, dtype: DType) -> Interval:
    """Runtimes mask with the lowest float as often as with -inf, and may add a score to it."""
    return Interval(
        scores.value, scores.lower, np.where(np.isneginf(scores.upper), dtype.min / 2, scores.upper)
    )


def _rotary_shape(node: Node) -> Shape:
    batch, _, positions, width = _by_heads(node, 0, "num_heads")
    rotated = node.options["rotary_embedding_dim"] or width
    require((rotated or 0) % 2 == 0, f"cannot rotate an odd width of {rotated}")
    require(width is None or 0 <= (rotated or 0) <= width, f"cannot rotate {rotated} of a width of {width}")
    rows: Dims = (batch, positions)
    if optional(node, 3):
        shapes.merge(dims(node, 3, 2), rows)
        rows = (None,)
    shapes.merge(
        shapes.merge(operand(node, 1).shape, operand(node, 2).shape), (*rows, rotated and rotated // 2)
    )
    return dims(node, 0)


def at_positions(cosine: Interval, sine: Interval, positions: Array) -> tuple[Interval, Interval]:
    require(((positions >= 0) & (positions < cosine.shape[0])).all(), "a position is out of range")
    return cosine[positions], sine[positions]


@onnx_op("RotaryEmbedding", shape=_rotary_shape, known="position_ids", integers="position_ids")
def rotary_embedding(
    ctx: Context,
    x: Interval,
    cosine: Interval,
    sine: Interval,
    positions: Interval | None,
    *,
    interleaved: int,
    num_heads: int | None,
) -> Interval:
    if positions is not None:
        cosine, sine = at_positions(cosine, sine, positions.value)
    heads = attention.split_heads(x, num_heads or 1) if len(x.shape) == 3 else x
    result = attention.rotated(heads, cosine[:, None], sine[:, None], ctx.precision, bool(interleaved))
    return attention.join_heads(result) if len(x.shape) == 3 else result


declare("onnx.Attention onnx.RotaryEmbedding", mainstream=True, flag_options=("is_causal", "interleaved"))
