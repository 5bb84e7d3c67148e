"""`circlecheck run` on real models and on models with known runtime faults."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder, save_model
from circlecheck.oracle.formats.onnx_export import LOWERINGS

SHARED = Path(__file__).resolve().parents[3] / "shared"
MODES = {"xnn": "litert", "opt": "litert-builtin", "ref": "litert-ref"}
FLOAT_MODELS = ["hello_world_float", "mlperf_resnet_float", "hand_recrop", "rope", "torchaudio_conformer"]


def clear_faults():
    if not SHARED.is_dir():
        return [pytest.param(None, marks=pytest.mark.skip(reason="../shared is absent"))]
    with (SHARED / "faults/cases.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["strength"] == "clear"]
    return [pytest.param(row, id=row["case"]) for row in rows if not row["case"].startswith("onnx_")]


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


@pytest.mark.parametrize("fault", clear_faults())
def test_the_right_answer_to_each_known_fault_is_accepted(cli, shared, fault):
    folder = shared / "faults/cases" / fault["case"]
    files = ["--inputs", folder / "inputs.npz", "--outputs", folder / "expected.npz"]
    assert cli("judge", folder / "model.tflite", *files).status == 0


@pytest.mark.parametrize(
    "fault", [p for p in clear_faults() if p.marks or MODES.keys() & p.values[0]["fails_on"].split(",")]
)
def test_known_litert_faults_are_flagged_and_in_the_ledger(cli, shared, fault):
    folder = shared / "faults/cases" / fault["case"]
    backends = [f"--backend={MODES[mode]}" for mode in fault["fails_on"].split(",") if mode in MODES]
    command = ["run", folder / "model.tflite", "--inputs", folder / "inputs.npz", *backends, "--json"]
    verdicts = cli(*command, "--no-ledger").json["verdicts"]
    assert verdicts["mismatch"] + verdicts["crash"] == len(backends)
    report = cli(*command).json
    assert report["verdicts"]["known"] == len(backends)
    assert any("known fault" in note for note in report["notes"])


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


def test_an_unknown_operator_does_not_stop_the_rest(cli):
    g = GraphBuilder()
    x = g.tanh(g.input("x", "float32", [4]))
    (y,) = g.custom(x, custom_code="Mystery", dtype=["float32"], shape=[[4]])
    save_model(g.build(g.exp(y)), "model.tflite")
    report = cli("run", "model.tflite", "--json").json
    assert report["verdicts"]["pass"] == 2
    assert report["elements"]["judged"] == 16
    assert any("CUSTOM" in note for note in report["notes"])


@pytest.mark.parametrize(("lowered_as", "verdict"), [("NEG", "mismatch"), ("ABS", "undetermined")])
def test_a_wrong_export_is_not_blamed_on_the_runtime(cli, monkeypatch, lowered_as, verdict):
    wrong = replace(LOWERINGS["NEG"], function=lambda b, node, x: b.op(lowered_as.capitalize(), x))
    g = GraphBuilder()
    case = Case.of(g.build(g.neg(g.input("x", "float32", [2]))), [np.float32([1, 2])])
    monkeypatch.setitem(LOWERINGS, "NEG", wrong)
    with Checker("suites.harness.faulty:BrokenOnnx") as checker:
        assert checker.check(case).verdict == verdict
