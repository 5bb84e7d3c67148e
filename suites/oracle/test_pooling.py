import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Quantization
from suites.oracle.dense_helpers import accepts, determined, evaluate, finished, integers, normal, samples

TWO_BY_TWO = {"filter_width": 2, "filter_height": 2}


@pytest.mark.parametrize(
    "recipe",
    [
        *(f"{op}_POOL_2D:{kind}" for op in ("AVERAGE", "MAX") for kind in ("float32", "qint8", "qint16")),
        "MAX_POOL_2D:uint8",
        "L2_POOL_2D:float32",
    ],
)
def test_tensorflow_agrees(recipe):
    tf = pytest.importorskip("tensorflow")
    for node, (x,), result in samples(recipe, 30):
        o = node.options
        window = (o["filter_height"], o["filter_width"]), (o["stride_h"], o["stride_w"]), o["padding"]
        x = x.astype(np.float64)
        if node.op == "L2_POOL_2D":
            expected = np.sqrt(tf.nn.avg_pool2d(x * x, *window))
        else:
            expected = (tf.nn.max_pool2d if node.op == "MAX_POOL_2D" else tf.nn.avg_pool2d)(x, *window)
        assert accepts(result, finished(node, expected)).all(), node


@pytest.mark.parametrize("op", ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
def test_an_error_of_1e_5_is_rejected(op):
    result = evaluate(lambda g, x: g.op(op, x, **TWO_BY_TWO), np.abs(normal(1, 4, 4, 3)))
    assert not accepts(result, result[0].value * (1 + 1e-5)).any()


def test_a_truncated_mean_is_rejected():
    x = integers("int8", 1, 9, 9, 8)
    options = {"filter_width": 3, "filter_height": 3, "stride_w": 3, "stride_h": 3}
    result = evaluate(lambda g, t: g.average_pool_2d(t, **options), x, Quantization(0.1, 5))
    mean = x.reshape(1, 3, 3, 3, 3, 8).mean((2, 4))
    assert accepts(result, np.rint(mean)).all()
    assert not accepts(result, np.floor(mean)).all()


@pytest.mark.parametrize("scale", [0.5, 0.25 * 1.01, 1.0])
def test_even_a_pool_of_four_must_not_truncate(scale):
    x = integers("int8", 1, 12, 12, 4) // 2
    options = {**TWO_BY_TWO, "stride_w": 2, "stride_h": 2, "quant": Quantization(scale)}
    result = evaluate(lambda g, x: g.op("AVERAGE_POOL_2D", x, **options), x, Quantization(0.5))
    steps = x.reshape(1, 6, 2, 6, 2, 4).mean((2, 4)) * 0.5 / scale
    assert accepts(result, np.floor(steps + 0.5)).all() and accepts(result, np.rint(steps)).all()
    assert not accepts(result, np.floor(steps)).all() and not accepts(result, np.trunc(steps)).all()


def test_nan_in_a_maximum_is_undetermined_and_infinity_is_judged():
    x = np.array([np.nan, 1, -np.inf, -np.inf], np.float32).reshape(1, 1, 4, 1)
    result = evaluate(lambda g, t: g.max_pool_2d(t, filter_width=2, stride_w=2), x)
    with np.errstate(invalid="ignore"):
        assert determined(result).ravel().tolist() == [False, True]
    assert not accepts(result, np.full((1, 1, 2, 1), np.finfo(np.float32).min)).all()


def test_a_window_of_billions_is_declined_at_once():
    g = GraphBuilder()
    y = g.max_pool_2d(g.input("x", "float32", [1, 2, 2, 1]), filter_width=2**31 - 1)
    interpreter = Interpreter()
    interpreter.run(g.build(y), [normal(1, 2, 2, 1)])
    assert "too much work" in next(iter(interpreter.unevaluated.values()))


@pytest.mark.parametrize(
    ("dtype", "shape", "options", "message"),
    [
        ("float32", [1, 4, 4, 1], {"filter_width": 0}, "at least one element"),
        ("float32", [1, 4, 4, 1], {"stride_h": -1}, "must be positive"),
        ("float32", [4, 4, 1], {}, "must have rank 4"),
        ("bool", [1, 4, 4, 1], {}, "value is bool"),
    ],
)
def test_rules(dtype, shape, options, message):
    g = GraphBuilder()
    with pytest.raises(NodeValidationFailure, match=message):
        g.average_pool_2d(g.input("x", dtype, shape), **options)
