"""Winograd and FFT convolutions in float32, against the bounds of backends that declare them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.semantics.fast_convolution import WINOGRAD_GROWTH
from circlecheck.strategies.dot_products import dot_product_case, has_float32_errors

#: The interpolation points of F(m, 3) beside infinity, by m.
POINTS = {2: (0, 1, -1), 4: (0, 1, -1, 2, -2), 6: (0, 1, -1, 2, -2, 0.5, -0.5)}
METHODS = [*POINTS, "fft"]


def transforms(outputs):
    """A, G and B^T of F(outputs, 3), by Toom and Cook's construction."""
    points = np.array(POINTS[outputs], float)

    def evaluation(count):
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    factors = np.array([*(np.prod(p - points[points != p]) for p in points), 1])[:, None]
    return evaluation(outputs), evaluation(3) / factors, np.linalg.inv(evaluation(outputs + 2)).T * factors


def winograd(x, filters, outputs):
    a, g, b = (matrix.round(12).astype(np.float32) for matrix in transforms(outputs))
    height, width = (size - 2 for size in x.shape[1:3])
    x = np.pad(x, [(0, 0), (0, -height % outputs), (0, -width % outputs), (0, 0)])
    tiles = sliding_window_view(x, (outputs + 2,) * 2, (1, 2))[:, ::outputs, ::outputs]
    data, kernels = b @ tiles @ b.T, g @ filters.transpose(3, 0, 1, 2) @ g.T
    total = sum(data[:, :, :, channel, None] * kernel for channel, kernel in enumerate(kernels))
    y = (a.T @ total @ a).transpose(0, 1, 4, 2, 5, 3)
    return y.reshape(len(x), x.shape[1] - 2, x.shape[2] - 2, -1)[:, :height, :width]


def fourier(x, filters):
    sizes = x.shape[1:3]
    spectra = np.fft.rfft2(x, axes=(1, 2))[:, None] * np.fft.rfft2(filters, sizes, (1, 2)).conj()
    return np.fft.irfft2(spectra.sum(-1), sizes)[:, :, :-2, :-2].transpose(0, 2, 3, 1)


def convolve(method, x, filters):
    y = fourier(x, filters) if method == "fft" else winograd(x, filters, method)
    assert y.dtype == np.float32
    return y


def expected(x, filters, method=None, op="CONV_2D"):
    algorithms = {None: (), "fft": ["fft"]}.get(method, ["winograd"])
    g = GraphBuilder()
    y = g.op(op, g.input("x", x.dtype, x.shape), filters, padding="VALID")
    return Interpreter(Settings.declared(algorithms=algorithms)).run(g.build(y), [x])[y], y


def accepted(result, actual):
    return acceptance.accepted(result[0], actual, result[1].dtype)


def draw(regime, rng, shape):
    values = {
        "normal": lambda: rng.standard_normal(shape),
        "positive": lambda: rng.uniform(0.25, 1, shape),
        "equal": lambda: np.full(shape, rng.uniform(0.1, 1)),
        "equal channels": lambda: np.broadcast_to(rng.standard_normal((*shape[:-1], 1)), shape),
        "signs": lambda: rng.choice([-1, 1], shape) * rng.uniform(0.9, 1, shape),
        "sparse": lambda: rng.standard_normal(shape) * (rng.random(shape) < 0.15),
        "wide": lambda: rng.standard_normal(shape) * 10 ** rng.uniform(-4, 4, shape),
    }
    return values[regime]().astype(np.float32)


REGIMES = ["normal", "positive", "equal", "equal channels", "signs", "sparse", "wide"]


def test_the_growth_is_that_of_the_largest_usual_tile():
    growth = [
        (np.abs(a).T @ (np.abs(b).sum(1, keepdims=True) * np.abs(g))).max()
        for a, g, b in map(transforms, POINTS)
    ]
    assert growth == pytest.approx([4, 29.33, 39.56], abs=0.01)
    assert max(growth) <= WINOGRAD_GROWTH


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [1, 3, 64])
def test_a_declared_algorithm_is_accepted(method, channels):
    rng = np.random.default_rng(channels)
    for data in REGIMES:
        for weights in REGIMES:
            x, filters = draw(data, rng, (2, 14, 11, channels)), draw(weights, rng, (4, 3, 3, channels))
            assert accepted(expected(x, filters, method), convolve(method, x, filters)).all(), (data, weights)


@pytest.mark.parametrize("method", METHODS)
def test_an_undeclared_algorithm_is_rejected(method):
    rng = np.random.default_rng(0)
    x, filters = draw("wide", rng, (1, 14, 14, 1)), draw("sparse", rng, (8, 3, 3, 1))
    assert not accepted(expected(x, filters), convolve(method, x, filters)).all()


@pytest.mark.parametrize("method", [6, "fft"])
def test_the_wider_bound_still_judges_a_layer(method):
    rng = np.random.default_rng(0)
    x, filters = draw("normal", rng, (1, 28, 28, 64)), draw("normal", rng, (8, 3, 3, 64))
    result = expected(x, filters, method)
    assert acceptance.determined(*result).all()
    assert accepted(result, convolve(method, x, filters * np.float32(1.01))).mean() < 0.9


@pytest.mark.parametrize("method", [6, "fft"])
def test_a_depthwise_channel_is_bounded_by_its_own_elements(method):
    rng = np.random.default_rng(0)
    x = draw("normal", rng, (1, 8, 8, 2)) * np.float32([1, 1e6])
    filters = draw("normal", rng, (1, 3, 3, 4))
    result = expected(x, filters, method, "DEPTHWISE_CONV_2D")
    parts = [convolve(method, x[..., [c // 2]], filters[..., [c]]) for c in range(4)]
    assert accepted(result, np.concatenate(parts, -1)).all()
    assert result[0].radius()[..., :2].max() < 0.01


def test_an_infinity_reaches_all_of_its_own_image():
    x = np.ones((2, 8, 8, 1), np.float32)
    x[0, 0, 0] = np.inf
    interval, _ = expected(x, np.ones((1, 3, 3, 1), np.float32), "fft")
    assert interval.unknown()[0].all() and not interval.unknown()[1].any()


def test_only_convolutions_are_spared_the_statistics():
    settings = Settings.declared(algorithms=["winograd"])
    assert not has_float32_errors(dot_product_case("CONV_2D"), settings)
    assert has_float32_errors(dot_product_case("FULLY_CONNECTED"), settings)
