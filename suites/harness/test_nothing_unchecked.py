"""A run in which something went unchecked does not end green."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder, save_model
from circlecheck.pipeline import model_check
from circlecheck.pipeline.pipeline import Pipeline
from suites.harness import deep
from suites.harness.faulty import Sound

SMALL = "--ops", "NEG,ABS", "--dtypes", "float32", "--seed", 1


class DiesInGather(Sound):
    def rewrite(self, node):
        return os.abort() if node.op == "GATHER" else node


class RefusesOr(Sound):
    def rewrite(self, node):
        if node.op == "LOGICAL_OR":
            raise NotImplementedError("no kernel")
        return node


class ClaimsOr(RefusesOr):
    def accepts(self, op, dtype):
        return op != "LOGICAL_AND"


class RunsOutOfHandles(Sound):
    runs = 0

    def run(self, model, inputs):
        self.runs += 1
        return os.abort() if self.runs > 20 else super().run(model, inputs)


def backend(name):
    return f"--backend={__name__}:{name}"


def gathering(index_of):
    g = GraphBuilder()
    x = g.input("x", "float32", [4])
    return Case.of(g.build(g.gather(x, index_of(g, x), axis=0)), [np.float32([1.1, 2.3, 3.7, 9.5])])


def test_only_input_that_is_really_undefined_excuses_a_crash():
    def nearly_zero(g, x):
        # Exactly 0 in every run, though its interval is far wider than the table.
        return g.cast(g.mul(g.sub(g.exp(x), g.exp(x)), 1e9), dtype="int32")

    with Checker(f"{__name__}:DiesInGather") as checker:
        assert checker.check(gathering(lambda g, x: g.cast(x, dtype="int32"))).verdict == "undetermined"
        assert checker.check(gathering(nearly_zero)).verdict == "crash"


def test_a_file_that_cannot_be_loaded_is_no_pass_though_the_rest_is_judged(cli):
    g = GraphBuilder()
    (y,) = g.custom(
        g.tanh(g.input("x", "float32", [4])), custom_code="Mystery", dtype=["float32"], shape=[[4]]
    )
    save_model(g.build(g.exp(y)), "model.tflite")
    finished = cli("run", "model.tflite", "--backend=litert", "--json")
    tally = finished.json["backends"]["litert"]
    assert finished.status == 3
    assert "unresolved custom op: Mystery" in tally["models"][0]["reason"]
    assert tally["cells"].keys() == {"TANH:float32", "EXP:float32"}


def test_one_named_backend_that_went_unjudged_gives_status_3(cli):
    backends = "--backend=litert", "--backend=suites.harness.faulty:RefusesAll"
    finished = cli("fuzz", *backends, *SMALL, "--cases", 10)
    assert finished.status == 3 and "planted went unjudged" in finished.out


@pytest.mark.parametrize("command", ["fuzz", "run"])
def test_an_exception_of_our_own_gives_status_3(cli, monkeypatch, command):
    def broken(*arguments):
        raise KeyError("oops")

    monkeypatch.setattr(Pipeline, "follow_up", broken)
    monkeypatch.setattr(model_check, "run_steps", broken)
    arguments = [deep.save_stack()] if command == "run" else ["--ops=MUL", "--cases=40", "--seed=1"]
    finished = cli(command, *arguments, "--backend=suites.harness.faulty:IgnoresActivation")
    assert finished.status == 3
    assert "A bug in circlecheck" in finished.out + finished.err and "Traceback" not in finished.err


def test_an_operator_that_is_claimed_and_always_refused_fails_the_suite(cli):
    finished = cli(
        "suite", backend("ClaimsOr"), "--ops=LOGICAL_AND,LOGICAL_OR,LOGICAL_NOT", "--profile=ci", "--json"
    )
    assert (finished.status, list(finished.json["backends"]["planted"]["dropped"])) == (1, ["LOGICAL_OR"])


def test_an_operator_that_an_earlier_run_supported_fails_the_suite(cli):
    options = "--ops", "LOGICAL_OR,LOGICAL_NOT", "--profile", "ci"
    assert cli("suite", backend("Sound"), *options, "--out", "before").status == 0
    finished = cli("suite", backend("RefusesOr"), *options, "--since", "before")
    assert finished.status == 1 and "LOGICAL_OR:bool: the earlier run supported it" in finished.out


def test_a_crash_that_needs_a_used_process_is_a_finding_that_replays(cli):
    report = cli("fuzz", backend("RunsOutOfHandles"), *SMALL, "--cases", 80, "--json").json
    ((folder, record),) = report["finding_details"].items()
    assert (record["verdict"], record["needs"]) == ("crash", ["a used process"])
    assert cli("replay", folder).status == 1
    assert cli("replay", folder, backend("Sound")).status == 0
    assert subprocess.run([sys.executable, Path(folder, "repro.py")], capture_output=True).returncode != 0
