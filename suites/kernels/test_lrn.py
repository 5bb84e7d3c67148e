"""The kernel's results against the float64 definition. Every run also checks padding and stray accesses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper
from onnx.reference import ReferenceEvaluator

from circlecheck.oracle.kernels import LAYOUTS, Lrn, available_isas, plan, reorder
from suites.kernels.reference import lrn_reference, ulp_error
from suites.kernels.running import error, fenced, normal, run

ULP = 5
pytestmark = pytest.mark.usefixtures("fenced_scratch")
every_layout = pytest.mark.parametrize("layout", LAYOUTS)
every_isa = pytest.mark.parametrize("isa", available_isas())
both_modes = pytest.mark.parametrize("across", [True, False], ids=["across", "within"])


@pytest.fixture(scope="module")
def fenced_scratch():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "aligned_empty", lambda shape: fenced(shape, at_end=True)[0])
        yield


@pytest.mark.parametrize("size", [1, 4, 5])
def test_the_reference_agrees_with_onnx(size):
    x = normal((2, 7, 2, 3))
    node = helper.make_node("LRN", ["x"], ["y"], size=size, alpha=0.5, beta=0.625, bias=1.5)
    (expected,) = ReferenceEvaluator(node).run(None, {"x": x})
    assert ulp_error(expected, lrn_reference(x, size, 0.5, 0.625, 1.5)) <= ULP


def test_the_error_measure_sees_small_and_special_differences():
    exact = np.array([1.0, np.inf, np.nan, 0.0])
    assert ulp_error(np.float32([1 + 6 * 2**-23, np.inf, np.nan, 0]), exact) == 6
    for wrong in (
        [np.nan, np.inf, np.nan, 0],
        [1, -np.inf, np.nan, 0],
        [1, np.inf, 0, 0],
        [1, np.inf, np.nan, 1e-40],
    ):
        assert ulp_error(np.float32(wrong), exact) > ULP


def test_an_even_window_within_a_channel_by_hand():
    x = np.float32([[1, 2], [3, 4]]).reshape(1, 1, 2, 2)
    y = run(x, "nchw", size=2, alpha=4.0, beta=1.0, k=0.0, across_channels=False)
    assert np.array_equal(y.ravel(), np.float32([1 / 30, 2 / 20, 3 / 25, 4 / 16]))


@every_isa
@every_layout
@both_modes
def test_shapes_around_vectors_blocks_and_runs(isa, layout, across):
    shapes = [(2, channels, 3, 5) for channels in (3, 7, 8, 9, 15, 16, 17, 24, 33)]
    shapes += [(1, 20, 67, 63), (2, 3, 3, 4099), (1, 4101, 1, 3), (1, 3, 1500, 3), (1, 600, 3, 9)]
    for number, shape in enumerate(shapes):
        options = {"size": 5 if across else 3, "across_channels": across}
        assert error(normal(shape), layout, isa=isa, at_end=number % 2, **options) <= ULP, shape


@every_isa
@every_layout
@both_modes
def test_a_long_even_window_with_any_beta(isa, layout, across):
    for shape in (2, 37, 19, 21), (1, 20, 18, 300), (1, 4200, 2, 18):
        options = {"size": 18, "alpha": 0.3, "beta": 0.6, "k": 0.5, "across_channels": across}
        assert error(normal(shape), layout, isa=isa, **options) <= ULP, shape


@pytest.mark.parametrize(
    ("layout", "across", "size"),
    [
        ("nChw8c", True, 16),
        ("nChw16c", True, 2),
        ("nhwc", True, 1),
        ("nhwc", True, 16),
        ("nchw", True, 9),
        ("nchw", True, 10**9),
        ("nhwc", False, 4),
        ("nChw8c", False, 5),
        ("nChw16c", False, 10**9),
    ],
)
def test_sizes(layout, across, size):
    for shape in (2, 27, 17, 19), (1, 20, 1, 40), (1, 20, 40, 1):
        assert error(normal(shape), layout, size=size, alpha=size / 10, across_channels=across) <= ULP


@every_isa
@pytest.mark.parametrize("beta", [0.75, 0.5, 1.0, 0.6, 0.0, -0.3, -1.0])
def test_powers_over_the_whole_float32_range(isa, beta):
    rng = np.random.default_rng(1)
    x = (rng.uniform(-1, 1, (1, 8, 100, 100)) * 2.0 ** rng.uniform(-149, 127, (100, 100))).astype(np.float32)
    assert error(x, "nchw", isa=isa, beta=beta, k=0.0, alpha=0.7) <= ULP


@pytest.mark.parametrize("beta", [2.0, -3.0, 8.0, 8.5, 1e9])
def test_the_error_grows_no_faster_than_beta(beta):
    x = normal((1, 11, 20, 20), 1.0) * np.float32(10) ** np.linspace(-6, 12, 20, dtype=np.float32)
    assert error(x, "nChw8c", beta=beta) <= (3 * abs(beta) if abs(beta) <= plan.MAX_VECTOR_BETA else 1)


@every_layout
@pytest.mark.parametrize(
    ("alpha", "k"),
    [
        (1e-4, 0.5),
        (1.0, 1e-20),
        (1.0, 0.0),
        (0.0, 2.0),
        (0.0, 0.0),
        (-1e-4, 1.0),
        (1e-4, -1.0),
        (1e60, 1e-60),
    ],
)
def test_any_alpha_and_k(layout, alpha, k):
    x = normal((1, 21, 4, 6)) * np.float32([1, 1, 1, 1e-12, 1e-25, 0])
    assert error(x, layout, alpha=alpha, k=k) <= ULP


@every_isa
@every_layout
@both_modes
@pytest.mark.parametrize("spike", [1e9, 3e38, -np.inf, np.nan])
def test_a_spike_affects_only_its_own_window(isa, layout, across, spike):
    options = {"size": 5 if across else 3, "across_channels": across}
    x = normal((1, 35, 9, 40), 1.0)
    calm = run(x, layout, isa=isa, **options)
    x[0, 15, 4, 39] = spike
    y = run(x, layout, isa=isa, **options)
    assert ulp_error(y, lrn_reference(x, **options)) <= ULP
    outside = np.ones(x.shape, bool)
    outside[np.s_[0, 13:18, 4, 39] if across else np.s_[0, 15, 3:6, 38:]] = False
    assert np.array_equal(y[outside], calm[outside])


@every_isa
@every_layout
def test_streaming_stores_at_any_alignment(isa, layout, monkeypatch):
    monkeypatch.setattr(plan, "STREAMING_BYTES", 0)
    x = normal((1, 19, 67, 63))
    x[0, 3, 0, :2] = np.inf  # the slow path overwrites a streamed result
    for at_end in True, False:
        assert error(x, layout, isa=isa, at_end=at_end, threads=2) <= ULP
    test_the_outputs_alignment_does_not_change_the_result(isa, layout)


@every_isa
@every_layout
def test_the_outputs_alignment_does_not_change_the_result(isa, layout):
    shape = (1, 19, 23, 21)
    lrn, x = Lrn(shape, layout, isa=isa), reorder(normal(shape), "nchw", layout)
    expected = lrn(x)
    for offset in range(16):
        memory = np.full(x.size + 16, np.nan, np.float32)
        assert np.array_equal(lrn(x, memory[offset : offset + x.size].reshape(x.shape)), expected)
        assert np.isnan(memory).sum() == 16


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    shape=st.tuples(st.integers(0, 3), st.integers(0, 50), st.integers(0, 24), st.integers(0, 24)),
    window=st.sampled_from([(True, 5), (False, 3), (True, 40)]),
    alpha=st.floats(1e-6, 10),
    k=st.floats(0, 10),
    scale=st.sampled_from([1e-20, 1.0, 1e4, 1e19]),
    at_end=st.booleans(),
)
def test_the_layout_does_not_change_the_result_beyond_the_bound(shape, window, alpha, k, scale, at_end):
    options = {"across_channels": window[0], "size": window[1], "alpha": alpha, "k": k}
    for layout in LAYOUTS:
        assert error(normal(shape, scale), layout, at_end=at_end, **options) <= ULP, layout
