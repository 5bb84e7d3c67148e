import json
import subprocess
import sys

import numpy as np
import pytest

from circlecheck.backends import BackendSpec, list_backends
from circlecheck.findings.repro.script import repro_script
from suites.backends.samples import difference_and_product, operands, serialize

ROWS = {row["name"]: row for row in list_backends()}
PUPPET = "suites.backends.puppets:Puppet"


def save_expected(folder, *triples):
    keys = ("arr", "lower", "upper")
    arrays = {
        f"{key}_{i}": a for i, triple in enumerate(triples) for key, a in zip(keys, triple, strict=True)
    }
    np.savez(folder / "expected.npz", **arrays)


def reproduce(folder, spec, kind="mismatch"):
    """Runs the script where any import of circlecheck fails."""
    (folder / "repro.py").write_text(repro_script(spec, kind))
    (folder / "circlecheck.py").write_text("raise ImportError")
    done = subprocess.run([sys.executable, folder / "repro.py"], cwd="/", capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    "name", ["onnxruntime", "litert", "litert-fp16", "openvino", "onert", "tflite-micro", "command"]
)
def test_a_script_needs_only_its_runtime(tmp_path, request, name):
    if name != "command" and not ROWS[name]["installed"]:
        pytest.skip(f"{name} is not installed")
    format = ROWS[name]["format"] if name in ROWS else "tflite"
    spec = BackendSpec(name if name in ROWS else request.getfixturevalue("tiny_runtime"))
    z, a = operands((3,))
    (tmp_path / f"model.{format}").write_bytes(serialize(difference_and_product((3,)), format))
    np.savez(tmp_path / "inputs.npz", z, a)
    claimed = z * a + np.float32([0, 1, 0])
    save_expected(tmp_path, [z - a] * 3, [claimed] * 3)
    status, text = reproduce(tmp_path, spec)
    assert status == 1 and "output 1 has 1 of 3" in text and "[1]: got" in text and "output 0" not in text


@pytest.mark.parametrize(
    ("lower", "upper", "status"),
    [
        ([1, 2, np.nan], [1, 3, np.nan], 0),
        ([1, 2, -np.inf], [1, 3, np.inf], 0),
        ([1, 2, 0], [1, 3, np.inf], 1),
        ([np.nan, 2, np.nan], [np.nan, 3, np.nan], 1),
        ([1, 2], [1, 3], 1),
    ],
)
def test_bounds(tmp_path, lower, upper, status):
    (tmp_path / "model.tflite").write_bytes(b"nudge")  # gives [1, 2.5, NaN]
    np.savez(tmp_path / "inputs.npz")
    save_expected(tmp_path, np.float32([lower, lower, upper]))
    assert reproduce(tmp_path, BackendSpec(PUPPET))[0] == status


@pytest.mark.parametrize(
    ("order", "kind", "status", "words"),
    [
        (b"segfault", "crash", 1, "died"),
        (b"exit", "crash", 1, "died"),
        (b"fail", "crash", 1, "boom"),
        (b"echo", "crash", 0, "the model ran"),
        (b"refuse", "crash", 0, "refused"),
        (b"sleep", "timeout", 1, "no result within 0.5 s"),
    ],
)
def test_crashes_and_hangs(tmp_path, order, kind, status, words):
    (tmp_path / "model.tflite").write_bytes(order)
    np.savez(tmp_path / "inputs.npz")
    found, text = reproduce(tmp_path, BackendSpec(PUPPET, timeout=0.5), kind)
    assert found == status and words in text


def test_a_sequence_of_calls_and_hostile_text(tmp_path):
    (tmp_path / "model.tflite").touch()
    np.savez(tmp_path / "inputs.npz", [1.0], [5.0])
    calls = [{"signature": signature, "inputs": 1, "outputs": 1} for signature in (None, "subtract")]
    (tmp_path / "finding.json").write_text(json.dumps({"calls": calls}))
    save_expected(tmp_path, [[1.0]] * 3, [[-4.0]] * 3)
    spec = BackendSpec("suites.backends.puppets:Declaring", {"name": '\'"""\nraise SystemExit(9)'})
    assert reproduce(tmp_path, spec) == (0, "no fault: every element is in its interval\n")


def test_a_missing_file_is_not_a_fault(tmp_path):
    assert reproduce(tmp_path, BackendSpec(PUPPET))[0] == 2
