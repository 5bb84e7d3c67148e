"""A slack that was fitted to one kernel's method neither hides its faults nor lets truncation pass."""

import numpy as np
import pytest

from circlecheck.oracle.ir import Quantization
from suites.oracle.pointwise_helpers import Result, truncation_is_flagged


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, shape).astype(dtype)


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("zero_point", [0, -5])
def test_a_global_pool_must_not_truncate(keep_dims, zero_point):
    x = integers("int8", 1, 4, 4, 512), Quantization(0.05, zero_point)
    assert truncation_is_flagged("MEAN", x, [1, 2], quant=Quantization(0.1), keep_dims=keep_dims)


def test_a_16_bit_root_is_judged_next_to_its_pole():
    stored = np.arange(1, 1000, dtype=np.int16)
    result = Result("RSQRT", (stored, Quantization(1e-3)), quant=Quantization(1e-3))
    right = np.rint(1e3 / np.sqrt(stored * 1e-3))
    assert result.only(right)
    assert not result.accepts(right + 34).any()


FINE, COARSE = Quantization(2.0**-15), Quantization(0.01)
WORDS = integers("int16", 2, 2000)


@pytest.mark.parametrize(
    ("op", "operands", "quant"),
    [
        ("EXP", [(WORDS // 64, COARSE)], Quantization(0.005)),
        ("LOG", [(np.arange(1, 500, dtype=np.int16), COARSE)], Quantization(2e-4)),
        ("TANH", [(WORDS // 512, FINE)], Quantization(2e-6)),
        ("SOFTMAX", [(WORDS, COARSE)], FINE),
        ("SQUARED_DIFFERENCE", [(WORDS // 4096, COARSE), (WORDS[::-1] // 4096, COARSE)], Quantization(1e-6)),
        ("REDUCE_PROD", [(integers("int8", 50, 6), COARSE), [1]], Quantization(1e-4)),
        ("HARD_SWISH", [(integers("int8", 200), Quantization(1.0))], Quantization(0.003)),
    ],
)
def test_no_method_leaves_a_result_undetermined(op, operands, quant):
    assert Result(op, *operands, quant=quant).determined.all()
