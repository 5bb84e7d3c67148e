import numpy as np
import pytest
from hypothesis import find, given, settings

from circlecheck import InputError
from circlecheck.oracle import validate
from circlecheck.strategies import graphs, operators, tensors

SEARCH = settings(max_examples=2000, derandomize=True, database=None)


@given(graphs(max_ops=12, dynamic=True))
def test_graphs_are_valid(case):
    validate(case.model)
    for call in case.calls:
        inputs = case.model.entry(call.signature).inputs
        assert [array.dtype for array in call.inputs] == [tensor.dtype.numpy for tensor in inputs]


@given(graphs(ops=["add", "TANH"], dtypes=["float32"], min_ops=3))
def test_graphs_keep_to_the_chosen_operators_and_types(case):
    assert {node.op for node in case.graph.nodes} <= {"ADD", "TANH"}
    assert {str(tensor.dtype) for tensor in case.graph.tensors()} == {"float32"}
    assert 3 <= len(case.graph.nodes) <= 5


def test_graphs_shrink_to_one_operator_on_tiny_tensors():
    strategy = graphs(ops=["ADD", "MUL", "TANH", "NEG"])
    case = find(strategy, lambda case: any(node.op == "TANH" for node in case.graph.nodes), settings=SEARCH)
    assert len(case.graph.nodes) == 1
    assert [array.size for array in case.inputs] == [1]


@pytest.mark.parametrize(
    "wanted",
    [
        lambda x: x.ndim == 7,
        lambda x: x.ndim == 0,
        lambda x: x.size == 0,
        lambda x: np.isnan(x).any(),
        lambda x: (x % 1 == 0.5).any(),
        lambda x: x.ndim > 0 and x.shape[-1] == 17,
    ],
)
def test_tensors_reach_the_corners(wanted):
    with np.errstate(all="ignore"):
        assert wanted(find(tensors(special=True), wanted, settings=SEARCH))


@given(tensors("int64", [2, 3]))
def test_tensors_have_the_type_and_shape_asked_for(array):
    assert (array.dtype, array.shape) == (np.int64, (2, 3))


def test_an_unknown_operator_is_named():
    with pytest.raises(InputError, match="did you mean CONV_2D"):
        operators("CONV_2E")
