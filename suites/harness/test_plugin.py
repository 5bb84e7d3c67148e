"""The plugin and the suite, in a user's own folder."""

import json
import subprocess
import sys
from pathlib import Path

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
