"""Bit-exact rescaling, and the slack that has to hold both of its roundings."""

import math
from fractions import Fraction

import numpy as np
import pytest

from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.oracle import formats
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.ir import DType, Quantization
from circlecheck.oracle.numerics import Interval, fixed_point
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.semantics.quantization import requantize
from suites.oracle.quant_helpers import accepts, evaluate, generated

BIT_EXACT_OPS = sorted(name for name, op in OPS.items() if op.bit_exact)
ROUNDINGS = ("single", "double")
MULTIPLIERS = [*(2.0 ** np.linspace(-12, 3, 46) * 1.013), 0.25, 0.4999, 0.5, 0.9999999999, 1.0, 2.0]
HALF = Fraction(1, 2)


def by_fractions(x, multiplier, rounding):
    mantissa, shift = math.frexp(multiplier)
    product = x * Fraction(math.floor(Fraction(mantissa) * 2**31 + HALF), 2**31)
    if product == x:
        product, shift = product / 2, shift + 1
    if rounding == "single" or shift >= 0:
        return math.floor(product * Fraction(2) ** shift + HALF)
    first = math.floor(product + HALF)
    return int(math.copysign(math.floor(Fraction(abs(first), 2**-shift) + HALF), first))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rescaling_agrees_with_fractions(rounding):
    x = np.concatenate([np.arange(-20, 21), np.random.default_rng(0).integers(-(2**26), 2**26, 20)])
    for multiplier in MULTIPLIERS:
        expected = [by_fractions(int(each), multiplier, rounding) for each in x]
        assert fixed_point.rescale(x, multiplier, rounding).tolist() == expected


def test_the_roundings_differ_on_a_near_tie_and_on_a_negative_tie():
    x = np.array([5, -6])
    assert fixed_point.rescale(x, 0.25, "single").tolist() == [1, -1]
    assert fixed_point.rescale(x, 0.25, "double").tolist() == [2, -2]


def test_the_slack_of_double_rounding_holds_and_is_needed():
    x = np.arange(-20000, 20000)
    for multiplier in MULTIPLIERS[:46]:
        excess = np.abs(fixed_point.rescale(x, multiplier, "double") - x * multiplier).max() - 0.5
        slack = fixed_point.double_rounding_slack(multiplier)
        assert excess <= slack + 1e-4
        assert slack < 0.01 or excess > 0.8 * slack


def elementwise(op, dtype, x_scale, y_scale, scale, seed):
    """A graph, its inputs and its unrounded result in steps."""
    dtype, rng = DType.of(dtype), np.random.default_rng(seed)
    zero = 0 if dtype.bits > 8 else 3
    g = GraphBuilder()
    x, y = (g.input(n, dtype, [4000], Quantization(s, zero)) for n, s in (("x", x_scale), ("y", y_scale)))
    graph = g.build(g.op(op, x, y, quant=Quantization(scale, zero)))
    # Of all magnitudes, so that some results are in range whatever the scales.
    inputs = [
        np.rint(rng.uniform(-1, 1, 4000) * (dtype.max - 3.0) ** rng.random(4000) + zero).astype(dtype.numpy)
        for _ in range(2)
    ]
    function = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply}[op]
    real = function(x.quant.dequantize(inputs[0]), y.quant.dequantize(inputs[1]))
    return graph, inputs, real / graph.outputs[0].quant.scale.item() + zero


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL"])
def test_the_default_interval_holds_both_roundings_and_rejects_truncation(op, dtype):
    for seed, multiplier in enumerate(2.0 ** np.linspace(-5, 3, 25) * 1.013):
        scale = (0.03 * 0.0217 if op == "MUL" else 0.03) / multiplier
        graph, inputs, steps = elementwise(op, dtype, 0.03, 0.0217, scale, seed)
        out, default = graph.outputs[0], evaluate(graph, *inputs)
        for rounding in ROUNDINGS:
            assert accepts(default, evaluate(graph, *inputs, rounding=rounding).value, out).all()
        truncated = np.floor(steps).clip(out.dtype.min, out.dtype.max)
        assert not accepts(default, truncated, out).all()


@pytest.mark.parametrize("kind", ["qint8", "quint8", "qint16"])
@pytest.mark.parametrize("op", BIT_EXACT_OPS)
def test_generated_cases_hold_both_roundings(op, kind):
    for case in generated(op, kind, 25):
        default = evaluate(case.graph, *case.inputs)
        for rounding in ROUNDINGS:
            exact = evaluate(case.graph, *case.inputs, rounding=rounding)
            assert accepts(default, exact.value, case.graph.outputs[0]).all(), case


@pytest.fixture(scope="module")
def micro():
    pytest.importorskip("tflite_micro")
    with Worker(BackendSpec("tflite-micro")) as worker:
        yield worker


@pytest.mark.parametrize("op", BIT_EXACT_OPS)
def test_tflite_micro_follows_double_rounding(op, micro):
    compared = told_apart = 0
    for case in generated(op, "qint8", 40):
        outcome = micro.run(formats.write_model(case.graph, "tflite"), [Call(case.inputs)])
        if outcome.status == "ok":
            single, double = (evaluate(case.graph, *case.inputs, rounding=each) for each in ROUNDINGS)
            actual, out = outcome.outputs[0][0], case.graph.outputs[0]
            assert accepts(double, actual, out).all(), case
            compared += 1
            told_apart += not accepts(single, actual, out).all()
    assert compared > 30
    # The left shift hides the difference in sums.
    assert told_apart or op in ("ADD", "SUB")


def test_a_declared_rounding_stays_exact_through_a_graph():
    g = GraphBuilder()
    x = g.input("x", "int8", [256], Quantization(0.125))
    y = x
    for _ in range(4):
        y = g.add(g.mul(y, x, quant=Quantization(0.0625)), x, quant=Quantization(0.125, 1))
    graph, data = g.build(y), np.arange(-128, 128, dtype=np.int8)
    assert evaluate(graph, data, rounding="double").is_point()
    assert not evaluate(graph, data).is_point()


def test_an_inexact_operand_falls_back_to_the_interval():
    g = GraphBuilder()
    x = g.quantize(g.input("x", "float32", [1]), dtype="int8", quant=Quantization(1.0))
    result = evaluate(g.build(g.mul(x, x)), np.float32([2.5]), rounding="single")
    assert (result.lower.item(), result.upper.item()) == (4, 9)


def test_requantizing_saturates_and_leaves_nan_open():
    with np.errstate(all="ignore"):
        real = Interval(np.array([np.inf, -1e300, np.nan, 0.5]))
        result = requantize(real, Quantization(1.0, 1), DType.INT8, 0.0)
    assert result.lower.tolist() == [127, -128, -128, 1]
    assert result.upper.tolist() == [127, -128, 127, 2]
