"""The clear faults of public runtimes in ../shared/faults: flagged where they are, and only there."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import circlecheck
from circlecheck.backends import BackendSpec
from circlecheck.files.matching import graph_inputs
from circlecheck.files.models import open_model
from circlecheck.files.npz import load_npz
from circlecheck.ledger import Ledger
from circlecheck.oracle.formats.registry import keep_original
from circlecheck.pipeline.model_check import check_model
from circlecheck.pipeline.pipeline import Pipeline
from circlecheck.targets.live import LiveTarget

FAULTS = Path(__file__).resolve().parents[3] / "shared/faults"
#: Each backend as the table of faults calls it, and as a case's `right_on` does.
NAMES = {
    "litert": ("xnn", "ai-edge-litert AUTO"),
    "litert-builtin": ("opt", "ai-edge-litert BUILTIN_WITHOUT"),
    "litert-ref": ("ref", "ai-edge-litert BUILTIN_REF"),
    "tflite-micro": ("tflm", "tflite-micro"),
    "onert": ("onert", "onert"),
    "openvino": ("ov", "openvino"),
}
#: It needs a CPU without VNNI.
DEPENDS_ON_THE_CPU = {"conv_int8_saturation"}

if not FAULTS.is_dir():
    pytest.skip("the outside models in ../shared are absent", allow_module_level=True)

with (FAULTS / "cases.tsv").open() as table:
    CLEAR = {
        row["case"]: row["fails_on"].split(",")
        for row in csv.DictReader(table, delimiter="\t")
        if row["strength"] == "clear" and not row["case"].startswith("onnx_")
    }


def right_on(name):
    return json.loads((FAULTS / "cases" / name / "case.json").read_text()).get("right_on", [])


FAULTY = [(b, name) for b, (short, _) in NAMES.items() for name, listed in CLEAR.items() if short in listed]
RIGHT = [
    (b, n) for b, (_, long) in NAMES.items() for n in CLEAR if any(r.startswith(long) for r in right_on(n))
]


@pytest.fixture(scope="module")
def runner_of():
    runners = {}

    def start(backend):
        if backend not in runners:
            try:
                runners[backend] = LiveTarget(BackendSpec(backend))
            except circlecheck.InputError as error:
                pytest.skip(str(error))
        return runners[backend]

    yield start
    for runner in runners.values():
        runner.close()


def load(name):
    folder = FAULTS / "cases" / name
    model, data = open_model(folder / "model.tflite")
    case = circlecheck.Case.of(model, graph_inputs(model.graph, load_npz(folder / "inputs.npz", "inputs")))
    keep_original(case, data)
    return case, load_npz(folder / "expected.npz", "outputs")


def inspect(runner, name, ledger):
    return check_model(Pipeline(runner, ledger), [load(name)[0]])


def messages(report):
    return [*report.notes, *(fault.core.message for fault in report.new_faults), report.whole]


@pytest.mark.parametrize("name", CLEAR)
def test_the_right_answer_is_accepted(name):
    case, expected = load(name)
    assert circlecheck.judge(case.model, case.inputs, expected).verdict == "pass"


@pytest.mark.parametrize(("backend", "name"), FAULTY)
def test_the_fault_is_flagged_and_in_the_ledger(runner_of, backend, name):
    runner = runner_of(backend)
    if name in DEPENDS_ON_THE_CPU:
        case, expected = load(name)
        (actual,), (right,) = runner.execute(case).outputs[0], expected.values()
        if np.abs(actual.astype(int) - right).max() <= 1:
            pytest.skip("the runtime is right on this CPU")
    report = inspect(runner, name, Ledger())
    assert report.verdict in ("mismatch", "crash")
    assert report.new_faults[0].finding
    if name not in DEPENDS_ON_THE_CPU:
        report = inspect(runner, name, Ledger.load())
        assert report.verdict == "known", messages(report)
        assert any("known fault" in note for note in report.notes)


@pytest.mark.parametrize(("backend", "name"), RIGHT)
def test_a_runtime_that_is_right_passes(runner_of, backend, name):
    report = inspect(runner_of(backend), name, Ledger())
    assert report.verdict == "pass", messages(report)
