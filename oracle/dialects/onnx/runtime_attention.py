"""ONNX Runtime's attention for encoders: Attention, QAttention and MultiHeadAttention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.attention import plus
from circlecheck.oracle.dialects.onnx.integer_products import matmul_integer_to_float
from circlecheck.oracle.dialects.onnx.pointwise import require_shape, wanted_shapes
from circlecheck.oracle.dialects.onnx.products import require_broadcast_to
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dim, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import attention, products

_DEFAULT_FILTER = -10000.0


def head_width(hidden: Dim, heads: int) -> Dim:
    require(heads > 0 and hidden != 0 and (hidden or 0) % heads == 0, f"{heads} heads do not divide {hidden}")
    return hidden and hidden // heads


def refuse(ctx: Context, options: str = "", operands: str = "") -> None:
    """Leave a node unevaluated if it sets any of these options or has any of these operands."""
    used = [name for name in options.split() if ctx.node.options.get(name)]
    given = zip(ctx.op.operands, ctx.operands, strict=False)
    used += [name for name, value in given if value is not None and name in operands.split()]
    if used:
        raise NotEvaluable(f"no reference for its {used[0]}")


def _unpadded(mask: Array, shape: tuple[int, ...]) -> Array:
    """Which keys a mask leaves. It holds a flag for each, or each row's end and perhaps its start."""
    batch, _, queries, keys = shape
    if mask.shape in ((batch,), (2 * batch,)):
        require(((mask >= 0) & (mask <= keys)).all(), "a mask's position is out of range")
        end, *start = mask.reshape(-1, batch, 1, 1, 1)
        return (np.arange(keys) < end) & (np.arange(keys) >= (start[0] if start else 0))
    if mask.shape not in ((batch, keys), (batch, queries, keys)) or not np.isin(mask, (0, 1)).all():
        raise NotEvaluable("no reference for a mask of this shape, or with other values than 0 and 1")
    return np.asarray(mask.reshape(batch, 1, -1, keys) > 0)


def _attended(
    ctx: Context, heads: Sequence[Interval], past: int, mask: Interval | None, bias: Interval | None
) -> Interval:
    """The result, from the heads of the query, the key and the value."""
    (query, key, value), precision = heads, ctx.precision
    if not query.value.size:
        return Interval(np.zeros(ctx.shape))
    scores = attention.scores(query, key, ctx["scale"] or query.shape[-1] ** -0.5, precision)
    if bias is not None:
        require_broadcast_to(bias.shape, scores.shape, "attention_bias")
        scores = arithmetic.add(scores, bias, precision)
    queries, keys = scores.shape[2:]
    if ctx["unidirectional"] and keys != past + queries:
        raise NotEvaluable("it is not said how a causal mask is aligned in cross attention")
    unpadded = np.ones((1, keys), bool) if mask is None else _unpadded(mask.value, scores.shape)
    earlier = np.tri(queries, keys, past, bool) if ctx["unidirectional"] else np.True_
    # Kernels hide a key with the filter value, or for good.
    fill = _DEFAULT_FILTER if ctx["mask_filter_value"] is None else ctx["mask_filter_value"]
    filtered = arithmetic.add(scores, arithmetic.constant(np.where(unpadded, 0.0, fill)), precision)
    shares = attention.weights(attention.masked(filtered, np.asarray(earlier)), precision)
    shares = shares.hull(attention.weights(attention.masked(scores, unpadded & earlier), precision))
    result = attention.attend(shares, value, precision)
    return attention.join_heads(result.undetermined_where(~(unpadded & earlier).any(-1, keepdims=True)))


def _hidden_sizes(node: Node, total: Dim) -> tuple[Dim, ...]:
    if stated := node.options.get("qkv_hidden_sizes"):
        require(
            len(stated) == 3 and stated[0] == stated[1] and min(stated) > 0, "qkv_hidden_sizes is not valid"
        )
        shapes.merge_dim(total, sum(stated), "the columns of the weights and qkv_hidden_sizes")
        return tuple(stated)
    return (head_width(total, 3),) * 3


def _projecting_shapes(node: Node) -> list[Shape]:
    (batch, queries, inner), (rows, total), heads = (
        dims(node, 0, 3),
        dims(node, 1, 2),
        node.options["num_heads"],
    )
    shapes.merge_dim(inner, rows, "the inner dimensions")
    require_shape(node, 2, (total,))
    sizes, at = _hidden_sizes(node, total), 8 if "QAttention" in node.op else 4
    width, value_width = head_width(sizes[0], heads), head_width(sizes[2], heads)
    require_shape(node, at, (2, batch, heads, None, width))
    if len(node.outputs) > 1 or optional(node, at):
        shapes.merge_dim(width, value_width, "the widths of cached keys and values")
    keys = plus(dims(node, at, 5)[3], queries) if optional(node, at) else queries
    present = 2, batch, heads, None if node.options["past_present_share_buffer"] else keys, width
    return wanted_shapes(node, [(batch, queries, sizes[2]), present])


def _from_projection(
    ctx: Context, projected: Interval, past: Interval | None, mask: Interval | None, bias: Interval | None
) -> list[Interval]:
    refuse(ctx, "do_rotary past_present_share_buffer")
    ends = np.cumsum([0, *_hidden_sizes(ctx.node, projected.shape[2])])
    query, key, value = (
        attention.split_heads(projected[..., ends[index] : ends[index + 1]], ctx["num_heads"])
        for index in range(3)
    )
    key, value = attention.appended(past and past[0], key), attention.appended(past and past[1], value)
    result = _attended(ctx, (query, key, value), past.shape[3] if past else 0, mask, bias)
    if len(ctx.node.outputs) == 1:
        return [result]
    return [result, Interval.combine(lambda *pair: np.stack(pair), key, value)]


@onnx_op("com.microsoft.Attention", shape=_projecting_shapes, known="mask_index", integers="mask_index")
def projecting_attention(ctx: Context, x: Interval, weights: Interval, *operands: Any) -> list[Interval]:
    bias, mask, past, added, _ = operands
    projected = products.bounded(products.matmul(x, weights), bias, ctx.precision)
    return _from_projection(ctx, projected, past, mask, added)


@onnx_op("com.microsoft.QAttention", shape=_projecting_shapes, known="mask_index", integers="mask_index")
def quantized_attention(ctx: Context, x: Interval, weights: Interval, *operands: Any) -> list[Interval]:
    bias, x_scale, scale, mask, x_zero, zero, past = operands
    projected = matmul_integer_to_float(ctx, x, weights, x_scale, scale, x_zero, zero, bias)
    return _from_projection(ctx, projected, past, mask, None)


def _multi_head_shapes(node: Node) -> list[Shape]:
    heads = node.options["num_heads"]
    if len(dims(node, 0)) != 3 or not optional(node, 2) or optional(node, 8):
        return wanted_shapes(node, [None] * 4)
    batch, queries, hidden = dims(node, 0)
    caches = []
    for index, width in (1, head_width(hidden, heads)), (2, None):
        own = dims(node, index)
        require(len(own) in (3, 4), "the key and the value must have rank 3 or 4")
        split = own if len(own) == 4 else (own[0], heads, own[1], head_width(own[2], heads))
        shapes.merge(split, (batch, heads, None, width))
        require_shape(node, index + 5, (batch, heads, None, split[3]))
        past = dims(node, index + 5, 4)[2] if optional(node, index + 5) else 0
        caches.append((batch, heads, plus(past, split[2]), split[3]))
    keys = shapes.merge_dim(caches[0][2], caches[1][2], "the numbers of keys and of values")
    result = batch, queries, shapes.element_count((heads, caches[1][3]))
    require_shape(node, 3, (plus(plus(hidden, hidden), result[2]),))
    return wanted_shapes(node, [result, *caches, (batch, heads, queries, keys)])


@onnx_op(
    "com.microsoft.MultiHeadAttention",
    shape=_multi_head_shapes,
    known="key_padding_mask",
    integers="key_padding_mask",
)
def multi_head_attention(ctx: Context, *operands: Any, num_heads: int) -> list[Interval]:
    query, key, value, bias, mask, added, past_key, past_value, *_ = operands
    refuse(ctx, operands="past_sequence_length cache_indirection")
    if value is None or len(query.shape) != 3 or len(ctx.node.outputs) > 3:
        raise NotEvaluable("no reference for packed operands, or for the scores as a result")
    heads, start = [], 0
    for part in query, key, value:
        # Keys and values that are already split into heads have had their bias.
        if len(part.shape) == 3:
            end = start + part.shape[2]
            part = part if bias is None else arithmetic.add(part, bias[start:end], ctx.precision)
            part, start = attention.split_heads(part, num_heads), end
        heads.append(part)
    caches = attention.appended(past_key, heads[1]), attention.appended(past_value, heads[2])
    result = _attended(ctx, (heads[0], *caches), past_key.shape[2] if past_key else 0, mask, added)
    return [result, *caches][: len(ctx.node.outputs)]


declare(
    "com.microsoft.Attention com.microsoft.QAttention com.microsoft.MultiHeadAttention",
    helper_group="com.microsoft.attention",
    flag_options=("unidirectional",),
)
