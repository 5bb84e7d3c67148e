import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType
from suites.oracle.control_helpers import accepts, apply, generated, graph_of, run


@pytest.mark.parametrize(("op", "name"), [("REAL", "real"), ("IMAG", "imag"), ("COMPLEX_ABS", "abs")])
def test_parts_agree_with_tensorflow(op, name):
    tf = pytest.importorskip("tensorflow")
    for _, (x,), (result,) in generated(op, 20, ("complex64", "complex128")):
        witness = getattr(tf.math, name)(x).numpy()
        assert accepts(result, witness)
        assert not witness.any() or not accepts(result, witness * witness.dtype.type(1.00001))


def test_rfft2d_agrees_with_tensorflow():
    tf = pytest.importorskip("tensorflow")
    for _, (x, lengths), (result,) in generated("RFFT2D", 40):
        assert x.size == 0 or accepts(result, tf.signal.rfft2d(x, lengths).numpy())


def test_rfft2d_accepts_a_plain_sum_in_float32_and_rejects_small_faults():
    x = np.random.default_rng(0).standard_normal((4, 16)).astype(np.float32)
    rows, columns = (
        np.exp(-2j * np.pi * np.outer(range(n), range(n)) / n).astype(np.complex64) for n in x.shape
    )
    plain = (rows @ x @ columns)[:, :9]
    (result,) = run(graph_of(lambda g, x: g.rfft2d(x, [4, 16]), ("float32", x.shape)), x)
    assert accepts(result, plain)
    assert not accepts(result, plain.conj()) and not accepts(result, plain * np.complex64(1.0001))


def test_an_infinity_spoils_only_its_own_matrix():
    x = np.ones((2, 2, 2), np.float32)
    x[1, 0, 0] = np.inf
    (result,) = run(graph_of(lambda g, x: g.real(g.rfft2d(x, [2, 2])), ("float32", x.shape)), x)
    assert result.unknown().sum((1, 2)).tolist() == [0, 4]


def test_types_and_shapes():
    graph = graph_of(lambda g, x, n: g.rfft2d(x, n), ("float32", [5, None, 3]), ("int32", [2]))
    assert (graph.outputs[0].dtype, graph.outputs[0].shape) == (DType.COMPLEX64, (5, None, None))
    with pytest.raises(NodeValidationFailure, match="float32, but must be one of complex64, complex128"):
        apply("REAL", np.float32([1]))
    with pytest.raises(NodeValidationFailure, match="must be positive"):
        graph_of(lambda g, x: g.rfft2d(x, [0, 2]), ("float32", [2, 2]))
