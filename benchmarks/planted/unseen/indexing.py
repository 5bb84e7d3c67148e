"""Offsets, axes, orders and broadcasts that are worked out wrongly."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault


@fault("BATCH_TO_SPACE_ND")
def batch_to_space_left_crop_from_top(s):
    """The columns start at the crop of the rows."""
    if len(s.x[2]) == 2:
        rows, columns = s.x[2]
        left = min(rows[0], columns.sum())
        return s.run({2: np.array([rows, [left, columns.sum() - left]], s.x[2].dtype)})


@fault("SPACE_TO_BATCH_ND")
def space_to_batch_groups_by_image(s):
    """The new batch is ordered by image and then by place in the block, not the other way round."""
    if len(s.x[0]) > 1 and (y := s.run()).size:
        return y.reshape(-1, len(s.x[0]), *y.shape[1:]).swapaxes(0, 1).reshape(y.shape)


@fault("MIRROR_PAD")
def mirror_pad_corners_unwritten(s):
    """Each axis mirrors only the input's own extent, so the corners stay zero."""
    if np.count_nonzero(s.x[1].any(1)) > 1 and s.x[0].size:
        borders = [
            np.pad(np.zeros(size, int), pair, constant_values=1)
            for size, pair in zip(s.x[0].shape, s.x[1], strict=True)
        ]
        return np.where(sum(np.ix_(*borders)) > 1, 0, s.run())


@fault("STRIDED_SLICE")
def shrunk_negative_index_clamped(s):
    """The index of a shrunk axis is clamped to the axis before a negative one is wrapped."""
    shrunk = np.array([s.options["shrink_axis_mask"] >> entry & 1 for entry in range(len(s.x[1]))], bool)
    if (shrunk & (s.x[1] < 0)).any():
        return s.run({1: np.where(shrunk, np.maximum(s.x[1], 0), s.x[1])})


@fault("GATHER_ND")
def gather_nd_strides_from_wrong_axis(s):
    """When slices are gathered, each coordinate is scaled by its own axis's size instead of the next one's."""
    params, indices = s.x
    depth = indices.shape[-1]
    if 1 < depth < params.ndim and params.size:
        slices, place = params.reshape(-1, *params.shape[depth:]), indices[..., 0].astype(np.int64)
        for axis in range(1, depth):
            place = place * params.shape[axis - 1] + indices[..., axis]
        return slices[place % len(slices)]


@fault("SPLIT_V")
def split_offset_from_previous_size(s):
    """A piece starts at the size of the piece before it, not at the sum of all before it."""
    if len(s.node.outputs) > 2:
        axis = s.x[2].item()
        sizes = [piece.shape[axis] for piece in s.outputs()]
        starts = [0, *sizes[:-1]]
        return [s.x[0].take(np.arange(at, at + size), axis) for at, size in zip(starts, sizes, strict=True)]


@fault("PACK")
def pack_negative_axis_by_input_rank(s):
    """The copy loop resolves a negative axis against the inputs' rank, which is one short."""
    if -s.x[0].ndim <= s.options["axis"] < 0:
        return s.run(axis=s.options["axis"] - 1).reshape(s.run().shape)


@fault("CUMSUM", "float32 int32 int64")
def exclusive_cumsum_carry_lacks_last(s):
    """Along the last axis, a vector of 8 hands on its last exclusive sum, which lacks its last element."""
    x = s.x[0]
    if s.options["exclusive"] and x.ndim and s.x[1].item() in (-1, x.ndim - 1) and x.shape[-1] > 8:
        lost = np.arange(x.shape[-1]) % 8 == 7
        return s.run({0: np.where(lost[::-1] if s.options["reverse"] else lost, x.dtype.type(0), x)})


@fault("REVERSE_SEQUENCE")
def time_major_reverse_takes_first_length(s):
    """When the sequence axis comes before the batch axis, the first length serves every sequence."""
    rank = s.x[0].ndim
    if s.options["seq_dim"] % rank < s.options["batch_dim"] % rank and s.x[1].size:
        return s.run({1: np.full_like(s.x[1], s.x[1][0])})


@fault("TOPK_V2", FLOAT)
def top_k_orders_float_bits(s):
    """Floats are compared as signed integers, which turns round the order of the negative ones."""
    keys = (s.x[0] + np.float32(0)).view(np.int32).astype(np.int64)
    order = np.argsort(-keys, -1, kind="stable")[..., : s.x[1].item()]
    return [np.take_along_axis(s.x[0], order, -1), order]


@fault("SELECT")
def select_row_condition_on_columns(s):
    """A condition for each row is broadcast along the last axis if it happens to fit there."""
    if s.x[0].ndim == 1 < s.x[1].ndim and len(s.x[0]) == s.x[1].shape[-1]:
        return s.run({0: np.broadcast_to(s.x[0], s.x[1].shape)})


@fault("SQUARED_DIFFERENCE")
def mutual_broadcast_read_flat(s):
    """When both operands need broadcasting, only the first gets it, and the second is read in a cycle."""
    shape = np.broadcast_shapes(s.x[0].shape, s.x[1].shape)
    if 1 < s.x[0].size < np.prod(shape) and 1 < s.x[1].size < np.prod(shape):
        return s.run({1: np.resize(s.x[1], shape)})


@fault("TRANSPOSE")
def transpose_to_same_shape_is_copy(s):
    """A permutation that leaves the shape as it was is taken for the identity."""
    return s.x[0] if s.run().shape == s.x[0].shape else None
