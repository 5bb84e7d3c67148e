import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from circlecheck.oracle.kernels import LAYOUTS, physical_shape, reorder

layouts = st.sampled_from(LAYOUTS)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.tuples(st.integers(0, 2), st.integers(0, 40), st.integers(0, 3), st.integers(0, 3)), layouts, layouts
)
def test_reorders_round_trip_bit_for_bit(shape, first, second):
    bits = np.random.default_rng(0).integers(0, 2**32, shape, np.uint32)
    there = reorder(bits.view(np.float32), "nchw", first)
    further = reorder(there, first, second, channels=shape[1])
    assert (there.shape, further.shape) == (physical_shape(shape, first), physical_shape(shape, second))
    assert np.array_equal(reorder(further, second, "nchw", channels=shape[1]).view(np.uint32), bits)


@pytest.mark.parametrize(("layout", "block"), [("nChw8c", 8), ("nChw16c", 16)])
def test_a_channel_lies_in_its_block_and_lane_and_padding_is_zero(layout, block):
    x = np.arange(1, 2 * 19 * 2 * 3 + 1, dtype=np.int16).reshape(2, 19, 2, 3)
    blocked = reorder(x, "nchw", layout)
    assert blocked.dtype == np.int16
    for channel in range(blocked.shape[1] * block):
        lane = blocked[:, channel // block, :, :, channel % block]
        assert np.all(lane == (x[:, channel] if channel < 19 else 0))


def test_nhwc_is_the_transpose_and_the_result_is_always_a_copy():
    x = np.arange(24.0).reshape(1, 2, 3, 4)
    assert np.array_equal(reorder(x, "nchw", "nhwc"), x.transpose(0, 2, 3, 1))
    assert not np.shares_memory(reorder(x, "nchw", "nchw"), x)


def test_channels_tells_padding_from_data():
    dirty = np.ones((1, 1, 1, 1, 8), np.float32)
    assert reorder(dirty, "nChw8c", "nchw").shape == (1, 8, 1, 1)
    assert reorder(dirty, "nChw8c", "nChw16c", channels=3).ravel().tolist() == [1] * 3 + [0] * 13


@pytest.mark.parametrize(
    ("shape", "source", "target", "channels", "message"),
    [
        ((1, 2, 3, 4), "nchw", "NHWC", None, "unknown layout 'NHWC'"),
        ((1, 2, 3), "nchw", "nhwc", None, "4 dimensions"),
        ((1, 2, 3, 4, 16), "nChw8c", "nchw", None, r"\[N, blocks, H, W, 8\]"),
        ((1, 2, 3, 4, 8), "nChw8c", "nchw", 8, "exactly 8 channels"),
        ((1, 2, 3, 4, 8), "nChw8c", "nchw", 17, "exactly 17 channels"),
        ((1, 2, 3, 4), "nchw", "nhwc", 1, "exactly 1 channels"),
    ],
)
def test_bad_reorders_are_refused(shape, source, target, channels, message):
    with pytest.raises(ValueError, match=message):
        reorder(np.zeros(shape), source, target, channels=channels)
