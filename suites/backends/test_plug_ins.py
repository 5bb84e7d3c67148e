"""The ways to plug in a runtime with no code, each against the real thing."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import onnx
import pytest

from circlecheck import GraphBuilder, save_model
from circlecheck.backends.contract import FORMATS
from circlecheck.oracle.formats import registry

FEW = "--dtypes", "float32", "--sizes", "small", "--seed", 1


@pytest.fixture(scope="module")
def delegate(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    library = tmp_path_factory.mktemp("a@b") / "libsmall.so"
    source = Path(__file__).with_name("small_delegate.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return f"litert-delegate:{library}"


def chain(path, *ops):
    builder = GraphBuilder()
    x = builder.input("x", "float32", (4, 5))
    for op in ops:
        x = builder.op(op, x)
    save_model(builder.build(x), path)
    return path


def test_only_what_a_delegate_takes_is_tested(cli, delegate):
    result = cli("fuzz", "--backend", delegate, "--ops", "NEG,ABS,TANH", "--cases", 30, *FEW, "--json")
    tally = result.json["backends"]["small"]
    assert result.status == 0
    assert tally["cells"]["ABS:float32"]["verdicts"]["pass"] > 10
    assert tally["refused_in_probe"]["TANH:float32"].startswith("fell back to the CPU")


def test_a_delegate_gets_its_options_and_its_finding_stands_alone(cli, delegate):
    options = "--backend-option", "fault=abs", "--backend-option", "declare.name=npu"
    summary = cli(
        "fuzz", "--backend", delegate, *options, "--ops", "NEG,ABS", "--cases", 20, *FEW, "--json"
    ).json
    ((folder, finding),) = summary["finding_details"].items()
    assert (finding["ops"], finding["backend"]["name"]) == (["ABS"], "npu")
    assert subprocess.run([sys.executable, "repro.py"], cwd=folder, capture_output=True).returncode == 1


def test_run_names_the_nodes_that_fell_back(cli, delegate, tmp_path):
    model = chain(tmp_path / "m.tflite", "NEG", "ABS", "TANH", "NEG", "LOGISTIC")
    result = cli("run", model, "--backend", delegate, "--json")
    verdicts = {
        cell: set(counts["verdicts"]) for cell, counts in result.json["backends"]["small"]["cells"].items()
    }
    assert result.status == 0
    assert (verdicts["NEG:float32"], verdicts["TANH:float32"]) == ({"pass"}, {"unsupported"})
    assert "2 of 5 nodes, which fell back to the CPU: TANH (1), LOGISTIC (1)" in result.json["notes"][0]
    assert cli("run", model, "--backend", delegate, "--backend-option", "fault=abs").status == 1


def test_a_model_that_all_falls_back_is_not_green(cli, delegate, tmp_path):
    result = cli("run", chain(tmp_path / "m.tflite", "TANH", "LOGISTIC"), "--backend", delegate)
    assert result.status == 3
    assert "fell back to the CPU" in result.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--backend", "litert-delegate:missing.so"], "missing.so"),
        (["--backend", "litert-delegate:libm.so.6"], "no external delegate"),
        (["--backend", "litert-delegate:"], "lacks its library"),
        (["--backend", "onnxruntime-provider:Quantum"], "CPUExecutionProvider"),
        (["--backend", "onnx-backend:json"], "no prepare()"),
        (["--backend", "onnx-backend:no_such_module"], "cannot be imported"),
        (["--backend", "litert@/no/such/python"], "neither a Python program nor"),
        (["--backend", "litert", "--backend-option", "declare.colour=red"], "cannot be declared"),
    ],
)
def test_what_cannot_be_plugged_in_says_why(cli, arguments, cause):
    result = cli("fuzz", *arguments, "--cases", 1)
    assert result.status == 2
    assert cause in result.err
    assert len(result.err.splitlines()) == 1


def test_a_delegate_s_own_complaint_is_shown(cli, delegate):
    assert "its only option is fault" in cli("fuzz", "--backend", delegate, "--backend-option", "a=b").err


def test_a_provider_by_its_name(cli):
    result = cli(
        "fuzz", "--backend", "onnxruntime-provider:cpu", "--ops", "Relu", "--cases", 5, *FEW, "--json"
    )
    assert result.json["backends"]["cpu-provider"]["verdicts"]["pass"] == 5


def test_openvino_s_provider_by_its_library(cli, tmp_path):
    library = pytest.importorskip("onnxruntime_ep_openvino").get_library_path()
    text = (
        '<ir_version: 9, opset_import: ["": 18]> g (float[3,2,2] x) => (float[3] y) {a = Relu(x) y = Det(a)}'
    )
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", x=np.arange(-2, 10, dtype=np.float32).reshape(3, 2, 2))
    result = cli(
        "run", "m.onnx", "--inputs", "x.npz", "--backend", f"onnxruntime-provider:{library}", "--json"
    )
    if "finds no device" in result.err and "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("OpenVINO's provider offers only Intel's devices")
    cells = result.json["backends"]["openvino-provider"]["cells"]
    assert result.status == 0
    assert cells["onnx.Relu:float32"]["verdicts"] == {"pass": 1}
    assert cells["onnx.Det:float32"]["verdicts"] == {"unsupported": 1}


def test_onnx_s_standard_interface(cli):
    backend = "--backend", "onnx-backend:onnxruntime.backend"
    result = cli("fuzz", *backend, "--ops", "Conv,Gemm", "--cases", 10, *FEW, "--json")
    assert result.json["backends"]["onnxruntime.backend"]["verdicts"]["pass"] > 5


@pytest.fixture(scope="module")
def bare_environment(tmp_path_factory):
    """A virtual environment with nothing but NumPy and onnxruntime."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for pattern in "numpy*", "onnxruntime":
        for installed in Path(sysconfig.get_path("platlib")).glob(pattern):
            (packages / installed.name).symlink_to(installed)
    return folder


def test_a_runtime_stands_beside_itself_under_another_python(cli, bare_environment, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    backends = "--backend", "onnxruntime", "--backend", f"onnxruntime@{bare_environment}"
    summary = cli("fuzz", *backends, "--ops", "Conv,Gemm", "--cases", 10, *FEW, "--json").json
    assert [tally["verdicts"]["pass"] > 5 for tally in summary["backends"].values()] == [True, True]


def test_another_python_gets_none_of_our_packages(cli, bare_environment, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    result = cli("fuzz", "--backend", f"litert@{bare_environment}/bin/python", "--cases", 1)
    assert result.status == 2
    assert "needs ai-edge-litert" in result.err


def test_a_converter_under_another_python(cli, bare_environment, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    Path("same.py").write_text(
        "import sys\n"
        "class Same:\n"
        "    name, format, output_format, version = 'same', 'onnx', 'onnx', sys.prefix\n"
        "    def convert(self, model): return model\n"
    )
    converter = "--converter", f"same:Same@{bare_environment}"
    tally = cli("fuzz", *converter, "--ops", "Relu", "--cases", 3, *FEW, "--json").json["backends"]["same"]
    assert (tally["version"], tally["verdicts"]["pass"]) == (str(bare_environment), 3)


def test_workers_know_every_format():
    assert tuple(registry.FORMATS) == FORMATS
