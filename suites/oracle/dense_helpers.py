"""What the tests of convolutions, pools, matrix products and resizing share."""

import numpy as np

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType
from circlecheck.oracle.numerics import acceptance
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import RECIPES
from circlecheck.strategies.source import SeededSource

ACTIVATIONS = {
    "NONE": lambda y: y,
    "RELU": lambda y: np.maximum(y, 0),
    "RELU6": lambda y: np.clip(y, 0, 6),
    "RELU_N1_TO_1": lambda y: np.clip(y, -1, 1),
    "TANH": np.tanh,
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def integers(dtype, *shape, seed=0):
    dtype = DType.of(dtype)
    return np.random.default_rng([seed, *shape]).integers(dtype.min + 1, dtype.max, shape).astype(dtype.numpy)


def evaluate(build, x, quant=None):
    """The interval and the tensor of ``build(g, input)``."""
    g = GraphBuilder()
    output = build(g, g.input("x", x.dtype, x.shape, quant))
    return Interpreter().run(g.build(output), [x])[output], output


def accepts(result, actual):
    """Where an actual value is acceptable."""
    interval, tensor = result
    assert actual.shape == interval.shape
    return acceptance.accepted(interval, actual.astype(tensor.dtype.numpy), tensor.dtype)


def determined(result):
    return acceptance.determined(*result)


def samples(name, count):
    """Generated single nodes on finite, non-empty data, as (node, real operands, result)."""
    recipe = next(recipe for recipe in RECIPES if str(recipe) == name)
    found = 0
    for seed in range(count):
        case = generate(SeededSource(name, seed), Plan([recipe]), 1, PLAIN)
        (node,) = case.graph.nodes
        feeds = dict(zip(case.graph.inputs, case.inputs, strict=True))
        arrays = [t and feeds.get(t, t.data) for t in node.inputs]
        if all(a is None or (a.size and np.abs(a).max() < 1e15) for a in arrays):
            real = [
                t.quant.dequantize(a) if t and t.quant else a
                for t, a in zip(node.inputs, arrays, strict=True)
            ]
            found += 1
            yield node, real, (Interpreter().run(case.graph, case.inputs)[node.outputs[0]], node.outputs[0])
    assert found > count / 2


def finished(node, real):
    """A witness's real result after the node's activation and quantization."""
    real, output = ACTIVATIONS[node.options.get("activation", "NONE")](np.asarray(real)), node.outputs[0]
    return output.quant.quantize(real, output.dtype) if output.quant else real


def inexact(g, x):
    """The same values, known only to within about 1e-3."""
    return g.sub(g.add(x, 10000.3), 10000.3)


def corner_of(x, seed):
    """A value that ``inexact`` allows, near the edge of what it allows."""
    interval, _ = evaluate(inexact, x)
    return np.where(np.random.default_rng(seed).random(x.shape) < 0.5, interval.lower, interval.upper)
