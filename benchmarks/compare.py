"""`compare` on real models: no false alarm on optimisers' results, and a spoilt layer is the one that it names."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

import circlecheck
from circlecheck.oracle.ir import Model, Node, Quantization, Tensor
from circlecheck.oracle.ir.rewrite import substitute
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.registry import traits_of

QUANTIZED_PAIRS = [
    ("models/mlperf_resnet_float.tflite", "models/mlperf_resnet_int8.tflite"),
    ("onnx-models/mobilenetv3_tiny.onnx", "onnx-models/mobilenetv3_tiny_qdq.onnx"),
]
FLOAT_MODELS = [
    "models/mlperf_resnet_float.tflite",
    "onnx-models/mobilenetv3_tiny.onnx",
    "onnx-models/bert_tiny.onnx",
]


def _onnxruntime(path: Path) -> bytes:
    from circlecheck.backends.runtimes.onnxruntime import import_runtime

    runtime = import_runtime("onnxruntime")
    with tempfile.TemporaryDirectory() as folder:
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = f"{folder}/after.onnx", 4
        runtime.InferenceSession(onnx.load(path).SerializeToString(), options)
        return Path(folder, "after.onnx").read_bytes()


def optimisers() -> dict[str, Callable[[Path], bytes]]:
    import onnxoptimizer
    import onnxscript.optimizer
    import onnxsim
    import onnxslim

    return {
        "onnxruntime": _onnxruntime,
        "onnxsim": lambda path: onnxsim.simplify(onnx.load(path))[0].SerializeToString(),
        "onnxslim": lambda path: onnxslim.slim(onnx.load(path)).SerializeToString(),
        "onnxscript": lambda path: onnxscript.optimizer.optimize(onnx.load(path)).SerializeToString(),
        "onnxoptimizer": lambda path: onnxoptimizer.optimize(onnx.load(path)).SerializeToString(),
    }


def optimised(shared: Path, only: list[str]) -> None:
    tools = optimisers()
    for path in sorted(shared.glob("onnx-models/*.onnx")):
        for name, tool in tools.items() if not only or path.stem in only else ():
            try:
                after = tool(path)
            except Exception as error:
                print(f"{path.name}, {name}: the tool failed: {str(error)[:80]!r}")
                continue
            result = circlecheck.compare(path, after)
            why = result.difference.message if result.difference else " ".join(result.notes)
            print(f"{path.name}, {name}: {result.verdict} at {len(result.layers)} tensors. {why[:200]}")


def weighted_layers(model: Model, count: int) -> list[tuple[Node, Tensor]]:
    """Some layers, evenly spaced, with their weights."""
    layers = [
        (node, tensor)
        for node in model.graph.nodes
        for tensor in node.inputs[1:2]
        if tensor and tensor.data is not None and tensor.data.ndim > 1 and traits_of(node.op).mainstream
    ]
    return [layers[round(at)] for at in np.linspace(0, len(layers) - 1, count)]


def spoilt_weights(shared: Path, count: int) -> None:
    for name in FLOAT_MODELS:
        model, named = circlecheck.load_model(shared / name), 0
        for node, weights in weighted_layers(model, count):
            larger = replace(weights, data=weights.data * np.float32(1.001))
            difference = circlecheck.compare(model, substitute(model.graph, {weights: larger})).difference
            named += bool(difference and difference.before == node.name)
        print(f"{name}: {named} of {count} layers with weights 0.1% too large are named")


def _rescaled(tensor: Tensor, factor: float) -> dict[Tensor, Tensor]:
    quant = tensor.quant
    return {tensor: replace(tensor, quant=Quantization(quant.scale * factor, quant.zero_point, quant.axis))}


def spoilt_quantization(shared: Path, count: int) -> None:
    faults = {
        "a range 8 times too narrow": lambda node, weights: _rescaled(node.outputs[0], 1 / 8),
        "a range 32 times too wide": lambda node, weights: _rescaled(node.outputs[0], 32),
        "weights' scales 1.5 times too large": lambda node, weights: _rescaled(weights, 1.5),
    }
    for before, after in QUANTIZED_PAIRS:
        model, sound = (
            circlecheck.load_model(shared / after),
            circlecheck.compare(shared / before, shared / after),
        )
        print(f"{after}: {sound.verdict}, {len(sound.layers)} layers")
        layers = [layer for layer in weighted_layers(model, count) if is_quantized(layer[0].outputs[0])]
        for fault, spoil in faults.items():
            first = flagged = 0
            for node, weights in layers:
                result = circlecheck.compare(shared / before, substitute(model.graph, spoil(node, weights)))
                first += result.ranked_layers[0].after == node.name
                flagged += result.verdict == "differ"
            print(
                f"  {fault}: of {len(layers)} layers, {first} are ranked first and {flagged} are a difference"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["optimisers", "weights", "quantization"])
    parser.add_argument("--shared", type=Path, default=Path("../shared"))
    parser.add_argument("--model", action="append", default=[], help="for the optimisers, only these")
    parser.add_argument("--layers", type=int, default=4, help="how many to spoil in each model")
    args = parser.parse_args()
    if "optimisers" in args.parts:
        optimised(args.shared, args.model)
    if "weights" in args.parts:
        spoilt_weights(args.shared, args.layers)
    if "quantization" in args.parts:
        spoilt_quantization(args.shared, args.layers)


if __name__ == "__main__":
    main()
