"""A kernel that truncates must not pass for one that rounds."""

import numpy as np

from circlecheck import GraphBuilder, Quantization, judge
from circlecheck.oracle.formats import read_model, to_onnx


def test_small_16_bit_products_must_be_rounded():
    g = GraphBuilder()
    x = g.input("x", "int16", [1, 1], quant=Quantization(2.0**-7))
    weights = g.constant(np.int8([[59]]), quant=Quantization(2.0**-7))
    model = read_model(to_onnx(g.build(g.batch_matmul(x, weights, quant=Quantization(2.0**-8)))))
    assert [node.op for node in model.graph.nodes] == ["onnx.MatMul"]
    # 1 * 59 / 64 is 0.92.
    assert [judge(model, [np.int16([[1]])], [np.int16([[y]])]).verdict for y in (1, 0)] == [
        "pass",
        "mismatch",
    ]


def test_small_float16_values_must_be_rounded_to_16_bits():
    g = GraphBuilder()
    x = g.input("x", "float16", [1])
    graph = g.build(g.op("onnx.QuantizeLinear", x, np.float16(1), np.int16(0)))
    assert [judge(graph, [np.float16([2.9])], [np.int16([y])]).verdict for y in (3, 2)] == [
        "pass",
        "mismatch",
    ]
