"""Findings print the ONNX graph and name the pass or setting that mends them; `run` uses a runtime's defaults."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from circlecheck.backends import BackendSpec, Worker
from circlecheck.findings.ledger_tools.catalogue import write_folders
from circlecheck.ledger import Ledger
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats.onnx.text import model_text
from suites.onnx.faulty import Sound
from suites.onnx.models import parsed


class FastByDefault(Sound):
    """Its runtime's default turns Add into Sub."""

    def __init__(self):
        super().__init__()
        self.defaults = {"fast": "1"}
        self.remedies = {"switching off the cache": {"cache": "0"}, "slowing down": {"fast": "0"}}
        self._fast = False

    def configure(self, options):
        self._fast = options.get("fast") == "1"

    def spoil(self, node, graph):
        if self._fast and node.op_type == "Add":
            node.op_type = "Sub"


class BadRemedies(FastByDefault):
    def __init__(self):
        super().__init__()
        self.remedies = ["fast"]


FAST = "--backend", f"{__name__}:FastByDefault"


@pytest.fixture
def sum_file(tmp_path):
    onnx.save(
        parsed("sum (float[2] x, float[2] z) => (float[2] y) { y = Add (x, z) }"), tmp_path / "sum.onnx"
    )
    return tmp_path / "sum.onnx"


def test_run_meets_a_fault_of_the_defaults_and_names_the_setting(cli, sum_file, tmp_path):
    finished = cli("run", sum_file, *FAST, "--out", tmp_path / "out")
    assert finished.status == 1
    assert "Mended by slowing down: --backend-option fast=0" in finished.out
    (folder,) = (tmp_path / "out/findings").iterdir()
    assert "= Add (" in (folder / "report.md").read_text()
    assert cli("replay", folder).status == 1
    repro = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert repro.returncode == 1, repro.stdout
    assert cli("run", sum_file, *FAST, "--backend-option", "fast=0").status == 0


def test_campaigns_keep_the_backends_own_settings(cli):
    assert (
        cli("fuzz", *FAST, "--ops", "onnx.Add", "--dtypes", "float32", "--cases", 5, "--seed", 1).status == 0
    )


def test_malformed_remedies_are_refused():
    with (
        Worker(BackendSpec(f"{__name__}:BadRemedies")) as worker,
        pytest.raises(InputError, match="remedies"),
    ):
        assert worker.info


def test_onnxruntime_rounds_activations_by_default(cli, tmp_path):
    weights = ", ".join(map(str, np.random.default_rng(0).integers(-127, 128, 256)))
    text = f"""dense (float[2, 64] x) => (float[2, 4] y) <int8[64, 4] w = {{{weights}}}, float s = {{0.01}}> {{
        real = DequantizeLinear (w, s)
        y = MatMul (x, real)
    }}"""
    onnx.save(parsed(text), tmp_path / "dense.onnx")
    command = "run", tmp_path / "dense.onnx", "--backend", "onnxruntime", "--json"
    finished = cli(*command)
    assert finished.status == 1
    (folder,) = map(Path, finished.json["findings"])
    options = json.loads((folder / "finding.json").read_text())["remedy_options"]
    assert options == {"session.qdq_matmulnbits_accuracy_level": "1"}
    assert cli(*command, "--backend-option", "=".join(*options.items())).status == 0


@pytest.mark.parametrize(
    ("entry", "guilty"),
    [
        ("div-mul-integers", "DivMulFusion"),
        ("relu-clip-float64", "FuseReluClip"),
        ("pow-int64-in-double", None),
    ],
)
def test_onnxruntimes_guilty_pass_is_named(tmp_path, entry, guilty):
    (known,) = (each for each in Ledger.load().entries if each.id == f"onnxruntime-{entry}")
    if write_folders([known], tmp_path):
        pytest.skip("this release of ONNX Runtime has mended the fault")
    record = json.loads((tmp_path / known.id / "finding.json").read_text())
    assert record["remedy"] == (f"switching off the pass {guilty}" if guilty else "")
    assert "opset_import" in (tmp_path / known.id / "report.md").read_text()


def test_large_constants_are_shown_by_their_type():
    values = ", ".join(["12345"] * 100)
    text = f"sum (float[100] x) => (float[100] y) <float[100] c = {{{values}}}> {{ y = Add (x, c) }}"
    shown = model_text(parsed(text).SerializeToString())
    assert "float[100] c" in shown and "12345" not in shown
