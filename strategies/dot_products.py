"""Single-operator cases of many long dot products, with data on which a long sum can be judged tightly."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.dialects.circle.weighted import WEIGHTED, product_of
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, DType, Graph, Quantization
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import OPS, Context, Settings
from circlecheck.oracle.semantics.statistics import error_statistics, sequential_noise
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, QINT16, Kind
from circlecheck.strategies.onnx_sums import COUNTERPARTS, channels_first, channels_last, in_onnx, operands_of
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.source import SeededSource

__all__ = [
    "DOT_PRODUCT_OPS",
    "WIDE_SUM_OPS",
    "dot_product_case",
    "dot_product_complaint",
    "dot_product_noise",
    "exact_sum_case",
    "wide_sum_case",
]

_Shape = tuple[int, ...]

#: The shapes of the input, the weights and the output. Each gives some 4,000 sums of up to 1,024 products.
_SHAPES = {
    "FULLY_CONNECTED": ((64, 1024), (64, 1024), (64, 64)),
    "BATCH_MATMUL": ((2, 32, 1024), (2, 1024, 64), (2, 32, 64)),
    "CONV_2D": ((1, 11, 11, 64), (64, 4, 4, 64), (1, 8, 8, 64)),
    "DEPTHWISE_CONV_2D": ((1, 47, 47, 16), (1, 32, 32, 16), (1, 16, 16, 16)),
    "TRANSPOSE_CONV": ((1, 10, 10, 256), (32, 2, 2, 256), (1, 11, 11, 32)),
    "CONV_3D": ((1, 5, 5, 5, 128), (2, 2, 2, 128, 64), (1, 4, 4, 4, 64)),
    "CONV_3D_TRANSPOSE": ((1, 4, 4, 4, 128), (2, 2, 2, 32, 128), (1, 5, 5, 5, 32)),
}
DOT_PRODUCT_OPS = tuple(_SHAPES)
#: With those of ONNX.
EVERY_DOT_PRODUCT = (*DOT_PRODUCT_OPS, *COUNTERPARTS)
WIDE_SUM_OPS = tuple(op for op in _SHAPES if "3D" not in op)
#: With a bias, few enough for a sum in any narrow accumulator to count as determined.
_NONZERO_WEIGHTS = 5


def dot_product_case(op: str, seed: int = 0, opsets: Collection[int] | None = None) -> Case:
    """One float32 operator on independent, continuous data.

    Even seeds give terms of both signs, which show lost precision best, and odd seeds positive terms,
    which show a one-sided rounding best.
    """
    if op in COUNTERPARTS:
        return in_onnx(op, dot_product_case(COUNTERPARTS[op], seed), opsets)
    _require(op, DOT_PRODUCT_OPS)
    rng = SeededSource("dot product", op, seed).rng()

    def draw(shape: tuple[int, ...]) -> Array:
        return (rng.uniform(0.25, 1.0, shape) if seed % 2 else rng.standard_normal(shape)).astype(np.float32)

    x_shape, weight_shape, shape = _SHAPES[op]
    weights = draw(weight_shape)
    bias = None if op == "BATCH_MATMUL" else draw(shape[-1:])
    return _case(op, draw(x_shape), weights, bias, shape)


def exact_sum_case(
    op: str, seed: int = 0, dtype: DType = DType.FLOAT32, opsets: Collection[int] | None = None
) -> Case:
    """One float operator whose sums, of 270 to 2,300 terms, are exact in float16 and bfloat16.

    The data are small integers, and only a few weights of each output channel are not zero.
    """
    if op in COUNTERPARTS:
        return in_onnx(op, exact_sum_case(COUNTERPARTS[op], seed, dtype), opsets)
    _require(op, DOT_PRODUCT_OPS)
    rng = SeededSource("exact sum", op, seed).rng()
    terms, channels = int(270 * 8 ** rng.random()), int(rng.integers(24, 41))
    x_shape, kernel, shape = _long_sum_shapes(op, terms, channels)
    rows = np.zeros((channels, math.prod(kernel)))
    for row in rows:
        row[rng.choice(row.size, _NONZERO_WEIGHTS - 1, replace=False)] = rng.integers(
            1, 4, _NONZERO_WEIGHTS - 1
        )
    # Loops go wrong at their ends, so each of the last terms counts in some channel.
    rows[range(channels), range(-channels, 0)] = 1
    # A channel's terms share a sign: the bound follows their magnitudes, and should be small beside the sum.
    signs = rng.choice([-1, 1], channels)
    weights = _as_weights(op, rows * signs[:, None], kernel).astype(dtype.numpy)
    bias = None if op == "BATCH_MATMUL" else (signs * rng.integers(0, 4, channels)).astype(dtype.numpy)
    return _case(op, rng.integers(1, 4, x_shape).astype(dtype.numpy), weights, bias, shape)


def wide_sum_case(op: str, seed: int = 0) -> Case:
    """One operator on int16 activations and int8 weights, many of whose sums need over 32 bits.

    Odd seeds have an int64 bias. Even seeds have none, so that nothing states the accumulator's type.
    """
    _require(op, WIDE_SUM_OPS)
    rng = SeededSource("wide sum", op, seed).rng()
    channels = int(rng.integers(4, 10))
    x_shape, kernel, shape = _long_sum_shapes(op, int(rng.integers(800, 1400)), channels)
    rows = rng.integers(100, 128, (channels, math.prod(kernel))) * rng.choice([-1, 1], (channels, 1))
    x = rng.integers(24_000, 32_768, x_shape).astype(np.int16)
    g = GraphBuilder()
    operands = [
        g.input("x", DType.INT16, x_shape, Quantization(2.0**-15)),
        g.constant(_as_weights(op, rows, kernel), DType.INT8, Quantization(2.0**-7)),
    ]
    if seed % 2 and op != "BATCH_MATMUL":
        operands.append(
            g.constant(rng.integers(-(2**28), 2**28, channels), DType.INT64, Quantization(2.0**-22))
        )
    return Case.of(_graph(g, op, operands, shape, quant=Quantization(rows.shape[1] * 2.0**-15)), [x])


class SumCases(NamedTuple):
    """Seeded cases of long sums, for backends that take ``recipe``."""

    recipe: Recipe
    case: Callable[[int], Case]


def long_sum_cases(recipes: Iterable[Recipe], opsets: Collection[int] | None = None) -> list[SumCases]:
    """The exact sums and the wide sums within some recipes' operators and types."""
    families: list[tuple[Kind, tuple[str, ...], Callable[[str, int], Case]]] = [
        (FLOAT32, EVERY_DOT_PRODUCT, functools.partial(exact_sum_case, opsets=opsets)),
        (QINT16, WIDE_SUM_OPS, wide_sum_case),
        (FLOAT16, EVERY_DOT_PRODUCT, functools.partial(exact_sum_case, dtype=DType.FLOAT16, opsets=opsets)),
    ]
    known = {(recipe.name, recipe.kind): recipe for recipe in recipes}
    return [
        SumCases(known[op, kind], functools.partial(make, op))
        for kind, ops, make in families
        for op in ops
        if (op, kind) in known
    ]


def _require(op: str, choices: tuple[str, ...]) -> None:
    if op not in choices:
        raise InputError(f"{op} has no dot-product case; choose from {', '.join(choices)}")


def _long_sum_shapes(op: str, terms: int, channels: int) -> tuple[_Shape, _Shape, _Shape]:
    """The shapes of the input, of one output channel's weights and of the output, for at least so many terms."""
    if "CONV" not in op:
        return (3, terms), (terms,), (3, channels)
    if op == "DEPTHWISE_CONV_2D":
        side = math.isqrt(terms) + 1
        return (1, side + 1, side + 2, channels), (side, side), (1, 2, 3, channels)
    kernel = (2, 2, 2) if "3D" in op else (3, 3)
    depth = -(-terms // math.prod(kernel))
    sizes = [taps + 1 for taps in kernel]
    results = [2 * taps if "TRANSPOSE" in op else 2 for taps in kernel]
    return (1, *sizes, depth), (*kernel, depth), (1, *results, channels)


def _as_weights(op: str, rows: Array, kernel: _Shape) -> Array:
    """Each output channel's row of weights, laid out as the operator has them."""
    weights = np.moveaxis(rows.reshape(-1, *kernel), 0, min(WEIGHTED[op].channel_axis, len(kernel)))
    return np.ascontiguousarray(weights[None] if op == "DEPTHWISE_CONV_2D" else weights)


def _case(op: str, x: Array, weights: Array, bias: Array | None, shape: _Shape) -> Case:
    g = GraphBuilder()
    operands = [g.input("x", DType.of(x.dtype), x.shape), weights]
    return Case.of(_graph(g, op, operands if bias is None else [*operands, bias], shape), [x])


def _graph(g: GraphBuilder, op: str, operands: list[Any], shape: _Shape, **options: Any) -> Graph:
    x, weights, *bias = operands
    if "CONV" in op:
        options["padding"] = "VALID"
    leading = [list(shape), weights, x] if "TRANSPOSE" in op else [x, weights]
    return g.build(g.op(op, *leading, *bias, name="y", **options))


def dot_product_noise(case: Case) -> tuple[Array, Array]:
    """A case's exact results, and the standard deviation of a sequential float32 sum about each."""
    (node,) = case.graph.nodes
    if op := COUNTERPARTS.get(node.op):
        x, weights, *bias = (channels_last(node.op, array) for array in operands_of(case))
        exact, sigma = dot_product_noise(_case(op, x, weights, bias[0] if bias else None, _SHAPES[op][2]))
        return channels_first(node.op, exact), channels_first(node.op, sigma)
    operands = [Interval.of(case.inputs[0] if t.data is None else t.data, t.dtype) for t in node.inputs if t]
    return sequential_noise(*product_of(Context(OPS[node.op], node, operands, Interpreter()), operands))


def has_float32_errors(case: Case, settings: Settings) -> bool:
    """Whether a backend that declares these settings owes a dot-product case the errors of float32 sums."""
    fast = settings.algorithms and "CONV" in case.graph.nodes[0].op.upper()
    return not (settings.precision or settings.budgets or fast)


def dot_product_complaint(case: Case, actual: Array) -> str | None:
    """One line on what is wrong with the output, or ``None`` if it is as good as float32 should be."""
    if actual.shape != case.graph.outputs[0].shape:
        return f"the output has shape {list(actual.shape)}, not {list(case.graph.outputs[0].shape or ())}"
    return error_statistics(actual, *dot_product_noise(case)).complaint()
