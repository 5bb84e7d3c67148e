import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import CheckFailure, NodeValidationFailure
from circlecheck.oracle.ir import DType
from circlecheck.oracle.passes import specialize_function
from suites.passes.support import evaluate, gru_iterator

F32, I32, U32, DYNAMIC = "float32", "int32", "uint32", "dynamic"
S, ANY, RANK_3 = (1, 2, 3), None, (None, None, None)
NO_VALUES = [None, None]


def add_convert(first, second):
    g = GraphBuilder()
    p0, p1 = g.input("p0", *first), g.input("p1", *second)
    return g.build(g.add(p0, g.cast(p1, dtype=F32)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((F32, S), (I32, S)),
        ((DYNAMIC, S), (DYNAMIC, S)),
        ((F32, ANY), (I32, ANY)),
        ((F32, RANK_3), (I32, RANK_3)),
    ],
    ids=["1-static", "2-dynamic-types", "3-dynamic-rank", "4-dynamic-dimensions"],
)
def test_the_output_becomes_static(first, second):
    graph = add_convert(first, second)
    before = repr(graph)
    (output,) = specialize_function(graph, [F32, I32], [S, S], NO_VALUES).outputs
    assert (output.dtype, output.shape) == (DType.FLOAT32, S)
    assert repr(graph) == before


def test_5_a_value_becomes_a_constant():
    graph = add_convert((F32, RANK_3), (I32, RANK_3))
    result = specialize_function(graph, [F32, I32], [S, S], [None, [5, 0, 3, 8, 5, 8]])
    cast, add = result.nodes
    assert (add.op, add.outputs, add.inputs[1], cast.op) == ("ADD", result.outputs, cast.outputs[0], "CAST")
    assert (add.outputs[0].dtype, add.outputs[0].shape) == (DType.FLOAT32, S)
    constant = cast.inputs[0]
    assert (constant.dtype, constant.shape) == (DType.INT32, S)
    assert constant.data.tolist() == [[[5, 0, 3], [8, 5, 8]]]
    assert [tensor.name for tensor in result.inputs] == ["p0", "p1"]
    assert result.inputs[1].data is None


REFUSALS = {
    "6-shapes-clash": (
        (F32, ANY),
        (I32, ANY),
        [F32, I32],
        [S, (1, 2, 3, 4)],
        NO_VALUES,
        NodeValidationFailure,
    ),
    "7-types-clash": ((DYNAMIC, S), (DYNAMIC, S), [U32, I32], [S, S], NO_VALUES, NodeValidationFailure),
    "8-other-rank": ((F32, RANK_3), (I32, RANK_3), [F32, I32], [S, (1, 2, 3, 4)], NO_VALUES, CheckFailure),
    "9-other-size": ((F32, S), (I32, (1, None, 3)), [F32, I32], [S, (1, 9, 4)], NO_VALUES, CheckFailure),
    "10-three-types": ((F32, S), (I32, S), [F32, I32, U32], [S, S], NO_VALUES, CheckFailure),
    "11-three-shapes": ((F32, S), (I32, S), [F32, I32], [S, S, (4, 5, 6)], NO_VALUES, CheckFailure),
    "12-three-values": ((F32, S), (I32, S), [F32, I32], [S, S], [None] * 3, CheckFailure),
    "other-type": ((F32, S), (I32, S), [F32, U32], None, None, CheckFailure),
    "unknown-type": ((F32, S), (I32, S), [F32, "int33"], None, None, CheckFailure),
    "negative-size": ((F32, ANY), (I32, ANY), None, [S, (-2,)], None, CheckFailure),
    "value-too-short": ((F32, S), (I32, S), None, None, [None, [1, 2]], CheckFailure),
    "value-transposed": ((F32, S), (I32, S), None, None, [None, np.zeros((3, 2, 1))], CheckFailure),
    "value-fractional": ((F32, S), (I32, S), None, None, [None, [0.5] * 6], CheckFailure),
    "value-too-large": ((F32, S), (I32, S), None, None, [None, [2**31] * 6], CheckFailure),
    "value-of-text": ((F32, S), (I32, S), None, None, [["1"] * 6, None], CheckFailure),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_have_their_exact_class(case):
    first, second, *arguments, error = REFUSALS[case]
    with pytest.raises(CheckFailure) as raised:
        specialize_function(add_convert(first, second), *arguments)
    assert type(raised.value) is error
    assert ("ADD node" in str(raised.value)) == (error is NodeValidationFailure)


def test_a_value_for_an_input_that_stays_dynamic_is_ignored():
    graph = specialize_function(
        add_convert((F32, RANK_3), (I32, RANK_3)), values=[None, np.zeros(S, np.int32)]
    )
    assert graph.nodes[0].inputs == [graph.inputs[1]]


def test_a_value_fixes_the_shapes_that_depend_on_it():
    g = GraphBuilder()
    graph = g.build(g.reshape(g.input("x", F32, [6]), g.input("shape", I32, [2])))
    assert specialize_function(graph, values=[None, [-1, 2]]).outputs[0].shape == (3, 2)


def test_the_number_of_iterations_follows_the_shape():
    graph = gru_iterator(steps=None)
    assert graph.outputs[0].shape == (None, 1, 128)
    pinned = specialize_function(graph, shapes=[(5, 1, 16), (1, 128)])
    assert pinned.outputs[0].shape == (5, 1, 128)
    (states,) = evaluate(pinned, np.zeros((5, 1, 16)), np.ones((1, 128)))
    assert states[:, 0, 0].tolist() == [0.5, 0.25, 0.125, 0.0625, 0.03125]
