"""Long sums in narrow and in wide accumulators."""

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Quantization
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.strategies.dot_products import DOT_PRODUCT_OPS, WIDE_SUM_OPS, exact_sum_case, wide_sum_case
from suites.oracle.dense_helpers import normal

NARROW = [("float16", None), ("float16", "float32"), ("bfloat16", None), ("bfloat16", "bfloat16")]


def expected(graph, inputs, precision=None, accumulator=None):
    settings = Settings.declared(precision, accumulator=accumulator)
    return Interpreter(settings).run(graph, inputs)[graph.outputs[0]]


def dense(x, weights):
    g = GraphBuilder()
    return g.build(g.op("FULLY_CONNECTED", g.input("x", x.dtype, x.shape), weights))


def summed(x, weights, storage, accumulator):
    """A FULLY_CONNECTED that rounds its operands and its result to one type, and each sum to another."""
    x, weights = (array.astype(DType.of(storage).numpy).astype(np.float64) for array in (x, weights))
    total = np.zeros((len(x), len(weights)))
    for column, row in zip(x.T, weights.T, strict=True):
        total = (total + np.outer(column, row)).astype(DType.of(accumulator).numpy).astype(np.float64)
    return total.astype(DType.of(storage).numpy).astype(np.float32)


@pytest.mark.parametrize("op", DOT_PRODUCT_OPS)
@pytest.mark.parametrize("precision, accumulator", NARROW)
def test_exact_sums_are_determined_in_any_accumulator(op, precision, accumulator):
    for seed in range(3):
        case = exact_sum_case(op, seed)
        interval, y = expected(case.graph, case.inputs, precision, accumulator), case.graph.outputs[0]
        exact = interval.value
        assert np.array_equal(exact, exact.round()) and np.abs(exact).max() <= 256
        assert acceptance.determined(interval, y, DType.of(precision)).all()
        assert not acceptance.accepted(interval, exact * 1.25, y.dtype)[exact != 0].any()


@pytest.mark.parametrize("storage", ["float16", "bfloat16"])
def test_a_narrow_accumulator_is_accepted_unless_a_wide_one_is_declared(storage):
    x, weights = np.abs(normal(4, 1000)), np.abs(normal(8, 1000))
    graph = dense(x, weights)

    def accepted(declared, used):
        actual = summed(x, weights, storage, used)
        return acceptance.accepted(expected(graph, [x], storage, declared), actual, DType.FLOAT32).all()

    assert accepted(storage, storage) and accepted("float32", "float32")
    assert not accepted("float32", storage)


def test_the_bound_on_sparse_sums_holds_where_they_are_not_exact():
    x, weights = normal(64, 600), normal(64, 600, seed=1) * (normal(64, 600, seed=2) > 2.4)
    interval = expected(dense(x, weights), [x], "float16")
    assert acceptance.accepted(interval, summed(x, weights, "float16", "float16"), DType.FLOAT32).all()


def test_a_wide_accumulator_says_nothing_of_depthwise_sums():
    x, g = normal(1, 6, 6, 4), GraphBuilder()
    graph = g.build(g.op("DEPTHWISE_CONV_2D", g.input("x", x.dtype, x.shape), normal(1, 5, 5, 4)))
    narrow, wide = (expected(graph, [x], "float16", each) for each in (None, "float32"))
    assert np.array_equal(narrow.lower, wide.lower)


def test_an_accumulator_is_float32_or_the_precision():
    with pytest.raises(InputError, match="needs a precision of float16"):
        Settings.declared(accumulator="float16")


@pytest.mark.parametrize("op", WIDE_SUM_OPS)
@pytest.mark.parametrize("seed", [0, 1])
def test_16_bit_sums_must_not_wrap_at_32_bits(op, seed):
    case = wide_sum_case(op, seed)
    interval, y = expected(case.graph, case.inputs), case.graph.outputs[0]
    steps = y.quant.scale.item() * 2**22
    sums = (interval.value * steps).astype(np.int64)
    wraps = np.abs(sums) > 1.01 * 2**31
    assert wraps.any() and acceptance.determined(interval, y).all()
    wrapped = np.rint(sums.astype(np.int32) / steps).astype(np.int16)
    assert not acceptance.accepted(interval, wrapped, y.dtype)[wraps].any()


@pytest.mark.parametrize(
    "stated, accepted", [(DType.FLOAT32, False), (DType.INT64, False), (DType.INT32, True)]
)
def test_only_a_stated_32_bit_accumulator_may_wrap(stated, accepted):
    g = GraphBuilder()
    x = g.input("x", DType.INT16, (1, 600), Quantization(2.0**-15))
    weights = g.constant(np.full((1, 600), 127), DType.INT8, Quantization(2.0**-7))
    y = g.op("FULLY_CONNECTED", x, weights, quantized_bias_type=stated, quant=Quantization(2.0**-5))
    interval = expected(g.build(y), [np.full((1, 600), 32_000, np.int16)])
    assert interval.value.item() == 18_604
    assert acceptance.accepted(interval, np.int16([[-14_164]]), y.dtype).item() is accepted
