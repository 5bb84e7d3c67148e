"""Data movement where operands are quantized, inexact or out of range, and the bounds that are not zero."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Quantization
from suites.oracle.movement_helpers import apply, between


def inside(interval, actual):
    return bool(((interval.lower <= actual) & (actual <= interval.upper)).all())


def run(g, output, *inputs):
    interpreter = Interpreter()
    return interpreter.run(g.build(output), inputs)[output], interpreter


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: g.pad(x, [[0, 0], [1, 0], [0, 0]]), [-5, 7, 9]),
        (lambda g, x: g.space_to_batch_nd(x, [3], [[0, 1]]), [7, 9, -5]),
        (lambda g, x: g.matrix_diag(g.reshape(x, [2])), [7, -5, -5, 9]),
        (lambda g, x: g.concatenation(x, activation="RELU6"), [7, 7]),
    ],
)
def test_quantized_operators_work_in_real_values(build, expected):
    g = GraphBuilder()
    x = g.input("x", "int8", [1, 2, 1], Quantization(0.5, -5))
    result, _ = run(g, build(g, x), np.int8([[[7], [9]]]))
    assert result.is_point()
    assert result.value.ravel().tolist() == expected


def test_concatenation_rescales_to_the_output():
    g = GraphBuilder()
    parts = [g.constant([10], "uint8", Quantization(scale, 2)) for scale in (1.0, 0.25)]
    result, _ = run(g, g.concatenation(*parts, quant=Quantization(0.5, 100)))
    assert result.is_point()
    assert result.value.tolist() == [116, 104]


@pytest.mark.parametrize(
    "quant",
    [
        Quantization(0.3, 1),
        Quantization([0.1, 0.2, 0.3, 0.4], [0, 1, 2, 3], 0),
        Quantization(np.arange(1, 7) / 7, 0, 1),
        Quantization(np.arange(1, 9).reshape(4, 2) / 7, 0, 1, 3),
        Quantization(np.arange(1, 13).reshape(2, 6) / 7, 0, 0, 2),
    ],
    ids=repr,
)
def test_a_quantized_table_gives_the_rows_of_the_dequantized_one(quant):
    g, table = GraphBuilder(), np.arange(24, dtype=np.int8).reshape(4, 6) % 15 - 7
    result, _ = run(g, g.embedding_lookup([3, 0, 3], g.constant(table, "int4", quant)))
    rows = quant.dequantize(table)[[3, 0, 3]]
    assert inside(result, rows.astype(np.float32))
    assert not inside(result, rows * (1 + 1e-6))


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_is_undefined_only_where_it_is_used(index):
    g = GraphBuilder()
    result, interpreter = run(g, g.gather([1.0, 2.0, 3.0], [2, index]))
    assert result.unknown().tolist() == [False, True]
    assert interpreter.undefined == ["GATHER: an index is out of range"]


def test_top_k_prefers_the_lower_index_among_equals():
    values, indices = apply("TOPK_V2", [1.0, 3.0, 3.0, 2.0], 3)
    assert indices.is_point()
    assert (values.value.tolist(), indices.value.tolist()) == ([3, 3, 2], [1, 2, 3])


def test_top_k_leaves_open_only_the_places_that_may_swap():
    _, indices = apply("TOPK_V2", between([9, 5, 4.9, 1, 1], [9.1, 5.2, 5.1, 1, 1]), 5)
    assert (indices.lower == indices.upper).tolist() == [True, False, False, True, True]


def test_a_nan_leaves_its_row_of_top_k_open():
    values, _ = apply("TOPK_V2", [[1.0, math.nan], [1.0, 2.0]], 1)
    assert values.unknown().tolist() == [[True], [False]]


@pytest.mark.parametrize("op", ["WHERE", "UNIQUE"])
def test_a_shape_that_hangs_on_a_rounding_has_no_answer(op):
    with pytest.raises(NotEvaluable):
        apply(op, between([0, -1e-9], [0, 1e-9]))


def test_a_range_whose_length_hangs_on_a_rounding_has_no_answer():
    # The exact quotient of these two float32 numbers is just above 3; rounded, it is 3.
    with pytest.raises(NotEvaluable):
        apply("RANGE", 0.0, 0.3, 0.1)


def test_a_range_may_accumulate_or_multiply():
    start, delta, steps = np.float32(-3.3), np.float32(0.1), np.arange(200, dtype=np.float32)
    result = apply("RANGE", start, np.float32(16.65), delta)
    assert inside(result, start + steps * delta)
    assert inside(result, np.cumsum([start, *[delta] * 199], dtype=np.float32))
    assert not inside(result, start + steps * np.float32(np.float16(delta)))
    assert apply("RANGE", -3.0, 9.0, 0.25).is_point()


def test_a_wide_integer_range_is_exact():
    result = apply("RANGE", np.int64(-(2**63)), np.int64(2**63 - 1), np.int64(2**62 + 1))
    assert result.value.tolist() == list(range(-(2**63), 2**63 - 1, 2**62 + 1))


@pytest.mark.parametrize(("name", "ufunc", "exact"), [("SUM", np.add, sum), ("PROD", np.multiply, math.prod)])
def test_a_segment_may_be_reduced_in_any_order(name, ufunc, exact):
    rows = np.random.default_rng(1).standard_normal((5, 40)).astype(np.float32)
    result = apply(f"UNSORTED_SEGMENT_{name}", rows, [0] * 5, 1)[0]
    assert inside(result, [float(exact(map(Fraction, column.tolist()))) for column in rows.T])
    assert all(inside(result, ufunc.reduce(rows[list(order)])) for order in itertools.permutations(range(5)))
    assert not inside(result, result.value * (1 + 1e-5))


def test_a_product_may_underflow_on_the_way():
    result = apply("UNSORTED_SEGMENT_PROD", [1e-30, 1e-30, 1e30], [0, 0, 0], 1)
    assert inside(result, 0.0)
    assert inside(result, 1e-30)


def test_scatter_adds_repeats_and_copies_the_rest_exactly():
    result = apply("SCATTER_ND", [[2], [0], [2]], [0.1, 0.7, 0.2], [3])
    assert (result.lower == result.upper).tolist() == [True, True, False]
    assert inside(result, np.float32([0.7, 0, np.float32(0.1) + np.float32(0.2)]))


def test_two_values_for_one_place_leave_it_open():
    assert apply("SPARSE_TO_DENSE", [1, 1, 2], [3], [1.0, 2.0, 3.0], 0.0).unknown().tolist() == [
        False,
        True,
        False,
    ]


BOXES = np.float32([[0, 0, 1, 1], [0, 0, 1, 0.5], [5, 5, 6, 6]])


def test_suppression_pads_with_zeros():
    indices, count = apply("NON_MAX_SUPPRESSION_V4", BOXES, [0.5, 0.7, 0.9], 4, 0.4, 0.0)
    assert indices.is_point()
    assert (indices.value.tolist(), count.lower, count.upper) == ([2, 1, 0, 0], 2, 2)


@pytest.mark.parametrize(
    ("scores", "overlap", "certain"), [([0.5, 0.7, 0.9], 0.5, 2), ([0.7, 0.7, 0.9], 0.4, 1)]
)
def test_suppression_is_open_from_the_first_close_call(scores, overlap, certain):
    indices, _ = apply("NON_MAX_SUPPRESSION_V4", BOXES, scores, 3, overlap, 0.0)
    assert indices.unknown().tolist() == [place >= certain for place in range(3)]


def test_soft_suppression_fades_by_the_overlap():
    _, scores, _ = apply("NON_MAX_SUPPRESSION_V5", BOXES, [0.5, 0.75, 0.875], 3, 0.9, 0.0, 0.5)
    assert inside(scores, [0.875, 0.75, 0.5 * math.exp(-0.25)])
    assert not inside(scores, [0.875, 0.75, 0.5 * math.exp(-0.25) * (1 + 1e-5)])
