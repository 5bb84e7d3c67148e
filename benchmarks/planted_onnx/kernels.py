"""Faults of a runtime, each imitated by a rewrite of the model. Decorated, each takes a whole model."""

import numpy as np
from onnx import NodeProto, TensorProto

from .editing import (
    FLOATS,
    INTEGERS,
    SIGNED,
    Fault,
    Graph,
    attribute,
    become,
    operand,
    registrar,
    set_attribute,
    set_operand,
)

FAULTS: dict[str, Fault] = {}
fault = registrar(FAULTS)


@fault("AveragePool")
def average_pool_never_counts_uneven_padding(g: Graph, node: NodeProto) -> bool:
    """AveragePool ignores count_include_pad when the two ends are padded differently."""
    pads = attribute(node, "pads", [])
    half = len(pads) // 2
    if not attribute(node, "count_include_pad") or pads[:half] == pads[half:]:
        return False
    return set_attribute(node, "count_include_pad", 0)


@fault("MaxPool", since=11)
def max_pool_pads_with_zero(g: Graph, node: NodeProto) -> bool:
    """A float MaxPool without indices pads with zero instead of minus infinity."""
    pads = attribute(node, "pads", [])
    if not any(pads) or len(node.output) > 1 or g.dtype(node.input[0]) not in FLOATS:
        return False
    if attribute(node, "ceil_mode") or attribute(node, "auto_pad", "NOTSET") != "NOTSET":
        return False
    half = len(pads) // 2
    node.input[0] = g.before(node, "Pad", node.input[0], g.constant([0, 0, *pads[:half], 0, 0, *pads[half:]]))
    return set_attribute(node, "pads", None)


@fault("Conv")
def conv_same_lower_as_upper(g: Graph, node: NodeProto) -> bool:
    """Conv puts the odd cell of SAME_LOWER padding at the end."""
    return attribute(node, "auto_pad") == "SAME_LOWER" and set_attribute(node, "auto_pad", "SAME_UPPER")


@fault("ConvTranspose")
def conv_transpose_swaps_pads(g: Graph, node: NodeProto) -> bool:
    """A strided ConvTranspose crops the start by the pads of the end, and the other way round."""
    pads = attribute(node, "pads", [])
    half = len(pads) // 2
    if pads[:half] == pads[half:] or max(attribute(node, "strides") or [1]) == 1:
        return False
    return not attribute(node, "output_shape") and set_attribute(node, "pads", pads[half:] + pads[:half])


@fault("ArgMax", "ArgMin", since=12)
def arg_reduce_first_tie_on_outer_axis(g: Graph, node: NodeProto) -> bool:
    """ArgMax and ArgMin honour select_last_index only along the last axis."""
    shape = g.shape(node.input[0])
    if not shape or not attribute(node, "select_last_index"):
        return False
    return attribute(node, "axis", 0) not in (-1, len(shape) - 1) and set_attribute(
        node, "select_last_index", 0
    )


@fault("TopK", since=11)
def top_k_smallest_prefers_later_tie(g: Graph, node: NodeProto) -> bool:
    """TopK with largest=0 breaks a tie in favour of the higher index."""
    shape, axis = g.shape(node.input[0]), attribute(node, "axis", -1)
    if not shape or attribute(node, "largest", 1) or shape[axis] < 2:
        return False
    backwards = g.constant(np.arange(shape[axis])[::-1])
    node.input[0] = g.before(node, "Gather", node.input[0], backwards, axis=axis)
    g.after(node, "Mul", g.constant(-1), output=1)
    return g.after(g.proto.node[g.position(node) + 1], "Add", g.constant(shape[axis] - 1))


@fault("Round", since=11)
def round_half_away_from_zero(g: Graph, node: NodeProto) -> bool:
    """Round takes a half away from zero instead of to the even neighbour."""
    x = node.input[0]
    if g.dtype(x) not in FLOATS:
        return False
    size = g.before(node, "Abs", x)
    whole = g.before(node, "Floor", size)
    below_half = g.before(node, "Less", g.before(node, "Sub", size, whole), g.constant(0.5, g.dtype(x)))
    rounded = g.before(node, "Where", below_half, whole, g.before(node, "Ceil", size))
    return become(node, "Mul", g.before(node, "Sign", x), rounded)


@fault("Mod", since=10)
def mod_takes_sign_of_dividend(g: Graph, node: NodeProto) -> bool:
    """Mod of signed integers is the remainder of C, whatever fmod says."""
    return g.dtype(node.input[0]) in SIGNED and not attribute(node, "fmod") and set_attribute(node, "fmod", 1)


@fault("Div", since=10)
def div_by_power_of_two_shifts(g: Graph, node: NodeProto) -> bool:
    """Div of signed integers by a constant power of two shifts, and so rounds down instead of to zero."""
    x, y = node.input
    divisor = g.scalar(y)
    if g.dtype(x) not in SIGNED or divisor is None or divisor < 2 or int(divisor).bit_count() != 1:
        return False
    return set_operand(node, 0, g.before(node, "Sub", x, g.before(node, "Mod", x, y)))


@fault("Softmax", "LogSoftmax", since=13)
def softmax_keeps_old_flattening(g: Graph, node: NodeProto) -> bool:
    """From opset 13 on, Softmax and LogSoftmax still flatten everything from the axis on."""
    shape, axis = g.shape(node.input[0]), attribute(node, "axis", -1)
    if not shape or 0 in shape or np.prod(shape[axis:]) == shape[axis]:
        return False
    node.input[0] = g.before(node, "Flatten", node.input[0], axis=axis)
    set_attribute(node, "axis", 1)
    return g.after(node, "Reshape", g.constant(shape))


@fault("Resize", since=11)
def resize_nearest_tie_goes_up(g: Graph, node: NodeProto) -> bool:
    """A nearest Resize takes the upper neighbour at a tie, where round_prefer_floor asks for the lower."""
    if attribute(node, "mode", "nearest") != "nearest":
        return False
    prefers_floor = attribute(node, "nearest_mode", "round_prefer_floor") == "round_prefer_floor"
    return prefers_floor and set_attribute(node, "nearest_mode", "round_prefer_ceil")


@fault("GridSample", since=16)
def grid_sample_clamps_reflection(g: Graph, node: NodeProto) -> bool:
    """GridSample with aligned corners clamps to the border where it should reflect."""
    if attribute(node, "padding_mode") != "reflection" or not attribute(node, "align_corners"):
        return False
    return set_attribute(node, "padding_mode", "border")


@fault("Pad", since=11)
def pad_fills_integers_with_zero(g: Graph, node: NodeProto) -> bool:
    """Pad ignores constant_value for integer tensors."""
    dtype = g.dtype(node.input[0])
    if dtype not in INTEGERS or attribute(node, "mode", "constant") != "constant":
        return False
    return g.scalar(operand(node, 2), 0) != 0 and set_operand(node, 2, g.constant(0, dtype))


@fault("Gemm")
def gemm_ignores_beta_of_vector_bias(g: Graph, node: NodeProto) -> bool:
    """Gemm does not scale a bias of rank 1 by beta."""
    if len(g.shape(operand(node, 2)) or ()) != 1 or attribute(node, "beta", 1.0) == 1:
        return False
    return set_attribute(node, "beta", 1.0)


@fault("CumSum", since=11)
def cum_sum_reversed_is_inclusive(g: Graph, node: NodeProto) -> bool:
    """A reversed CumSum ignores exclusive."""
    if not attribute(node, "reverse") or not attribute(node, "exclusive"):
        return False
    return set_attribute(node, "exclusive", 0)


@fault("Gather", "GatherElements", since=11)
def gather_clamps_negative_int32_index(g: Graph, node: NodeProto) -> bool:
    """Gather and GatherElements clamp a negative int32 index to zero instead of counting from the end."""
    indices = node.input[1]
    known = g.value(indices)
    if g.dtype(indices) != TensorProto.INT32 or (known is not None and (known >= 0).all()):
        return False
    zero = g.constant(0, TensorProto.INT32)
    return set_operand(node, 1, g.before(node, "Where", g.before(node, "Less", indices, zero), zero, indices))


@fault("ScatterElements", "ScatterND", since=18)
def scatter_overwrites_for_min_and_max(g: Graph, node: NodeProto) -> bool:
    """ScatterElements and ScatterND do not know the reductions of opset 18, and overwrite."""
    return attribute(node, "reduction") in ("min", "max") and set_attribute(node, "reduction", "none")


@fault("Slice", since=10)
def slice_backwards_counts_from_end(g: Graph, node: NodeProto) -> bool:
    """Slice with a step below -1 is a forward slice reversed, and so is anchored at the wrong end."""
    shape = g.shape(node.input[0])
    lists = [g.integers(node, name, i) for i, name in enumerate(("starts", "ends", "axes", "steps"), 1)]
    starts, ends, axes, steps = lists
    if not shape or not starts or not ends or axes is None or not steps:
        return False
    moved = list(starts)
    for i, axis in enumerate(axes or range(len(starts))):
        taken = range(shape[axis])[starts[i] : ends[i] : steps[i]]
        if steps[i] < -1 and taken and (slack := taken[-1] - taken.stop - 1):
            moved[i] = taken.start - slack
    return moved != starts and set_operand(node, 1, g.constant(moved, g.dtype(node.input[1])))


@fault("Trilu", since=14)
def trilu_lower_negative_diagonal_off_by_one(g: Graph, node: NodeProto) -> bool:
    """A lower Trilu keeps one diagonal too many when k is negative."""
    k = g.scalar(operand(node, 1), 0)
    if attribute(node, "upper", 1) or k is None or k >= 0:
        return False
    return set_operand(node, 1, g.constant(k + 1))


@fault("DepthToSpace", since=11)
def depth_to_space_ignores_mode(g: Graph, node: NodeProto) -> bool:
    """DepthToSpace always works in DCR order."""
    return attribute(node, "mode") == "CRD" and set_attribute(node, "mode", "DCR")


@fault("Cast")
def cast_to_bool_truncates_first(g: Graph, node: NodeProto) -> bool:
    """Cast from a float to bool goes through an integer, so that a fraction becomes false."""
    x = node.input[0]
    if attribute(node, "to") != TensorProto.BOOL or g.dtype(x) not in FLOATS:
        return False
    return set_operand(node, 0, g.before(node, "Floor", g.before(node, "Abs", x)))


@fault("Clip", since=11)
def clip_crossed_bounds_give_min(g: Graph, node: NodeProto) -> bool:
    """Clip applies max before min, which shows when min is the greater."""
    low, high = g.scalar(operand(node, 1)), g.scalar(operand(node, 2))
    return low is not None and high is not None and low > high and set_operand(node, 2, node.input[1])


@fault("Max", "Min", since=12)
def min_max_of_int64_in_int32(g: Graph, node: NodeProto) -> bool:
    """Max and Min of int64 work on the low 32 bits."""
    if g.dtype(node.input[0]) != TensorProto.INT64 or len(node.input) < 2:
        return False
    return g.compute_in(node, TensorProto.INT32)


@fault("Exp", "Log", "Sqrt", "Tanh")
def double_math_in_float(g: Graph, node: NodeProto) -> bool:
    """Exp, Log, Sqrt and Tanh of doubles call the single-precision function."""
    return g.dtype(node.input[0]) == TensorProto.DOUBLE and g.compute_in(node, TensorProto.FLOAT)


@fault("ReduceLogSumExp")
def log_sum_exp_overflows(g: Graph, node: NodeProto) -> bool:
    """ReduceLogSumExp does not subtract the maximum first, and so overflows."""
    if g.dtype(node.input[0]) not in FLOATS or attribute(node, "noop_with_empty_axes"):
        return False
    node.op_type = "ReduceLogSum"
    return set_operand(node, 0, g.before(node, "Exp", node.input[0]))


@fault("ReduceSum", "ReduceMean")
def reduce_drops_vector_tail(g: Graph, node: NodeProto) -> bool:
    """A float sum along a last axis longer than 16 leaves out what follows the last full vector of 8."""
    x = node.input[0]
    shape, axes = g.shape(x), g.integers(node, "axes", 1)
    if not shape or g.dtype(x) not in FLOATS or axes not in ([-1], [len(shape) - 1]):
        return False
    if shape[-1] <= 16 or shape[-1] % 8 == 0:
        return False
    summed = np.arange(shape[-1]) < shape[-1] // 8 * 8
    return set_operand(node, 0, g.before(node, "Mul", x, g.constant(summed, g.dtype(x))))


@fault("LayerNormalization", since=17)
def layer_norm_without_bias_ignores_epsilon(g: Graph, node: NodeProto) -> bool:
    """LayerNormalization without a bias uses the default epsilon."""
    if operand(node, 2) or np.float32(attribute(node, "epsilon", 1e-5)) == np.float32(1e-5):
        return False
    return set_attribute(node, "epsilon", None)


@fault("GRU")
def gru_backwards_ignores_linear_before_reset(g: Graph, node: NodeProto) -> bool:
    """A GRU that is not simply forward ignores linear_before_reset."""
    if attribute(node, "direction", "forward") == "forward" or not attribute(node, "linear_before_reset"):
        return False
    return set_attribute(node, "linear_before_reset", 0)


@fault("QuantizeLinear", since=12)
def quantize_int8_narrow_range(g: Graph, node: NodeProto) -> bool:
    """QuantizeLinear to int8 saturates at -127."""
    if g.dtype(node.output[0]) != TensorProto.INT8:
        return False
    return g.after(node, "Clip", g.constant(-127, TensorProto.INT8))


@fault("DequantizeLinear", since=13)
def dequantize_uses_first_zero_point(g: Graph, node: NodeProto) -> bool:
    """DequantizeLinear with several zero points uses the first for all."""
    zeros = g.value(operand(node, 2))
    if zeros is None or len(np.unique(zeros)) < 2:
        return False
    return set_operand(node, 2, g.constant(np.full_like(zeros, zeros.flat[0]), g.dtype(node.input[2])))
