"""Time and memory of `circlecheck run` on full-size MobileNetV2 and ResNet-50, in float32 and int8.

    python -m benchmarks.large_models [--models DIR] [--backend B]

The models are made with Keras and the converter (the `tflite` extra), and kept in DIR for the next run.
The peer is the backend's own time for one plain run of the same model.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

ARCHITECTURES = ("MobileNetV2", "ResNet50")
SECONDS, GIGABYTES = 30, 4


def make_models(folder: Path) -> None:
    import tensorflow as tf

    tf.keras.utils.set_random_seed(0)
    images = np.random.default_rng(0).uniform(-1, 1, (4, 224, 224, 3)).astype(np.float32)
    for architecture in ARCHITECTURES:
        network = getattr(tf.keras.applications, architecture)(weights=None)
        # Untrained, the activations would vanish or explode; measured statistics keep them as in a real model.
        for layer in network.layers:
            if isinstance(layer, tf.keras.layers.BatchNormalization):
                layer.momentum = 0.0
        network(images, training=True)
        for dtype in ("float32", "int8"):
            converter = tf.lite.TFLiteConverter.from_keras_model(network)
            if dtype == "int8":
                converter.optimizations = [tf.lite.Optimize.DEFAULT]
                converter.representative_dataset = lambda: ([image[None]] for image in images)
                converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
                converter.inference_input_type = converter.inference_output_type = tf.int8
            (folder / f"{architecture}-{dtype}.tflite").write_bytes(converter.convert())


def judged_run(model: Path, backend: str) -> tuple[dict, float, float]:
    """The report, the wall time, and the peak memory of all processes together in gigabytes."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as report:
        command = [
            sys.executable,
            "-m",
            "circlecheck",
            "run",
            str(model),
            "--backend",
            backend,
            "--out",
            out,
            "--json",
        ]
        start, peak = time.monotonic(), 0
        process = psutil.Popen(command, stdout=report)
        while process.poll() is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children(True)]))
            except psutil.Error:
                continue
            time.sleep(0.05)
        report.seek(0)
        return json.load(report), time.monotonic() - start, peak / 1e9


def plain_run(path: Path, backend: str) -> float:
    from circlecheck.backends import BackendSpec
    from circlecheck.files.models import open_model
    from circlecheck.oracle.cases.case import Case
    from circlecheck.oracle.formats.registry import encode
    from circlecheck.strategies.model_inputs import seeded_inputs
    from circlecheck.targets.live import LiveTarget

    model, _ = open_model(path)
    case = Case.of(model, seeded_inputs(model.graph, 0))
    with LiveTarget(BackendSpec(backend)) as runner:
        encode(case, runner.info.format)
        start = time.monotonic()
        runner.execute(case)
        return time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--models", type=Path, default=Path(tempfile.gettempdir()) / "circlecheck-large-models"
    )
    parser.add_argument("--backend", action="append")
    parser.add_argument("--make", action="store_true", help="only make the models")
    args = parser.parse_args()
    args.models.mkdir(parents=True, exist_ok=True)
    if args.make:
        make_models(args.models)
        return 0
    if len(list(args.models.glob("*.tflite"))) < 2 * len(ARCHITECTURES):
        command = [sys.executable, "-m", "benchmarks.large_models", "--make", "--models", str(args.models)]
        subprocess.run(
            command, check=True, capture_output=True, env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"}
        )
    missed = 0
    for model in sorted(args.models.glob("*.tflite")):
        for backend in args.backend or ("litert", "onnxruntime"):
            report, seconds, gigabytes = judged_run(model, backend)
            verdict = next(name for name, count in report["verdicts"].items() if count)
            share = report["elements"]["judged"] / max(1, sum(report["elements"].values()))
            met = seconds < SECONDS and gigabytes < GIGABYTES and verdict in ("pass", "known")
            missed += not met
            ratio = seconds / plain_run(model, backend)
            print(
                f"{model.stem:20} {backend:12} {verdict:8} {share:7.2%} determined {seconds:5.1f} s "
                f"({ratio:4.0f} plain runs) {gigabytes:4.1f} GB  {'met' if met else 'MISSED'}"
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
