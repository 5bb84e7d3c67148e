"""Shared by the tests of control flow, state, custom, bit and StableHLO operators."""

import numpy as np

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import acceptance
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import RECIPES
from circlecheck.strategies.source import SeededSource


def graph_of(function, *types, name="main"):
    """The graph of ``function(g, *inputs)``. A type is ``(dtype, shape)``."""
    g = GraphBuilder(name)
    results = function(g, *[g.input(f"x{i}", *each) for i, each in enumerate(types)])
    return g.build(*(results if isinstance(results, list | tuple) else [results]))


def run(graph, *inputs, machine=None):
    """The outputs' intervals; ``None`` where not even the shape is known."""
    arrays = [np.asarray(x, t.dtype.numpy) for t, x in zip(graph.inputs, inputs, strict=True)]
    values = (machine or Interpreter()).run(graph, arrays)
    return [values.get(tensor) for tensor in graph.outputs]


def apply(op, *arrays, **options):
    """One operator's intervals, on inputs of these arrays' types."""
    types = [(array.dtype, array.shape) for array in arrays]
    results = run(graph_of(lambda g, *xs: g.op(op, *xs, **options), *types), *arrays)
    return results[0] if len(results) == 1 else results


def accepts(interval, actual):
    actual = np.asarray(actual)
    dtype = GraphBuilder().constant(actual).dtype
    with np.errstate(all="ignore"):
        return actual.shape == interval.shape and acceptance.accepted(interval, actual, dtype).all()


def generated(op, count, types=("float32",)):
    """``(node, operand arrays, output intervals)`` of generated single-operator cases."""
    recipes = [r for r in RECIPES if r.name == op and r.kind.type_label in types]
    for index in range(count):
        recipe = recipes[index % len(recipes)]
        case = generate(SeededSource("witness", op, index), Plan([recipe], once=True), 1, PLAIN, recipe)
        (node,) = case.graph.nodes
        fed = dict(zip(case.graph.inputs, case.inputs, strict=True))
        yield node, [fed.get(tensor, tensor.data) for tensor in node.inputs], run(case.graph, *case.inputs)
