"""What the tests of data movement, indexing and searching share."""

import functools

import numpy as np

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import OPS
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import RECIPES
from circlecheck.strategies.source import SeededSource

FAMILIES = [
    "reshaping",
    "slicing",
    "joining",
    "padding",
    "blocks",
    "creation",
    "indexing",
    "segments",
    "lookups",
    "searching",
    "suppression",
]
OPERATORS = sorted(
    name
    for name, op in OPS.items()
    if op.reference and op.reference.__module__.rpartition(".")[2] in FAMILIES
)


@functools.cache
def samples(op, count=60):
    """Generated nodes in unquantized types, each with its operands' values."""
    recipes = [
        r
        for r in RECIPES
        if r.name == op and r.kind.type_label in ("float32", "int32") and not r.kind.variant
    ]
    plan, found = Plan(recipes), []
    for seed in range(count):
        case = generate(SeededSource("movement", op, seed), plan, 1, PLAIN, recipes[seed % len(recipes)])
        feeds = dict(zip(case.graph.inputs, case.inputs, strict=True))
        (node,) = case.graph.nodes
        found.append((node, [feeds.get(tensor, tensor.data) for tensor in node.inputs]))
    return found


def evaluate(node, operands):
    """A node's intervals for arrays or intervals, and why a backend may fail on them."""
    interpreter = Interpreter()
    with np.errstate(all="ignore"):
        intervals = [
            x if isinstance(x, Interval) else Interval.of(np.asarray(x, tensor.dtype.numpy), tensor.dtype)
            for tensor, x in zip(node.inputs, operands, strict=True)
        ]
        return interpreter.evaluate(node, intervals), interpreter.undefined


def apply(op, *operands, **options):
    """The intervals of one operator on lists, arrays or intervals. Python numbers are float32 or int32."""
    g = GraphBuilder()
    tensors = []
    for x in operands:
        if isinstance(x, Interval):
            tensors.append(g.input("x", "float32" if x.is_float else x.value.dtype, x.shape))
        else:
            tensors.append(g.constant(x))
    outputs = g.op(op, *tensors, **options)
    (node,) = g.build(*(outputs if isinstance(outputs, list) else [outputs])).nodes
    results, _ = evaluate(
        node, [x if t.data is None else t.data for t, x in zip(tensors, operands, strict=True)]
    )
    return results if isinstance(outputs, list) else results[0]


def between(lower, upper, dtype=np.float64):
    lower, upper = np.array(lower, dtype), np.array(upper, dtype)
    return Interval(lower.copy(), lower, upper)
