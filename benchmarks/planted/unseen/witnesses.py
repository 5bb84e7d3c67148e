"""A small case that exposes each fault: `python -m benchmarks.planted.unseen.witnesses`."""

import sys

import numpy as np

from benchmarks.planted import FAULTS, Planted, unseen
from circlecheck import Case, GraphBuilder, Quantization
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle.cases.case import Invocation
from circlecheck.oracle.formats import write_model
from circlecheck.oracle.ir import Model


class Builder(GraphBuilder):
    """A builder that keeps the values of its inputs."""

    def __init__(self):
        super().__init__()
        self.values = []

    def feed(self, *calls, quant=None):
        """An input with one array for each call, or one for all of them."""
        self.values.append(calls)
        return self.input(f"x{len(self.values)}", calls[0].dtype, calls[0].shape, quant)

    def real(self, *shape):
        return self.feed(floats(*shape))

    def stored(self, *shape, scale=0.1, zero=0):
        return self.feed(integers(*shape), quant=Quantization(scale, zero))

    def case(self, outputs):
        graph = self.build(*(outputs if isinstance(outputs, list) else [outputs]))
        count = max(map(len, self.values))
        calls = [Invocation([each[call % len(each)] for each in self.values]) for call in range(count)]
        return Case(Model(graph), calls)


def floats(*shape):
    """Distinct values between -2 and 2, in no order."""
    return (2 * np.sin(np.arange(1, np.prod(shape) + 1) ** 2)).astype(np.float32).reshape(shape)


def integers(*shape):
    return (floats(*shape) * 20).astype(np.int8)


def _per_channel_dense(g):
    weights = g.constant(integers(5, 3), quant=Quantization([0.01, 0.02, 0.02, 0.02, 0.04]))
    return g.fully_connected(g.stored(2, 3), weights, None, quant=Quantization(0.1))


def _steep_leaky_relu(g):
    x = g.real(4)
    return g.maximum(x, g.mul(x, 2.0))


WITNESSES = {
    # windows
    "grouped_conv_deals_filters_in_turn": lambda g: g.conv_2d(
        g.real(1, 2, 2, 4), floats(4, 1, 1, 2), floats(4)
    ),
    "pointwise_conv_checks_one_stride": lambda g: g.conv_2d(
        g.real(1, 2, 4, 2), floats(2, 1, 1, 2), floats(2), stride_w=2
    ),
    "depthwise_pads_for_undilated_filter": lambda g: g.depthwise_conv_2d(
        g.real(1, 5, 5, 1), floats(1, 3, 3, 1), floats(1), padding="SAME", stride_h=2, dilation_h_factor=2
    ),
    "conv_3d_front_padding_from_height": lambda g: g.conv_3d(
        g.real(1, 3, 2, 2, 1), floats(3, 1, 1, 1, 1), floats(1), padding="SAME"
    ),
    "transpose_conv_gaps_lack_bias": lambda g: g.transpose_conv(
        [1, 4, 4, 1], floats(1, 1, 1, 1), g.real(1, 2, 2, 1), floats(1), stride_h=2, stride_w=2
    ),
    "average_pool_taken_as_global": lambda g: g.average_pool_2d(
        g.real(1, 3, 3, 1), padding="SAME", filter_height=3, filter_width=3
    ),
    "max_pool_tail_channels_unclamped": lambda g: g.max_pool_2d(
        g.stored(1, 2, 2, 19), activation="RELU_N1_TO_1", filter_width=2
    ),
    "bilinear_extrapolates_first_pixel": lambda g: g.resize_bilinear(
        g.real(1, 2, 2, 1), [4, 4], half_pixel_centers=True
    ),
    "nearest_corner_ties_to_even": lambda g: g.resize_nearest_neighbor(
        g.real(1, 2, 2, 1), [3, 3], align_corners=True
    ),
    # indexing
    "batch_to_space_left_crop_from_top": lambda g: g.batch_to_space_nd(
        g.real(4, 2, 2, 1), [2, 2], [[0, 0], [1, 0]]
    ),
    "space_to_batch_groups_by_image": lambda g: g.space_to_batch_nd(
        g.real(2, 2, 2, 1), [2, 2], [[0, 0], [0, 0]]
    ),
    "mirror_pad_corners_unwritten": lambda g: g.mirror_pad(g.real(2, 3), [[1, 0], [0, 1]]),
    "shrunk_negative_index_clamped": lambda g: g.strided_slice(
        g.real(3, 2), [-1, 0], [0, 2], [1, 1], shrink_axis_mask=1
    ),
    "gather_nd_strides_from_wrong_axis": lambda g: g.gather_nd(g.real(2, 3, 2), [[1, 1]]),
    "split_offset_from_previous_size": lambda g: g.split_v(g.real(6), [1, 2, 3], 0, num_splits=3),
    "pack_negative_axis_by_input_rank": lambda g: g.pack(
        g.real(3), g.feed(-floats(3)), values_count=2, axis=-1
    ),
    "exclusive_cumsum_carry_lacks_last": lambda g: g.cumsum(g.real(10), 0, exclusive=True),
    "time_major_reverse_takes_first_length": lambda g: g.reverse_sequence(
        g.real(3, 2), [2, 3], seq_dim=0, batch_dim=1
    ),
    "top_k_orders_float_bits": lambda g: g.topk_v2(g.feed(np.float32([-1, 2, -3])), 2),
    "select_row_condition_on_columns": lambda g: g.select(
        g.feed(np.array([True, False])), g.real(2, 2), -floats(2, 2)
    ),
    "mutual_broadcast_read_flat": lambda g: g.squared_difference(g.real(1, 3), g.real(2, 1)),
    "transpose_to_same_shape_is_copy": lambda g: g.transpose(g.real(2, 2), [1, 0]),
    # quantization
    "dense_tail_units_reuse_first_scales": _per_channel_dense,
    "adjoint_matmul_offset_term_uses_rows": lambda g: g.batch_matmul(
        g.stored(3, 2, zero=20), g.stored(3, 2, zero=-15), adj_x=True, quant=Quantization(0.5)
    ),
    "add_swap_leaves_multipliers": lambda g: g.add(
        g.stored(2, scale=0.02), g.stored(2, 2), quant=Quantization(0.1)
    ),
    "sum_offset_counts_one_axis": lambda g: g.sum(g.stored(2, 3, zero=10), [0, 1], quant=Quantization(0.2)),
    "prelu_broadcast_slope_lacks_offset": lambda g: g.prelu(
        g.stored(2, 2), g.constant(integers(2), quant=Quantization(0.01, -50))
    ),
    "leaky_relu_branches_on_stored_sign": lambda g: g.leaky_relu(g.stored(4, zero=-60), alpha=0.25),
    "abs_offset_saturates_in_8_bits": lambda g: g.abs(g.stored(4, zero=-120)),
    # state
    "dense_packs_runtime_weights_once": lambda g: g.fully_connected(
        g.real(1, 3), g.feed(floats(2, 3), -floats(2, 3)), None
    ),
    "scatter_clears_output_once": lambda g: g.scatter_nd([[0], [2]], g.feed(floats(2), 2 * floats(2)), [3]),
    "lookup_table_shared_between_nodes": lambda g: [
        g.tanh(g.stored(4, scale=scale), quant=Quantization(1 / 128)) for scale in (0.1, 0.01)
    ],
    "softmax_maximum_carried_across_rows": lambda g: g.softmax(g.feed(np.float32([[60, 61], [-60, -61]]))),
    "batch_major_rnn_shares_state": lambda g: g.unidirectional_sequence_rnn(
        g.real(2, 2, 3),
        floats(2, 3) / 4,
        floats(2, 2) / 4,
        floats(2) / 4,
        g.variable("state", "float32", [2, 2]),
        activation="TANH",
    ),
    # rewrites
    "row_constant_folded_as_bias": lambda g: g.add(
        g.fully_connected(g.real(2, 3), floats(2, 3), None), floats(2, 1)
    ),
    "fused_activation_overwritten": lambda g: g.relu(g.add(g.real(4), 6.0, activation="RELU6")),
    "split_and_join_cancelled_in_any_order": lambda g: g.concatenation(
        *g.split(0, g.real(4), num_splits=2)[::-1], axis=0
    ),
    "means_merged_without_renumbering": lambda g: g.mean(g.mean(g.real(2, 3, 3), [0]), [1]),
    "leaky_relu_pattern_any_slope": _steep_leaky_relu,
    "arg_skips_decreasing_function": lambda g: g.arg_max(g.neg(g.real(4)), 0),
}


def _run(case, faults):
    session = Planted(faults).load(write_model(case.model, "tflite"))
    return [session.run(call.inputs) for call in case.calls]


def problem(name):
    """Why a fault's witness does not hold, or `None`."""
    g = Builder()
    case = g.case(WITNESSES[name](g))
    sound, faulty = _run(case, []), _run(case, [name])
    verdicts = judge_case(case, sound).verdict, judge_case(case, faulty).verdict
    if verdicts != ("pass", "mismatch"):
        return f"{verdicts[0]} without the fault, {verdicts[1]} with it"
    for tensor, right, wrong in zip(case.graph.outputs, sound[-1], faulty[-1], strict=True):
        if np.abs(wrong.astype(float) - right).max() >= (2 if tensor.quant else 0.01):
            return None
    return "the error could pass for rounding"


def main():
    names = [name for name, each in FAULTS.items() if each.kernel.__module__.startswith(unseen.__name__)]
    problems = {name: why for name in names if (why := problem(name) if name in WITNESSES else "no witness")}
    for name, why in problems.items():
        print(f"{name}: {why}")
    print(f"{len(names) - len(problems)} of {len(names)} witnesses hold")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
