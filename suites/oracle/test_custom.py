import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

from circlecheck.oracle.formats import read_model, write_model
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.passes.validation import validate
from suites.oracle.control_helpers import accepts, apply, graph_of, run


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def test_an_unknown_operator_keeps_its_declared_types_and_does_not_stop_the_model():
    def model(g, x):
        return *g.custom(x, custom_code="Mine", dtype=["int8", "bool"], shape=[[3], []]), g.neg(x)

    graph, machine = graph_of(model, ("float32", [])), Interpreter()
    assert [(t.dtype, t.shape) for t in graph.outputs[:2]] == [(DType.INT8, (3,)), (DType.BOOL, ())]
    first, _, rest = run(graph, 2, machine=machine)
    assert first.unknown().all() and rest.value == -2
    assert list(machine.unevaluated.values()) == ["the custom operator 'Mine' has no known definition"]
    assert not machine.undefined


def test_a_custom_operator_may_have_no_outputs():
    x = Tensor("x", DType.FLOAT32, ())
    options = {"custom_code": "Print", "custom_options": b"\x01"}
    graph = read_model(write_model(Graph([x], [x], [Node("CUSTOM", [x], [], options)]), "circle")).graph
    validate(graph)
    assert graph.nodes[0].options == options and run(graph, 2)[0].value == 2


def test_batch_matmul_v2_has_the_type_of_its_first_operand():
    graph = graph_of(lambda g, x: g.custom(x, x, custom_code="BatchMatMulV2"), ("int64", [2, 2]))
    assert (graph.outputs[0].dtype, graph.outputs[0].shape) == (DType.INT64, (2, 2))


@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_batch_matmul_v2_agrees_with_tensorflow(adj_x, adj_y):
    tf = pytest.importorskip("tensorflow")
    x, y, flags = normal(2, 1, 4, 4), normal(3, 4, 4), {"adj_x": adj_x, "adj_y": adj_y}
    result = apply("CUSTOM", x, y, custom_code="BatchMatMulV2", custom_options=flexbuffers.Dumps(flags))
    witness = tf.raw_ops.BatchMatMulV2(x=x, y=y, **flags).numpy()
    assert accepts(result, witness) and not accepts(result, witness * np.float32(1.0001))


@pytest.mark.parametrize(("columns", "raw"), [(3, b""), (2, b"\xff\xff\xff")])
def test_a_node_that_breaks_its_definition_loads_and_has_no_answer(columns, raw):
    options = {"custom_code": "BatchMatMulV2", "custom_options": raw, "dtype": "float32", "shape": [2, 2]}
    graph, machine = (
        graph_of(lambda g, x: g.custom(x, x, **options), ("float32", [2, columns])),
        Interpreter(),
    )
    assert run(graph, normal(2, columns), machine=machine)[0].unknown().all() and machine.undefined


@pytest.mark.parametrize(("padding", "shape"), [("SAME", (1, 8, 6, 2)), ("VALID", (1, 9, 8, 2))])
def test_the_mediapipe_transposed_convolution_agrees_with_tensorflow(padding, shape):
    tf = pytest.importorskip("tensorflow")
    x, weights, bias = normal(1, 4, 6, 5), normal(2, 3, 3, 5), normal(2)
    raw = struct.pack("<3i", 1 if padding == "SAME" else 2, 1, 2)
    result = apply("CUSTOM", x, weights, bias, custom_code="Convolution2DTransposeBias", custom_options=raw)
    witness = tf.nn.conv2d_transpose(x, weights.transpose(1, 2, 0, 3), shape, (2, 1), padding).numpy() + bias
    assert accepts(result, witness) and not accepts(result, witness * np.float32(1.0001))
