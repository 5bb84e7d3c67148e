"""Runs ``circlecheck run`` on real .onnx models, and prints how much of each was judged.

    python -m benchmarks.onnx_models ../shared/onnx-models [more files or folders] [--backends onnxruntime]

Each model runs on the ``NAME.inputs.npz`` beside it, if there is one, and on seeded inputs.
"""

from __future__ import annotations

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

BACKENDS = ("onnxruntime", "openvino-onnx")


@dataclass(frozen=True)
class Figures:
    verdict: str
    #: The shares of elements that were judged: of all steps, and of the final outputs.
    steps: float = 0.0
    outputs: float = 0.0
    #: The processor time of circlecheck and its workers.
    seconds: float = 0.0
    remarks: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.verdict} | {self.steps:.1%} | {self.outputs:.1%} | {self.seconds:.0f}"


def figures_of(summary: dict, seconds: float = 0.0) -> Figures:
    """From the JSON of a run on one backend."""
    (backend,) = summary["backends"].values()
    outputs = [output for model in backend["models"] for output in model["outputs"]]
    judged = sum(each["by_interval"] + each["by_spread"] + each["by_steps"] for each in outputs)
    elements = backend["elements"]
    return Figures(
        next(verdict for verdict, count in backend["verdicts"].items() if count),
        elements["judged"] / max(1, elements["judged"] + elements["undetermined"]),
        judged / max(1, sum(each["elements"] for each in outputs)),
        seconds,
        [*summary["notes"], *backend["reasons"], *summary["internal_errors"], *summary["findings"]],
    )


def run(model: Path, inputs: Path | None, backend: str, out: Path) -> Figures:
    command = [
        sys.executable,
        "-m",
        "circlecheck",
        "run",
        model,
        "--backend",
        backend,
        "--out",
        out,
        "--json",
    ]
    before = _processor_time()
    finished = subprocess.run(
        [*command, *(["--inputs", inputs] if inputs else [])], capture_output=True, text=True
    )
    if not finished.stdout.startswith("{"):
        return Figures("error", remarks=finished.stderr.splitlines()[-3:])
    return figures_of(json.loads(finished.stdout), _processor_time() - before)


def _processor_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path, help=".onnx files, or folders of them")
    parser.add_argument("--backends", nargs="+", default=BACKENDS)
    parser.add_argument("--inputs", nargs="+", choices=("given", "seeded"), default=("given", "seeded"))
    parser.add_argument("--out", type=Path, help="keeps the results of each run")
    args = parser.parse_args()
    print("| Model | Inputs | Backend | Verdict | Steps | Outputs | CPU s |\n|---|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for path in args.models:
            for model in sorted(path.glob("*.onnx")) if path.is_dir() else [path]:
                _report(model, args.inputs, args.backends, args.out or Path(scratch))


def _report(model: Path, sources: Sequence[str], backends: Sequence[str], out: Path) -> None:
    """Rows go to the standard output, and what a run remarks on to the standard error."""
    for source in sources:
        inputs = model.with_suffix(".inputs.npz") if source == "given" else None
        if inputs and not inputs.exists():
            continue
        for backend in backends:
            figures = run(model, inputs, backend, out / f"{model.stem}-{source}-{backend}")
            print(f"| {model.stem} | {source} | {backend} | {figures} |", flush=True)
            for remark in figures.remarks:
                print(f"    {remark[:300]}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
