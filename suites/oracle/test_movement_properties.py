"""What holds for every operator that moves, picks or searches elements."""

import random
from dataclasses import replace

import numpy as np
import pytest

from circlecheck.oracle import limits
from circlecheck.oracle.errors import CheckFailure, NotEvaluable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Graph, Tensor, shapes
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.nodes import output_types
from circlecheck.oracle.passes import infer_types
from circlecheck.oracle.passes.validation import validate
from suites.oracle.movement_helpers import OPERATORS, evaluate, samples

each_operator = pytest.mark.parametrize("op", OPERATORS)


def test_every_family_is_covered():
    assert len(OPERATORS) == 51


@each_operator
def test_a_slightly_wrong_result_is_rejected(op):
    rejected = total = 0
    for node, operands in samples(op):
        for tensor, result in zip(node.outputs, evaluate(node, operands)[0], strict=True):
            wrong = result.value * (1 + 1e-4) + 1e-20 if result.is_float else result.value + 1
            finite = np.isfinite(result.value)
            rejected += np.count_nonzero(
                finite & ~acceptance.accepted(result, np.asarray(wrong), tensor.dtype)
            )
            total += np.count_nonzero(finite)
    assert rejected >= 0.93 * total > 0


def blurred(rng, array):
    """An interval around some elements of an array, and another array inside it."""
    some = rng.random(array.shape) < rng.choice([0.05, 0.5])
    if array.dtype.kind == "f":
        value = array.astype(np.float64)
        reach = np.where(some & (np.abs(value) < 1e30), np.abs(value) * 0.02 + 0.01, 0)
        other = np.where(reach, value + reach * rng.uniform(-0.99, 0.99, array.shape), value)
        return Interval(value, value - reach, value + reach), other
    lower = np.where(some & (array > 0), array - 1, array).astype(array.dtype)
    return Interval(array, lower, array.copy()), np.where(rng.random(array.shape) < 0.5, lower, array)


@each_operator
def test_inexact_operands_cover_every_choice_inside_them(op):
    rng, checked = np.random.default_rng(0), 0
    for node, operands in samples(op):
        index = rng.integers(len(operands))
        if index in OPS[op].structural and len(OPS[op].structural) < len(operands):
            index = OPS[op].lead
        wide, other = list(operands), list(operands)
        if index not in OPS[op].structural:
            wide[index], other[index] = blurred(rng, operands[index])
        try:
            results, chosen = evaluate(node, wide)[0], evaluate(node, other)[0]
        except NotEvaluable:
            continue
        checked += 1
        for tensor, result, choice in zip(node.outputs, results, chosen, strict=True):
            assert result.shape == choice.shape, node
            assert (acceptance.accepted(result, choice.value, tensor.dtype) | choice.unknown()).all(), node
    assert checked >= 15


@each_operator
def test_shapes_inferred_from_less_still_hold(op):
    rng = random.Random(0)

    def vaguer(tensor):
        if tensor.data is not None and rng.random() < 0.5:
            return tensor
        shape = None if rng.random() < 0.2 else tuple(None if rng.random() < 0.3 else d for d in tensor.shape)
        return replace(tensor, shape=shape, data=None, dtype=rng.choice([tensor.dtype, DType.DYNAMIC]))

    for node, operands in samples(op):
        inferred = output_types(replace(node, inputs=[vaguer(tensor) for tensor in node.inputs]))
        for tensor, (dtype, shape), result in zip(
            node.outputs, inferred, evaluate(node, operands)[0], strict=True
        ):
            assert dtype in (tensor.dtype, DType.DYNAMIC), node
            assert shapes.refines(result.shape, shape), node


_HOSTILE = (0, 1, -1, 2, -2, 3, 7, -9, 2**31 - 1, -(2**31))


def damaged(rng, node, operands):
    """A graph of the node with one thing changed at random, and its inputs."""
    options, operands, index = dict(node.options), list(operands), rng.randrange(len(operands))
    array, numbers = operands[index], [name for name, value in options.items() if type(value) is int]
    style = rng.randrange(5)
    if style == 0 and numbers:
        options[rng.choice(numbers)] = rng.choice(_HOSTILE)
    elif style < 2 and array.size:
        operands[index] = array = array.copy()
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(_HOSTILE)).astype(array.dtype)
    elif style == 2:
        operands[index] = array.astype(
            rng.choice(["float32", "float16", "uint8", "uint64", "bool", "complex64"])
        )
    else:
        shape = [rng.choice((size, size, 0, 1, 2)) for size in array.shape]
        operands[index] = np.resize(array, rng.choice((shape, shape, shape[1:], [*shape, 1], [])))
    operands, hidden = [np.asarray(x) for x in operands], rng.random() < 0.3
    tensors = [Tensor("x", DType.of(x.dtype), x.shape, data=x) for x in operands]
    tensors = [
        replace(t, data=None, shape=None if hidden else t.shape) if rng.random() < 0.4 else t for t in tensors
    ]
    outputs = [Tensor("y", DType.DYNAMIC, None) for _ in node.outputs]
    graph = Graph(
        [t for t in tensors if t.data is None],
        outputs,
        [replace(node, inputs=tensors, outputs=outputs, options=options)],
    )
    return graph, [x for t, x in zip(tensors, operands, strict=True) if t.data is None]


@each_operator
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_node_is_refused_or_evaluated(op, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TENSOR_ELEMENTS", 2**17)
    rng, evaluated = random.Random(0), 0
    for node, operands in samples(op) * 3:
        graph, inputs = damaged(rng, node, operands)
        try:
            graph = infer_types(graph)
            validate(graph)
        except CheckFailure:
            continue
        values = Interpreter().run(graph, inputs)
        for tensor in graph.outputs:
            if tensor in values:
                evaluated += 1
                assert shapes.refines(values[tensor].shape, tensor.shape), graph
    assert evaluated
