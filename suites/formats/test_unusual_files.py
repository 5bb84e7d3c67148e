"""Files that say more than the oracle knows, or less than usual, are judged without false alarms."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as tflite

from circlecheck.backends.runtimes.litert import Lite
from circlecheck.oracle import GraphBuilder, NodeValidationFailure, validate
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats import read_model, write_model
from circlecheck.oracle.ir import Model
from suites.formats.samples import repacked, unpacked
from suites.onnx.models import opened, parsed

X = np.float32([[1, -2]])


def reread(model):
    result = read_model(repacked(model))
    validate(result)
    return result


def dense_then_neg():
    g = GraphBuilder()
    y = g.fully_connected(g.input("x", "float32", [1, 2]), np.eye(2, dtype=np.float32), None)
    return unpacked(write_model(g.build(g.neg(y)), "tflite"))


def unevaluated(model, *inputs):
    return {node.op: why for node, why in expect(Case.of(model, inputs)).unevaluated.items()}


def last_output(case):
    return expect(case).values[-1][case.graph.outputs[0]].value.tolist()


@pytest.mark.parametrize(
    ("field", "value", "name"),
    [("quantSpec", [1, 2], "quant_spec"), ("fusedActivationFunction", 99, "fused_activation_function")],
)
def test_an_option_or_a_value_that_is_not_known_makes_the_node_unevaluated(field, value, name):
    model = dense_then_neg()
    options = model.subgraphs[0].operators[0].builtinOptions
    if not hasattr(options, field):
        pytest.skip(f"these bindings lack {name}")
    assert not unevaluated(reread(model), X)
    setattr(options, field, value)
    written_back = read_model(write_model(reread(model), "tflite"))
    ((op, why),) = unevaluated(written_back, X).items()
    assert op == "FULLY_CONNECTED" and name in why


def test_a_field_newer_than_the_bindings_makes_the_node_unevaluated():
    class FutureOptions:
        def Pack(self, builder: flatbuffers.Builder):
            builder.StartObject(20)
            builder.PrependInt32Slot(19, 7, 0)
            return builder.EndObject()

    model = dense_then_neg()
    model.subgraphs[0].operators[0].builtinOptions = FutureOptions()
    assert "newer than the schema" in unevaluated(reread(model), X)["FULLY_CONNECTED"]
    with pytest.raises(NotExportable, match="newer than the schema"):
        write_model(reread(model), "tflite")


def test_custom_quantization_makes_the_node_unevaluated():
    model = dense_then_neg()
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[0].inputs[1]].quantization = tflite.QuantizationParametersT(
        detailsType=tflite.QuantizationDetails.CustomQuantization, details=tflite.CustomQuantizationT([1])
    )
    assert list(unevaluated(reread(model), X)) == ["FULLY_CONNECTED"]


def test_an_unknown_onnx_attribute_makes_the_node_unevaluated():
    model = opened(parsed("g (float[1, 2] x) => (float[1, 2] y) { y = Add <saturate = 1> (x, x) }"))
    assert "saturate" in unevaluated(read_model(write_model(model, "onnx")), X)["onnx.Add"]


@pytest.mark.parametrize("which", ["input", "intermediate"])
def test_a_variable_holds_what_it_is_fed_or_given(which):
    model = dense_then_neg()
    graph = model.subgraphs[0]
    graph.tensors[graph.operators[which == "intermediate"].inputs[0]].isVariable = True
    case = Case(reread(model), [Invocation([X]), Invocation([3 * X])])
    assert last_output(case) == [[-3, 6]]
    for node, expected in zip(case.graph.nodes, ([[3, -6]], [[-3, 6]]), strict=True):
        assert last_output(extract(case.graph, [node], reference_lookups(case))) == expected


def test_a_recurrent_state_that_is_fed_starts_each_call_afresh():
    g = GraphBuilder()
    x, state = (g.input(name, "float32", [1, 2]) for name in ("x", "state"))
    state.variable = True
    eye = np.eye(2, dtype=np.float32)
    graph = g.build(g.rnn(x, eye, 10 * eye, np.zeros(2, np.float32), state))
    case = Case(Model(graph), [Invocation([X, X])] * 2)
    (witnessed,) = Lite("litert").load(write_model(graph, "tflite")).run([X, X])
    assert last_output(case) == witnessed.tolist() == [[11, -22]]


@pytest.mark.parametrize("with_constant", [True, False])
def test_an_input_of_unknown_rank_takes_any_shape(with_constant):
    g = GraphBuilder()
    x = g.input("x", "float32", None)
    model = read_model(write_model(g.build(g.add(x, 1.0 if with_constant else x)), "tflite"))
    assert model.graph.inputs[0].shape is None
    assert last_output(Case.of(model, [X])) == ([[2, -1]] if with_constant else [[2, -4]])


def test_a_file_from_before_has_rank_keeps_its_scalar_inputs():
    g = GraphBuilder()
    model = unpacked(write_model(g.build(g.add(g.input("x", "float32", []), [1.0, 2.0])), "tflite"))
    for tensor in model.subgraphs[0].tensors:
        tensor.hasRank = False
    assert reread(model).graph.inputs[0].shape == ()


def test_only_a_custom_operator_may_have_scratch_operands():
    g = GraphBuilder()
    x, scratch = g.input("x", "float32", [1, 2]), g.input("scratch", "uint8", [64])
    (npu,) = g.custom(scratch, x, custom_code="ethos-u", dtype="float32", shape=[1, 2])
    model = unpacked(write_model(g.build(g.neg(x), g.neg(npu)), "tflite"))
    graph = model.subgraphs[0]
    graph.inputs = graph.inputs[:1]
    case = Case.of(read_model(write_model(reread(model), "tflite")), [X])
    validate(case.model)
    assert list(unevaluated(case.model, X)) == ["CUSTOM"]
    assert last_output(case) == [[-1, 2]]
    graph.operators[1].inputs = graph.operators[0].inputs[:1]
    with pytest.raises(NodeValidationFailure, match="nothing before it produces"):
        reread(model)


def test_a_gru_whose_time_axis_is_in_doubt_is_unevaluated():
    g = GraphBuilder()
    weights, state = np.ones((3, 1), np.float32), np.zeros((2, 1), np.float32)
    x = g.input("x", "float32", [2, 2, 1])
    for time_major in True, False:
        graph = g.build(g.gru(x, weights, None, weights, None, state, time_major=time_major))
        assert bool(unevaluated(graph, np.ones((2, 2, 1), np.float32))) != time_major
