"""Faults of a graph optimiser: steps that lack a precondition. Decorated, each takes a whole model."""

import numpy as np
from onnx import NodeProto

from .editing import (
    FLOATS,
    INTEGERS,
    Fault,
    Graph,
    attribute,
    become,
    both_orders,
    operand,
    registrar,
    set_attribute,
    set_operand,
)

FAULTS: dict[str, Fault] = {}
fault = registrar(FAULTS)


def _permutation(g: Graph, transpose: NodeProto) -> list[int]:
    """The perm of a Transpose, or its default; empty if that is not known."""
    return attribute(transpose, "perm") or list(reversed(range(len(g.shape(transpose.input[0]) or ()))))


def _bounds(g: Graph, clip: NodeProto) -> tuple[float, float] | None:
    """The bounds of a Clip, if they are constant."""
    low = g.scalar(operand(clip, 1), attribute(clip, "min", -np.inf))
    high = g.scalar(operand(clip, 2), attribute(clip, "max", np.inf))
    return None if low is None or high is None else (low, high)


def _fill(g: Graph, pad: NodeProto) -> tuple[str, float | None]:
    """The mode of a Pad and, in constant mode, its value."""
    mode = attribute(pad, "mode", "constant")
    return mode, g.scalar(operand(pad, 2), attribute(pad, "value", 0)) if mode == "constant" else None


def _absorb_pad(g: Graph, node: NodeProto, pad: NodeProto) -> bool:
    """Move the widths of a Pad of the spatial axes into the pads of the node that reads it."""
    widths = g.integers(pad, "pads", 1)
    if not widths or operand(pad, 3) or min(widths) < 0 or not any(widths):
        return False
    if attribute(node, "auto_pad", "NOTSET") != "NOTSET" or attribute(node, "ceil_mode"):
        return False
    sides = np.reshape(widths, (2, -1))
    if sides[:, :2].any():
        return False
    pads = sides[:, 2:].ravel() + attribute(node, "pads", 0)
    if node.op_type != "Conv" and (pads.reshape(2, -1) >= attribute(node, "kernel_shape")).any():
        return False
    node.input[0] = pad.input[0]
    return set_attribute(node, "pads", pads.tolist())


def _earlier_twins(g: Graph, node: NodeProto) -> list[NodeProto]:
    """The earlier nodes of the same operator whose only output could stand in for that of `node`."""
    if len(node.output) != 1 or not node.input:
        return []
    same = [n for n in g.nodes(node.op_type) if len(n.output) == 1 and g.alike(n.output[0], node.output[0])]
    return [twin for twin in same if g.position(twin) < g.position(node)]


def _attributes(node: NodeProto) -> dict[str, bytes]:
    """The attributes of a node, in a form that can be compared."""
    return {found.name: found.SerializeToString() for found in node.attribute}


@fault("Transpose")
def equal_transposes_cancel(g: Graph, node: NodeProto) -> bool:
    """Two Transposes cancel when their perms are equal, without being each other's inverse."""
    inner, perm = g.producer(node.input[0], "Transpose"), _permutation(g, node)
    if not inner or _permutation(g, inner) != perm or [perm[i] for i in perm] == sorted(perm):
        return False
    return g.bypass(node, inner.input[0])


@fault("Transpose")
def transpose_of_unit_axis_is_reshape(g: Graph, node: NodeProto) -> bool:
    """A Transpose that moves an axis of size 1 becomes a Reshape, though other axes change order too."""
    shape, perm = g.shape(node.input[0]), _permutation(g, node)
    if not shape or 0 in shape or not any(shape[axis] == 1 and axis != i for i, axis in enumerate(perm)):
        return False
    wide = [axis for axis in perm if shape[axis] > 1]
    if wide == sorted(wide):
        return False
    return become(node, "Reshape", node.input[0], g.constant([shape[axis] for axis in perm]))


@fault("Softmax", "LogSoftmax", since=13)
def transpose_sinks_without_axis(g: Graph, node: NodeProto) -> bool:
    """A Transpose is pushed below a Softmax or LogSoftmax whose axis is not remapped."""
    inner, axis = g.producer(node.input[0], "Transpose"), attribute(node, "axis", -1)
    perm = _permutation(g, inner) if inner else []
    if not inner or not perm or perm[axis] == axis % len(perm):
        return False
    node.input[0] = inner.input[0]
    return g.after(node, "Transpose", perm=perm)


@fault("Cast")
def cast_round_trip_removed(g: Graph, node: NodeProto) -> bool:
    """A Cast to another type and back is removed, though the type between may hold less."""
    inner = g.producer(node.input[0], "Cast")
    if not inner or attribute(inner, "to") == attribute(node, "to"):
        return False
    return g.bypass(node, inner.input[0])


@fault("Cast")
def folded_cast_rounds(g: Graph, node: NodeProto) -> bool:
    """Folding a Cast of a float constant to an integer rounds instead of truncating."""
    x = node.input[0]
    value = g.value(x)
    if value is None or g.dtype(x) not in FLOATS or attribute(node, "to") not in INTEGERS:
        return False
    if not np.isfinite(value).all() or (np.rint(value) == np.trunc(value)).all():
        return False
    return set_operand(node, 0, g.constant(np.rint(value), g.dtype(x)))


@fault("Shape", since=15)
def folded_shape_ignores_start(g: Graph, node: NodeProto) -> bool:
    """Folding a Shape takes the right number of dimensions, but from the front whatever start says."""
    shape = g.shape(node.input[0]) or ()
    wanted = shape[attribute(node, "start", 0) : attribute(node, "end")]
    folded = shape[: len(wanted)]
    return folded != wanted and become(node, "Identity", g.constant(folded))


@fault("Conv")
def any_pad_fused_into_conv(g: Graph, node: NodeProto) -> bool:
    """A Pad is fused into a Conv, though it does not fill with zeros."""
    pad = g.producer(node.input[0], "Pad")
    return pad is not None and _fill(g, pad) != ("constant", 0) and _absorb_pad(g, node, pad)


@fault("AveragePool")
def pad_fused_into_average_pool(g: Graph, node: NodeProto) -> bool:
    """A Pad of zeros is fused into an AveragePool that does not count its padding."""
    pad = g.producer(node.input[0], "Pad")
    if not pad or _fill(g, pad) != ("constant", 0) or attribute(node, "count_include_pad"):
        return False
    return _absorb_pad(g, node, pad)


@fault("Pad")
def pads_merged_across_values(g: Graph, node: NodeProto) -> bool:
    """Two constant Pads are merged with the value of the first, though the second has another."""
    inner = g.producer(node.input[0], "Pad")
    if not inner:
        return False
    first, second = _fill(g, inner)[1], _fill(g, node)[1]
    if first is None or second is None or first == second:
        return False
    if g.opset < 11:
        return set_attribute(node, "value", float(first))
    return set_operand(node, 2, operand(inner, 2))


@fault("Clip")
def relu_dropped_before_clip(g: Graph, node: NodeProto) -> bool:
    """A Relu is fused into the Clip after it, whose negative lower bound is not raised to zero."""
    relu, bounds = g.producer(node.input[0], "Relu"), _bounds(g, node)
    return relu is not None and bounds is not None and bounds[0] < 0 and set_operand(node, 0, relu.input[0])


@fault("Clip")
def disjoint_clips_intersected(g: Graph, node: NodeProto) -> bool:
    """Two Clips are merged by intersecting their ranges, though the second lies wholly above the first."""
    inner = g.producer(node.input[0], "Clip")
    if not inner:
        return False
    first, second = _bounds(g, inner), _bounds(g, node)
    if not first or not second or not first[1] < second[0] <= second[1]:
        return False
    node.input[0] = inner.input[0]
    return set_attribute(node, "max", first[1]) if g.opset < 11 else set_operand(node, 2, operand(inner, 2))


@fault("BatchNormalization")
def batch_norm_folded_with_default_epsilon(g: Graph, node: NodeProto) -> bool:
    """A BatchNormalization is folded into the weights of a convolution as if epsilon were the default."""
    conv = g.producer(node.input[0], "Conv", "ConvTranspose")
    if not conv or len(node.output) > 1 or any(g.value(n) is None for n in (conv.input[1], *node.input[1:])):
        return False
    usual = np.float32(attribute(node, "epsilon", 1e-5)) == np.float32(1e-5)
    return not usual and set_attribute(node, "epsilon", None)


@fault("Add", "Mul")
def row_vector_fused_as_channels(g: Graph, node: NodeProto) -> bool:
    """A vector as long as a Conv has channels is fused per channel, though it broadcasts along the width."""
    for x, other in both_orders(node):
        shape, vector = g.shape(x), g.value(other)
        if not shape or vector is None or not g.producer(x, "Conv"):
            continue
        if vector.shape == (shape[1],) == (shape[-1],) and vector.size > 1:
            per_channel = vector.reshape(-1, *[1] * (len(shape) - 2))
            return become(node, node.op_type, x, g.constant(per_channel, g.dtype(other)))
    return False


@fault("Relu")
def relu_fused_into_shared_producer(g: Graph, node: NodeProto) -> bool:
    """A Relu is fused into a Conv or Gemm that has other readers, which then see the activated values."""
    x = node.input[0]
    producer = g.producer(x, "Conv", "Gemm")
    readers = sum(x in other.input for other in g.proto.node) + sum(x == out.name for out in g.proto.output)
    if not producer or readers < 2:
        return False
    g.after(producer, "Relu")
    return become(node, "Identity", x)


@fault("Mul")
def scale_folded_into_gemm_alpha_only(g: Graph, node: NodeProto) -> bool:
    """A Mul by a scalar is folded into the alpha of a Gemm, though that has a bias to be scaled too."""
    for x, other in both_orders(node):
        gemm, scale = g.producer(x, "Gemm"), g.scalar(other)
        if not gemm or not operand(gemm, 2) or scale is None or scale == 1:
            continue
        if g.dtype(x) in FLOATS and g.alike(x, node.output[0]):
            kept = {found.name: attribute(gemm, found.name) for found in gemm.attribute}
            return become(node, "Gemm", *gemm.input, **kept | {"alpha": kept.get("alpha", 1.0) * scale})
    return False


@fault("ReduceMax", "ReduceMin", "MaxPool", "GlobalMaxPool")
def negative_scale_moved_past_extremum(g: Graph, node: NodeProto) -> bool:
    """A Mul by a scalar is moved after a maximum or minimum, though the scalar is negative."""
    mul = g.producer(node.input[0], "Mul")
    for x, other in both_orders(mul) if mul else ():
        scale = g.scalar(other)
        if scale is not None and scale < 0 and g.alike(x, node.input[0]):
            node.input[0] = x
            return g.after(node, "Mul", g.constant(scale, g.dtype(x)))
    return False


@fault()
def common_subexpression_ignores_attributes(g: Graph, node: NodeProto) -> bool:
    """Two nodes of one operator with the same inputs are merged, though their attributes differ."""
    for twin in _earlier_twins(g, node):
        if twin.input == node.input and _attributes(twin) != _attributes(node):
            return g.bypass(node, twin.output[0])
    return False


@fault("Sub", "Div", "Pow", "MatMul", "Concat", "Less", "Greater", "Where")
def common_subexpression_ignores_order(g: Graph, node: NodeProto) -> bool:
    """Two nodes with the same inputs in another order are merged, though the operator does not commute."""
    for twin in _earlier_twins(g, node):
        reordered = twin.input != node.input and sorted(twin.input) == sorted(node.input)
        if reordered and _attributes(twin) == _attributes(node):
            return g.bypass(node, twin.output[0])
    return False


@fault("Add", "Mul")
def neutral_judged_by_first_element(g: Graph, node: NodeProto) -> bool:
    """Adding zeros or multiplying by ones is removed after a look at only the constant's first element."""
    neutral = 0 if node.op_type == "Add" else 1
    for x, other in both_orders(node):
        value = g.value(other)
        if value is not None and (value != neutral).any() and value.flat[0] == neutral:
            return g.bypass(node, x)
    return False


@fault("Sub", "Div")
def neutral_on_the_left_removed(g: Graph, node: NodeProto) -> bool:
    """0 - x and 1 / x are simplified to x, as x - 0 and x / 1 are."""
    value, neutral = g.value(node.input[0]), 0 if node.op_type == "Sub" else 1
    return value is not None and bool((value == neutral).all()) and g.bypass(node, node.input[1])


@fault("Sqrt")
def root_of_square_removed(g: Graph, node: NodeProto) -> bool:
    """The Sqrt of a square is simplified to x, which may be negative."""
    inner = g.producer(node.input[0], "Mul", "Pow")
    if not inner:
        return False
    x, y = inner.input
    return (x == y if inner.op_type == "Mul" else g.scalar(y) == 2) and g.bypass(node, x)


@fault("Mul")
def integer_division_reassociated(g: Graph, node: NodeProto) -> bool:
    """(x / a) * b becomes (x * b) / a, though the division is of integers."""
    for quotient, factor in both_orders(node):
        div = g.producer(quotient, "Div")
        if div and g.dtype(quotient) in INTEGERS:
            return become(node, "Div", g.before(node, "Mul", div.input[0], factor), div.input[1])
    return False


@fault("Not", since=12)
def negated_comparison_ignores_nan(g: Graph, node: NodeProto) -> bool:
    """Not of a comparison becomes the opposite comparison, though floats may be NaN."""
    opposites = {"Less": "GreaterOrEqual", "Greater": "LessOrEqual"}
    opposites |= {second: first for first, second in opposites.items()}
    inner = g.producer(node.input[0], *opposites)
    if not inner or g.dtype(inner.input[0]) not in FLOATS:
        return False
    return become(node, opposites[inner.op_type], *inner.input)


@fault("Slice", since=10)
def shape_preserving_slice_removed(g: Graph, node: NodeProto) -> bool:
    """A Slice whose output has the shape of its input is removed, though it reverses an axis."""
    return -1 in (g.integers(node, "steps", 4) or []) and g.bypass(node, node.input[0])


@fault("Gather")
def gather_of_unsorted_run_is_slice(g: Graph, node: NodeProto) -> bool:
    """A Gather whose indices make up a contiguous run becomes a slice, though they are out of order."""
    indices = g.value(node.input[1])
    if indices is None or indices.ndim != 1 or indices.size < 2 or indices.min() < 0:
        return False
    run = np.sort(indices)
    if (np.diff(run) != 1).any() or (run == indices).all():
        return False
    return set_operand(node, 1, g.constant(run))


@fault("Concat")
def split_and_concat_cancel_in_any_order(g: Graph, node: NodeProto) -> bool:
    """A Concat of all the outputs of a Split is removed, though it takes them in another order."""
    split = g.producer(node.input[0], "Split")
    if not split or list(node.input) == list(split.output) or sorted(node.input) != sorted(split.output):
        return False
    return g.bypass(node, split.input[0])


@fault("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum")
def reduction_of_unit_axes_removed(g: Graph, node: NodeProto) -> bool:
    """A reduction over axes of size 1 is removed, though it also transforms each element."""
    return g.bypass(node, node.input[0])


@fault("ArgMax", "ArgMin")
def monotone_dropped_before_arg_reduce(g: Graph, node: NodeProto) -> bool:
    """A monotone function before ArgMax or ArgMin is dropped, though it is not strict and makes ties."""
    inner = g.producer(node.input[0], "Relu", "Clip", "Floor", "Ceil", "Round", "Sign")
    return inner is not None and set_operand(node, 0, inner.input[0])


@fault("QuantizeLinear", since=10)
def requantization_removed(g: Graph, node: NodeProto) -> bool:
    """A DequantizeLinear and a QuantizeLinear of one scale cancel, though their zero points differ."""
    inner = g.producer(node.input[0], "DequantizeLinear")
    scale = g.scalar(node.input[1])
    if not inner or scale is None or g.scalar(inner.input[1]) != scale:
        return False
    first, second = g.scalar(operand(inner, 2), 0), g.scalar(operand(node, 2), 0)
    return first is not None and second is not None and first != second and g.bypass(node, inner.input[0])


@fault("QuantizeLinear", since=10)
def relu_dropped_before_quantize(g: Graph, node: NodeProto) -> bool:
    """A Relu before QuantizeLinear is left to saturation, though the zero point is not the lowest value."""
    relu, zeros = g.producer(node.input[0], "Relu"), g.value(operand(node, 2))
    if not relu or zeros is None or zeros.dtype.kind not in "iu":
        return False
    return bool((zeros != np.iinfo(zeros.dtype).min).any()) and set_operand(node, 0, relu.input[0])
