"""What users and the pipeline are told of a whole model: lines, files, profiles and plots."""

from xml.etree.ElementTree import tostring

import numpy as np
import pytest
from hypothesis import Phase, find, settings

import circlecheck
from circlecheck.cli import main
from circlecheck.findings.repro.main import all_acceptable
from circlecheck.judging.outputs import SPREAD_THRESHOLD
from circlecheck.judging.symptom import symptom
from circlecheck.judging.verdicts import judge_case
from circlecheck.judging.whole_model import LayerError, consistent, depth_profile, expected_outputs
from circlecheck.oracle.ops import Settings
from circlecheck.reporting.depth_plot import draw_depth
from circlecheck.strategies import operators
from suites.whole_models import models
from suites.whole_models.models import WIDTH, float_model, float_run, normal, weights, whole

X = normal(100, 1, WIDTH)


def test_a_failure_says_the_method_the_size_and_the_top_class():
    y = float_run(weights(10), X)
    result = judge_case(whole(float_model(weights(10)), [X]), [[np.roll(y, 1)]])
    assert f"top class changed from {y.argmax()} to {(y.argmax() + 1) % 10}" in result.message
    assert "times the sampled spread" in result.message and symptom(result) == "wrong values"
    (passed,) = judge_case(result.case, [[y]]).outputs
    assert "10 of 10 elements judged, by the sampled spread" in passed.describe() and not passed.remark


def test_elements_that_are_wrong_only_together_are_named():
    case = whole(float_model(weights()), [X])
    expected = expected_outputs(case)
    y = (expected["arr_0"] + expected["upper_0"]) / 2
    (output,) = judge_case(case, [[y]]).outputs
    assert output.problem == "values" and output.error_over_spread > SPREAD_THRESHOLD
    assert output.wrong.any() and np.array_equal(output.wrong, y > output.interval.upper)


@pytest.mark.parametrize("kind", ["float", "quantized", "probabilities"])
def test_a_reproducer_reaches_the_same_verdicts_from_expected_npz(kind):
    case = {
        "float": whole(float_model(weights()), [X]),
        "quantized": whole(models.quantized_model(weights()), [models.quantized_input(0)]),
        "probabilities": whole(
            models.quantized_model(weights(10), models.quantized_softmax), [models.quantized_input(0)]
        ),
    }[kind]
    expected, passes = expected_outputs(case), []
    value, lower, upper = (expected[f"{key}_0"].astype(np.float64) for key in ("arr", "lower", "upper"))
    for seed, share in enumerate(np.geomspace(0.01, 1, 60)):
        bound = np.where(normal(seed, *value.shape) > 0, upper, lower)
        y = (value + share * (bound - value)).astype(expected["arr_0"].dtype)
        passes.append(judge_case(case, [[y]]).verdict == "pass")
        assert all_acceptable([y], expected) == passes[-1]
    assert passes[0] and not passes[-1]


def test_evaluate_gives_useful_bounds_that_a_sound_run_keeps():
    (output,), y = circlecheck.evaluate(float_model(weights()), [X]), float_run(weights(), X)
    assert output.determined.all() and output.by_spread.all()
    assert ((output.lower <= y) & (y <= output.upper)).all() and (output.upper - output.lower).max() < 1e-2


def test_eval_writes_a_file_that_judge_accepts(tmp_path, capsys):
    model, inputs, out = (str(tmp_path / name) for name in ("model.tflite", "x.npz", "y.npz"))
    circlecheck.save_model(float_model(weights(10), lambda g, x: g.softmax(x)), model)
    np.savez(inputs, X)
    assert main(["eval", model, "--inputs", inputs, "--out", out]) == 0
    assert "10 of them by the sampled spread" in capsys.readouterr().out
    assert main(["judge", model, "--inputs", inputs, "--outputs", out]) == 0
    np.savez(inputs, np.full_like(X, np.inf))
    assert main(["eval", model, "--inputs", inputs, "--out", out]) == 3


def test_a_checker_judges_a_deep_model_by_the_spread_and_a_generated_case_by_bounds():
    pytest.importorskip("ai_edge_litert")
    case = circlecheck.Case.of(float_model(weights()), [X])
    with circlecheck.Checker("litert-ref") as checker:
        judgement = checker.check(case)
        assert (judgement.verdict, judgement.by_spread) == ("pass", WIDTH) and judgement.error_over_spread < 1
        assert checker.check(case.again(generated=True)).verdict == "undetermined"
    assert find(operators("ADD"), lambda case: True, settings=settings(phases=[Phase.generate])).generated


def test_a_checker_finds_the_operator_behind_a_wrong_deep_model():
    graph = float_model(weights(), lambda g, x: g.tanh(x))
    with circlecheck.Checker("suites.whole_models.models:TanhIsAClamp") as checker:
        judgement = checker.check(circlecheck.Case.of(graph, [X]))
        assert judgement.verdict == "mismatch" and judgement.error_over_spread > SPREAD_THRESHOLD
        assert [record.ops for record in checker.findings] == [["TANH"]]


def test_two_runs_of_one_backend_may_differ_by_roundings_only():
    case, y = whole(float_model(weights()), [X]), float_run(weights(), X)
    (close,) = consistent(case, [[y]], [[float_run(weights(), X, np.float64), X]], Settings())
    assert close.problem is None and close.by_spread == WIDTH
    (far,) = consistent(case, [[y]], [[y * np.float32(1.01)]], Settings())
    assert far.problem == "values" and len(case._spreads) == 1


def test_the_depth_profile_shows_where_the_error_starts():
    graph, spoilt = float_model(weights()), weights()
    spoilt[4] *= np.float32(1.01)
    actual = {
        node.outputs[0]: np.maximum(float_run(spoilt[: index + 1], X), 0)
        for index, node in enumerate(graph.nodes[:8])
    }
    actual[graph.nodes[7].outputs[0]][0, 0] = np.nan
    layers = depth_profile(whole(graph, [X]), actual, Settings())
    assert [layer.error > SPREAD_THRESHOLD * layer.spread for layer in layers] == [False] * 4 + [True] * 4
    assert layers[4].error == pytest.approx(0.01, rel=0.01) and np.isfinite(layers[7].error)
    assert "first too far off: layer 5, FULLY_CONNECTED" in "".join(draw_depth(layers).itertext())


@pytest.mark.parametrize("count", [0, 1])
def test_the_plot_keeps_names_as_text_and_draws_zeros(count):
    svg = tostring(draw_depth([LayerError("<script>", "ADD", 0.0, 0.0)] * count), "unicode")
    assert "<script>" not in svg and "nan" not in svg and svg.count("<circle") == count
