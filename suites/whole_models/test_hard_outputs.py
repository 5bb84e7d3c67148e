"""Outputs on which a spread alone would pass garbage, or fail a sound run."""

import numpy as np
from flatbuffers import flexbuffers

from circlecheck import GraphBuilder, Quantization
from circlecheck.findings.repro.main import all_acceptable
from circlecheck.judging.verdicts import judge_case
from circlecheck.judging.whole_model import expected_outputs
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import Settings
from suites.whole_models.models import (
    STEP,
    WIDTH,
    float_model,
    float_run,
    loop,
    normal,
    quantized_input,
    softmax,
    verdict,
    weights,
    whole,
)

X = normal(100, 1, WIDTH)
HALF = Settings(DType.FLOAT16)


def test_a_float16_softmax_may_drift_as_a_whole_but_keeps_its_order():
    case = whole(float_model(weights(1000), lambda g, x: g.softmax(x, beta=0.1)), [X])
    logits = np.float32(0.1) * float_run(weights(1000), X, np.float16)
    terms = np.exp(logits - logits.max()).astype(np.float16)
    y = (terms / np.cumsum(terms)[-1]).astype(np.float32)
    expected = expected_outputs(case, HALF)
    for scores, right in (y, True), (y * np.float32(0.85), True), (y[:, ::-1], False), (y / 4, False):
        assert verdict(case, scores, settings=HALF) == ("pass" if right else "mismatch")
        assert all_acceptable([scores], expected) == right


def test_scores_that_would_pass_reversed_are_not_passed_but_can_fail():
    case = whole(float_model(weights(), lambda g, x: g.add(g.mul(x, 0.01), 1.0)), [X])
    settings = Settings(budgets={"ADD": {"absolute": 0.02}})
    y = float_run(weights(), X) * np.float32(0.01) + 1
    assert {verdict(case, each, settings=settings) for each in (y, y[:, ::-1])} == {"undetermined"}
    assert verdict(case, 0 * y, settings=settings) == "mismatch"


def test_padding_does_not_pass_a_chaotic_result():
    def chaos(g, x):
        return g.mul(g.mul(x, 3.9), g.sub(1.0, x))

    x = np.linspace(0.1, 0.45, WIDTH, dtype=np.float32)[None]
    case = whole(loop(chaos, 100, lambda g, y: g.pad(y, np.int32([[0, 3], [0, 0]]))), [x])
    assert verdict(case, np.zeros((4, WIDTH), np.float32)) == "undetermined"
    assert verdict(case, np.ones((4, WIDTH), np.float32)) == "mismatch"


def test_a_class_cast_to_a_byte_may_not_be_one_off():
    graph = float_model(weights(10), lambda g, x: g.cast(g.arg_max(x, np.int32(1)), dtype="uint8"))
    best = np.uint8([float_run(weights(10), X).argmax()])
    assert [verdict(whole(graph, [X]), best + off) for off in (0, 1)] == ["pass", "mismatch"]


def test_a_dynamic_range_model_may_round_its_activations_or_not():
    g, quant = GraphBuilder(), Quantization(0.0071)
    stored = [np.clip(np.rint(matrix / quant.scale), -127, 127) for matrix in weights()]
    y = g.input("x", "float32", X.shape)
    for matrix in stored:
        y = g.fully_connected(y, g.constant(matrix, "int8", quant), None, activation="RELU")

    def run(levels, gain=1.0):
        x = X
        for matrix in stored:
            step = np.abs(x).max() / levels
            x = np.maximum(np.rint(x / step) * step @ matrix.T * quant.scale, 0)
        return (gain * x).astype(np.float32)

    case = whole(g.build(y), [X])
    assert [verdict(case, y) for y in (run(127), run(2**24), run(127, 0.5))] == ["pass", "pass", "mismatch"]


def test_detections_are_judged_up_to_the_first_near_tie():
    options = {
        "max_detections": 3,
        "max_classes_per_detection": 1,
        "num_classes": 1,
        "nms_iou_threshold": 0.5,
    }
    options |= {"nms_score_threshold": 0.0, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    anchors = np.float32([[0.5, 10 * box, 1, 1] for box in range(8)])

    def head(g, x):
        return g.custom(
            np.zeros((1, 8, 4), np.float32),
            g.reshape(g.logistic(x), np.int32([1, 8, 1])),
            anchors,
            custom_code="TFLite_Detection_PostProcess",
            custom_options=flexbuffers.Dumps(options),
            dtype=["float32"] * 4,
        )

    def judged(matrices, boxes):
        scores = 1 / (1 + np.exp(-float_run(matrices, X)[:, boxes]))
        corners = anchors[None, boxes][..., [0, 1, 0, 1]] + np.float32([-0.5, -0.5, 0.5, 0.5])
        outputs = [corners, np.zeros((1, 3), np.float32), scores, np.float32([3])]
        return judge_case(whole(float_model(matrices, head), [X]), [outputs])

    matrices = weights(8)
    first, second, third, fourth = np.argsort(-float_run(matrices, X)[0])[:4]
    result = judged(matrices, [first, second, third])
    assert result.verdict == "pass" and not result.undetermined
    assert judged(matrices, [first, second, fourth]).verdict == "mismatch"
    matrices[-1][fourth] = matrices[-1][third] * np.float32(1 - 3e-7)
    for last in third, fourth:
        result = judged(matrices, [first, second, last])
        assert not result.failed and result.outputs[0].undetermined == 4
    assert judged(matrices, [second, first, third]).verdict == "mismatch"


def test_a_quantized_input_of_a_float_model_is_exact():
    def model(matrices):
        g = GraphBuilder()
        y = g.dequantize(g.reshape(g.input("x", "int8", [WIDTH], STEP), np.int32(X.shape)))
        for matrix in matrices:
            y = g.fully_connected(y, matrix, None, activation="RELU")
        return g.build(y)

    x = quantized_input(0)
    case, y = whole(model(weights()), [x[0]]), np.maximum(float_run(weights(), x / 32), 0)
    assert [verdict(case, y * np.float32(gain)) for gain in (1, 1.001)] == ["pass", "mismatch"]


def test_a_mask_that_overflows_is_judged_unless_it_covers_its_row():
    def model(mask):
        return whole(float_model(weights(), lambda g, x: g.softmax(g.add(x, mask))), [X])

    mask = np.float32([0, np.finfo(np.float32).min] * (WIDTH // 2))
    y = float_run(weights(), X)
    assert verdict(model(mask), softmax(y + mask), settings=HALF) == "pass"
    assert verdict(model(mask), softmax(y), settings=HALF) == "mismatch"
    assert verdict(model(np.full_like(mask, mask.min())), y * np.nan, settings=HALF) == "undetermined"
