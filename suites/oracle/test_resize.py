import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import Quantization
from suites.oracle.dense_helpers import accepts, determined, evaluate, finished, integers, normal, samples


@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("kind", ["float32", "qint8", "qint16"])
def test_tensorflow_agrees(op, kind):
    tf = pytest.importorskip("tensorflow")
    witness = tf.raw_ops.ResizeBilinear if op == "RESIZE_BILINEAR" else tf.raw_ops.ResizeNearestNeighbor
    for node, (x, size), result in samples(f"{op}:{kind}", 60):
        if not all(node.options.values()):
            expected = witness(images=x.astype(np.float32), size=size, **node.options)
            assert accepts(result, finished(node, expected)).all(), node


def test_an_error_of_1e_4_is_rejected():
    result = evaluate(lambda g, x: g.resize_bilinear(x, [7, 5]), 1 + np.abs(normal(1, 4, 3, 2)))
    assert not accepts(result, result[0].value * (1 + 1e-4)).any()


@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("option", ["align_corners", "half_pixel_centers"])
def test_an_ignored_option_is_rejected(op, option):
    x = normal(1, 4, 3, 2)
    plain, _ = evaluate(lambda g, t: g.op(op, t, [7, 5]), x)
    assert not accepts(evaluate(lambda g, t: g.op(op, t, [7, 5], **{option: True}), x), plain.value).all()


def test_truncation_is_rejected():
    x = integers("int8", 1, 4, 4, 4)
    result = evaluate(lambda g, t: g.resize_bilinear(t, [16, 16]), x, Quantization(0.1))
    real, _ = evaluate(lambda g, t: g.resize_bilinear(t, [16, 16]), x.astype(np.float32))
    assert accepts(result, np.rint(real.value)).all()
    assert not accepts(result, np.floor(real.value)).all()


def test_only_a_border_that_float32_misses_takes_either_pixel():
    # Output 41 of 82 lies on the border between the two pixels, and 41 * float32(2 / 82) is below 1.
    x = np.array([10, 20], np.float32).reshape(1, 1, 2, 1)
    result = evaluate(lambda g, t: g.resize_nearest_neighbor(t, [1, 82]), x)
    assert np.flatnonzero(~determined(result)).tolist() == [41]
    assert evaluate(lambda g, t: g.resize_nearest_neighbor(t, [1, 80]), x)[0].exact


def test_a_variable_size_leaves_the_other_axes_known():
    g = GraphBuilder()
    y = g.resize_bilinear(g.input("x", "float32", [2, 3, 3, 5]), g.input("size", "int32", [2]))
    assert y.shape == (2, None, None, 5)


@pytest.mark.parametrize(
    ("shape", "size", "options", "message"),
    [
        ([1, 2, 2, 1], [0, 2], {}, "size must be positive"),
        ([1, 2, 2, 1], [2, 2, 2], {}, "length of size"),
        ([1, 0, 2, 1], [2, 2], {}, "at least one pixel"),
        ([1, 2, 2, 1], [2, 2], {"align_corners": True, "half_pixel_centers": True}, "excludes"),
    ],
)
def test_rules(shape, size, options, message):
    g = GraphBuilder()
    with pytest.raises(NodeValidationFailure, match=message):
        g.resize_bilinear(g.input("x", "float32", shape), size, **options)
