import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType, Quantization
from suites.oracle.pointwise_helpers import (
    Result,
    check_against_tensorflow,
    f32,
    inferred,
)

COMPARISONS = ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]
RAW_NAMES = {
    op: op.title().replace("_", "") for op in (*COMPARISONS, "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT")
}


@pytest.mark.parametrize("op", RAW_NAMES)
def test_reference_agrees_with_tensorflow(op):
    check_against_tensorflow(
        op,
        lambda tf, *operands: getattr(tf.raw_ops, RAW_NAMES[op])(**dict(zip("xy", operands, strict=False))),
    )


def test_selection_agrees_with_tensorflow():
    check_against_tensorflow("SELECT", lambda tf, c, t, e: tf.raw_ops.Select(condition=c, x=t, y=e))
    check_against_tensorflow("SELECT_V2", lambda tf, c, t, e: tf.raw_ops.SelectV2(condition=c, t=t, e=e))


@pytest.mark.parametrize("op", COMPARISONS)
def test_nan_is_unordered(op):
    assert Result(op, f32(np.nan, 1, np.nan), f32(1, np.nan, np.nan)).only(op == "NOT_EQUAL")


def test_operands_of_one_scale_are_compared_exactly():
    quant = Quantization(1e-4)
    result = Result("LESS", (np.int8([4, 5]), quant), (np.int8([5, 5]), quant))
    assert result.only([True, False])


def test_a_near_tie_between_two_scales_goes_either_way():
    x, y = (np.int8([3, 3]), Quantization(0.1)), (np.int8([1, 2]), Quantization(0.3))
    assert Result("LESS", x, y).determined.tolist() == [False, True]


def test_a_vector_condition_picks_rows_in_select_and_columns_in_select_v2():
    condition, ones, zeros = np.array([True, False]), np.ones((2, 2), np.int32), np.zeros((2, 2), np.int32)
    assert Result("SELECT", condition, ones, zeros).only([[1, 1], [0, 0]])
    assert Result("SELECT_V2", condition, ones, zeros).only([[1, 0], [1, 0]])


@pytest.mark.parametrize(
    ("op", "operands", "message"),
    [
        ("LESS", [("float32", [2]), ("int32", [2])], "float32 and int32"),
        ("SELECT", [("bool", [2]), ("int8", [2]), ("int32", [2])], "int8 and int32"),
        ("SELECT_V2", [("bool", [2]), ("int8", [2]), ("int32", [2])], "int8 and int32"),
        ("SELECT_V2", [("int32", [2]), ("int8", [2]), ("int8", [2])], "condition is int32"),
        ("SELECT", [("bool", [3]), ("int8", [2, 3]), ("int8", [2, 3])], "3 and 2"),
    ],
)
def test_errors_name_the_cause(op, operands, message):
    with pytest.raises(NodeValidationFailure, match=f"{op}.*{message}"):
        inferred(op, *operands)


def test_result_types():
    assert inferred("EQUAL", ("float32", [2, 1]), ("float32", [None])).dtype is DType.BOOL
    assert inferred("LOGICAL_NOT", ("int32", [2])).dtype is DType.INT32
    assert inferred("SELECT", ("bool", [4]), ("int8", [None, 3]), ("int8", None)).shape == (4, 3)
