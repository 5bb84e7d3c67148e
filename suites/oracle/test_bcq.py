"""The binary-coded operators, and the packing that they assume."""

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.interpreter import Interpreter
from suites.oracle.quant_helpers import accepts, evaluate

SCALES = np.float32([1.0, 2.0, 0.5])
BINARY = np.int32([[0b001], [0b011], [0b110]])
#: One row of one plane, then one row of two.
CLUSTERS = np.int32([[1, 1], [2, 1]])
MATRIX = np.array([[1, -1, -1, *[-1] * 29], [1.5, 2.5, -1.5, *[-2.5] * 29]])


def product(clusters=CLUSTERS, hidden=3, dtype="float32"):
    g = GraphBuilder()
    x, bias = g.input("x", dtype, [3, 2]), np.float32([10, -20])
    return g.build(g.bcq_fully_connected(x, SCALES, BINARY, bias, clusters, weights_hidden_size=hidden))


def gather(axis):
    g = GraphBuilder()
    return g.build(g.bcq_gather(SCALES, BINARY, g.input("i", "int32", [2]), CLUSTERS, axis=axis))


def test_fully_connected_multiplies_from_the_left():
    graph, x = product(), np.float32([[1, 2], [3, 5], [7, 11]])
    expected = MATRIX[:, :3] @ x + [[10], [-20]]
    assert accepts(evaluate(graph, x), expected, graph.outputs[0]).all()
    assert not accepts(evaluate(graph, x), expected * (1 + 1e-4), graph.outputs[0]).any()


@pytest.mark.parametrize("axis", [0, 1])
def test_gather_takes_rows_or_columns(axis):
    assert np.array_equal(evaluate(gather(axis), np.int32([1, 0])).value, MATRIX.take([1, 0], axis))


def test_an_index_out_of_range_is_undefined():
    graph, interpreter = gather(0), Interpreter()
    result = interpreter.run(graph, [np.int32([2, 0])])[graph.outputs[0]]
    assert result.unknown().all(1).tolist() == [True, False]
    assert interpreter.undefined


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clusters": np.int32([[2, 2]])}, "planes stored"),
        ({"clusters": np.int32([[0, 1], [3, 1]])}, "needs bits"),
        ({"hidden": 4}, "weights_hidden_size"),
        ({"dtype": "int32"}, "input is int32"),
    ],
)
def test_inconsistent_operands_are_refused(change, message):
    with pytest.raises(NodeValidationFailure, match=message):
        product(**change)
