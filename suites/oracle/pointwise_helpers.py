"""Shared by the tests of the elementwise, reducing and normalizing families."""

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import acceptance
from circlecheck.strategies.cases import Odds, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import RECIPES
from circlecheck.strategies.source import SeededSource

TAME = Odds(wild_values=0, dynamic_dimensions=0, variable_operands=0, repeated_calls=0, signatures=0)


def recipes_of(*families):
    return [recipe for recipe in RECIPES if recipe.function.__module__.rpartition(".")[2] in families]


def cases(recipe, count):
    plan = Plan([recipe])
    found = (generate(SeededSource(recipe, seed), plan, recipe.size, TAME, recipe) for seed in range(count))
    return [case for case in found if case]


class Result:
    """One operator on given inputs. A pair is an array with its quantization; a list is a constant."""

    def __init__(self, op, *operands, **options):
        g, tensors, arrays = GraphBuilder(), [], []
        for operand in operands:
            array, quant = operand if isinstance(operand, tuple) else (operand, None)
            if isinstance(array, np.ndarray):
                arrays.append(array)
                operand = g.input(f"x{len(arrays)}", array.dtype, array.shape, quant)
            tensors.append(operand)
        self.tensor = g.op(op, *tensors, **options)
        self.interpreter = Interpreter()
        self.interval = self.interpreter.run(g.build(self.tensor), arrays)[self.tensor]
        self.value = self.interval.value

    def accepts(self, actual):
        with np.errstate(all="ignore"):
            actual = np.broadcast_to(np.asarray(actual).astype(self.tensor.dtype.numpy), self.value.shape)
            return acceptance.accepted(self.interval, actual, self.tensor.dtype)

    @property
    def determined(self):
        with np.errstate(all="ignore"):
            return acceptance.determined(self.interval, self.tensor)

    def only(self, expected):
        """Whether every element is judged, and ``expected`` is accepted."""
        return bool(self.determined.all() and self.accepts(expected).all())


def f32(*values):
    return np.array(values, np.float32)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def inferred(op, *operands, **options):
    """The output tensor for operands given as (dtype, shape), or as constants."""
    g = GraphBuilder()
    tensors = [g.input("x", *each) if isinstance(each, tuple) else each for each in operands]
    return g.op(op, *tensors, **options)


def check_against_tensorflow(op, witness):
    """``witness(tf, *operands, **options)`` must give the reference values, on generated cases."""
    tf = pytest.importorskip("tensorflow")
    compared = 0
    for recipe in RECIPES:
        wanted = recipe.kind.dtype in (DType.FLOAT32, DType.INT32, DType.BOOL) and not recipe.kind.quantized
        if recipe.name != op or not wanted:
            continue
        for case in cases(recipe, 12):
            (node,) = case.graph.nodes
            values = Interpreter().run(case.graph, case.inputs)
            operands = [values[t].value if t in values else t.data for t in node.inputs]
            operands = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in operands]
            if any(x.size == 0 or x.ndim > 5 for x in operands):
                continue
            result, output = values[node.outputs[0]], node.outputs[0]
            expected = np.asarray(witness(tf, *operands, **node.options))
            assert expected.shape == result.shape, case
            with np.errstate(all="ignore"):
                known = acceptance.determined(result, output)
                assert acceptance.accepted(result, expected, output.dtype)[known].all(), case
            compared += known.sum()
    assert compared > 20


def fused(tf, y, activation):
    limits = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
    if activation in limits:
        return np.clip(y, *limits[activation])
    return tf.tanh(y) if activation == "TANH" else y


def truncation_is_flagged(op, *operands, quant, **options):
    """Whether rounding to nearest passes, while rounding down fails on a good part of the elements."""
    stored = Result(op, *operands, quant=quant, **options)
    reals = [x[1].dequantize(x[0]) if isinstance(x, tuple) else x for x in operands]
    steps = Result(op, *reals, **options).value / quant.scale.item() + quant.zero_point.item()
    steps = np.clip(steps, stored.tensor.dtype.min, stored.tensor.dtype.max)
    return stored.only(np.rint(steps)) and stored.accepts(np.floor(steps)).mean() < 0.95
