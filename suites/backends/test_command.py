import json
import shlex
import sys

import numpy as np
import pytest

from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.cli import main
from circlecheck.oracle.errors import InputError
from suites.backends.samples import difference_and_product, operands, serialize

# Does what its first input, a number, says.
SCRIPT = """
import os, pathlib, shutil, sys
model, inputs, outputs = map(pathlib.Path, sys.argv[1:])
assert model.suffix == ".onnx"
order = (inputs / "input_0.bin").read_bytes()[0]
if order == 1: os.abort()
if order == 2: sys.exit("device lost")
for index in range(1 if order == 3 else 2):
    shutil.copy(inputs / "input_1.bin", outputs / f"output_{index}.bin")
if order == 4:
    (outputs / "output_1.bin").write_bytes(b"abcde")
if order == 5:
    (outputs / "output_1.shape").write_text("2 2")
"""


@pytest.fixture(scope="module")
def scripted():
    name = f"cmd:{shlex.join([sys.executable, '-S', '-c', SCRIPT])} {{model.onnx}} {{inputs}} {{outputs}}"
    model = serialize(difference_and_product((None,), "int32"), "onnx")
    with Worker(BackendSpec(name)) as worker:
        yield lambda order: worker.run(
            model, [Call([np.full(4, order, "int32"), np.arange(4, dtype="int32")])]
        )


def test_raw_outputs_take_the_models_shape_unless_they_bring_one(scripted):
    assert [array.tolist() for array in scripted(5).outputs[0]] == [[0, 1, 2, 3], [[0, 1], [2, 3]]]


@pytest.mark.parametrize(
    ("order", "words"),
    [(1, "was killed: Abort"), (2, "device lost"), (3, "neither output_1.bin"), (4, "has 5 bytes")],
)
def test_a_failing_command_is_a_crash(scripted, order, words):
    outcome = scripted(order)
    assert outcome.status == "crash"
    assert words in outcome.message


def test_the_c_example(tiny_runtime):
    with Worker(BackendSpec(tiny_runtime, {"ops": "sub,mul", "dtypes": "float32", "version": "2"})) as worker:
        z, a = operands((2, 3))
        (outputs,) = worker.run(serialize(difference_and_product((2, 3)), "tflite"), [Call([z, a])]).outputs
        np.testing.assert_array_equal(outputs, [z - a, z * a])
        integers = serialize(difference_and_product((2,), "int32"), "tflite")
        refusal = worker.run(integers, [Call(operands((2,), "int32"))])
        assert refusal.status == "unsupported" and "not float32" in refusal.message
        assert (worker.info.name, worker.info.version) == ("tiny_runtime", "2")
        assert worker.accepts("SUB", "float32")
        assert not worker.accepts("SUB", "int8") and not worker.accepts("ADD", "float32")


@pytest.mark.parametrize(
    ("line", "words"),
    [("ls {model}", "all three fields"), ("./absent {model} {inputs} {outputs}", "not an executable")],
)
def test_a_bad_command_line(line, words):
    with pytest.raises(InputError, match=words), Worker(BackendSpec(f"cmd:{line}")) as worker:
        worker.run(b"", [Call([])])


def test_the_c_example_conforms(tiny_runtime, tmp_path, capsys):
    ops = "ADD,SUB,MUL,RELU,TANH,LOGISTIC,RESHAPE,SOFTMAX,FULLY_CONNECTED"
    options = ["--ops", ops, "--dtypes", "float32", "--cases", "60", "--seed", "0", "--json"]
    assert main(["fuzz", "--backend", tiny_runtime, "--out", str(tmp_path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["verdicts"]["pass"] >= 40
