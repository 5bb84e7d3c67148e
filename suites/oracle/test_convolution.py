import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Quantization
from circlecheck.oracle.semantics import windows
from suites.oracle.dense_helpers import (
    accepts,
    corner_of,
    determined,
    evaluate,
    finished,
    inexact,
    integers,
    normal,
    samples,
)


def tensorflow_result(tf, node, operands):
    transposed = "TRANSPOSE" in node.op
    wanted, weights, x, *bias = operands if transposed else (None, operands[1], operands[0], *operands[2:])
    if node.op == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(1, 2, 0, 3)
    elif x.ndim == 4:
        weights = weights.transpose((1, 2, 0, 3) if transposed else (1, 2, 3, 0))
    names = "dhw"[5 - x.ndim :]
    strides = [node.options[f"stride_{name}"] for name in names]
    # TensorFlow's CPU kernels take few dilations, so the filter gets the holes.
    gaps = [node.options.get(f"dilation_{name}_factor", 1) for name in names]
    spread = np.zeros(
        [(k - 1) * gap + 1 for k, gap in zip(weights.shape, gaps, strict=False)] + [*weights.shape[-2:]]
    )
    spread[tuple(slice(None, None, gap) for gap in gaps)] = weights
    x, padding = x.astype(np.float64), node.options["padding"]
    if transposed:
        y = tf.nn.conv_transpose(x, spread, wanted, strides, padding).numpy()
    else:
        convolve = tf.nn.conv2d if x.ndim == 4 else tf.nn.conv3d
        groups = x.shape[-1] // spread.shape[-2]
        pairs = zip(np.split(x, groups, -1), np.split(spread, groups, -1), strict=True)
        y = np.concatenate([convolve(part, w, [1, *strides, 1], padding) for part, w in pairs], -1)
    return finished(node, y + sum(bias))


@pytest.mark.parametrize(
    "recipe",
    [
        *(
            f"{op}:{kind}"
            for op in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
            for kind in ("float32", "qint8", "quint8", "qint16", "float32/w8")
        ),
        "CONV_2D:float32/groups",
        "CONV_2D:qint8/w4",
        "CONV_3D:float32",
        "CONV_3D_TRANSPOSE:float32",
    ],
)
def test_tensorflow_agrees(recipe):
    tf = pytest.importorskip("tensorflow")
    for node, operands, result in samples(recipe, 25):
        assert accepts(result, tensorflow_result(tf, node, operands)).all(), node


def test_an_error_of_1e_4_is_rejected():
    result = evaluate(lambda g, x: g.conv_2d(x, normal(4, 3, 3, 2), normal(4)), normal(1, 6, 6, 2))
    assert determined(result).all()
    assert accepts(result, result[0].value).all()
    assert accepts(result, result[0].value * (1 + 1e-4)).mean() < 0.1


def test_truncation_is_rejected():
    weights = Quantization([0.01, 0.02, 0.005, 0.013], axis=0)
    x, output = integers("int8", 1, 6, 6, 2), Quantization(0.4, 3)

    def build(g, tensor):
        return g.conv_2d(tensor, g.constant(integers("int8", 4, 3, 3, 2), quant=weights), quant=output)

    result = evaluate(build, x, Quantization(0.05, -7))
    real = Quantization(0.05, -7).dequantize(x), weights.dequantize(integers("int8", 4, 3, 3, 2))
    steps = evaluate(lambda g, t: g.conv_2d(t, real[1]), real[0])[0].value / output.scale + 3
    assert accepts(result, np.rint(steps).clip(-128, 127)).all()
    assert accepts(result, np.floor(steps).clip(-128, 127)).mean() < 0.7


def test_an_inexact_input_is_carried_through():
    x, weights = normal(1, 4, 4, 3), normal(2, 2, 2, 3)
    result = evaluate(lambda g, t: g.conv_2d(inexact(g, t), weights), x)
    for seed in range(5):
        exact, _ = evaluate(lambda g, t: g.conv_2d(t, weights.astype(np.float64)), corner_of(x, seed))
        assert accepts(result, exact.value).all()


def test_a_nan_leaves_only_its_own_windows_undetermined():
    x = normal(1, 4, 4, 1)
    x[0, 0, 0] = np.nan
    result = evaluate(lambda g, t: g.conv_2d(t, normal(1, 2, 2, 1), padding="VALID"), x)
    assert determined(result).ravel().tolist() == [False] + [True] * 8


def test_large_images_are_gathered_in_pieces(monkeypatch):
    def result():
        return evaluate(lambda g, x: g.conv_2d(x, normal(4, 3, 3, 2), stride_h=2), normal(2, 9, 7, 2))[
            0
        ].value

    whole = result()
    monkeypatch.setattr(windows, "_CHUNK", 100)
    np.testing.assert_allclose(result(), whole, rtol=1e-12)


def test_a_huge_dilation_costs_nothing():
    x, weights = normal(1, 3, 3, 1), normal(1, 3, 3, 1)
    interval, _ = evaluate(
        lambda g, t: g.conv_2d(t, weights, dilation_h_factor=2**30, dilation_w_factor=2**30), x
    )
    np.testing.assert_allclose(interval.value, x * weights[0, 1, 1, 0], rtol=1e-6)


def test_partial_shapes():
    g = GraphBuilder()
    x, unknown = g.input("x", "float32", [None, 7, None, 4]), g.input("u", "float32", None)
    assert g.conv_2d(x, normal(6, 3, 3, 2), stride_h=2).shape == (None, 4, None, 6)
    assert g.depthwise_conv_2d(unknown, normal(1, 3, 3, 8)).shape == (None, None, None, 8)
    assert g.transpose_conv(g.input("s", "int32", [4]), normal(5, 2, 2, 4), x).shape == (None, None, None, 5)


def test_an_output_shape_that_does_not_fit_is_undefined():
    g = GraphBuilder()
    y = g.transpose_conv(
        g.input("s", "int32", [4]), normal(5, 2, 2, 4), g.input("x", "float32", [1, 2, 2, 4])
    )
    interpreter = Interpreter()
    assert y not in interpreter.run(g.build(y), [np.array([0, 4, 4, 5], np.int32), normal(1, 2, 2, 4)])
    assert "batches" in interpreter.undefined[0]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.conv_2d(x, normal(2, 1, 1, 4), stride_w=0), "strides and dilations must be positive"),
        (lambda g, x: g.conv_2d(x, normal(2, 1, 1, 3)), "4 is not a multiple of 3"),
        (lambda g, x: g.conv_2d(x, normal(3, 1, 1, 2)), "as many filters"),
        (lambda g, x: g.conv_2d(x, normal(2, 0, 1, 4)), "at least one element"),
        (lambda g, x: g.conv_2d(x, normal(2, 9, 1, 4), padding="VALID"), "does not fit"),
        (lambda g, x: g.conv_2d(x, normal(2, 1, 4)), "must have rank 4"),
        (lambda g, x: g.conv_2d(x, normal(2, 1, 1, 4), normal(3)), "channels and biases"),
        (lambda g, x: g.conv_2d(x, integers("int32", 2, 1, 1, 4)), "float32 cannot take filter of int32"),
        (lambda g, x: g.conv_2d(x, normal(2, 1, 1, 4), integers("int32", 2)), "float32 .* bias of int32"),
        (lambda g, x: g.depthwise_conv_2d(x, normal(2, 1, 1, 4)), "first dimension must be 1"),
        (lambda g, x: g.depthwise_conv_2d(x, normal(1, 1, 1, 6)), "6 is not a multiple of 4"),
        (lambda g, x: g.transpose_conv([1, 5, 5], normal(2, 1, 1, 4), x), "length of output_shape"),
        (lambda g, x: g.transpose_conv([1, 5, 5, 3], normal(2, 1, 1, 4), x), "output's channels"),
        (lambda g, x: g.conv_3d(x, normal(1, 1, 1, 4, 2)), "must have rank 5"),
    ],
)
def test_rules(build, message):
    g = GraphBuilder()
    with pytest.raises(NodeValidationFailure, match=message):
        build(g, g.input("x", "float32", [1, 5, 5, 4]))


def test_an_infinite_activation_scale_reaches_a_window_of_padding():
    def build(g, x):
        weights = g.constant(np.ones((1, 1, 2, 1), np.int8), quant=Quantization(0.5))
        steps = {"stride_w": 1, "stride_h": 1, "dilation_w_factor": 2, "dilation_h_factor": 1}
        return g.conv_2d(x, weights, np.ones(1, np.float32), padding="SAME", **steps)

    finite, infinite = (evaluate(build, np.full((1, 1, 1, 1), v, np.float32)) for v in (3, -np.inf))
    assert determined(finite).all()
    assert not determined(infinite).any()
