import numpy as np
import pytest

from circlecheck.backends.contract import describe
from circlecheck.backends.runtimes.lrn import LrnBackend
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.formats import write_model
from circlecheck.oracle.kernels import LAYOUTS
from suites.kernels.reference import lrn_reference, ulp_error
from suites.kernels.running import normal

OPTIONS = {"radius": 2, "alpha": 2.0**-10, "beta": 0.75, "bias": 1.5}


def error(actual, x):
    """Against TF Lite's definition: the last axis, and an alpha that is not divided."""
    assert (actual.shape, actual.dtype) == (x.shape, np.float32)
    exact = lrn_reference(x.reshape(-1, x.shape[-1]), size=5, alpha=5 * 2.0**-10, k=1.5)
    return ulp_error(actual, exact.reshape(x.shape))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 3, 4, 19), (3, 19), (0, 3, 4, 19)])
def test_a_graph_with_a_chain_fan_out_and_a_constant(layout, shape):
    x, constant = normal(shape), normal((1, 2, 2, 9), seed=1)
    g = GraphBuilder()
    first = g.local_response_normalization(g.input("x", "float32", shape), **OPTIONS)
    others = [g.local_response_normalization(t, **OPTIONS) for t in (first, first, g.constant(constant))]
    outputs = LrnBackend(layout).run(write_model(g.build(first, *others), "tflite"), [x])
    for actual, source in zip(outputs, [x, outputs[0], outputs[0], constant], strict=True):
        assert error(actual, source) <= 5


def test_a_loaded_model_takes_any_size_of_a_dynamic_dimension():
    g = GraphBuilder()
    graph = g.build(g.local_response_normalization(g.input("x", "float32", [None, 2, 2, 9]), **OPTIONS))
    backend = LrnBackend("nChw8c")
    backend.configure({"isa": "portable", "threads": "2"})
    session = backend.load(write_model(graph, "tflite"))
    for batch in 1, 3:
        x = normal((batch, 2, 2, 9))
        assert error(session.run([x])[0], x) <= 5


@pytest.mark.parametrize(("op", "dtype"), [("RELU", "float32"), ("LOCAL_RESPONSE_NORMALIZATION", "float16")])
def test_anything_else_is_unsupported(op, dtype):
    g = GraphBuilder()
    model = write_model(g.build(g.op(op, g.input("x", dtype, [1, 1, 1, 4]))), "tflite")
    backend = LrnBackend("nchw")
    assert not backend.accepts(op, dtype)
    with pytest.raises(NotImplementedError, match=op):
        backend.run(model, [np.ones((1, 1, 1, 4), dtype)])


def test_it_keeps_the_contract_and_refuses_bad_options():
    backend = LrnBackend("nChw16c")
    assert describe(backend, "lrn").name == "lrn-nChw16c"
    for options, message in ({"speed": "1"}, "threads and isa"), ({"isa": "mmx"}, "not available"):
        with pytest.raises(ValueError, match=message):
            backend.configure(options)
