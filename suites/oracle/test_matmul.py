from fractions import Fraction

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType, Quantization
from suites.oracle.dense_helpers import (
    accepts,
    corner_of,
    determined,
    evaluate,
    finished,
    inexact,
    integers,
    normal,
    samples,
)


@pytest.mark.parametrize(
    "kind",
    ["float32", "qint8", "quint8", "qint16", "qint8/w4", "quint8/int16", "float32/w8", "float32/blockwise"],
)
def test_fully_connected_agrees_with_einsum(kind):
    for node, (x, weights, bias), result in samples(f"FULLY_CONNECTED:{kind}", 30):
        rows = x if node.options["keep_num_dims"] else x.reshape(-1, weights.shape[1])
        expected = np.einsum("...k,uk->...u", rows, weights, dtype=np.float64) + (0 if bias is None else bias)
        assert accepts(result, finished(node, expected)).all(), node


@pytest.mark.parametrize("kind", ["float32", "qint8", "qint16", "float32/w8", "int8/int32"])
def test_batch_matmul_agrees_with_tensorflow(kind):
    tf = pytest.importorskip("tensorflow")
    for node, operands, result in samples(f"BATCH_MATMUL:{kind}", 30):
        x, y = (operand.astype(np.float64) for operand in operands)
        expected = tf.raw_ops.BatchMatMulV2(
            x=x, y=y, adj_x=node.options["adj_x"], adj_y=node.options["adj_y"]
        )
        assert accepts(result, finished(node, expected)).all(), node


def test_the_bound_holds_the_exact_sum_and_float32_sums_in_any_order():
    x, weights = normal(1, 200) * 10 ** normal(1, 200, seed=1), normal(1, 200, seed=2)
    result = evaluate(lambda g, t: g.fully_connected(t, weights), x)
    exact = sum(Fraction(float(a)) * Fraction(float(b)) for a, b in zip(x[0], weights[0], strict=True))
    assert Fraction(result[0].lower.item()) < exact < Fraction(result[0].upper.item())
    terms = (x * weights)[0]
    for ordered in (terms, terms[::-1], np.sort(terms), terms[np.argsort(-np.abs(terms))]):
        assert accepts(result, np.cumsum(ordered, dtype=np.float32)[-1].reshape(1, 1)).all()


def test_float16_weights_are_rejected_in_short_sums():
    x, weights = normal(16, 16), normal(16, 16, seed=1)
    result = evaluate(lambda g, t: g.fully_connected(t, weights), x)
    assert accepts(result, x @ weights.astype(np.float16).astype(np.float32).T).mean() < 0.05


@pytest.mark.parametrize("op", ["FULLY_CONNECTED", "BATCH_MATMUL"])
@pytest.mark.parametrize(("dtype", "scale"), [("int8", 700.0), ("int16", 7000.0)])
def test_truncation_is_rejected(op, dtype, scale):
    x, weights = integers(dtype, 16, 16), integers("int8", 16, 16, seed=1)
    options = {"quant": Quantization(scale)} | ({"adj_y": True} if op == "BATCH_MATMUL" else {})
    result = evaluate(
        lambda g, t: g.op(op, t, g.constant(weights, quant=Quantization(1)), **options), x, Quantization(1)
    )
    steps = x.astype(np.int64) @ weights.T / scale
    assert accepts(result, np.rint(steps)).all()
    assert accepts(result, np.floor(steps)).mean() < 0.9


def test_a_bias_counts_in_the_units_of_the_accumulator():
    def build(g, x):
        weights = g.constant([[2]], "int8", Quantization(0.5))
        return g.fully_connected(x, weights, g.constant([10], "int32"), quant=Quantization(0.125))

    assert evaluate(build, np.array([[3]], np.int8), Quantization(0.25))[0].value.tolist() == [[16]]


@pytest.mark.parametrize(("bias", "judged"), [("int32", False), ("int64", True)])
def test_an_overflowing_accumulator_is_undetermined(bias, judged):
    def build(g, x):
        weights = g.constant(np.full((1, 600), 127), "int8", Quantization(1))
        return g.fully_connected(x, weights, g.constant([0], bias), quant=Quantization(1e5))

    assert determined(evaluate(build, np.full((1, 600), 32767, np.int16), Quantization(1))).item() == judged


def on_the_fly(x, scheme):
    """Activations through 8 bits and back, in float32 and with a real zero point."""
    x = x.astype(np.float32)
    low, high = x.min(1, keepdims=True, initial=0), x.max(1, keepdims=True, initial=0)
    if scheme == "symmetric":
        step = np.maximum(high, -low) / np.float32(127)
        return np.rint(x * (1 / step)) * step
    step = (high - low) / np.float32(255)
    zero = np.rint(-128 - low / step)
    return (np.rint(x * (1 / step) + zero).clip(-128, 127) - zero) * step


class TestDynamicRange:
    stored, quant = integers("int8", 64, 256), Quantization(0.01)
    real = quant.dequantize(stored).T

    def build(self, g, x):
        return g.fully_connected(x, g.constant(self.stored, quant=self.quant))

    @pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
    @pytest.mark.parametrize("x", [normal(8, 256), np.abs(normal(8, 256)), np.rint(normal(8, 256) * 2)])
    def test_either_grid_is_accepted(self, scheme, x):
        result = evaluate(self.build, x)
        assert accepts(result, on_the_fly(x, scheme) @ self.real).all()
        assert accepts(result, x @ self.real).all()

    @pytest.mark.parametrize("scheme", ["symmetric", "asymmetric"])
    def test_an_inexact_input_may_fall_on_either_side_of_a_step(self, scheme):
        x = normal(8, 256)
        result = evaluate(lambda g, t: self.build(g, inexact(g, t)), x)
        assert accepts(result, on_the_fly(corner_of(x, 0), scheme) @ self.real).all()

    def test_it_stays_determined_and_rejects_seven_bits(self):
        x = normal(8, 256)
        result = evaluate(self.build, x)
        step = np.abs(x).max(1, keepdims=True) / 63
        assert determined(result).mean() > 0.95
        assert accepts(result, np.rint(x / step) * step @ self.real).mean() < 0.5

    def test_a_row_of_zeros_gives_zeros(self):
        assert evaluate(self.build, np.zeros((1, 256), np.float32))[0].magnitude().max() < 1e-30


def test_an_empty_inner_dimension_gives_the_bias():
    x = np.zeros((2, 3, 0), np.float32)
    result = evaluate(lambda g, t: g.fully_connected(t, normal(2, 0), [1.0, -2.0]), x)
    assert accepts(result, np.tile([1, -2], (6, 1))).all()
    assert not accepts(result, np.zeros((6, 2))).any()
    assert accepts(evaluate(lambda g, t: g.batch_matmul(t, normal(0, 4)), x), np.zeros((2, 3, 4))).all()


def test_shuffled_float_weights():
    x, weights = normal(2, 3), normal(32, 3)
    shuffled = [weights[block + row, column] for block in (0, 16) for column in range(3) for row in range(16)]
    stored = np.reshape(shuffled, (32, 3))
    result = evaluate(lambda g, t: g.fully_connected(t, stored, weights_format="SHUFFLED16x1FLOAT32"), x)
    assert accepts(result, x @ weights.T).all()


def test_types_that_follow_the_file():
    g = GraphBuilder()
    x, u = g.input("x", "int8", [2, 2]), g.input("u", "uint8", [2, 2], Quantization(1))
    assert g.batch_matmul(x, x).dtype is DType.INT8
    assert g.batch_matmul(x, x, dtype="int32").dtype is DType.INT32
    assert g.fully_connected(u, u).dtype is DType.UINT8
    assert g.fully_connected(u, u, dtype="int16", quant=Quantization(1)).dtype is DType.INT16


def test_partial_shapes():
    g = GraphBuilder()
    x, unknown = g.input("x", "float32", [None, 3, 4]), g.input("u", "float32", None)
    assert g.fully_connected(x, normal(5, 4), keep_num_dims=True).shape == (None, 3, 5)
    assert g.fully_connected(unknown, normal(5, 4)).shape == (None, 5)
    assert g.batch_matmul(x, normal(2, 1, 3, 6), adj_x=True).shape == (2, None, 4, 6)
    assert g.batch_matmul(x, unknown).shape is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.fully_connected(x, normal(2, 5)), "whole rows of 5"),
        (lambda g, x: g.fully_connected(x, normal(2, 0)), "last dimensions"),
        (lambda g, x: g.fully_connected(x, normal(2, 12), keep_num_dims=True), "last dimensions"),
        (lambda g, x: g.fully_connected(x, normal(4)), "must have rank 2"),
        (lambda g, x: g.batch_matmul(x, normal(4)), "at least rank 2"),
        (lambda g, x: g.batch_matmul(x, normal(4, 2), adj_y=True), "inner dimensions"),
        (lambda g, x: g.batch_matmul(x, normal(3, 4, 2)), "do not broadcast"),
        (lambda g, x: g.batch_matmul(x, integers("int16", 4, 2)), "float32 cannot take y of int16"),
    ],
)
def test_rules(build, message):
    g = GraphBuilder()
    with pytest.raises(NodeValidationFailure, match=message):
        build(g, g.input("x", "float32", [2, 3, 4]))
