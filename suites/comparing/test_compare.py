"""`circlecheck compare`."""

import csv
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import circlecheck
from circlecheck import GraphBuilder, Quantization, compare, save_model
from circlecheck.oracle.ir.rewrite import substitute
from suites.whole_models import models


def graph(function, *shapes, dtype="float32", names="xyz"):
    g = GraphBuilder()
    results = function(g, *(g.input(name, dtype, shape) for name, shape in zip(names, shapes, strict=False)))
    return g.build(*(results if isinstance(results, tuple) else [results]))


def test_every_undisputed_reported_pair_is_flagged_without_inputs(shared):
    with (shared / "reported/cases.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["disputable"] == "no"]
    afters = [path for row in rows for path in (shared / "reported" / row["case"]).glob("after.*")]
    verdicts = {path.parent.name: compare(next(path.parent.glob("model.*")), path).verdict for path in afters}
    assert len(verdicts) >= 14 and set(verdicts.values()) == {"differ"}, verdicts


def test_a_real_conversion_between_formats_agrees(shared):
    folder = shared / "onnx-models"
    assert compare(folder / "dtln_1.onnx", folder / "dtln_1.tflite").verdict == "agree"


@pytest.mark.parametrize(
    ("before", "after", "sample"),
    [
        (lambda g, x: g.log(g.add(g.square(x), 1e-25)), lambda g, x: g.log(g.square(x)), "zeros"),
        (lambda g, x: g.relu6(x), lambda g, x: g.relu(x), "large values"),
        (lambda g, x: g.greater(x, 0.5), lambda g, x: g.greater_equal(x, 0.5), "ties"),
        (
            lambda g, x: g.sum(x, [0], keep_dims=True),
            lambda g, x: g.mean(x, [0], keep_dims=True),
            "other sizes",
        ),
    ],
)
def test_it_looks_for_the_input_that_shows_a_difference(before, after, sample):
    assert compare(graph(before, [None, 64]), graph(after, [None, 64])).difference.sample == sample


def test_refolded_constants_are_no_difference():
    w, scale, shift = models.normal(0, 8, 64), models.normal(1, 8), 1000 * models.normal(2, 8)
    before = graph(
        lambda g, x: g.tanh(g.sub(g.add(g.mul(g.fully_connected(x, w, None), scale), shift), shift)), [4, 64]
    )
    after = graph(lambda g, x: g.tanh(g.fully_connected(x, w * scale[:, None], None)), [4, 64])
    assert compare(before, after).verdict == "agree"


def test_tensors_that_are_alike_only_by_chance_are_no_difference():
    first, second = models.normal(0, 16, 16), models.normal(1, 16, 16)

    def stack(gain):
        return lambda g, x: g.fully_connected(g.fully_connected(x, first * gain, None), second / gain, None)

    assert (
        compare(graph(stack(np.float32(1)), [2, 16]), graph(stack(np.float32(1.01)), [2, 16])).verdict
        == "agree"
    )


def test_ports_are_paired_though_renamed_reordered_dropped_and_transposed():
    before = graph(lambda g, x, y, z: (g.sub(x, y), g.exp(x)), [1, 2, 3, 4], [1, 2, 3, 4], [5])
    after = graph(lambda g, y, x: (g.exp(x), g.sub(x, y)), [1, 3, 4, 2], [1, 3, 4, 2], names="ab")
    result = compare(before, after)
    assert result.verdict == "agree" and "does not read 'z'" in result.notes[0]
    assert [(port.before, port.after, port.axes) for port in result.inputs] == [
        ("y", "a", (0, 2, 3, 1)),
        ("x", "b", (0, 2, 3, 1)),
    ]
    assert compare(before, after, pairs={"x": "a@0,2,3,1"}).verdict == "differ"


def test_within_onnx_swapped_inputs_are_a_difference():
    def subtraction(names):
        return graph(lambda g, a, b: g.op("onnx.Sub", a, b), [3], [3], names=names)

    before, after = subtraction("xy"), subtraction("yx")
    assert compare(before, after).verdict == "differ"


def test_a_lost_output_is_a_difference():
    before, after = graph(lambda g, x: (g.exp(x), g.neg(x)), [3]), graph(lambda g, x: g.neg(x), [3])
    assert "has no output for" in compare(before, after).difference.message


def test_a_layer_that_is_a_little_off_is_named_and_cut_out(cli):
    matrices = models.weights()
    save_model(before := models.float_model(matrices), "before.tflite")
    matrices[6] *= np.float32(1.001)
    save_model(models.float_model(matrices), "after model.onnx")
    finished = cli("compare", "before.tflite", "after model.onnx", "--json")
    difference = finished.json["difference"]
    assert (finished.status, difference["before"]) == (1, before.nodes[6].name)
    again = cli(*shlex.split(difference["command"])[1:], "--out=again", "--json")
    assert again.status == 1 and again.json["difference"]["before_ops"] == ["FULLY_CONNECTED"]
    assert Path("circlecheck-out/comparison.html").read_text().count("<svg") == 3


def test_many_samples_are_taken_along_the_first_axis():
    before, after = graph(lambda g, x: g.relu6(x), [1, 2]), graph(lambda g, x: g.relu(x), [1, 2])
    assert compare(before, after, [np.float32([[1, 2], [3, 4]])]).samples == {"your inputs": 2}
    assert compare(before, after, {"x": np.float32([[[1, 2]], [[3, 7]]])}).verdict == "differ"


def test_statuses(cli):
    def mystery(g, x):
        return g.custom(x, custom_code="Mystery", dtype=["float32"], shape=[[3]])[0]

    save_model(graph(lambda g, x: g.neg(x), [3]), "neg.tflite")
    save_model(graph(mystery, [3]), "mystery.tflite")
    Path("cut.tflite").write_bytes(Path("neg.tflite").read_bytes()[:90])
    expected = {"neg.tflite": 0, "cut.tflite": 1, "missing.tflite": 2, "mystery.tflite": 3}
    assert {name: cli("compare", "neg.tflite", name).status for name in expected} == expected
    assert cli("compare", "cut.tflite", "neg.tflite").status == 2


def quantized_pair():
    quantized = models.quantized_model(models.weights())
    weights = [node.inputs[1].quant.dequantize(node.inputs[1].data).astype("f4") for node in quantized.nodes]
    return models.float_model(weights), quantized, [models.normal(3, 8, models.WIDTH) / 2]


def test_the_loss_that_rounding_must_cause_is_no_finding():
    result = compare(*quantized_pair())
    assert (result.verdict, result.lossy, len(result.layers)) == ("agree", True, models.DEPTH)
    assert all(0 < layer.error < 2 * layer.expected and layer.effect for layer in result.layers)


@pytest.mark.parametrize(
    ("operand", "quant", "verdict", "words"),
    [
        ("result", Quantization(0.002), "differ", "clipped"),
        ("result", Quantization(0.7), "agree", "of 256 steps"),
        ("weights", Quantization(0.0071 * 1.3), "differ", "wrong scale"),
    ],
)
def test_a_spoilt_layer_is_ranked_first(operand, quant, verdict, words):
    before, after, inputs = quantized_pair()
    tensor = after.nodes[4].outputs[0] if operand == "result" else after.nodes[4].inputs[1]
    result = compare(before, substitute(after, {tensor: replace(tensor, quant=quant)}), inputs)
    first = result.ranked_layers[0]
    assert (result.verdict, first.before) == (verdict, before.nodes[4].name)
    assert words in first.cause + first.remark


def test_a_float16_model_loses_only_its_rounding():
    before = models.float_model(models.weights())
    after = circlecheck.oracle.convert_precision(before, {"float32": "float16"})
    result = compare(before, after)
    assert (result.verdict, result.lossy) == ("agree", True)
