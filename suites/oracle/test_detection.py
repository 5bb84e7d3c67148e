"""TFLite_Detection_PostProcess, on boxes whose answer can be worked out by hand."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from circlecheck.oracle.interpreter import Interpreter
from suites.oracle.control_helpers import accepts, graph_of, run

#: Rows of (y, x, height, width). The first two overlap by 9/11, and the third lies apart.
ANCHORS = np.float32([[0.5, 0.5, 1, 1], [0.5, 0.6, 1, 1], [0.5, 10.5, 1, 1]])
CORNERS = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 10, 1, 11]])
#: The background, then two classes.
SCORES = [[1, 0.9, 0.2], [1, 0.3, 0.8], [1, 0.1, 0.7]]
OPTIONS = {
    "max_detections": 3,
    "max_classes_per_detection": 1,
    "num_classes": 2,
    "nms_score_threshold": 0.25,
    "nms_iou_threshold": 0.5,
    "y_scale": 10.0,
    "x_scale": 10.0,
    "h_scale": 5.0,
    "w_scale": 5.0,
}


def detect(scores=SCORES, encodings=((0,) * 4,) * 3, machine=None, **changes):
    options = {name: value for name, value in (OPTIONS | changes).items() if value is not None}

    def model(g, *inputs):
        code, packed = "TFLite_Detection_PostProcess", flexbuffers.Dumps(options)
        return g.custom(*inputs, ANCHORS, custom_code=code, custom_options=packed, dtype=["float32"] * 4)

    graph = graph_of(model, ("float32", [1, 3, 4]), ("float32", [1, 3, 3]))
    return run(graph, [encodings], [scores], machine=machine)


def test_the_fast_way_suppresses_across_classes_and_leaves_further_rows_open():
    boxes, classes, scores, number = detect()
    assert number.exact and number.value == 2
    assert accepts(boxes[0, :2], CORNERS[[0, 2]]) and not accepts(boxes[0, :2], CORNERS[[0, 1]])
    assert classes.value[0, :2].tolist() == [0, 1]
    assert accepts(scores[0, :2], np.float32([0.9, 0.7]))
    assert scores.unknown().tolist() == [[False, False, True]]


def test_the_regular_way_suppresses_within_each_class_and_pads_with_zeros():
    boxes, classes, scores, number = detect(use_regular_nms=True, max_detections=4)
    assert number.exact and number.value == 3
    assert accepts(boxes[0, :3], CORNERS)
    assert classes.lower.tolist() == classes.upper.tolist() == [[0, 1, 1, 0]]
    assert accepts(scores, np.float32([[0.9, 0.8, 0.7, 0]])) and not scores.unknown().any()
    assert detect(use_regular_nms=True, detections_per_class=1)[3].value == 2


def test_a_box_is_decoded_from_its_anchor():
    boxes = detect(encodings=[[1, -2, 5 * np.log(2), 0], [0] * 4, [0] * 4])[0]
    np.testing.assert_allclose(boxes.value[0, 0], [-0.4, -0.2, 1.6, 0.8], atol=1e-6)


def test_a_box_may_have_several_classes():
    _, classes, scores, _ = detect(max_classes_per_detection=2)
    assert classes.value[0, :4].tolist() == [0, 1, 1, 0]
    assert accepts(scores[0, :4], np.float32([0.9, 0.2, 0.7, 0.1]))


def test_close_calls_are_undetermined():
    _, classes, scores, _ = detect([[1, 0.9, 0.9], *SCORES[1:]])
    assert classes.unknown()[0, 0] and not scores.unknown()[0, 0]
    _, _, scores, number = detect(nms_iou_threshold=9 / 11)
    assert scores.unknown().tolist() == [[False, True, True]]
    assert accepts(number, np.float32([2])) and accepts(number, np.float32([3]))


@pytest.mark.parametrize("changes", [{"num_classes": 5}, {"nms_iou_threshold": 0.0}, {"y_scale": None}])
def test_options_that_break_the_definition_give_no_answer(changes):
    machine = Interpreter()
    detect(machine=machine, **changes)
    assert machine.undefined
