"""Small models that are too deep for intervals, with sound runs of them that owe nothing to the oracle."""

import numpy as np

from circlecheck import Case, GraphBuilder, Quantization
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle.cases.case import Invocation
from circlecheck.oracle.ir import Model
from circlecheck.oracle.ops import Settings
from suites.harness.faulty import Sound

WIDTH, DEPTH = 64, 10
STEP = Quantization(1 / 32)


def whole(graph, *calls):
    return Case(Model(graph), [Invocation(inputs) for inputs in calls], by_spread=True)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def weights(rows=WIDTH):
    """The matrices of a stack whose last layer has ``rows`` units."""
    sizes = [WIDTH] * (DEPTH - 1) + [rows]
    return [normal(layer, size, WIDTH) * np.float32((2 / WIDTH) ** 0.5) for layer, size in enumerate(sizes)]


def float_model(matrices, head=lambda g, x: x):
    g = GraphBuilder()
    x = g.input("x", "float32", [1, WIDTH])
    for matrix in matrices:
        x = g.fully_connected(x, matrix, None, activation="NONE" if matrix is matrices[-1] else "RELU")
    outputs = head(g, x)
    return g.build(*outputs) if isinstance(outputs, list | tuple) else g.build(outputs)


def float_run(matrices, x, dtype=np.float32):
    for matrix in matrices:
        x = x.astype(dtype) @ matrix.T.astype(dtype)
        x = x if matrix is matrices[-1] else np.maximum(x, 0)
    return x.astype(np.float32)


def softmax(x):
    terms = np.exp(x - x.max())
    return terms / terms.sum()


def quantized_model(matrices, head=lambda g, x: x):
    g = GraphBuilder()
    x = g.input("x", "int8", [1, WIDTH], STEP)
    for matrix in matrices:
        quant = Quantization(0.0071)
        stored = g.constant(np.clip(np.rint(matrix / quant.scale), -127, 127), "int8", quant)
        activation = "NONE" if matrix is matrices[-1] else "RELU"
        x = g.fully_connected(x, stored, None, activation=activation, quant=Quantization(0.043))
    return g.build(head(g, x))


def quantized_input(seed):
    return np.clip(np.rint(normal(seed, 1, WIDTH) * 32), -128, 127).astype(np.int8)


def quantized_softmax(g, x):
    return g.softmax(x, beta=2.0, quant=Quantization(1 / 256, -128))


def loop(step, trips, head=lambda g, x: x):
    """A WHILE that applies ``step`` to a vector so many times."""
    cond, body, g = GraphBuilder("cond"), GraphBuilder("body"), GraphBuilder()
    count, _ = cond.input("i", "int32", []), cond.input("x", "float32", [1, WIDTH])
    i, x = body.input("i", "int32", []), body.input("x", "float32", [1, WIDTH])
    graphs = {
        "cond_subgraph": cond.build(cond.less(count, trips)),
        "body_subgraph": body.build(body.add(i, 1), step(body, x)),
    }
    return g.build(head(g, g.while_(g.constant(0), g.input("x", "float32", [1, WIDTH]), **graphs)[1]))


def verdict(case, *outputs, settings=None):
    return judge_case(case, [list(outputs)], settings or Settings()).verdict


class TanhIsAClamp(Sound):
    def spoil(self, node, operands, result):
        return np.clip(operands[0], -1, 1).astype(result.dtype) if node.op == "TANH" else result
