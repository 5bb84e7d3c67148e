"""LinearAttention."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx.pointwise import wanted_shapes
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.schema_rules import is_omitted
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import FLOATS, agreed, dims, optional, require
from circlecheck.oracle.semantics import attention, elementary, products

_RULES = {"update_rule": Choice("gated_delta", "linear", "gated", "delta")}


def _heads(node: Node) -> tuple[int, int, int]:
    """How many the query, the key and the value have."""
    queries, keys = node.options["q_num_heads"], node.options["kv_num_heads"]
    values = node.options.get("v_num_heads", 0) or keys
    require(min(queries, keys, values) > 0, "needs at least one head of each kind")
    require(queries % keys == values % keys == 0 and keys in (queries, values), "its heads do not pair up")
    return queries, keys, values


def _dtypes(node: Node) -> list[DType]:
    dtype = agreed(node, (0, 1, 2, 4, 5), FLOATS)
    state = agreed(node, (3,), FLOATS) if optional(node, 3) else dtype
    pairs = zip(node.outputs, (dtype, state, state), strict=False)
    return [tensor.dtype if is_omitted(tensor) else own for tensor, own in pairs]


def _shapes(node: Node) -> list[Shape]:
    heads, (batch, time, _), widths = _heads(node), dims(node, 0, 3), []
    for index, count in enumerate(heads):
        hidden = dims(node, index, 3)[2]
        shapes.merge(dims(node, index, 3), (batch, time, None))
        require(hidden != 0 and (hidden or 0) % count == 0, f"{count} heads do not divide a size of {hidden}")
        widths.append(hidden and hidden // count)
    depth = shapes.merge_dim(widths[0], widths[1], "the widths of the query and the key")
    state = batch, heads[2], depth, widths[2]
    if past := optional(node, 3):
        shapes.merge(past.shape, state)
    rule = node.options["update_rule"]
    for index, word, sizes in (
        (4, "gated", (heads[2], depth and heads[2] * depth)),
        (5, "delta", (heads[2], 1)),
    ):
        require(bool(optional(node, index)) == (word in rule), f"its operands do not fit the rule {rule}")
        if optional(node, index):
            shapes.merge(dims(node, index, 3), (batch, time, None))
            require(
                None in sizes or dims(node, index, 3)[2] in (*sizes, None), f"operand {index} fits no head"
            )
    result = batch, time, widths[2] and widths[2] * max(heads)
    return wanted_shapes(node, [result, state, (batch, time, *state[1:])])


def _shared(x: Interval, heads: int) -> Interval:
    return x.map(lambda array: array.repeat(heads // array.shape[1], 1))


@onnx_op("LinearAttention", dtype=_dtypes, shape=_shapes, options=_RULES)
def linear_attention(
    ctx: Context,
    query: Interval,
    key: Interval,
    value: Interval,
    past: Interval | None,
    decay: Interval | None,
    rate: Interval | None,
    *,
    scale: float,
) -> list[Interval]:
    """The recurrence runs in float32, whatever the types are."""
    precision, heads = ctx.machine.settings.precision_of(DType.FLOAT32), _heads(ctx.node)
    query, key, value = map(attention.split_heads, (query, key, value), heads)
    query, key = _shared(query, max(heads)), _shared(key, heads[2])
    gate = decay and elementary.exp(attention.split_heads(decay, heads[2]), precision)
    (batch, _, time, depth), width = key.shape, value.shape[3]
    state = past or Interval(np.zeros((batch, heads[2], depth, width)))
    # The first axis holds the value and both bounds.
    outputs = np.zeros((3, batch, max(heads), time, width))
    states = np.zeros((3, batch, time if len(ctx.node.outputs) > 2 else 0, *state.shape[1:]))
    for step in range(time):
        row, update = key[:, :, step, None], value[:, :, step, None]
        if gate:
            state = arithmetic.multiply(state, gate[:, :, step, :, None], precision)
        if rate:
            recalled = products.bounded(products.matmul(row, state), None, precision)
            missed = arithmetic.subtract(update, recalled, precision)
            update = arithmetic.multiply(missed, rate[:, step, :, None, None], precision)
        added = arithmetic.multiply(key[:, :, step, :, None], update, precision)
        state = ctx.machine.carry(arithmetic.add(state, added, precision))
        columns = _shared(state, max(heads)).map(lambda array: array.swapaxes(2, 3))
        read = attention.scores(query[:, :, step, None], columns, scale or depth**-0.5, precision)
        outputs[:, :, :, step, None] = read.value, read.lower, read.upper
        if states.size:
            states[:, :, step] = state.value, state.lower, state.upper
    results = attention.join_heads(Interval(*outputs)), state, Interval(*states)
    return [
        arithmetic.rounded(result, ctx.machine.settings.precision_of(tensor.dtype))
        for result, tensor in zip(results, ctx.node.outputs, strict=False)
    ]
