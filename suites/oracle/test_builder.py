import pytest

from circlecheck import CheckFailure, GraphBuilder, NodeValidationFailure
from circlecheck.oracle import validate


def test_the_text_form_shows_types_constants_and_options():
    g = GraphBuilder()
    x = g.input("x", "float32", [None, 2])
    graph = g.build(g.add(x, g.constant([1.0, 2.5], name="c"), activation="RELU", name="y"))
    assert repr(graph).splitlines() == [
        "graph main(x: float32[?,2]):",
        "  const c: float32[2] = [1.0, 2.5]",
        "  y: float32[?,2] = ADD(x, c, activation=RELU)",
        "  return y",
    ]


@pytest.mark.parametrize(
    ("dtype", "shape", "options", "cause"),
    [
        ("uint32", [2], {}, "ADD node 'sum': x and y must have one type, but are float32 and uint32"),
        ("float32", [3], {}, r"ADD node 'sum': shapes \[2\] and \[3\] do not broadcast"),
        ("float32", [2], {"activation": "GELU"}, "must be one of NONE, RELU"),
        ("float32", [2], {"stride": 2}, "has no option 'stride'"),
    ],
)
def test_errors_name_the_node_and_the_cause(dtype, shape, options, cause):
    g = GraphBuilder()
    with pytest.raises(NodeValidationFailure, match=cause):
        g.add(g.input("x", "float32", [2]), g.input("y", dtype, shape), name="sum", **options)


def test_dynamic_types_and_ranks_are_carried():
    g = GraphBuilder()
    y = g.mul(g.input("a", "dynamic", None), g.input("b", "int32", [2]))
    assert (str(y.dtype), y.shape) == ("int32", None)


def test_a_tensor_of_another_graph_is_refused():
    g, other = GraphBuilder(), GraphBuilder()
    with pytest.raises(NodeValidationFailure, match="nothing before it produces"):
        g.build(g.neg(other.input("x", "float32", [1])))


def test_an_output_whose_declared_type_disagrees_is_refused():
    g = GraphBuilder()
    graph = g.build(g.neg(g.input("x", "int32", [1]), name="y"))
    graph.outputs[0].dtype = g.input("f", "float32", []).dtype
    with pytest.raises(CheckFailure, match="gives int32, but 'y' is declared float32"):
        validate(graph)
