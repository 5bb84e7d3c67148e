"""A pass on a deep model means that its outputs are right: in `run`, `judge` and packs."""

import json
from pathlib import Path

import numpy as np
import pytest

from suites.harness import deep
from suites.harness.faulty import Sound
from suites.whole_models import models

KINDS = pytest.mark.parametrize("kind", ["float", "quantized"])


def run(cli, model, backend, *more):
    backend = f"suites.harness.deep:{backend}" if backend[0].isupper() else backend
    return cli("run", model, "--backend", backend, *more)


def whole(report):
    ((model,),) = [tally["models"] for tally in report["backends"].values()]
    return model


@KINDS
def test_a_sound_runtime_passes_with_every_final_output_judged(cli, kind):
    finished = run(cli, deep.save_stack(kind), "litert", "--json")
    model = whole(finished.json)
    (output,) = model["outputs"]
    assert (finished.status, model["verdict"], model["inputs"]) == (0, "pass", 3)
    assert output["by_interval"] + output["by_spread"] + output["by_steps"] == output["elements"] == 10
    assert output["by_spread"] and len(model["layers"]) == models.DEPTH


@KINDS
@pytest.mark.parametrize(
    ("backend", "remark"), [("Zeros", "every element is 0"), ("Reverses", "top class changed")]
)
def test_wrong_outputs_fail_although_every_step_is_right(cli, kind, backend, remark):
    finished = run(cli, deep.save_stack(kind), backend)
    assert finished.status == 1
    assert "the final outputs are WRONG" in finished.out and remark in finished.out


def test_the_shortest_stretch_that_fails_is_the_finding_and_it_replays(cli):
    report = run(cli, deep.save_stack(), "ReusesABuffer", "--json").json
    ((folder, record),) = report["finding_details"].items()
    assert record["ops"] == ["FULLY_CONNECTED"] * 6
    assert cli("replay", folder).status == 1
    assert cli("replay", folder, "--backend=litert").status == 0


def test_the_report_draws_error_against_spread(cli):
    run(cli, deep.save_stack(), "Reverses")
    cli("report", "circlecheck-out")
    page = Path("circlecheck-out/report.html").read_text()
    assert "top class changed" in page and "<svg" in page.partition("final outputs are WRONG")[2]


@pytest.mark.parametrize(("spoilt_layer", "status"), [(None, 0), (0, 1), (5, 1)])
def test_judge_needs_only_the_final_outputs(cli, spoilt_layer, status):
    x, matrices = models.normal(1, 1, models.WIDTH), models.weights(rows=10)
    if spoilt_layer is not None:
        matrices[spoilt_layer] *= np.float32(1.01)
    np.savez("x.npz", x)
    np.savez("y.npz", models.float_run(matrices, x))
    assert cli("judge", deep.save_stack(), "--inputs", "x.npz", "--outputs", "y.npz").status == status


def judge_pack(cli, model, device, only=None):
    assert cli("export", model, "--out", "pack").status == 0
    for row in json.loads(Path("pack/pack.json").read_text())["entries"]:
        entry = Path("pack", row["name"])
        if only in (None, row["role"]):
            inputs = list(np.load(entry / "inputs.npz").values())
            for index, array in enumerate(device().run((entry / "model.tflite").read_bytes(), inputs)):
                array.tofile(entry / f"output_{index}.bin")
    return cli("judge", "pack", "--json")


@KINDS
@pytest.mark.parametrize(("device", "status"), [(Sound, 0), (deep.Reverses, 1)])
def test_a_pack_judges_the_whole_model(cli, kind, device, status):
    assert judge_pack(cli, deep.save_stack(kind), device).status == status


def test_a_pack_without_the_whole_models_result_is_not_green(cli):
    assert judge_pack(cli, deep.save_stack(), Sound, only="window").status == 3


@pytest.mark.parametrize(("backend", "op"), [("TanhIsAClamp", "TANH"), ("CountsWrongLate", "ADD")])
def test_a_fault_inside_a_loop_is_named(cli, backend, op):
    report = run(cli, deep.save_loop(), backend, "--json").json
    assert [record["ops"] for record in report["finding_details"].values()] == [[op]]


def test_a_pack_steps_into_a_loop(cli):
    report = judge_pack(cli, deep.save_loop(), deep.TanhIsAClamp).json
    assert [record["ops"] for record in report["finding_details"].values()] == [["TANH"]]


def test_what_a_loop_only_hands_on_is_not_counted_as_judged(cli):
    finished = run(cli, deep.save_loop(), "litert", "--samples", 1, "--json")
    cells = finished.json["backends"]["litert"]["cells"]
    (loop,) = [cell["elements"] for name, cell in cells.items() if name.startswith("WHILE")]
    assert finished.status == 0 and cells["TANH:float32"]["verdicts"].keys() == {"pass"}
    assert loop["judged"] + loop["undetermined"] == 1 + 16


def test_results_on_our_own_export_stand_apart_and_last(cli):
    text = cli("run", deep.save_stack("quantized")).out
    before, _, after = text.partition("On circlecheck's own ONNX export")
    assert "litert" in before and "onnxruntime" not in before and "onnxruntime" in after
