"""Native ONNX operators go from a file, and from the generators, to a shrunk finding."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from circlecheck.oracle.formats import load_model
from suites.onnx.models import EVERY_OPERATOR, inputs_of_every_operator, parsed

#: For each faulty backend, the nodes in the file of its finding.
FAULTS = {
    "AddSubtracts": ["Add"],
    "ConvSwapsPads": ["Conv"],
    "ReshapeReadsColumns": ["Reshape"],
    "IfSwapsBranches": ["If"],
    "FusedMatMulDropsZeroPoint": ["DequantizeLinear", "DequantizeLinear", "MatMul", "QuantizeLinear"],
}


@pytest.fixture
def model_files(tmp_path):
    onnx.save(parsed(EVERY_OPERATOR), tmp_path / "model.onnx")
    np.savez(tmp_path / "inputs.npz", *inputs_of_every_operator())
    return tmp_path / "model.onnx", "--inputs", tmp_path / "inputs.npz"


def culprit(backend):
    return next(op for op in FAULTS[backend] if "uantize" not in op)


def assert_shrunk_and_reproduced(cli, finished, backend, most_elements=16):
    assert finished.status == 1, finished.err
    (folder,) = map(Path, finished.json["findings"])
    assert json.loads((folder / "finding.json").read_text())["ops"][0] == f"onnx.{culprit(backend)}"
    assert [path.name for path in folder.glob("model.*")] == ["model.onnx"]
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    assert [node.op_type for node in onnx.load(folder / "model.onnx").graph.node] == FAULTS[backend]
    with np.load(folder / "inputs.npz") as inputs:
        arrays = list(inputs.values())
    assert [x.dtype for x in arrays] == [
        t.dtype.numpy for t in load_model(folder / "model.onnx").graph.inputs
    ]
    assert sum(array.size for array in arrays) <= most_elements
    assert cli("replay", folder).status == 1
    assert cli("replay", folder, "--backend", "onnxruntime").status == 0
    repro = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert repro.returncode == 1 and "Traceback" not in repro.stderr, repro.stderr


@pytest.mark.parametrize("backend", FAULTS)
def test_a_fault_in_a_users_file_becomes_a_shrunk_finding(cli, model_files, backend):
    finished = cli("run", *model_files, "--backend", f"suites.onnx.faulty:{backend}", "--json")
    assert_shrunk_and_reproduced(cli, finished, backend)


@pytest.mark.parametrize("backend", FAULTS)
def test_the_generators_find_it_too(cli, backend):
    ops = {culprit(backend), "Reshape" if backend == "AddSubtracts" else "Add"}
    dtypes = "quint8" if "Fused" in backend else "float32"
    finished = cli(
        *("fuzz", "--dialect", "onnx", "--ops", ",".join(sorted(ops)), "--dtypes", dtypes),
        *("--backend", f"suites.onnx.faulty:{backend}", "--cases", 60, "--seed", 1, "--json"),
    )
    assert_shrunk_and_reproduced(cli, finished, backend)


def test_onnxruntime_raises_no_alarm(cli):
    finished = cli(
        "fuzz", "--dialect", "onnx", "--backend", "onnxruntime-noopt", "--cases", 300, "--seed", 1, "--json"
    )
    assert finished.status == 0 and not finished.json["findings"]
    assert finished.json["verdicts"]["pass"] >= 270


def test_every_command_takes_a_file(cli, tmp_path):
    text = "sum (float[N, 2] x) => (float[N, 2] y) <float[2] c = {1, 2}> { y = Add (x, c) }"
    onnx.save(parsed(text), tmp_path / "sum.onnx")
    x = np.float32([[10, 20]])
    for name, arrays in ("x", {"x": x}), ("right", {"y": x + np.float32([1, 2])}), ("wrong", {"y": x}):
        np.savez(tmp_path / name, **arrays)
    given = "sum.onnx", "--inputs", "x.npz"
    assert "y: float32[?,2] = onnx.Add(x, c)" in cli("show", "sum.onnx").out
    assert cli("run", *given, "--backend", "onnxruntime").status == 0
    assert cli("judge", *given, "--outputs", "right.npz").status == 0
    assert cli("judge", *given, "--outputs", "wrong.npz").status == 1
    assert cli("eval", *given, "--out", "expected.npz").status == 0
    assert np.load(tmp_path / "expected.npz")["arr_0"].tolist() == [[11, 22]]
    assert cli("run", *given, "--backend", "litert").status in (2, 3)


def test_the_operator_table_has_a_dialect(cli):
    rows = {row["op"]: row for row in cli("ops", "--dialect", "onnx", "--json").json}
    assert {"op": "Conv", "domain": "", "reference": True, "generator": True}.items() <= rows["Conv"].items()
    assert all(row["reference"] or (row["note"] and not row["generator"]) for row in rows.values())
    assert not [row for row in cli("ops", "--json").json if "." in row["op"]]
