"""Sound ways to compute an operator whose error does not shrink with the result."""

import numpy as np
import pytest

from circlecheck.oracle.ir import Quantization
from suites.oracle.control_helpers import accepts, graph_of, run
from suites.oracle.pointwise_helpers import Result, normal

X, MEAN, SCALE, BIAS = normal(512, 16) + 50, normal(16, seed=1) + 50, normal(16, seed=2), normal(16, seed=3)


def interval(function, x=X):
    return run(graph_of(function, ("float32", x.shape)), x)[0]


@pytest.mark.parametrize(
    ("function", "folded"),
    [
        (lambda g, x: g.add(g.mul(g.sub(x, MEAN), SCALE), BIAS), X * SCALE + (BIAS - MEAN * SCALE)),
        (lambda g, x: g.div(g.sub(x, MEAN), SCALE), X * (1 / SCALE) - MEAN / SCALE),
        (lambda g, x: g.sub(g.add(x, BIAS), MEAN), X + (BIAS - MEAN)),
        (lambda g, x: g.mul(g.sub(MEAN, x), g.neg(SCALE)), X * SCALE - MEAN * SCALE),
    ],
)
def test_a_chain_with_constants_may_be_refolded(function, folded):
    result = interval(function)
    assert accepts(result, folded)
    assert not accepts(result, folded * np.float32(1.0001))


def test_a_batch_norm_may_be_folded_into_the_weights_before_it():
    weights = normal(16, 16, seed=4)
    result = interval(lambda g, x: g.mul(g.sub(g.fully_connected(x, weights), MEAN), SCALE))
    assert accepts(result, X @ (weights * SCALE[:, None]).T - MEAN * SCALE)


def test_one_operation_alone_has_no_other_form():
    assert interval(lambda g, x: g.sub(x, MEAN)).exact


def test_operands_that_are_not_constants_are_not_refolded():
    graph = graph_of(lambda g, x, m: g.mul(g.sub(x, m), SCALE), ("float32", X.shape), ("float32", [16]))
    assert not accepts(run(graph, X, MEAN)[0], X * SCALE - MEAN * SCALE)


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("int8", -15), ("uint8", 131), ("int16", 0)])
def test_dequantizing_may_work_from_the_range(dtype, zero_point):
    limits, scale = np.iinfo(dtype), np.float32(0.0371)
    stored = np.arange(limits.min, limits.max + 1).astype(dtype)
    result = Result("DEQUANTIZE", (stored, Quantization(scale, zero_point)))
    low, high = scale * np.float32(limits.min - zero_point), scale * np.float32(limits.max - zero_point)
    step = (high - low) / np.float32(limits.max - limits.min)
    from_range = low + (stored.astype(np.float32) - limits.min) * step
    assert result.only(from_range)
    assert not result.accepts(from_range + scale / 10).any()


def test_tanh_may_go_through_a_sigmoid():
    x = np.geomspace(1e-9, 20, 20_000, dtype=np.float32) * np.float32([[1], [-1]])
    result = Result("TANH", x)
    assert result.only(2 / (1 + np.exp(-2 * x)) - 1)
    assert not result.accepts(np.tanh(x) + 3e-6).any()
