"""Operators that fetch rows of a table."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Array, DType, Node, Quantization, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.operands import NUMERIC, ranked, vector
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.record import DEFAULT_SLACK, define, is_quantized
from circlecheck.oracle.ops.rules import FLOATS, agreed, dims, operand, require, same
from circlecheck.oracle.semantics import indexing, quantization


def _by_row(mask: Array, like: Interval) -> Array:
    return mask.reshape(mask.shape + (1,) * (len(like.shape) - 1))


def _embedding_type(node: Node) -> DType:
    """A quantized table gives floats where the output is declared so."""
    table, declared = operand(node, 1), node.outputs[0].dtype
    if table.dtype.is_integer and table.dtype.bits < 8 and table.quant and declared is DType.DYNAMIC:
        return DType.FLOAT32
    return declared if is_quantized(table) and declared.is_float else table.dtype


def _real_rows(rows: Interval, index: Array, quant: Quantization) -> Interval:
    """Dequantize only the rows that were fetched: a table may have hundreds of millions of elements."""
    if quant.per_tensor or (quant.axis % len(rows.shape) and not quant.block_size):
        return quantization.dequantize(rows, quant)
    on_rows = quant.axis % len(rows.shape) == 0
    per_row = list(rows.shape[1:]) if quant.block_size else []
    if not on_rows:
        per_row[quant.axis % len(rows.shape) - 1] = -(-rows.shape[quant.axis] // quant.block_size)
    picks = index // (quant.block_size or 1) if on_rows else index
    scale, zero_point = (each.reshape(-1, *per_row)[picks] for each in (quant.scale, quant.zero_point))
    block_size = min(quant.block_size, 1) if on_rows else quant.block_size
    return quantization.dequantize(rows, Quantization(scale, zero_point, quant.axis, block_size))


@define(
    "EMBEDDING_LOOKUP",
    "lookup value",
    dtype=_embedding_type,
    shape=lambda node: (*dims(node, 0, 1), *ranked(node, 1, 2)[1:]),
    integers="lookup",
    quantized="stored",
)
def embedding_lookup(ctx: Context, lookup: Interval, table: Interval) -> Interval:
    index, doubtful = indexing.trusted(lookup, table.shape[0], ctx.undefined)
    if not table.value.size or not index.size:
        return Interval.anything((*index.shape, *table.shape[1:]), ctx.dtype)
    rows, source, output = table[index], operand(ctx.node, 1), ctx.node.outputs[0]
    if source.quant and is_quantized(source):
        if output.dtype.is_float:
            # A float16 result is rounded from a float32 product.
            rows = arithmetic.rounded(_real_rows(rows, index, source.quant), ctx.precision, 2)
        elif output.quant and (output.quant != source.quant or not source.quant.per_tensor):
            real = _real_rows(rows, index, source.quant)
            rows = quantization.requantize(real, output.quant, output.dtype, DEFAULT_SLACK)
    return rows if doubtful is None else rows.undetermined_where(_by_row(doubtful, rows))


def _combined_shape(node: Node) -> Shape:
    count, depth = dims(node, 1, 2)
    for index in (0, 3):
        count = shapes.merge_dim(count, dims(node, index, 1)[0], "the numbers of ids, indices and weights")
    dense = vector(node, 2, depth, least=0)
    require(dense, "dense_shape must not be empty")
    return (*dense[:-1], *ranked(node, 4, 2)[1:])


@define(
    "EMBEDDING_LOOKUP_SPARSE",
    "ids indices dense_shape weights value",
    dtype=same(3, 4, allow=FLOATS),
    shape=_combined_shape,
    table="EmbeddingLookupSparseOptions",
    options={"combiner": Choice("SUM", "MEAN", "SQRTN")},
    structural="dense_shape",
    integers="ids indices dense_shape",
    lead="value",
)
def embedding_lookup_sparse(
    ctx: Context,
    ids: Interval,
    indices: Interval,
    dense_shape: Interval,
    weights: Interval,
    table: Interval,
    *,
    combiner: str,
) -> Interval:
    sizes, precision = dense_shape.value.tolist()[:-1], ctx.precision
    shape, count = (*sizes, *table.shape[1:]), math.prod(sizes)
    index, bad_ids = indexing.trusted(ids, table.shape[0], ctx.undefined)
    places, bad_places = indexing.trusted(indices[:, :-1], np.array(sizes, np.int64), ctx.undefined)
    bucket = places @ np.array([math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))], np.intp)
    # The indices must be sorted.
    if bad_ids is not None or bad_places is not None or (bucket[1:] < bucket[:-1]).any():
        return Interval.anything(shape, ctx.dtype)
    add, members = indexing.reducer(np.add, 0, bucket, count), indexing.row_counts(bucket, count, table)
    terms = int(members.max(initial=1))
    weights = weights.map(lambda array: _by_row(array, table))
    result = sums.bilinear(lambda a, b: add(a * b), table[index], weights, None, terms, precision)
    if combiner != "SUM":
        squared = combiner == "SQRTN"
        norm = sums.total(
            add, arithmetic.square(weights, precision) if squared else weights, terms, precision
        )
        if squared:
            norm = arithmetic.rounded(arithmetic.monotone(np.sqrt, norm), precision, 5)
        result = arithmetic.divide(result, norm.map(lambda array: np.where(members, array, 1.0)), precision)
    return result.map(lambda array: np.where(members, array, 0.0).reshape(shape))


def _hashtable_types(node: Node) -> list[DType]:
    agreed(node, (0, 1))
    return [agreed(node, (2,), NUMERIC | {DType.STRING}), DType.UINT8]


def _hashtable_shapes(node: Node) -> list[Shape]:
    lookups, table = dims(node, 0, 1), operand(node, 2).shape
    if table == ():
        raise RuleViolation("value must have rank 1 or more, but is a scalar")
    shapes.merge_dim(dims(node, 1, 1)[0], table[0] if table else None, "the numbers of keys and of rows")
    return [table and (*lookups, *table[1:]), lookups]


@define(
    "HASHTABLE_LOOKUP",
    "lookup key value",
    dtype=_hashtable_types,
    shape=_hashtable_shapes,
    outputs=2,
    integers="lookup key",
    quantized="stored",
)
def hashtable_lookup(ctx: Context, lookup: Interval, key: Interval, table: Interval) -> list[Interval]:
    keys = key.value
    index = np.searchsorted(keys, lookup.value)
    hits = np.searchsorted(keys, lookup.value, "right") > index

    def fetch(array: Array) -> Array:
        rows = np.full((len(hits), *array.shape[1:]), b"" if array.dtype == object else 0, array.dtype)
        rows[hits] = array[index[hits]]
        return rows

    # Kernels search by bisection, so the keys must rise.
    doubtful = (lookup.lower != lookup.upper) | (not key.is_point()) | (keys[1:] <= keys[:-1]).any()
    rows = table.map(fetch).undetermined_where(_by_row(doubtful, table))
    return [rows, Interval(hits.astype(np.uint8)).undetermined_where(doubtful)]
