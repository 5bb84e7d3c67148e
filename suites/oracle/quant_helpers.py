"""What the tests of the quantized and recurrent operators share."""

from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource


def evaluate(graph, *inputs, **settings):
    """The interval of a graph's first output."""
    return Interpreter(Settings(**settings)).run(graph, inputs)[graph.outputs[0]]


def accepts(interval, actual, tensor):
    assert actual.shape == interval.shape
    return acceptance.accepted(interval, actual, tensor.dtype)


def generated(op, kind, count):
    """Seeded cases of one operator in one kind, such as ``"float32/w8"``."""
    (recipe,) = (each for each in select_recipes([op]) if str(each) == f"{op}:{kind}")
    plan = Plan([recipe])
    return [generate(SeededSource(op, kind, seed), plan, 1, PLAIN, recipe) for seed in range(count)]
