"""Packs, from export to verdict. The devices are the C example and LiteRT's kernels, with planted faults."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.cli import main
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.formats import read_model, save_model, write_model

ROOT = Path(__file__).resolve().parents[2]
RESNET = ROOT.parent / "shared" / "models" / "mlperf_resnet_int8.tflite"
SMALL = ["--ops", "ADD,MUL,TANH,RELU", "--dtypes", "float32"]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        out, err = capsys.readouterr()
        return status, err if status == 2 else json.loads(out)

    return run


@pytest.fixture(scope="module")
def worker():
    with Worker(BackendSpec("litert-builtin")) as worker:
        yield worker


def entries(pack):
    return json.loads(Path(pack, "pack.json").read_text())["entries"]


def run_device(worker, pack, results, tamper=lambda graph: None):
    """Uses only the raw files and pack.json, as a board would."""
    for row in entries(pack):
        source, target = Path(pack, row["name"]), Path(results, row["name"])
        target.mkdir(parents=True, exist_ok=True)
        inputs = [
            np.fromfile(source / f"input_{i}.bin", port["dtype"]).reshape(port["shape"])
            for i, port in enumerate(row["inputs"])
        ]
        model = read_model((source / "model.tflite").read_bytes())
        tamper(model.graph)
        outcome = worker.run(write_model(model, "tflite"), [Call(inputs)])
        (target / "status.txt").write_text(outcome.status)
        for index, array in enumerate(outcome.outputs[0] if outcome.outputs else ()):
            array.tofile(target / f"output_{index}.bin")


@pytest.fixture
def chain(cli, worker):
    """A pack of a small model, with right results in it."""
    g = GraphBuilder()
    x = g.input("../x", "float32", [2, 3])
    for _ in range(2):
        x = g.tanh(g.add(g.mul(x, 0.5), 1.0))
    save_model(g.build(x), "chain.tflite")
    assert cli("export", "chain.tflite", "--out", "pack", "--window", 3)[0] == 0
    run_device(worker, "pack", "pack")
    return Path("pack")


def test_a_seed_gives_the_same_files(cli):
    def export(out, seed):
        assert cli("export", "--cases", 21, "--seed", seed, "--out", out)[0] == 0
        assert len(entries(out)) == 21
        return {path.relative_to(out): path.read_bytes() for path in Path(out).rglob("*.*") if path.is_file()}

    assert export("a", 1) == export("b", 1) != export("c", 2)


def test_raw_bounds_accept_the_right_result_and_little_else(chain):
    folder = chain / "whole"
    actual, lower, upper = (
        np.fromfile(folder / f"{key}_0.bin", "<f4") for key in ("output", "lower", "upper")
    )
    assert ((lower <= actual) & (actual <= upper) & (upper - lower < 1e-4)).all()
    assert np.load(folder / "expected.npz")["lower_0"].tobytes() == lower.tobytes()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_example_through_the_packs_script(cli):
    source = (ROOT / "examples" / "tiny_runtime.c").read_text()
    cli("export", "--cases", 30, *SMALL, "--out", "my pack")

    def judged(code):
        subprocess.run(["cc", "-x", "c", "-o", "device", "-", "-lm"], input=code, text=True, check=True)
        subprocess.run(["sh", "my pack/run.sh", "results", "./device"], check=True)
        return cli("judge", "my pack", "--outputs", "results", "--name", "board")

    status, summary = judged(source)
    assert status == 0 and summary["verdicts"]["pass"] >= 15
    status, summary = judged(source.replace("tanhf(a)", "tanhf(a) * 1.0001f"))
    assert status == 1 and summary["verdicts"]["mismatch"] > 1
    assert [record["ops"] for record in summary["finding_details"].values()] == [["TANH"]]
    cells = summary["backends"]["board"]["cells"]
    assert [cell for cell in cells if "mismatch" in cells[cell]["verdicts"]] == ["TANH:float32"]

    folder = Path(summary["findings"][0])
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 1
    np.load(folder / "expected.npz")["arr_0"].tofile(folder / "output_0.bin")
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 0
    assert "--backend" in cli("replay", folder)[1]
    assert cli("replay", folder, "--backend", "litert-builtin")[0] == 0


@pytest.mark.skipif(not RESNET.exists(), reason="needs the shared models")
def test_a_fault_in_a_middle_layer_of_resnet_is_named(cli, worker):
    nodes = read_model(RESNET.read_bytes()).graph.nodes
    layer = [node for node in nodes if node.op == "CONV_2D"][4]

    def drop_weights(graph):
        for node in graph.nodes:
            if node.name == layer.name:
                weights = node.inputs[1].data = node.inputs[1].data.copy()
                weights[3, 1, 1] = 0

    assert cli("export", RESNET, "--out", "pack")[0] == 0
    run_device(worker, "pack", "sound")
    status, summary = cli("judge", "pack", "--outputs", "sound", "--no-ledger")
    assert status == 0 and summary["elements"]["judged"] > 100_000
    run_device(worker, "pack", "faulty", drop_weights)
    status, summary = cli("judge", "pack", "--outputs", "faulty", "--no-ledger")
    (record,) = summary["finding_details"].values()
    assert status == 1 and record["ops"] == ["CONV_2D"]
    assert (record["origin"]["node"], record["origin"]["index"]) == ([layer.name], nodes.index(layer))


def test_a_fault_that_needs_fusion_shows_in_a_window(cli, chain):
    window = next(row["name"] for row in entries(chain) if row["role"] == "window")
    (np.fromfile(chain / window / "output_0.bin", "<f4") + np.float32(0.01)).tofile(
        chain / window / "output_0.bin"
    )
    status, summary = cli("judge", chain)
    (record,) = summary["finding_details"].values()
    assert (status, record["blame"], record["origin"]["entry"]) == (1, "optimiser", window)


def test_a_ledger_written_from_a_pack_makes_its_fault_known(cli, chain, worker):
    def shift(graph):
        for node in graph.nodes:
            if node.op == "ADD":
                node.inputs[1].data = node.inputs[1].data + np.float32(0.01)

    run_device(worker, chain, chain, shift)
    assert cli("judge", chain, "--write-ledger", "mine.toml")[0] == 1
    status, summary = cli("judge", chain, "--ledger", "mine.toml")
    assert status == 0 and summary["verdicts"]["known"] >= 2


def test_a_working_precision_is_judged_by_its_own_bounds(cli, chain):
    for path in chain.glob("*/output_*.bin"):
        np.fromfile(path, "<f4").astype(np.float16).astype("<f4").tofile(path)
    assert cli("judge", chain)[0] == 1
    assert cli("judge", chain, "--working-precision", "float16")[0] == 0


@pytest.mark.parametrize(
    ("file", "content", "verdict"),
    [
        ("status.txt", b"77\r\n", "unsupported"),
        ("status.txt", b"\xef\xbb\xbfTimeout", "timeout"),
        ("status.txt", b"139", "crash"),
        ("output_0.bin", b"short", "crash"),
        ("output_0.shape", b"3 2", "mismatch"),
    ],
)
def test_what_a_device_can_report(cli, chain, file, content, verdict):
    (chain / "whole" / file).write_bytes(content)
    verdicts = cli("judge", chain)[1]["verdicts"]
    assert verdicts[verdict] == 1 and verdicts["pass"] == len(entries(chain)) - 1


def test_numpy_results_and_missing_ones(cli, chain):
    Path("results/whole").mkdir(parents=True)
    right = np.fromfile(chain / "whole/output_0.bin", "<f4").reshape(2, 3)
    np.savez("results/whole/outputs.npz", right.astype(">f8"))
    status, summary = cli("judge", chain, "--outputs", "results")
    assert (status, summary["verdicts"]["pass"]) == (0, 1)
    assert (
        summary["verdicts"]["undetermined"] == len(entries(chain)) - 1 and "no result" in summary["notes"][0]
    )
    Path("results/whole/outputs.npz").unlink()
    np.save("results/whole/output_0.npy", right + 1)
    assert cli("judge", chain, "--outputs", "results")[0] == 1


@pytest.mark.parametrize("format", ["circle", "onnx"])
def test_other_formats(cli, format):
    cli("export", "--cases", 4, *SMALL, "--format", format, "--out", "pack")
    assert all(Path("pack", row["name"], f"model.{format}").exists() for row in entries("pack"))
    for path in Path("pack").glob("*/expected_*.bin"):
        shutil.copy(path, path.with_name(path.name.replace("expected", "output")))
    assert cli("judge", "pack")[1]["verdicts"]["pass"] >= 3


def test_bad_input_is_one_line_and_nothing_is_lost(cli, chain):
    def refused(*arguments):
        status, text = cli(*arguments)
        assert status == 2 and text.count("\n") == 1
        return text

    Path("empty").mkdir()
    assert "not an empty folder" in refused("export", "--out", chain)
    assert (chain / "whole" / "output_0.bin").exists()
    assert "needs a MODEL" in refused("export", "--window", 2)
    assert "for random cases" in refused("export", "chain.tflite", "--cases", 2)
    assert "no tflite model fits" in refused("export", "--ops", "RMS_NORM", "--out", "none")
    assert not Path("none").exists()
    assert "no pack.json" in refused("judge", "empty")
    assert "no results of this pack" in refused("judge", chain, "--outputs", "empty")
    (chain / "whole" / "status.txt").write_text("fine")
    assert "write an exit status" in refused("judge", chain)
    manifest = chain / "pack.json"
    manifest.write_text(manifest.read_text().replace('"name": "whole"', '"name": "../whole"'))
    assert "damaged" in refused("judge", chain)
    manifest.write_text('{"format_version": 2}')
    assert "upgrade" in refused("judge", chain)
