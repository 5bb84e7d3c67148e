"""Runs graphs of LOCAL_RESPONSE_NORMALIZATION through circlecheck's own node and kernel."""

import math

import numpy as np

from circlecheck.oracle.formats import read_model
from circlecheck.oracle.ir import DType, Graph, Model, Node, Tensor
from circlecheck.oracle.kernels import Lrn
from circlecheck.oracle.kernels.layouts import block_size
from circlecheck.oracle.kernels.node import Edge, LrnNode, NormLayer

OPERATOR = "LOCAL_RESPONSE_NORMALIZATION"


class LrnBackend:
    format = "tflite"

    def __init__(self, layout: str) -> None:
        block_size(layout)  # refuses an unknown layout
        self.name, self.layout = f"lrn-{layout}", layout
        self.threads = 1
        self.isa: str | None = None

    def configure(self, options: dict[str, str]) -> None:
        if not set(options) <= {"threads", "isa"}:
            raise ValueError("its options are threads and isa")
        self.threads, self.isa = int(options.get("threads", 1)), options.get("isa")
        Lrn((0, 0, 0, 0), threads=self.threads, isa=self.isa)  # refuses bad values now, not in every case

    def accepts(self, op: str, dtype: str) -> bool:
        return (op, dtype) == (OPERATOR, "float32")

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def load(self, model: bytes) -> "Session":
        return Session(self, read_model(model))


class Session:
    def __init__(self, backend: LrnBackend, model: Model) -> None:
        self.backend, self.model = backend, model
        for graph in model.graphs():
            _check_supported(graph)

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        """Tensors are reordered only as they enter and leave: between nodes they stay in the layout."""
        graph, backend = self.model.entry(signature), self.backend
        given = {tensor: tensor.data for tensor in graph.tensors() if tensor.data is not None}
        given |= dict(zip(graph.inputs, inputs, strict=True))
        shapes = {tensor: array.shape for tensor, array in given.items()}
        edges: dict[Tensor, Edge] = {}
        for node in graph.nodes:
            source, target = node.inputs[0], node.outputs[0]
            assert source is not None
            shapes[target] = shapes[source]
            nhwc = _as_nhwc(shapes[source])
            nchw = nhwc[0], nhwc[3], nhwc[1], nhwc[2]
            parent = edges.setdefault(source, Edge(nchw, layout=backend.layout))
            lrn = LrnNode(node.name, _layer(node), threads=backend.threads, isa=backend.isa)
            lrn.parents.append(parent)
            lrn.children.append(edges.setdefault(target, Edge(nchw)))
            lrn.create_primitive()
            if source in given:
                parent.write(given[source].reshape(nhwc).transpose(0, 3, 1, 2))
            lrn.execute()
        return [
            np.array(given[t] if t in given else edges[t].read().transpose(0, 2, 3, 1), order="C").reshape(
                shapes[t]
            )
            for t in graph.outputs
        ]


def _check_supported(graph: Graph) -> None:
    for node in graph.nodes:
        if node.op != OPERATOR:
            raise NotImplementedError(f"{node.op}: only {OPERATOR} is supported")
        for tensor in (*node.inputs, *node.outputs):
            if tensor is None or tensor.dtype is not DType.FLOAT32 or tensor.variable:
                raise NotImplementedError(f"{OPERATOR} on {tensor!r}: only stateless float32 is supported")
        if not all(math.isfinite(node.options[name]) for name in ("alpha", "beta", "bias")):
            raise NotImplementedError(f"{OPERATOR}: alpha, beta and bias must be finite")


def _layer(node: Node) -> NormLayer:
    """TF Lite's alpha is not divided by the window's size."""
    options = node.options
    size = 2 * options["radius"] + 1
    return NormLayer(size, options["alpha"] * size, options["beta"], options["bias"])


def _as_nhwc(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The channels are the last axis, whatever the rank."""
    return shape if len(shape) == 4 else (1, math.prod(shape[:-1]), 1, math.prod(shape[-1:]))
