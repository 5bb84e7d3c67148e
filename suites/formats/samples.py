"""Models that between them use every feature of the file formats."""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite
from circle_schema import circle

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.formats import detect_format, mark_sparse
from circlecheck.oracle.formats.tflite.schema import schema_of
from circlecheck.oracle.ir import DType, Graph, Model, Node, Quantization, Signature, Tensor
from suites.passes.support import counting_loop

SHARED = Path(__file__).resolve().parents[3] / "shared"
REAL_FILES = sorted(
    path
    for pattern in ("models/*", "faults/cases/*/*")
    for path in SHARED.glob(pattern)
    if path.suffix in (".tflite", ".circle")
)


def unpacked(data):
    return (tflite.ModelT if detect_format(data) == "tflite" else circle.Model.ModelT).InitFromPackedBuf(data)


def repacked(model, format="tflite"):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), schema_of(format).identifier)
    return bytes(builder.Output())


def doubling():
    g = GraphBuilder()
    return g.build(g.mul(g.input("x", "float32", [3]), [2.0, 2.0, 2.0], activation="RELU6"))


def dense_layer(dtype, quant, weights):
    g = GraphBuilder()
    x = g.input("x", "float32", [2, weights.shape[1]])
    return g.build(g.fully_connected(x, g.constant(weights, dtype, quant, name="weights"), None))


def blockwise():
    scales = np.linspace(0.25, 2, 8).reshape(4, 2)
    return dense_layer("int4", Quantization(scales, 0, 1, 32), np.arange(256).reshape(4, 64) % 15 - 7)


def per_channel():
    return dense_layer("int4", Quantization([0.5, 0.25, 2], 0, 0), np.arange(18).reshape(3, 6) % 15 - 7)


def sparse(block=None, shape=(4, 8)):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 9, shape) * (rng.random(shape) < 0.2)
    g = GraphBuilder()
    constant = mark_sparse(g.constant(values, "float32"), block)
    return g.build(g.add(g.input("x", "float32", shape), g.densify(constant)))


def strings():
    g = GraphBuilder()
    words = Tensor("words", DType.STRING, (3,), data=np.array([b"one", b"", b"\xff\0three"], object))
    return g.build(g.gather(words, g.input("index", "int32", [2])))


def custom():
    x, y = Tensor("x", DType.FLOAT32, (None, 2), shape_hint=(3, 2)), Tensor("y", DType.INT8, (2,))
    return Graph(
        [x], [y], [Node("CUSTOM", [x, None], [y], {"custom_code": "Mine", "custom_options": b"\1\2\3"})]
    )


def signatures():
    graphs = {"loop": counting_loop(), "layer": per_channel()}
    named = [Signature(key, g, {"first": g.inputs[0]}, {"last": g.outputs[-1]}) for key, g in graphs.items()]
    return Model(graphs["loop"], named, {"note": b"\0bytes"}, "two entries", [sparse()])


SAMPLES = {
    "blockwise": blockwise,
    "per-channel": per_channel,
    "sparse": sparse,
    "block-sparse": lambda: sparse((2, 4)),
    "strings": strings,
    "custom": custom,
    "loop": counting_loop,
    "signatures": signatures,
}


def summary(subject):
    """All that a model means, in a form that compares with ==."""
    model = subject if isinstance(subject, Model) else Model(subject)
    tensors = [tensor for graph in model.graphs() for tensor in graph.tensors()]
    return (
        [repr(graph) for graph in model.graphs()],
        [
            (
                t.quant,
                t.variable,
                None if t.data is None else t.data.tolist() if t.data.dtype == object else t.data.tobytes(),
            )
            for t in tensors
        ],
        [(s.key, s.graph.name, repr(s.inputs), repr(s.outputs)) for s in model.signatures],
        model.metadata,
        model.description,
    )
