import pytest
from ai_edge_litert import schema_py_generated as tflite

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.formats import write_model
from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.passes import infer_types, validate


def relu(output_dtype):
    x, y = Tensor("graph_input", DType.INT8, (1, 3, 100, 100)), Tensor("graph_output", output_dtype, None)
    return Graph([x], [y], [Node("RELU", [x], [y])])


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_int8_passes_through_relu_to_the_output_and_into_the_file(format):
    graph = infer_types(relu(DType.DYNAMIC))
    assert graph.nodes[0].outputs[0].dtype is graph.outputs[0].dtype is DType.INT8
    (written,) = tflite.ModelT.InitFromPackedBuf(write_model(graph, format)).subgraphs
    for index in written.operators[0].outputs[0], written.outputs[0]:
        assert written.tensors[index].type == tflite.TensorType.INT8
        assert written.tensors[index].shape.tolist() == [1, 3, 100, 100]


def test_an_output_whose_declared_type_disagrees_is_named():
    with pytest.raises(NodeValidationFailure, match=r"RELU node 'graph_output': gives int8.*float32"):
        validate(relu(DType.FLOAT32))


def test_shapes_computed_from_shapes_are_known():
    g = GraphBuilder()
    x = g.input("x", "float32", [2, 3])
    graph = g.build(g.fill(g.mul(g.shape(x, out_type="int32"), 2), 1.0))
    assert graph.outputs[0].shape == (None, None)
    assert infer_types(graph).outputs[0].shape == (4, 6)


def test_a_tensor_that_nothing_produces_is_named():
    graph = relu(DType.INT8)
    graph.inputs.clear()
    with pytest.raises(NodeValidationFailure, match="reads 'graph_input'"):
        validate(graph)
