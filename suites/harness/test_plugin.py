"""The plugin and the suite, in a user's own folder."""

import json
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder
from circlecheck.conformance import properties
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.numerics import acceptance
from suites.harness.faulty import Sound

USER_TEST = """
from hypothesis import given, settings
from circlecheck.strategies import operators
import strategies

@settings(derandomize=True, deadline=None, max_examples=30)
@given(operators(strategies.OP, dtypes=["float32"]))
def test_mine(circlecheck_backend, case):
    circlecheck_backend.verify(case)
"""


def user_pytest(backend):
    Path("strategies.py").write_text("OP = 'MUL'\n")
    Path("test_mine.py").write_text(USER_TEST)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "circlecheck.pytest_plugin",
        "-q",
        f"--backend={backend}",
    ]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_users_test_fails_with_a_finding(cli):
    finished = user_pytest("suites.harness.faulty:IgnoresActivation")
    assert finished.returncode == 1, finished.stdout
    assert "circlecheck replay circlecheck-out/findings/planted-mul-mismatch-" in finished.stdout
    assert len(list(Path("circlecheck-out/findings").iterdir())) == 1


def test_a_users_test_passes_on_a_sound_backend(cli):
    assert user_pytest("suites.harness.faulty:Sound").returncode == 0
    assert json.loads(Path("circlecheck-out/summary.json").read_text())["verdicts"]["pass"] >= 25


def test_the_suite_ends_in_a_report(cli):
    backend = "--backend=suites.harness.faulty:Segfaults"
    finished = cli(
        "suite", backend, "--ops", "neg,abs", "--profile", "ci", "--jobs", 2, "--out", "out", "--json"
    )
    assert finished.status == 1
    cells = finished.json["backends"]["planted"]["cells"]
    assert cells["ABS:float32"]["verdicts"].keys() == {"pass"}
    assert "crash" in cells["NEG:float32"]["verdicts"]
    assert "NEG" in Path("out/report.html").read_text()


def test_a_test_whose_cases_were_all_refused_has_not_passed(cli):
    finished = user_pytest("suites.harness.faulty:RefusesAll")
    assert finished.returncode == 3 and "1 skipped" in finished.stdout


class TwoFaultsInAny(Sound):
    """Its REDUCE_ANY is wrong with one option, and with the other says how much memory it may take."""

    def spoil(self, node, operands, result):
        if node.options["keep_dims"]:
            return ~result
        raise ValueError(f"capped at {resource.getrlimit(resource.RLIMIT_DATA)[0] >> 30} GB")


def test_the_suite_writes_every_finding_of_an_operator_and_passes_on_the_memory_cap(cli):
    options = "--ops=REDUCE_ANY", "--profile=ci", "--memory=65536", "--json"
    records = cli("suite", f"--backend={__name__}:TwoFaultsInAny", *options).json["finding_details"]
    messages = {record["verdict"]: record["message"] for record in records.values()}
    assert messages.keys() == {"mismatch", "crash"} and all(map(Path.is_dir, map(Path, records)))
    assert int(re.search(r"capped at (\d+) GB", messages["crash"])[1]) >= 64


def test_a_checker_says_what_its_backend_supports():
    with Checker("suites.harness.faulty:OnlyAdd") as checker:
        assert checker.supports("ADD", "float32") and not checker.supports("LOGICAL_NOT")


@pytest.mark.parametrize("expected_first", [False, True])
def test_a_verdict_does_not_depend_on_what_a_case_has_cached(expected_first):
    g = GraphBuilder()
    case = Case.of(g.build(g.neg(g.input("x", "float32", [2]))), [np.float64([1, 2])])
    if expected_first:
        expect(case)
    with Checker("litert") as checker:
        assert checker.check(case).verdict == "pass"


def test_the_known_faults_test_fails_when_the_judging_accepts_everything(monkeypatch):
    monkeypatch.setattr(acceptance, "accepted", lambda interval, actual, dtype: np.ones(actual.shape, bool))
    with Checker("onnxruntime") as checker:
        ledger = checker._pipeline.known.named
        wrong_values = [entry for entry in ledger.entries if entry.symptoms == ("values",)]
        monkeypatch.setattr(ledger, "entries", wrong_values[:10])
        with pytest.raises(pytest.fail.Exception, match="gone blind"), pytest.warns(UserWarning):
            properties.test_known_faults_still_reproduce(checker)
