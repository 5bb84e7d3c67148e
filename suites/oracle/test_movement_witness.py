"""The references of data movement against TensorFlow's eager operators, on generated nodes."""

import numpy as np
import pytest

from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import acceptance
from suites.oracle.movement_helpers import OPERATORS, apply, evaluate, samples

tf = pytest.importorskip("tensorflow")
raw = tf.raw_ops


def strided_slice(o, x, begin, end, strides):
    masks = {name: value for name, value in o.items() if name != "offset"}
    if o["offset"]:
        begin = np.where(begin < 0, begin + x.shape, begin)
        end = begin + end
    return tf.strided_slice(x, begin, end, strides, **masks)


def dynamic_update_slice(o, x, update, start):
    start = np.clip(start, 0, np.subtract(x.shape, update.shape))
    if not x.ndim:
        return update
    return raw.TensorStridedSliceUpdate(
        input=x, begin=start, end=start + update.shape, strides=np.ones(x.ndim, np.int64), value=update
    )


def dilate(o, x, steps, value):
    shape = np.maximum((np.array(x.shape) - 1) * steps + 1, 0)
    places = np.indices(x.shape).reshape(x.ndim, x.size).T * steps
    return raw.SparseToDense(
        sparse_indices=places, output_shape=shape, sparse_values=x.ravel(), default_value=value.reshape(())
    )


def gather(o, x, indices):
    return raw.GatherV2(
        params=x, indices=indices.astype(np.int64), axis=o["axis"], batch_dims=o["batch_dims"]
    )


def lookup_sparse(o, ids, indices, dense, weights, table):
    rows = np.ravel_multi_index(indices[:, :-1].T, dense[:-1]) if len(dense) > 1 else np.zeros(len(ids), int)
    places, shape = np.stack([rows, indices[:, -1]], 1), [int(np.prod(dense[:-1])), dense[-1]]
    flat = tf.nn.embedding_lookup_sparse(
        tf.constant(table.reshape(len(table), -1)),
        tf.SparseTensor(places, ids, shape),
        tf.SparseTensor(places, weights, shape),
        o["combiner"].lower(),
    )
    return tf.reshape(tf.pad(flat, [[0, shape[0] - len(flat)], [0, 0]]), [*dense[:-1], *table.shape[1:]])


def hashtable_lookup(o, lookup, keys, table):
    rows = dict(zip(keys.tolist(), table, strict=True))
    found = [rows.get(key, np.zeros_like(table[0])) for key in lookup.tolist()]
    return [np.reshape(found, (len(lookup), *table.shape[1:])), np.isin(lookup, keys)]


def suppress(o, boxes, scores, most, overlap, floor, *sigma):
    shared = {"boxes": boxes, "scores": scores, "max_output_size": most, "pad_to_max_output_size": True}
    shared |= {"iou_threshold": overlap, "score_threshold": floor}
    if sigma:
        return raw.NonMaxSuppressionV5(soft_nms_sigma=sigma[0], **shared)
    return raw.NonMaxSuppressionV4(**shared)


def unsorted(function):
    return lambda o, x, ids, count: function(x, ids, count.item())


WITNESSES = {
    "RESHAPE": lambda o, x, shape=None: tf.reshape(x, np.int32(o["new_shape"]) if shape is None else shape),
    "SQUEEZE": lambda o, x: tf.squeeze(x, o["squeeze_dims"]),
    "EXPAND_DIMS": lambda o, x, axis: tf.expand_dims(x, axis),
    "TRANSPOSE": lambda o, x, perm: tf.transpose(x, perm % max(1, x.ndim)),
    "SHAPE": lambda o, x: raw.Shape(input=x),
    "RANK": lambda o, x: raw.Rank(input=x),
    "BROADCAST_TO": lambda o, x, shape: tf.broadcast_to(x, shape),
    "BROADCAST_ARGS": lambda o, a, b: raw.BroadcastArgs(s0=a, s1=b),
    "TILE": lambda o, x, multiples: tf.tile(x, multiples),
    "REVERSE_V2": lambda o, x, axes: tf.reverse(x, axes),
    "REVERSE_SEQUENCE": lambda o, x, lengths: raw.ReverseSequence(input=x, seq_lengths=lengths, **o),
    "SLICE": lambda o, *operands: tf.slice(*operands),
    "STRIDED_SLICE": strided_slice,
    "DYNAMIC_UPDATE_SLICE": dynamic_update_slice,
    "CONCATENATION": lambda o, *parts: tf.concat(parts, o["axis"]),
    "PACK": lambda o, *parts: raw.Pack(values=parts, axis=o["axis"]),
    "UNPACK": lambda o, x: tf.unstack(x, **o),
    "SPLIT": lambda o, axis, x: tf.split(x, o["num_splits"], axis.item()),
    "SPLIT_V": lambda o, x, sizes, axis: tf.split(x, sizes if len(sizes) > 1 else 1, axis.item()),
    "PAD": lambda o, x, paddings: tf.pad(x, paddings),
    "PADV2": lambda o, x, paddings, value: raw.PadV2(
        input=x, paddings=paddings, constant_values=value.reshape(())
    ),
    "MIRROR_PAD": lambda o, x, paddings: tf.pad(x, paddings, o["mode"]),
    "DILATE": dilate,
    "DEPTH_TO_SPACE": lambda o, x: tf.nn.depth_to_space(x, **o) if o["block_size"] > 1 else x,
    "SPACE_TO_DEPTH": lambda o, x: tf.nn.space_to_depth(x, **o) if o["block_size"] > 1 else x,
    "BATCH_TO_SPACE_ND": lambda o, *operands: tf.batch_to_space(*operands),
    "SPACE_TO_BATCH_ND": lambda o, *operands: tf.space_to_batch(*operands),
    "FILL": lambda o, *operands: tf.fill(*operands),
    "RANGE": lambda o, *operands: tf.range(*map(tf.constant, operands)),
    "ZEROS_LIKE": lambda o, x: raw.ZerosLike(x=x),
    "ONE_HOT": lambda o, x, depth, on, off: raw.OneHot(
        indices=x, depth=depth, on_value=on, off_value=off, **o
    ),
    "MATRIX_DIAG": lambda o, x: raw.MatrixDiag(diagonal=x),
    "MATRIX_SET_DIAG": lambda o, x, diagonal: raw.MatrixSetDiag(input=x, diagonal=diagonal),
    "GATHER": gather,
    "GATHER_ND": lambda o, x, indices: raw.GatherNd(params=x, indices=indices.astype(np.int64)),
    "SCATTER_ND": lambda o, *operands: tf.scatter_nd(*operands),
    "SPARSE_TO_DENSE": lambda o, indices, shape, values, default: raw.SparseToDense(
        sparse_indices=indices, output_shape=shape, sparse_values=values, default_value=default, **o
    ),
    "EMBEDDING_LOOKUP": lambda o, ids, table: tf.gather(table, ids),
    "EMBEDDING_LOOKUP_SPARSE": lookup_sparse,
    "HASHTABLE_LOOKUP": hashtable_lookup,
    "SEGMENT_SUM": lambda o, x, ids: tf.math.segment_sum(x, ids),
    "UNSORTED_SEGMENT_SUM": unsorted(tf.math.unsorted_segment_sum),
    "UNSORTED_SEGMENT_PROD": unsorted(tf.math.unsorted_segment_prod),
    "UNSORTED_SEGMENT_MAX": unsorted(tf.math.unsorted_segment_max),
    "UNSORTED_SEGMENT_MIN": unsorted(tf.math.unsorted_segment_min),
    "TOPK_V2": lambda o, x, k: tf.math.top_k(x, k.item()),
    "UNIQUE": lambda o, x: tf.unique(x),
    "WHERE": lambda o, x: raw.Where(condition=x),
    "BUCKETIZE": lambda o, x: raw.Bucketize(input=x, boundaries=list(o["boundaries"])),
    "NON_MAX_SUPPRESSION_V4": suppress,
    "NON_MAX_SUPPRESSION_V5": suppress,
}


@pytest.mark.parametrize("op", OPERATORS)
def test_tensorflow_agrees(op):
    compared = 0
    for node, operands in samples(op):
        try:
            witnessed = WITNESSES[op](node.options, *operands)
        except (tf.errors.UnimplementedError, tf.errors.InvalidArgumentError):
            # TensorFlow has rank limits too, and refuses some empty tensors.
            assert any(x.ndim > 5 or not x.size for x in operands) or len(node.outputs[0].shape) > 5, node
            continue
        compared += 1
        results, _ = evaluate(node, operands)
        witnessed = witnessed if isinstance(witnessed, list | tuple) else [witnessed]
        for tensor, interval, actual in zip(node.outputs, results, map(np.asarray, witnessed), strict=True):
            assert actual.shape == interval.shape, node
            assert acceptance.accepted(interval, actual, tensor.dtype).all(), node
    assert compared >= 45


@pytest.mark.parametrize("sigma", [0.1, 0.5, 2.0])
def test_soft_suppression_agrees_where_no_box_is_dropped_outright(sigma):
    for _, (boxes, scores, most, *_) in samples("NON_MAX_SUPPRESSION_V5")[:25]:
        operands = boxes, np.abs(scores), most, np.float32(1), np.float32(0.1), np.float32(sigma)
        results = apply("NON_MAX_SUPPRESSION_V5", *operands)
        for interval, actual in zip(results, map(np.asarray, suppress({}, *operands)), strict=True):
            assert acceptance.accepted(interval, actual, DType.of(actual.dtype)).all()
