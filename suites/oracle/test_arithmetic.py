from fractions import Fraction

import numpy as np
import pytest

import circlecheck
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import Quantization
from suites.oracle.pointwise_helpers import (
    Result,
    check_against_tensorflow,
    f32,
    fused,
    inferred,
    normal,
    truncation_is_flagged,
)

WITNESSES = {
    "ADD": "add", "SUB": "subtract", "MUL": "multiply", "FLOOR_DIV": "floordiv", "FLOOR_MOD": "floormod",
    "SQUARED_DIFFERENCE": "squared_difference", "MAXIMUM": "maximum", "MINIMUM": "minimum", "POW": "pow",
    "ATAN2": "atan2",
}  # fmt: skip


@pytest.mark.parametrize("op", [*WITNESSES, "DIV"])
def test_reference_agrees_with_tensorflow(op):
    def witness(tf, x, y, activation="NONE", **_):
        if op == "DIV":
            return fused(tf, tf.raw_ops.Div(x=x, y=y), activation)
        return fused(tf, getattr(tf.math, WITNESSES[op])(x, y), activation)

    check_against_tensorflow(op, witness)


def test_add_n_agrees_with_tensorflow():
    check_against_tensorflow("ADD_N", lambda tf, *inputs: tf.add_n([tf.constant(x) for x in inputs]))


@pytest.mark.parametrize(("op", "function"), [("ADD", np.add), ("MUL", np.multiply), ("DIV", np.divide)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_exact_and_the_rounded_result_are_inside(op, function, dtype):
    x, y = ((normal(50, seed=seed).astype(np.float64) / 3 + 2).astype(dtype) for seed in (1, 2))
    result = Result(op, x, y)
    assert result.only(function(x, y))
    for a, b, low, high in zip(x, y, result.interval.lower, result.interval.upper, strict=True):
        assert Fraction(low) <= function(Fraction(float(a)), Fraction(float(b))) <= Fraction(high)


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "ATAN2"])
@pytest.mark.parametrize("error", [1e-4, -2e-6])
def test_a_small_error_is_rejected(op, error):
    result = Result(op, normal(200, seed=1), normal(200, seed=2))
    assert not result.accepts(result.value * (1 + error)).any()


def test_infinities_and_nan_are_judged():
    result = Result("ADD", f32(np.inf, 3e38, np.inf), f32(1, 3e38, -np.inf))
    assert result.only([np.inf, np.inf, np.nan])
    assert not result.accepts(np.finfo(np.float32).max).any()


def test_nan_in_a_minimum_is_undetermined():
    assert Result("MINIMUM", f32(np.nan, 1, 1), f32(1, np.nan, 2)).determined.tolist() == [False, False, True]


def test_integer_division_conventions():
    x, y = np.int32([-7, 7, 2**30 + 1]), np.int32([2, -2, 1])
    assert Result("DIV", x, y).only([-3, -3, 2**30 + 1])
    assert Result("FLOOR_DIV", x, y).only([-4, -4, 2**30 + 1])
    assert Result("FLOOR_MOD", x, y).only([1, -1, 0])


@pytest.mark.parametrize("op", ["FLOOR_MOD", "STABLEHLO_REMAINDER"])
def test_remainder_of_a_computed_huge_value_is_not_nan(op):
    g = circlecheck.GraphBuilder()
    graph = g.build(g.op(op, g.leaky_relu(g.input("x", "float32", [2])), np.float32([0.5, 0.5])))
    inputs = [np.float32([3e38, 1.25])]
    assert circlecheck.judge(graph, inputs, [np.float32([0, 0.25])]).verdict != "mismatch"
    assert circlecheck.judge(graph, inputs, [np.float32([0, 0.3])]).verdict == "mismatch"


def test_overflow_and_division_by_zero_are_undetermined():
    assert Result("ADD", np.uint8([250, 1]), np.uint8([9, 1])).determined.tolist() == [False, True]
    assert Result("MUL", np.int64([2**32, 3]), np.int64([2**31, 1])).determined.tolist() == [False, True]
    result = Result("DIV", np.int32([1, -(2**31)]), np.int32([0, -1]))
    assert result.interpreter.undefined
    assert not result.determined.any()


def test_quantized_division_by_zero_is_undefined():
    quant = Quantization(0.5, 3)
    assert not Result("DIV", (np.int8([7, 7]), quant), (np.int8([0, 5]), quant)).interpreter.undefined
    result = Result("DIV", (np.int8([7, 7]), quant), (np.int8([3, 5]), quant))
    assert result.interpreter.undefined
    assert result.determined.tolist() == [False, True]


def test_floor_division_by_what_may_round_to_zero_is_undefined():
    g = circlecheck.GraphBuilder()
    x = g.input("x", "float32", [1])
    graph = g.build(g.floor_div(x, g.sub(g.exp(x), np.float32([np.e]))))
    assert expect(Case.of(graph, [np.float32([1])])).undefined
    assert not expect(Case.of(graph, [np.float32([2])])).undefined


def test_complex_product():
    result = Result("MUL", np.complex64([1 + 2j]), np.complex64([3 - 1j]))
    assert result.only(5 + 5j)
    assert not result.accepts(5 - 5j)


@pytest.mark.parametrize("op", ["ADD", "POW", "ADD_N"])
def test_mixed_types_are_named(op):
    with pytest.raises(NodeValidationFailure, match=f"{op}.*uint32 and float32"):
        inferred(op, ("uint32", [2]), ("float32", [2]))


@pytest.mark.parametrize("op", ["ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE"])
def test_a_truncating_kernel_is_flagged(op):
    x, y = np.random.default_rng(0).integers(30, 100, (2, 300)).astype(np.int8)
    operands = (x, Quantization(0.013, 2)), (y, Quantization(0.011, -5))
    assert truncation_is_flagged(op, *operands, quant=Quantization(0.017, -60))
