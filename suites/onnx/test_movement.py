"""Shapes, indexing, pools and sampling, on what ONNX's own node tests leave out."""

import math

import numpy as np
import onnx
import pytest

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import acceptance
from suites.onnx.models import intervals, is_accepted, opened, ramp

f32, i32, i64 = np.float32, np.int32, np.int64
ROW, NOTHING = f32([1, 2, 3, 4]), f32([])
LINE, IMAGE = ROW[None, None], ramp(1, 1, 2, 2)
BOXES, SCORES = f32([[[0, 0, 2, 2], [0, 0, 2, 1]]]), f32([[[0.9, 0.8]]])
CROP = {"coordinate_transformation_mode": "tf_crop_and_resize"}


def one_node(op, opset, operands, attributes, outputs=1):
    """A model of one node whose operands are all constants. ``None`` omits one."""
    names = ["" if x is None else f"x{index}" for index, x in enumerate(operands)]
    constants = [
        onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in zip(names, operands, strict=True) if n
    ]
    results = [f"y{index}" for index in range(outputs)]
    node = onnx.helper.make_node(op, names, results, **attributes)
    graph = onnx.helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name=results[-1])], constants)
    return opened(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)]))


def accepts(model, values):
    return is_accepted(model, [], [np.asarray(values, model.graph.outputs[0].dtype.numpy)])


#: The operator, its opset, operands and attributes, the right result, and what a likely fault gives.
WORKED_OUT = [
    ("Unsqueeze", 11, [ROW[:2]], {"axes": [2, 0]}, [[[1], [2]]], [[[1, 2]]]),
    ("Squeeze", 9, [LINE], {"axes": [1]}, [ROW], ROW),
    ("Slice", 9, [ROW], {"starts": [-3], "ends": [99]}, [2, 3, 4], [1, 2, 3, 4]),
    ("Slice", 13, [ROW, i64([-9]), i64([-9]), None, i64([-1])], {}, [1], []),
    ("Slice", 13, [ROW, i64([2]), i64([2**63 - 1]), None, i64([-1])], {}, [], [3, 2, 1]),
    ("Pad", 10, [ROW], {"pads": [1, -2], "value": 7.0}, [7, 1, 2], [0, 1, 2]),
    ("Pad", 13, [ROW, i64([2, 0])], {"mode": "reflect"}, [3, 2, 1, 2, 3, 4], [2, 1, 1, 2, 3, 4]),
    ("Crop", 7, [ramp(1, 1, 2, 3)], {"border": [1, 0, 0, 1]}, [[[[1, 2]]]], [[[[3, 4]]]]),
    ("Crop", 7, [ramp(1, 1, 2, 3)], {"border": [1, 1, 0, 0], "scale": [1, 1]}, [[[[4]]]], [[[[4, 5]]]]),
    ("CenterCropPad", 18, [ROW, i64([1])], {}, [2], [3]),
    ("Range", 11, [i64(2**60), i64(2**60 + 3), i64(2)], {}, [2**60, 2**60 + 2], [2**60, 2**60]),
    ("Range", 11, [i32(3), i32(1), i32(1)], {}, [], [3, 2]),
    ("OneHot", 11, [i64([-1, 3]), i64(3), f32([0, 5])], {}, [[0, 0, 5], [0, 0, 0]], [[0, 0, 0]] * 2),
    ("GatherND", 12, [ramp(2, 3), i64([[-1], [0]])], {"batch_dims": 1}, [2, 3], [2, 0]),
    ("ScatterND", 18, [ROW, i64([[0], [-4]]), f32([5, 2])], {"reduction": "mul"}, [10, 2, 3, 4], [2, 2, 3, 4]),
    ("ScatterElements", 29, [i32([-2]), i64([0]), i32([-1])], {"reduction": "mean"}, [-2], [-1]),
    ("MaxPool", 12, [LINE[..., :3]], {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}, [[[1, 2, 3]]], [[[2, 3, 3]]]),
    ("MaxPool", 12, [-LINE], {"kernel_shape": [4], "pads": [1, 0]}, [[[-1, -1]]], [[[0, -1]]]),
    ("MaxPool", 22, [LINE], {"kernel_shape": [1], "strides": [2], "ceil_mode": 1}, [[[1, 3]]], [[[1, 3, 0]]]),
    ("AveragePool", 7, [LINE], {"kernel_shape": [4], "pads": [0, 1]}, [[[2.5, 3]]], [[[2.5, 2.25]]]),
    ("LpPool", 11, [-LINE], {"kernel_shape": [2], "strides": [2], "p": 1}, [[[3, 7]]], [[[-3, -7]]]),
    ("Upsample", 7, [ROW[:2]], {"scales": [3.0]}, [1, 1, 1, 2, 2, 2], [1, 1, 2, 2, 2, 2]),
    ("Resize", 10, [ROW[:2], f32([2])], {"mode": "linear"}, [1, 1.5, 2, 2], [1, 1.25, 1.75, 2]),
    ("Resize", 11, [ROW[:2], NOTHING, f32([2])], {"mode": "linear"}, [1, 1.25, 1.75, 2], [1, 1.5, 2, 2]),
    ("Resize", 13, [ROW, None, f32([0.5])], {}, [1, 3], [2, 4]),
    ("Resize", 18, [ROW, None, f32([0.5])], {"mode": "linear", "antialias": 1}, [1.625, 3.375], [1.5, 3.5]),
    ("Resize", 13, [ROW[:3], f32([0.5, 1.5]), None, i64([3])], CROP, [2, 3, 0], [1, 2, 3]),
    ("GridSample", 16, [IMAGE, f32([[[[1, -0.5]]]])], {}, [[[[0.5]]]], [[[[1]]]]),
    ("GridSample", 20, [LINE, f32([[[0], [-0.5]]])], {"mode": "nearest"}, [[[3, 1]]], [[[3, 2]]]),
    ("RoiAlign", 10, [IMAGE, f32([[0, 0, 1, 1]]), i64([0])], {}, [[[[1.5]]]], [[[[0]]]]),
    ("RoiAlign", 16, [IMAGE + 1, f32([[0, 0, 1, 1]]), i64([0])], {}, [[[[1]]]], [[[[2.5]]]]),
    ("MaxRoiPool", 7, [IMAGE, f32([[0, 0, 0, 1, 1]])], {"pooled_shape": [2, 1]}, [[[[1], [3]]]], [[[[0], [0]]]]),
    ("Col2Im", 18, [f32([[[1, 2], [10, 20]]]), i64([1, 3]), i64([1, 2])], {}, [[[[1, 12, 20]]]], [[[[1, 10, 20]]]]),
    ("NonMaxSuppression", 11, [BOXES, SCORES, i64(2), f32(0.5)], {}, [[0, 0, 0], [0, 0, 1]], [[0, 0, 0]]),
]  # fmt: skip


@pytest.mark.parametrize(("op", "opset", "operands", "attributes", "right", "wrong"), WORKED_OUT)
def test_values_worked_out_by_hand(op, opset, operands, attributes, right, wrong):
    model = one_node(op, opset, operands, attributes)
    assert accepts(model, right) and not accepts(model, wrong)
    assert acceptance.determined(intervals(model)[0], model.graph.outputs[0]).all()


@pytest.mark.parametrize(("order", "index"), [(0, 1), (1, 2)])
def test_the_index_of_a_maximum_counts_in_the_storage_order(order, index):
    images = f32([[[[0, 9], [1, 2]], [[0, 9], [1, 2]]]])
    model = one_node("MaxPool", 12, [images], {"kernel_shape": [2, 2], "storage_order": order}, outputs=2)
    (found,) = intervals(model)
    assert found.is_point() and found.value.ravel().tolist() == [index, 4 + index]


OVERHANG = {"kernel_shape": [3], "strides": [3], "ceil_mode": 1, "count_include_pad": 1}
#: The same, with both readings and then a result that is neither.
DISPUTED = [
    ("AveragePool", 19, [LINE], OVERHANG, [[[2, 4]]], [[[2, 4 / 3]]], [[[2, 1]]]),
    ("OneHot", 9, [i64([-1]), i64(2), f32([0, 1])], {}, [[0, 0]], [[0, 1]], [[1, 0]]),
    ("Resize", 10, [ROW, f32([0.6])], {}, [1, 2], [1, 3], [1, 4]),
    ("Resize", 13, [ROW[:2], None, f32([1.25])], {"mode": "linear"}, [1, 1.7], [1, 2], [1, 1.5]),
    ("Resize", 13, [np.uint8([0, 3]), None, NOTHING, i64([1])], {"mode": "linear"}, [1], [2], [3]),
    ("ScatterND", 13, [ROW, i64([[0], [0]]), f32([5, 6])], {}, [5, 2, 3, 4], [6, 2, 3, 4], [11, 2, 3, 4]),
]  # fmt: skip


@pytest.mark.parametrize(("op", "opset", "operands", "attributes", "one", "other", "wrong"), DISPUTED)
def test_either_reading_is_accepted(op, opset, operands, attributes, one, other, wrong):
    model = one_node(op, opset, operands, attributes)
    assert accepts(model, one) and accepts(model, other) and not accepts(model, wrong)


@pytest.mark.parametrize(
    ("op", "opset", "operands", "attributes"),
    [
        ("MaxPool", 12, [LINE], {"kernel_shape": [1], "strides": [2], "ceil_mode": 1}),
        ("MaxPool", 22, [LINE], {"kernel_shape": [5], "strides": [2]}),
        ("Resize", 13, [ramp(10), None, f32([0.7])], {}),
        ("Squeeze", 13, [LINE, i64([])], {}),
    ],
)
def test_a_disputed_shape_is_unevaluated_and_may_be_refused(op, opset, operands, attributes):
    machine = Interpreter()
    graph = one_node(op, opset, operands, attributes).graph
    assert graph.outputs[0] not in machine.run(graph, [])
    assert machine.unevaluated and machine.undefined


def test_an_index_out_of_range_leaves_only_its_own_element_open():
    model = one_node("Gather", 13, [ROW, i64([-4, 4, -5])], {})
    (values,) = expect(Case.of(model, [])).values
    assert values[model.graph.outputs[0]].unknown().tolist() == [False, True, True]


def test_an_infinite_pixel_leaves_only_its_neighbours_open():
    model = one_node("Resize", 13, [f32([math.inf, 1, 2, 3]), None, f32([2])], {"mode": "linear"})
    assert intervals(model)[0].unknown().tolist() == [True] * 3 + [False] * 5


@pytest.mark.parametrize(
    ("op", "opset", "operands", "attributes", "message"),
    [
        ("Transpose", 13, [IMAGE], {"perm": [0, 0, 1, 2]}, "no order of 4 axes"),
        ("Squeeze", 11, [ROW], {"axes": [0]}, "cannot squeeze axis 0"),
        ("Slice", 13, [ROW, i64([0]), i64([1]), None, i64([0])], {}, "a step is 0"),
        ("Pad", 13, [ROW, i64([1])], {}, "needs 2 pads"),
        ("Split", 13, [ROW, i64([3])], {}, "does not add up to 4"),
        ("Resize", 13, [ROW], {}, "either scales or sizes"),
        ("MaxPool", 12, [LINE], {"kernel_shape": [0]}, "must be positive"),
        ("DepthToSpace", 13, [IMAGE], {"blocksize": 2}, "does not divide"),
    ],
)
def test_an_invalid_node_is_refused_with_its_cause(op, opset, operands, attributes, message):
    with pytest.raises((InputError, CheckFailure), match=message):
        one_node(op, opset, operands, attributes)


UNDISPUTED = [
    "resize_antialias_ignored",
    "avgpool_same_dilated",
    "maxpool_same_lower_shifted",
    "split_counts_merged",
]
OPEN = [
    "resize_nearest_tie_ceil",
    "resize_scale_same_size",
    "avgpool_ceil_divisor",
    "gridsample_cubic_border",
]
OPEN += ["scatter_max_drops_nan", "roialign_max_of_corners"]


@pytest.mark.parametrize("name", UNDISPUTED + OPEN)
def test_faults_that_others_reported(shared, name):
    folder = shared / "reported" / f"onnx_{name}"
    model = opened(onnx.load(folder / "model.onnx"))
    inputs, right, wrong = (
        list(np.load(folder / f"{n}.npz").values()) for n in ("inputs", "expected", "wrong")
    )
    assert is_accepted(model, inputs, right)
    assert name in OPEN or not is_accepted(model, inputs, wrong)
