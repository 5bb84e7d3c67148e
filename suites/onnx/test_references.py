"""The references and the generators, against values worked out by hand and against ONNX's checker."""

import numpy as np
import onnx
import pytest

from circlecheck.oracle.dialects.onnx.records import NEWEST_OPSET, OLDEST_OPSET, schema_at
from circlecheck.oracle.dialects.onnx.runtime_schemas import SIGNATURES
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats import read_model
from circlecheck.oracle.formats.registry import native
from circlecheck.oracle.ir import Node
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops.registry import find_op, record_of
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource
from suites.onnx.models import intervals, is_accepted, opened, parsed, ramp

RECIPES = [recipe for recipe in select_recipes(dialect="onnx") if not recipe.is_pattern]
OPERATORS = sorted({recipe.name for recipe in RECIPES})
#: ONNX infers these through function bodies that fail on unsigned types, and on default axes.
FAULTY_BODIES = {"onnx.Shrink", "onnx.MeanVarianceNormalization"}


def cases_of(recipe, count):
    plan = Plan([recipe], once=True)
    return [generate(SeededSource(recipe, index), plan, 4, PLAIN) for index in range(count)]


@pytest.mark.parametrize("op", OPERATORS)
def test_generated_cases_are_valid_and_read_back_alike(op):
    """The conformance suite runs them on ONNX Runtime, where the ledger can excuse its faults."""
    for recipe in (recipe for recipe in RECIPES if recipe.name == op):
        for case in cases_of(recipe, 2):
            format, data = native(case)
            assert format == "onnx" and op in [node.op for node in case.graph.nodes], recipe
            if op not in SIGNATURES:
                onnx.checker.check_model(data, full_check=op not in FAULTY_BODIES)
            written = zip(intervals(case.model, *case.inputs), case.graph.outputs, strict=True)
            results = [acceptance.stored_value(interval, tensor.dtype) for interval, tensor in written]
            assert is_accepted(read_model(data), case.inputs, results), case


@pytest.mark.parametrize("op", OPERATORS)
def test_every_version_has_a_reference(op):
    for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1):
        if schema := schema_at(op, opset):
            record = record_of(Node(op, [], [], version=opset))
            assert record.reference and record.version == schema.since_version


def test_names_that_both_dialects_know_are_circles_unless_onnx_is_asked_for():
    assert [find_op(name).name for name in ("Add", "LSTM", "conv", "onnx.Add")] == [
        *("ADD", "LSTM", "onnx.Conv", "onnx.Add")
    ]
    assert [find_op(name, "onnx").name for name in ("ADD", "LSTM")] == ["onnx.Add", "onnx.LSTM"]
    assert {recipe.dialect for recipe in select_recipes()} == {"circle"}
    assert {recipe.name for recipe in select_recipes(["Conv"])} == {"onnx.Conv"}
    for dialect, ops in ("circle", ["Conv", "Add"]), ("onnx", ["CONV_2D"]):
        with pytest.raises(InputError, match="Circle's"):
            select_recipes(ops, dialect=dialect)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ('auto_pad = "SAME_UPPER"', [21, 32, 43, 4]),
        ('auto_pad = "SAME_LOWER"', [10, 21, 32, 43]),
        ('auto_pad = "SAME_LOWER", dilations = [3]', [20, 30, 41, 2]),
        ("pads = [2, 0], strides = [2]", [0, 21, 43]),
    ],
)
def test_conv_pads_the_side_that_it_is_told_to(attributes, expected):
    text = f"""g (float[1, 1, 4] x) => (float y) <float[1, 1, 2] w = {{1, 10}}> {{ y = Conv <{attributes}> (x, w) }}"""
    (y,) = intervals(opened(parsed(text)), ramp(1, 1, 4) + 1)
    assert y.value.ravel().tolist() == expected
    assert (y.upper - y.lower).max() < 1e-4


@pytest.mark.parametrize(
    ("shape", "allowzero", "given", "expected"),
    [("0, -1", 0, (2, 3, 4), (2, 12)), ("3, 0", 1, (0, 5, 1), (3, 0)), ("-1, 0", 0, (2, 3, 4), (8, 3))],
)
def test_reshape_copies_a_zero_unless_zeros_are_allowed(shape, allowzero, given, expected):
    text = f"""g (float[A, B, C] x) => (float y) <int64[2] s = {{{shape}}}>
        {{ y = Reshape <allowzero = {allowzero}> (x, s) }}"""
    assert intervals(opened(parsed(text)), ramp(*given))[0].shape == expected


def test_an_exact_tie_is_quantized_to_even_whatever_the_zero_point():
    text = (
        """g (float[5] x) => (uint8[5] y) <float s = {0.5}, uint8 z = {3}> { y = QuantizeLinear (x, s, z) }"""
    )
    (y,) = intervals(opened(parsed(text)), np.float32([0.25, 0.75, -0.25, 3e9, -7]))
    assert y.lower.tolist() == y.upper.tolist() == [3, 5, 3, 255, 0]


def test_a_group_accepts_a_fixed_point_kernel_but_not_truncation():
    text = """g (int8[N, 1] a) => (int8[N, 1] y) <int8[1, 1] b = {1}, float one = {1}, float s = {8}, int8 z = {0}>
    {
        x = DequantizeLinear (a, one, z)
        w = DequantizeLinear (b, one, z)
        p = MatMul (x, w)
        y = QuantizeLinear (p, s, z)
    }"""
    model, a = opened(parsed(text)), ramp(100, 1, dtype=np.int8)
    assert [node.op for node in model.graph.nodes] == ["onnx.MatMul"]
    assert is_accepted(model, [a], [(a + 4) >> 3])
    assert not is_accepted(model, [a], [a >> 3])
