"""Small models for the backends' tests."""

import numpy as np

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.formats import to_onnx, write_model


def difference_and_product(shape, dtype="float32", *, repeat=False):
    """Names run against the order of the ports, so that sorting by name shows."""
    g = GraphBuilder()
    z, a = g.input("z", dtype, shape), g.input("a", dtype, shape)
    product, difference = g.mul(z, a, name="b"), g.sub(z, a, name="y")
    return g.build(difference, product, *[difference] * repeat)


def serialize(graph, format):
    return to_onnx(graph) if format == "onnx" else write_model(graph, format)


def operands(shape, dtype="float32"):
    return list(np.random.default_rng(0).integers(-9, 9, (2, *shape)).astype(dtype))
