"""ONNX Runtime's embedding layer of BERT, with float or quantized tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import normalization
from circlecheck.oracle.dialects.onnx.pointwise import require_one_value, require_shape, wanted_shapes
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.ir import Array, DType, Node, Shape
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import arithmetic as elementwise

_PLAIN, _QUANTIZED = "com.microsoft.EmbedLayerNormalization", "com.microsoft.QEmbedLayerNormalization"
_INDICES = "input_ids segment_ids mask position_ids"


def _shapes(node: Node) -> list[Shape]:
    ids, hidden = dims(node, 0, 2), dims(node, 2, 2)[1]
    require(
        bool(optional(node, 1)) == bool(optional(node, 4)), "segment_ids and their table must come together"
    )
    for index, shape in enumerate((ids, None, (None, hidden), (None, hidden), (hidden,), (hidden,), ids), 1):
        require_shape(node, index, shape)
    if node.op == _QUANTIZED:
        require_one_value(node, *range(8, 18))
    return wanted_shapes(node, [(*ids, hidden), ids[:1], (*ids, hidden)])


def _rows(table: Interval, ids: Array) -> Interval:
    require(((ids >= 0) & (ids < len(table.value))).all(), "an index is out of range")
    return table[ids]


def _mask_lengths(mask: Interval | None, batch: int) -> Interval:
    """The position of the first zero. Kernels count the ones instead."""
    if mask is None:
        return Interval.anything((batch,), DType.INT32)
    lengths = (mask.value != 0).cumprod(1).sum(1)
    return Interval(lengths.astype(np.int32)).undetermined_where(lengths != (mask.value == 1).sum(1))


def _looked_up(operands: Any, positions: Interval | None) -> list[Interval | None]:
    """The rows of the three tables, followed by the scale and the shift."""
    ids, segment_ids, words, places, segments, scale, shift = operands[:7]
    at = np.arange(ids.shape[1])[None] if positions is None else positions.value
    require(at.shape in (ids.shape, (1, ids.shape[1])), "position_ids does not fit input_ids")
    rows = _rows(words, ids.value), _rows(places, np.broadcast_to(at, ids.shape))
    return [*rows, segments and _rows(segments, segment_ids.value), scale, shift]


def _normalized(ctx: Context, weights: Any, mask: Interval | None) -> list[Interval]:
    *rows, scale, shift = weights
    total = elementwise.add_all([each for each in rows if each], ctx.dtype, ctx.precision)
    result = normalization.layer_in(ctx, total, scale, shift, -1, ctx["epsilon"], DType.FLOAT32)[0]
    return [result, _mask_lengths(mask, len(total.value)), total][: len(ctx.node.outputs)]


@onnx_op(_PLAIN, shape=_shapes, known=_INDICES, integers=_INDICES)
def embed(ctx: Context, *operands: Any) -> list[Interval]:
    return _normalized(ctx, _looked_up(operands, operands[8]), operands[7])


@onnx_op(_QUANTIZED, shape=_shapes, known=_INDICES, integers=_INDICES, lead="gamma_scale")
def embed_quantized(ctx: Context, *operands: Any) -> list[Interval]:
    reals: list[Interval | None] = []
    for stored, scale, zero in zip(_looked_up(operands, None), operands[8:13], operands[13:], strict=True):
        if stored is None:
            reals.append(None)
            continue
        require(scale and zero, "a table lacks its scale or its zero point")
        centred = arithmetic.corners(lambda a, b: a.astype(np.float64) - b, stored, zero)
        reals.append(arithmetic.multiply(centred, scale, ctx.precision))
    return _normalized(ctx, reals, operands[7])


declare(f"{_PLAIN} {_QUANTIZED}", index_operand="input_ids")
