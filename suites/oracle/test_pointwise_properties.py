"""What holds for every elementwise, reducing and normalizing operator."""

import random

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Quantization
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import OPS
from suites.oracle.pointwise_helpers import cases, recipes_of

RECIPES = recipes_of("arithmetic", "unary", "activations", "logic", "reductions", "normalization")
NAMES = sorted({recipe.name for recipe in RECIPES})


def loosened(rng, tensor, array, structural):
    """An interval around an array, and a way to draw other arrays from it."""
    exact = Interval.of(array, tensor.dtype)
    if structural:
        return exact, lambda: array
    moved = rng.random((2, *array.shape)) < 0.3
    if tensor.dtype.is_float:
        reach = moved * rng.choice([1e-4, 0.6])
        lower, upper = (np.asarray(array + step, array.dtype) for step in (-reach[0], reach[1]))
    elif tensor.dtype is DType.BOOL:
        lower, upper = array & ~moved[0], array | moved[1]
    else:
        lower = array - (moved[0] & (array > tensor.dtype.min))
        upper = array + (moved[1] & (array < tensor.dtype.max))
    bounds = (np.asarray(bound, exact.value.dtype) for bound in (lower, upper))
    return Interval(exact.value, *bounds), lambda: np.choose(
        rng.integers(0, 3, array.shape), [lower, array, upper]
    )


@pytest.mark.parametrize("op", NAMES)
def test_an_interval_holds_the_result_of_every_operand_inside_its_own(op):
    rng, checked = np.random.default_rng(0), 0
    wanted = [r for r in RECIPES if r.name == op and str(r.kind) in ("float32", "int32", "bool", "qint8")]
    for case in (case for recipe in wanted for case in cases(recipe, 10)):
        (node,) = case.graph.nodes
        given = dict(zip(case.graph.inputs, case.inputs, strict=True))
        operands = [
            loosened(rng, tensor, given.get(tensor, tensor.data), index in OPS[op].structural)
            for index, tensor in enumerate(node.inputs)
        ]
        with np.errstate(all="ignore"):
            (wide,) = Interpreter().evaluate(node, [interval for interval, _ in operands])
            for _ in range(3):
                points = [
                    Interval.of(np.asarray(draw()), tensor.dtype)
                    for (_, draw), tensor in zip(operands, node.inputs, strict=True)
                ]
                (narrow,) = Interpreter().evaluate(node, points)
                known = acceptance.determined(narrow, node.outputs[0])
                actual = acceptance.stored_value(narrow, node.outputs[0].dtype)
                assert acceptance.accepted(wide, actual, node.outputs[0].dtype)[known].all(), case
                checked += known.sum()
    assert checked


def odd_operand(choose, g, dtype, index_like):
    if index_like:
        return np.array(choose([0, -1, 1, [0], [0, 0], [], [[1]], 9]), np.int32), None
    dtype = DType.of(dtype if choose(range(12)) else choose(["float32", "int8"]))
    shape = choose([(), (0,), (2,), (2,), (2, 0), (2, 2), (1, 2, 2, 2), (1, 0, 2, 2), (1, 2, 2, 0)])
    quants = [None, Quantization(0.5, 1), Quantization(0.0), Quantization(1e30)]
    value = choose([0, 1, -1, np.nan, np.inf, 1e38])
    data = (
        np.full(shape, b"a", object) if dtype is DType.STRING else np.full(shape, value).astype(dtype.numpy)
    )
    return g.input("x", dtype, shape, choose(quants) if dtype.is_integer else None), data


@pytest.mark.parametrize("op", NAMES)
def test_odd_models_are_refused_or_evaluated(op):
    choose, record, evaluated = random.Random(op).choice, OPS[op], 0
    dtypes = ["float32", "float16", "bfloat16", "int8", "int16", "uint64", "bool", "complex64", "string"]
    for _ in range(200):
        g, dtype = GraphBuilder(), choose(dtypes)
        with np.errstate(all="ignore"):
            operands = [
                odd_operand(choose, g, "bool" if name == "condition" else dtype, index in record.integers)
                for index, name in enumerate(record.operands)
            ]
        numbers = {int: [0, -1, 2**31 - 1], float: [0.0, -1.0, 1.0, np.nan, np.inf], bool: [False, True]}
        options = {
            key: choose(numbers[type(spec)]) for key, spec in record.options.items() if type(spec) in numbers
        }
        if op == "CAST":
            options["dtype"] = choose(dtypes)
        try:
            output = g.op(op, *[tensor for tensor, _ in operands], **options)
            graph = g.build(output)
        except NodeValidationFailure:
            continue
        values = Interpreter().run(graph, [data for _, data in operands if data is not None])
        if output in values:
            assert values[output].shape == output.shape, graph
            evaluated += 1
    assert evaluated
