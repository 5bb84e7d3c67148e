"""Time and memory of `circlecheck run`, against a plain load and run of the same model.

    python -m benchmarks.large_models [--real] [--growth] [--memory] [--models FOLDER]

Without a part's flag, all run. Both sides are whole commands on the same inputs. The models are made or fetched
once, and kept in FOLDER (3 GB).
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.campaigns import report_target, tree
from benchmarks.large_models import onnx_models
from circlecheck import load_model
from circlecheck.strategies.model_inputs import seeded_inputs

_MINILM = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", "751bff37182d3f1213fa05d7196b954e230abad9"
#: How many plain runs each model may take.
_TARGETS = {"deeplab-int8.tflite": 40, "resnet50.tflite": 10, "minilm.onnx": 10}
_REPEATS = 3


class Cost(NamedTuple):
    seconds: float
    #: The peak of all processes together, with shared pages counted once.
    gigabytes: float
    output: bytes


def cost_of(*arguments, watch_memory=False):
    with tempfile.TemporaryFile() as stdout:
        start, peak = time.monotonic(), 0
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=stdout, stderr=subprocess.DEVNULL
        )
        while watch_memory and child.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_full_info().pss for each in tree(child.pid)))
            time.sleep(0.05)
        if child.wait():
            sys.exit(f"status {child.returncode} from {' '.join(map(str, arguments))}")
        stdout.seek(0)
        return Cost(time.monotonic() - start, peak / 1e9, stdout.read())


def inputs_of(model):
    if not (path := model.with_suffix(".npz")).exists():
        graph = load_model(model).graph
        np.savez(path, **{t.name: x for t, x in zip(graph.inputs, seeded_inputs(graph, 0), strict=True)})
    return path


def plain(model, **options):
    return cost_of(Path(__file__).with_name("plain.py"), model, inputs_of(model), **options)


def judged(model, **options):
    backend = "onnxruntime" if model.suffix == ".onnx" else "litert"
    with tempfile.TemporaryDirectory() as out:
        flags = "--inputs", inputs_of(model), "--backend", backend, "--out", out, "--json"
        cost = cost_of("-m", "circlecheck", "run", model, *flags, **options)
    elements = json.loads(cost.output)["elements"]
    print(f"{model.name}: {cost.seconds:.1f} s, {elements['judged'] / sum(elements.values()):.1%} determined")
    return cost


def real(folder):
    if not (folder / "resnet50.tflite").exists():
        cost_of("-m", "benchmarks.large_models.keras_models", folder)
    if not (folder / "minilm.onnx").exists():
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download(*_MINILM[:2], revision=_MINILM[2]), folder / "minilm.onnx")
    for name, most in _TARGETS.items():
        pairs = [(judged(folder / name).seconds, plain(folder / name).seconds) for _ in range(_REPEATS)]
        ours, theirs = np.median(pairs, 0)
        report_target(f"{name} in plain runs of {theirs:.2f} s", ours / theirs, at_most=most)


def _made(path, make, **sizes):
    if not path.exists():
        make(path, **sizes)
    return path


def _large_decoder(folder):
    return _made(folder / "decoder-2500.onnx", onnx_models.decoder, width=2048, layers=9, vocabulary=32768)


def growth(folder):
    short, long = (_made(folder / f"chain-{n}.onnx", onnx_models.chain, operators=n) for n in (1000, 10_000))
    report_target("ten times the operators", judged(long).seconds / judged(short).seconds, at_most=12)
    small = _made(folder / "decoder-250.onnx", onnx_models.decoder, width=640, layers=9, vocabulary=11264)
    ratio = judged(_large_decoder(folder)).seconds / judged(small).seconds
    report_target("ten times the weights", ratio, at_most=12)


def memory(folder):
    ours, theirs = (run(_large_decoder(folder), watch_memory=True).gigabytes for run in (judged, plain))
    report_target(f"gigabytes beyond the runtime's {theirs:.1f}", ours - theirs, at_most=1.5)


def main():
    parts = real, growth, memory
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for part in parts:
        parser.add_argument(f"--{part.__name__}", action="store_true")
    parser.add_argument(
        "--models", type=Path, default=Path(tempfile.gettempdir(), "circlecheck-large-models")
    )
    args = parser.parse_args()
    args.models.mkdir(parents=True, exist_ok=True)
    for part in [part for part in parts if getattr(args, part.__name__)] or parts:
        part(args.models)


if __name__ == "__main__":
    main()
