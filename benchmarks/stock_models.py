"""Shows the ledger's faults on models that TensorFlow's own converter makes.

python -m benchmarks.stock_models [--out FOLDER]

Each model stands for an entry's `shown_by`. `--out` keeps it, with its inputs, for a bug report.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from circlecheck import Case, Checker, load_model
from circlecheck.backends.runtimes.litert import import_runtime

import_runtime("tflite")
import tensorflow as tf  # noqa: E402 (its logging is set up first)

RNG = np.random.default_rng(0)


class Stock(NamedTuple):
    function: Any
    inputs: list
    #: "", "int8" or "16x8".
    quantization: str = ""
    backend: str = "litert"


def uniform(low, high, *shape):
    return RNG.uniform(low, high, shape).astype(np.float32)


def swapping_loop(x, y):
    return tf.while_loop(lambda i, a, b: i < 3, lambda i, a, b: (i + 1, b + 1, a), (0, x, y))[1:]


def squared(x):
    moved = tf.transpose(x, (1, 0, 2))
    return tf.matmul(moved, moved)


STOCK = {
    "litert-compare-scale-above-one": Stock(tf.less, [uniform(-300, 300, 64), uniform(-99, 99, 64)], "int8"),
    "litert-compare-small-scale": Stock(tf.less, [uniform(0, 0.01, 64), uniform(0, 0.01, 64)], "int8"),
    "litert-matrix-diag-ignores-zero-point": Stock(tf.linalg.diag, [uniform(1, 5, 4)], "int8"),
    "litert-int16-table-pole": Stock(tf.math.rsqrt, [np.float32([0.25, 1, 30, 900])], "16x8"),
    "litert-rsqrt-of-zero": Stock(tf.math.rsqrt, [np.float32([0, 4])]),
    "litert-lrn-window-short": Stock(
        lambda x: tf.nn.local_response_normalization(x, 1), [uniform(1, 2, 1, 1, 1, 4)], backend="litert-ref"
    ),
    "litert-average-pool-tall-window": Stock(
        lambda x: tf.nn.avg_pool2d(x, (7, 2), (2, 1), "SAME"), [uniform(1, 2, 1, 5, 3, 2)]
    ),
    "litert-while-moves-input": Stock(swapping_loop, [uniform(0, 1, 3), uniform(5, 6, 3)]),
    "litert-transpose-squared": Stock(squared, [uniform(0, 1, 3, 2, 3)]),
    "litert-softmax-long-row": Stock(tf.nn.softmax, [uniform(0, 0.1, 1, 1000)], "int8", "litert-ref"),
}


def convert(stock):
    function = tf.function(lambda *xs: stock.function(*xs))
    concrete = function.get_concrete_function(*(tf.TensorSpec(x.shape) for x in stock.inputs))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], function)
    if stock.quantization:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [stock.inputs]
    if stock.quantization == "16x8":
        sets = tf.lite.OpsSet
        converter.target_spec.supported_ops = [
            sets.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        ]
    return converter.convert()


def shows(fault, stock, folder):
    path = folder / f"{fault}.tflite"
    path.write_bytes(convert(stock))
    np.savez(path.with_suffix(".npz"), *stock.inputs)
    with Checker(stock.backend) as checker:
        checker.check(Case.of(load_model(path), stock.inputs))
        return fault in checker.summary.known


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = {fault: shows(fault, stock, folder) for fault, stock in STOCK.items()}
    for fault, is_shown in results.items():
        print(f"{fault}: {'shown' if is_shown else 'NOT shown'}")


if __name__ == "__main__":
    main()
