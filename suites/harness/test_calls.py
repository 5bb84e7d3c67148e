"""`fuzz --calls` runs each loaded graph on fresh data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from circlecheck.backends.runtimes.litert import Lite
from circlecheck.backends.runtimes.onnxruntime import OnnxRuntime
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import Settings
from circlecheck.strategies.cases import Odds, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource


class Stale:
    """Answers its third call with the second's results."""

    name = "stale"

    def run(self, model, inputs):
        return self.runtime.run(model, inputs)

    def load(self, model):
        return StaleSession(self.runtime.load(model))


class StaleSession:
    def __init__(self, session):
        self.session, self.results = session, []

    def run(self, inputs, signature=None):
        self.results.append(self.session.run(inputs, signature))
        return self.results[1] if len(self.results) == 3 else self.results[-1]


class StaleLite(Stale):
    format = "tflite"

    def __init__(self):
        self.runtime = Lite("litert-ref")


class StaleOnnx(Stale):
    format = "onnx"

    def __init__(self):
        self.runtime = OnnxRuntime("onnxruntime")


def fuzz(cli, backend, ops, *more):
    return cli(
        "fuzz", "--backend", backend, "--ops", ops, "--dtypes", "float32", "--cases", 20, "--json", *more
    )


@pytest.mark.parametrize(("name", "ops"), [("StaleLite", "NEG,ABS"), ("StaleOnnx", "onnx.Neg,onnx.Abs")])
def test_a_fault_of_a_later_call_is_found_and_replays(cli, name, ops):
    assert fuzz(cli, f"{__name__}:{name}", ops).status == 0
    finished = fuzz(cli, f"{__name__}:{name}", ops, "--calls", 3)
    assert finished.status == 1
    for folder in finished.json["findings"]:
        assert cli("replay", folder).status == 1
        assert subprocess.run([sys.executable, Path(folder, "repro.py")], capture_output=True).returncode == 1


def test_many_calls_are_cut_down_and_leave_runs_for_the_operators(cli):
    finished = fuzz(cli, f"{__name__}:StaleLite", "NEG,ABS", "--calls", 150, "--sizes", "small", "--cases", 2)
    records = finished.json["finding_details"].values()
    assert {(len(record["ops"]), len(record["calls"])) for record in records} == {(1, 3)}


@pytest.mark.parametrize(("backend", "ops"), [("litert", "NEG,ABS"), ("onnxruntime", "onnx.Neg,onnx.Abs")])
def test_calls_are_counted_apart_from_operators(cli, backend, ops):
    once, often = (fuzz(cli, backend, ops, "--calls", calls) for calls in (1, 4))
    assert (often.status, often.json["verdicts"]["pass"]) == (0, 20)
    assert often.json["operators"] == once.json["operators"]
    assert 2 * often.json["operators"] < often.json["operator_calls"] <= 4 * often.json["operators"]


def test_a_backend_without_load_is_told_that_it_got_single_calls(cli):
    summary = fuzz(cli, "suites.harness.faulty:Sound", "NEG", "--calls", 4).json
    assert summary["operator_calls"] == summary["operators"]
    assert any("--calls had no effect on planted" in note for note in summary["notes"])


@pytest.mark.parametrize("dialect", ["circle", "onnx"])
def test_what_generation_evaluated_is_what_the_oracle_expects(dialect):
    settings = Settings(accumulator=DType.FLOAT32)
    plan = Plan(select_recipes(dialect=dialect), settings=settings)
    further = 0
    for seed in range(150):
        case = generate(SeededSource(seed), plan, 4, Odds(fresh_data=1, calls=3))
        kept, anew = expect(case, settings), expect(Case(case.model, case.calls), settings)
        further += len(case.calls) - 1
        for call, ours, theirs in zip(case.calls, kept.values, anew.values, strict=True):
            for tensor in theirs.keys() & case.model.entry(call.signature).outputs:
                np.testing.assert_array_equal(ours[tensor].lower, theirs[tensor].lower)
                np.testing.assert_array_equal(ours[tensor].upper, theirs[tensor].upper)
    assert further > 150
