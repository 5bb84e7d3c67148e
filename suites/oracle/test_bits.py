import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from suites.oracle.control_helpers import accepts, apply, generated, graph_of, run

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64")


@pytest.mark.parametrize("op", ["BITWISE_XOR", "RIGHT_SHIFT", "BITCAST"])
def test_agrees_with_tensorflow(op):
    tf = pytest.importorskip("tensorflow")
    for node, operands, (result,) in generated(op, 60, (*INTEGERS, "float16", "float32", "float64")):
        if op == "BITCAST":
            witness = tf.bitcast(operands[0], node.outputs[0].dtype.numpy)
        else:
            function = tf.bitwise.bitwise_xor if op == "BITWISE_XOR" else tf.bitwise.right_shift
            witness = function(*np.broadcast_arrays(*operands))
        assert accepts(result, witness.numpy())
        assert op == "BITCAST" or result.is_point()


def test_a_shift_out_of_range_is_undetermined():
    y = apply("RIGHT_SHIFT", np.int8([-128] * 4), np.int8([7, 0, 8, -1]))
    assert y.value[:2].tolist() == [-1, -128] and y.unknown().tolist() == [False, False, True, True]


def test_bitcast_splits_into_little_endian_parts_and_knows_no_bits_of_a_nan():
    y = apply("BITCAST", np.float32([1.0, -0.0, np.nan]), dtype="uint16")
    assert y.value[:2].tolist() == [[0, 0x3F80], [0, 0x8000]]
    assert y.unknown().tolist() == [[False] * 2, [False] * 2, [True] * 2]


def test_the_bits_of_a_rounded_result_or_a_computed_zero_are_undetermined():
    graph = graph_of(lambda g, x: g.bitcast(g.mul(x, 0.1), dtype="int32"), ("float32", [3]))
    assert run(graph, [1, 3, 0])[0].unknown().tolist() == [False, True, True]


def test_errors_name_both_types():
    with pytest.raises(
        NodeValidationFailure, match=r"int8 to int32 needs a last dimension of 4, not shape \[3\]"
    ):
        apply("BITCAST", np.zeros(3, np.int8), dtype="int32")
    with pytest.raises(NodeValidationFailure, match="int8 and int32"):
        apply("BITWISE_XOR", np.int8([1]), np.int32([1]))
