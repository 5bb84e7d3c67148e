"""Single-operator cases of many long dot products, judged by the statistics of their errors."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.dialects.circle.weighted import product_of
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, DType
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import Context, record_of
from circlecheck.oracle.semantics.statistics import error_statistics, sequential_noise
from circlecheck.strategies.source import SeededSource

__all__ = ["DOT_PRODUCT_OPS", "dot_product_case", "dot_product_complaint", "dot_product_noise"]

#: The shapes of the input, the weights and the output. Each gives some 4,000 sums of up to 1,024 products.
_SHAPES = {
    "FULLY_CONNECTED": ((64, 1024), (64, 1024), (64, 64)),
    "BATCH_MATMUL": ((2, 32, 1024), (2, 1024, 64), (2, 32, 64)),
    "CONV_2D": ((1, 11, 11, 64), (64, 4, 4, 64), (1, 8, 8, 64)),
    "DEPTHWISE_CONV_2D": ((1, 47, 47, 16), (1, 32, 32, 16), (1, 16, 16, 16)),
    "TRANSPOSE_CONV": ((1, 10, 10, 256), (32, 2, 2, 256), (1, 11, 11, 32)),
    "CONV_3D": ((1, 5, 5, 5, 128), (2, 2, 2, 128, 64), (1, 4, 4, 4, 64)),
    "CONV_3D_TRANSPOSE": ((1, 4, 4, 4, 128), (2, 2, 2, 32, 128), (1, 5, 5, 5, 32)),
}
DOT_PRODUCT_OPS = tuple(_SHAPES)


def dot_product_case(op: str, seed: int = 0) -> Case:
    """One float32 operator on independent, continuous data.

    Even seeds give terms of both signs, which show lost precision best, and odd seeds positive terms,
    which show a one-sided rounding best.
    """
    if op not in _SHAPES:
        raise InputError(f"{op} has no dot-product case; choose from {', '.join(_SHAPES)}")
    rng = SeededSource("dot product", op, seed).rng()

    def draw(shape: tuple[int, ...]) -> Array:
        return (rng.uniform(0.25, 1.0, shape) if seed % 2 else rng.standard_normal(shape)).astype(np.float32)

    x_shape, weight_shape, shape = _SHAPES[op]
    g = GraphBuilder()
    x, weights = g.input("x", DType.FLOAT32, x_shape), draw(weight_shape)
    operands = [list(shape), weights, x] if "TRANSPOSE" in op else [x, weights]
    bias = [] if op == "BATCH_MATMUL" else [draw(shape[-1:])]
    options = {"padding": "VALID"} if "CONV" in op else {}
    return Case.of(g.build(g.op(op, *operands, *bias, name="y", **options)), [draw(x_shape)])  # type: ignore[arg-type]


def dot_product_noise(case: Case) -> tuple[Array, Array]:
    """A case's exact results, and the standard deviation of a sequential float32 sum about each."""
    (node,) = case.graph.nodes
    operands = [Interval.of(case.inputs[0] if t.data is None else t.data, t.dtype) for t in node.inputs if t]
    return sequential_noise(*product_of(Context(record_of(node), node, operands, Interpreter()), operands))


def dot_product_complaint(case: Case, actual: Array) -> str | None:
    """One line on what is wrong with the output, or ``None`` if it is as good as float32 should be."""
    if actual.shape != case.graph.outputs[0].shape:
        return f"the output has shape {list(actual.shape)}, not {list(case.graph.outputs[0].shape or ())}"
    return error_statistics(actual, *dot_product_noise(case)).complaint()
