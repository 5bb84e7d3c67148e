import numpy as np
import pytest

from circlecheck.oracle.ir import DType, Quantization
from suites.oracle.pointwise_helpers import (
    Result,
    check_against_tensorflow,
    f32,
    inferred,
    truncation_is_flagged,
)

WITNESSES = {
    "ABS": "abs", "NEG": "negative", "SIGN": "sign", "SQUARE": "square", "SQRT": "sqrt", "RSQRT": "rsqrt",
    "EXP": "exp", "LOG": "log", "SIN": "sin", "COS": "cos", "CEIL": "ceil", "FLOOR": "floor", "ROUND": "rint",
}  # fmt: skip
EVERY_INT8 = np.arange(-128, 128, dtype=np.int8)


@pytest.mark.parametrize("op", WITNESSES)
def test_reference_agrees_with_tensorflow(op):
    check_against_tensorflow(op, lambda tf, x: getattr(tf.math, WITNESSES[op])(x))


@pytest.mark.parametrize("op", ["SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_correctly_rounded_results_are_accepted(op, dtype):
    mpmath = pytest.importorskip("mpmath")
    function = (lambda x: 1 / mpmath.sqrt(x)) if op == "RSQRT" else getattr(mpmath, op.lower())
    x = np.geomspace(1e-3, 10, 60).astype(dtype)
    with mpmath.workdps(40):
        exact = [float(function(mpmath.mpf(float(each)))) for each in x]
    assert Result(op, x).accepts(exact).all()


@pytest.mark.parametrize("op", ["SQUARE", "SQRT", "RSQRT", "EXP", "LOG", "SIN", "COS"])
def test_an_error_of_1e_5_is_rejected(op):
    result = Result(op, f32(0.3, 0.5, 2.0, 2.5))
    assert result.only(result.value)
    assert not result.accepts(result.value * (1 + 1e-5)).any()


@pytest.mark.parametrize(
    ("op", "x", "right", "wrong"),
    [
        ("RSQRT", 0.0, np.inf, np.nan),
        ("RSQRT", -0.0, -np.inf, np.inf),
        ("SQRT", -1.0, np.nan, 0),
        ("LOG", 0.0, -np.inf, -3e38),
        ("EXP", 100.0, np.inf, 3e38),
        ("EXP", -np.inf, 0, np.nan),
        ("SIN", np.inf, np.nan, 0),
        ("ABS", np.nan, np.nan, 0),
        ("ROUND", 2.5, 2, 3),
        ("ROUND", 0.49999997, 0, 1),
    ],
)
def test_special_values_are_judged(op, x, right, wrong):
    result = Result(op, f32(x))
    assert result.only(right)
    assert not result.accepts(wrong).any()


def test_a_huge_argument_leaves_only_the_range_of_a_cosine():
    result = Result("COS", f32(1e12, 1e12, 1e12, 1e12))
    assert not result.determined.any()
    assert result.accepts([-1, 1, 3, np.nan]).tolist() == [True, True, False, False]


def test_a_large_argument_is_still_judged():
    result = Result("SIN", f32(1e5, 1e6, 1e7))
    assert result.only(result.value)
    assert not result.accepts(result.value + 1e-3).any()


def test_negating_the_least_integer_is_undetermined():
    assert Result("NEG", np.int8([-128, 127])).determined.tolist() == [False, True]


@pytest.mark.parametrize(
    ("x", "dtype", "expected"),
    [
        (f32(-2.9, -0.5, 2.9), "int32", [-2, 0, 2]),
        (f32(-0.5, 255.5), "uint8", [0, 255]),
        (f32(0, -0.0, 0.1, np.nan), "bool", [False, False, True, True]),
        (f32(1e5, 1.0), "float16", [np.inf, 1]),
        (np.int64([2**53 + 1]), "uint64", [2**53 + 1]),
        (np.int32([2**24 + 1]), "float64", [2**24 + 1]),
        (np.array([True, False]), "float32", [1, 0]),
        (np.complex64([2.5 + 1j]), "int32", [2]),
        (f32(1.5), "complex64", [1.5]),
    ],
)
def test_cast(x, dtype, expected):
    result = Result("CAST", x, dtype=dtype)
    assert result.only(expected)
    assert not result.accepts(np.equal(expected, 0)).any()


@pytest.mark.parametrize(
    ("x", "dtype"),
    [(f32(2**31, np.nan, -np.inf), "int32"), (f32(2**63), "int64"), (np.int32([-1, 256]), "uint8")],
)
def test_a_cast_out_of_range_is_undetermined(x, dtype):
    assert not Result("CAST", x, dtype=dtype).determined.any()


def test_cast_follows_the_declared_type_and_else_its_option():
    assert inferred("CAST", ("float32", [2]), dtype="int8", out_data_type="int64").dtype is DType.INT8
    assert inferred("CAST", ("float32", [2]), out_data_type="int64").dtype is DType.INT64


@pytest.mark.parametrize("op", ["ABS", "SQRT", "RSQRT", "EXP", "LOG"])
def test_a_truncating_kernel_is_flagged(op):
    x = (EVERY_INT8[1:], Quantization(0.0047, -128))
    assert truncation_is_flagged(op, x, quant=Quantization(0.0213, -40))


def test_a_16_bit_table_may_interpolate_but_not_more_coarsely():
    x = np.arange(-32768, 32767, 37, dtype=np.int16)
    scale, step = 1e-4, np.exp(3.3) / 32767
    result = Result("EXP", (x, Quantization(scale)), quant=Quantization(step))

    def looked_up(segment):
        knots = np.arange(-32768, 32769, segment)
        return np.rint(np.interp(x, knots, np.rint(np.exp(knots * scale) / step)))

    assert result.only(looked_up(128))
    assert not result.accepts(looked_up(512)).all()


def test_a_negative_quantized_operand_of_a_root_is_undefined():
    result = Result("RSQRT", (np.int8([-1, 4]), Quantization(1.0)))
    assert result.interpreter.undefined
    assert result.determined.tolist() == [False, True]
