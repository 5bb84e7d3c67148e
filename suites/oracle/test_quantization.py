"""QUANTIZE, DEQUANTIZE, FAKE_QUANT and DENSIFY."""

import numpy as np
import pytest

from circlecheck.oracle import formats
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType, Quantization
from suites.oracle.quant_helpers import accepts, evaluate, generated

EVERY_INT8 = np.arange(-128, 128, dtype=np.int8)


def single(op, dtype, shape, quant=None, /, **options):
    g = GraphBuilder()
    return g.build(g.op(op, g.input("x", dtype, shape, quant), **options))


def test_types():
    assert single("DEQUANTIZE", "float16", [2]).outputs[0].dtype is DType.FLOAT32
    assert single("QUANTIZE", "float32", None, dtype="int16").outputs[0].dtype is DType.INT16
    with pytest.raises(NodeValidationFailure, match="must give an integer type, not float32"):
        single("QUANTIZE", "float32", [2], dtype="float32")
    with pytest.raises(NodeValidationFailure, match="input is float32"):
        single("DEQUANTIZE", "float32", [2])


@pytest.mark.parametrize("options", [{"num_bits": 1}, {"num_bits": 17}, {"min": 6.0}, {"max": np.nan}])
def test_fake_quant_refuses_a_grid_that_does_not_exist(options):
    with pytest.raises(NodeValidationFailure):
        single("FAKE_QUANT", "float32", [2], **options)


def test_quantize_rounds_to_nearest_with_ties_either_way_and_saturates():
    graph = single("QUANTIZE", "float32", [6], dtype="int8", quant=Quantization(0.5, 10))
    result = evaluate(graph, np.float32([0.249, 0.25, 0.251, 1e30, -np.inf, np.nan]))
    assert result.lower.tolist() == [10, 10, 11, 127, -128, -128]
    assert result.upper.tolist() == [10, 11, 11, 127, -128, 127]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_requantizing_rejects_truncation(dtype):
    for scale in np.float32([0.0137, 0.0713, 0.29, 0.9]):
        graph = single("QUANTIZE", "int8", [256], Quantization(0.1), dtype=dtype, quant=Quantization(scale))
        out, result = graph.outputs[0], evaluate(graph, EVERY_INT8)
        steps = (EVERY_INT8 * 0.1 / scale).clip(out.dtype.min, out.dtype.max)
        assert accepts(result, np.rint(steps), out).all()
        assert not accepts(result, np.floor(steps), out).all()


def test_dequantize_allows_both_orders_and_no_more():
    scale = np.float32(0.0123)
    graph = single("DEQUANTIZE", "int8", [256], Quantization(scale, 100))
    out, result, x = graph.outputs[0], evaluate(graph, EVERY_INT8), EVERY_INT8.astype(np.float32)
    assert accepts(result, (x - 100) * scale, out).all()
    assert accepts(result, x * scale - 100 * scale, out).all()
    assert not accepts(result, (x - 100) * scale * np.float32(1 + 1e-6), out).all()


@pytest.mark.parametrize(
    ("quant", "expected"),
    [
        (Quantization([1, 2, 4, 8], [0, 1, 0, 0], axis=1), [[1, 2, 12, 32], [5, 10, 28, -64]]),
        (Quantization([[1, 2], [4, 8]], 0, axis=1, block_size=2), [[1, 2, 6, 8], [20, 24, 56, -64]]),
    ],
)
def test_dequantize_by_channel_and_by_block(quant, expected):
    g = GraphBuilder()
    result = evaluate(g.build(g.dequantize(g.constant([[1, 2, 3, 4], [5, 6, 7, -8]], "int4", quant))))
    assert result.value.tolist() == expected
    assert result.radius().max() < 1e-4 * quant.scale.max()


@pytest.mark.parametrize("kind", ["float32", "float32/narrow"])
def test_fake_quant_agrees_with_tensorflow(kind):
    tf = pytest.importorskip("tensorflow")
    for case in generated("FAKE_QUANT", kind, 80):
        actual = tf.raw_ops.FakeQuantWithMinMaxArgs(inputs=case.inputs[0], **case.graph.nodes[0].options)
        assert accepts(evaluate(case.graph, *case.inputs), actual.numpy(), case.graph.outputs[0]).all(), case


def test_fake_quant_rejects_a_range_that_is_not_moved_onto_zero():
    graph = single("FAKE_QUANT", "float32", [50], min=-0.3, max=1.0, num_bits=4)
    x, step = np.linspace(-0.3, 1, 50, dtype=np.float32), 1.3 / 15
    assert not accepts(evaluate(graph, x), np.rint((x + 0.3) / step) * step - 0.3, graph.outputs[0]).any()


def test_a_sparse_constant_comes_back_from_its_file():
    for case in generated("DENSIFY", "float32", 20):
        graph = formats.read_model(formats.write_model(case.graph, "tflite")).graph
        assert graph.nodes[0].inputs[0].storage.sparsity is not None
        assert np.array_equal(evaluate(graph).value, case.graph.nodes[0].inputs[0].data)
