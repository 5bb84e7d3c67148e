import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import circlecheck
from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.findings.write_up import write_up
from circlecheck.oracle import formats
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics.acceptance import accepted
from circlecheck.oracle.semantics.statistics import error_statistics
from circlecheck.strategies.dot_products import (
    DOT_PRODUCT_OPS,
    dot_product_case,
    dot_product_complaint,
    dot_product_noise,
)
from circlecheck.targets.live import LiveTarget


def result_of(graph, inputs):
    return Interpreter().run(graph, inputs)[graph.outputs[0]]


def sequential(case, rounding):
    """A FULLY_CONNECTED that rounds its running sum after every term."""
    _, weights, bias = case.graph.nodes[0].inputs
    total = np.tile(bias.data, (len(case.inputs[0]), 1))
    for x, w in zip(case.inputs[0].T, weights.data.T, strict=True):
        total = rounding(total.astype(np.float64) + np.outer(x, w))
    return total


def towards_zero(exact):
    nearest = exact.astype(np.float32)
    return np.where(np.abs(nearest) > np.abs(exact), np.nextafter(nearest, np.float32(0)), nearest)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_sequential_float32_sum_is_the_unit(seed):
    case = dot_product_case("FULLY_CONNECTED", seed)
    statistics = error_statistics(sequential(case, np.float32), *dot_product_noise(case))
    assert 0.85 < statistics.spread < 1.15
    assert statistics.complaint() is None


@pytest.mark.parametrize("op", DOT_PRODUCT_OPS)
def test_float16_weights_are_caught_where_the_interval_is_blind(op):
    case = dot_product_case(op, 0)
    (node,) = case.graph.nodes
    weights = replace(node.inputs[1], data=node.inputs[1].data.astype(np.float16).astype(np.float32))
    faulty = replace(case.graph, nodes=[replace(node, inputs=[node.inputs[0], weights, *node.inputs[2:]])])
    actual, interval = (
        result_of(faulty, case.inputs).value.astype(np.float32),
        result_of(case.graph, case.inputs),
    )
    assert accepted(interval, actual, node.outputs[0].dtype).mean() > 0.5
    assert "times those of a sequential float32 sum" in dot_product_complaint(case, actual)
    assert dot_product_complaint(case, interval.value.astype(np.float32)) is None


@pytest.mark.parametrize("seed", [0, 1])
def test_a_truncating_accumulator_is_caught(seed):
    case = dot_product_case("FULLY_CONNECTED", seed)
    assert dot_product_complaint(case, sequential(case, towards_zero))


def test_a_bias_below_the_noise_is_caught():
    case = dot_product_case("FULLY_CONNECTED", 1)
    shrunk = sequential(case, np.float32) * np.float32(1 - 2.0**-22)
    assert "lean towards zero" in dot_product_complaint(case, shrunk)


def test_bad_outputs_and_operators():
    case = dot_product_case("FULLY_CONNECTED")
    assert dot_product_complaint(case, np.full((64, 64), np.nan, np.float32))
    assert "shape" in dot_product_complaint(case, np.zeros(64, np.float32))
    with pytest.raises(InputError, match="ADD has no dot-product case"):
        dot_product_case("ADD")


@pytest.mark.parametrize(
    "name", ["onnxruntime", "onnxruntime-noopt", "litert", "litert-builtin", "litert-ref"]
)
def test_float32_backends_pass(name):
    worker = Worker(BackendSpec(name))
    try:
        for op in DOT_PRODUCT_OPS:
            for seed in (0, 1):
                case = dot_product_case(op, seed)
                onnx = worker.info.format == "onnx"
                model = formats.to_onnx(case.graph) if onnx else formats.write_model(case.model, "tflite")
                outcome = worker.run(model, [Call(case.inputs)])
                assert outcome.status == "ok", outcome.message
                assert dot_product_complaint(case, outcome.outputs[0][0]) is None, op
    finally:
        worker.close()


HALF_WEIGHTS = """
import numpy as np
from circlecheck.oracle import formats
from circlecheck.oracle.interpreter import Interpreter

class Backend:
    name, format = "half-weights", "tflite"

    def run(self, model, inputs):
        graph = formats.read_model(model).graph
        weights = graph.nodes[0].inputs[1]
        weights.data = weights.data.astype(np.float16).astype(np.float32)
        values = Interpreter().run(graph, inputs)
        return [values[tensor].value.astype(tensor.dtype.numpy) for tensor in graph.outputs]
"""


def test_a_finding_has_a_script_that_shows_it(tmp_path, monkeypatch):
    (tmp_path / "half_weights.py").write_text(HALF_WEIGHTS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(tmp_path), str(Path(circlecheck.__file__).parents[1])])
    )
    with LiveTarget(BackendSpec("half_weights:Backend")) as runner:
        result = runner.check(replace(dot_product_case("FULLY_CONNECTED"), statistical=True))
        assert result.verdict == "mismatch" and not result.wrong_outputs
        folder = write_up(runner, result, stable=True).save(tmp_path)
    shown = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert shown.returncode == 1
    assert "the errors have a spread of" in shown.stdout
