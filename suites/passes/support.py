"""Graphs and checks that the tests of the passes share."""

import functools
from pathlib import Path

import numpy as np
import pytest

from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats import to_onnx, write_model
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops.ports import Concatenated, IterValue, Merged, Sliced
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource

MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"
NESTING_OPS = ("TENSOR_ITERATOR", "WHILE", "IF", "STABLEHLO_COMPOSITE")


def shared_model(name):
    if not (MODELS / name).exists():
        pytest.skip(f"{name} is not in ../shared/models")
    return MODELS / name


def gru_iterator(weights=None, dtype="float16", steps=2):
    """The graph of OpenVINO's test ConvertPrecision_TIBody, whose weights are zero."""
    weights = weights or (np.zeros((384, 16)), np.zeros((384, 128)), np.zeros(384))
    b = GraphBuilder("body")
    xi, yi = b.input("Xi", dtype, [1, 1, 16]), b.input("Yi", dtype, [1, 128])
    axis = b.constant(0, "int64")
    # Circle's SQUEEZE has its axis as an option, so the constant drops that axis through GATHER.
    cell = b.gru_cell(b.gather(xi, axis), yi, *(b.constant(w, dtype) for w in weights), hidden_size=128)
    g = GraphBuilder()
    _, sequence = g.tensor_iterator(
        g.input("X", dtype, [steps, 1, 16]),
        g.input("Y", dtype, [1, 128]),
        body=b.build(cell, b.expand_dims(cell, axis)),
        input_ports=(Sliced(axis=0), Merged(0)),
        output_ports=(IterValue(0), Concatenated(1, axis=0)),
    )
    return g.build(sequence)


def counting_loop():
    """Three trips that add to an int64 total and double a float."""

    def parameters(name):
        g = GraphBuilder(name)
        return g, g.input("i", "int64", []), g.input("total", "int64", [2]), g.input("x", "float32", [2])

    cond, i, _, _ = parameters("cond")
    cond = cond.build(cond.less(i, 3))
    body, i, total, x = parameters("body")
    body = body.build(body.add(i, 1), body.add(body.mul(total, [2, 3]), i), body.mul(x, 2.0))
    g = GraphBuilder()
    start = g.constant(0, "int64"), g.input("total", "int64", [2]), g.input("x", "float32", [2])
    return g.build(*g.while_(*start, cond_subgraph=cond, body_subgraph=body)[1:])


def dtypes_in(graph):
    return {tensor.dtype.label for each in graph.walk() for tensor in each.tensors()}


def intervals(graph, inputs):
    """The outputs' intervals, or None if the inputs lead somewhere undefined."""
    interpreter = Interpreter()
    values = interpreter.run(graph, inputs)
    if interpreter.undefined or interpreter.unevaluated:
        return None
    return [values[tensor] for tensor in graph.outputs]


def evaluate(graph, *inputs):
    arrays = [np.asarray(x, tensor.dtype.numpy) for x, tensor in zip(inputs, graph.inputs, strict=True)]
    return [x.value for x in intervals(graph, arrays)]


def accepts(graph, inputs, outputs):
    return all(
        actual.shape == interval.shape
        and actual.dtype == tensor.dtype.numpy
        and acceptance.accepted(interval, actual, tensor.dtype).all()
        for tensor, interval, actual in zip(graph.outputs, intervals(graph, inputs), outputs, strict=True)
    )


def run_on(worker, graph, inputs):
    """The outputs, or None if the backend does not take the model."""
    try:
        format = worker.info.format
        model = to_onnx(graph) if format == "onnx" else write_model(graph, format)
    except NotExportable:
        return None
    outcome = worker.run(model, [Call(inputs)])
    assert outcome.status in ("ok", "unsupported"), f"{outcome.message}\n{graph}"
    return outcome.outputs[0] if outcome.status == "ok" else None


def start(name):
    return Worker(BackendSpec(name))


@functools.cache
def _plan(ops, dtypes):
    recipes = select_recipes(ops, dtypes)
    return Plan(recipes, boost={recipe: 8 for recipe in recipes if recipe.name in NESTING_OPS})


def random_cases(key, count, ops=None, size=4, dtypes=None):
    """Seeded cases, every second of which starts with a subgraph."""
    plan = _plan(ops, dtypes)
    nesting = [recipe for recipe in plan.recipes if recipe.name in NESTING_OPS]
    for seed in range(count):
        source = SeededSource(key, seed)
        first = source.choice(nesting) if seed % 2 and nesting else None
        if case := generate(source, plan, size, PLAIN, first):
            yield case
