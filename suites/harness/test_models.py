"""`circlecheck run` on real models."""

from dataclasses import replace

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder
from circlecheck.oracle.formats.circle_to_onnx.export import LOWERINGS

FLOAT_MODELS = ["hello_world_float", "mlperf_resnet_float", "hand_recrop", "rope", "torchaudio_conformer"]


def determined_share(report):
    return report["elements"]["judged"] / (report["elements"]["judged"] + report["elements"]["undetermined"])


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_float_models_pass_step_by_step(cli, shared, name):
    report = cli("run", shared / f"models/{name}.tflite", "--json").json
    assert report["verdicts"]["pass"] == 2, report["notes"]
    assert determined_share(report) >= 0.99


@pytest.mark.parametrize(
    "name", ["mlperf_kws_int8", "trained_lstm_int8", "dtln_1_dynamic_range", "multi_subgraphs_while"]
)
def test_quantized_and_stateful_models_raise_no_alarm(cli, shared, name):
    finished = cli("run", shared / f"models/{name}.tflite", "--backend", "litert", "--json")
    assert finished.status == 0, finished.json["notes"]
    assert determined_share(finished.json) >= 0.95


@pytest.mark.parametrize("name", ["lrn_window_short", "strided_slice_end_zero"])
def test_those_faults_are_not_onnxruntimes(cli, shared, name):
    folder = shared / "faults/cases" / name
    finished = cli(
        "run", folder / "model.tflite", "--inputs", folder / "inputs.npz", "--backend=onnxruntime", "--json"
    )
    assert finished.json["verdicts"]["pass"] == 1


def test_a_fault_deep_in_a_model_is_named_and_shrunk(cli, shared):
    backend = "--backend=suites.harness.faulty:WrongMiddleLayer"
    report = cli("run", shared / "models/mlperf_resnet_float.tflite", backend, "--json").json
    (record,) = report["finding_details"].values()
    assert record["ops"] == ["CONV_2D"]
    assert "float32[1,1,1,32] = CONV_2D" in record["graph"]


@pytest.mark.parametrize(("lowered_as", "verdict"), [("NEG", "mismatch"), ("ABS", "undetermined")])
def test_a_wrong_export_is_not_blamed_on_the_runtime(cli, monkeypatch, lowered_as, verdict):
    wrong = replace(LOWERINGS["NEG"], function=lambda b, node, x: b.op(lowered_as.capitalize(), x))
    g = GraphBuilder()
    case = Case.of(g.build(g.neg(g.input("x", "float32", [2]))), [np.float32([1, 2])])
    monkeypatch.setitem(LOWERINGS, "NEG", wrong)
    with Checker("suites.harness.faulty:BrokenOnnx") as checker:
        assert checker.check(case).verdict == verdict
