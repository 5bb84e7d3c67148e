"""The chains that optimisers fuse around convolutions, pools and matrix products: exact, and nearly so."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from circlecheck.oracle.dialects.circle.weighted import WEIGHTED
from circlecheck.oracle.dialects.circle.windows import CircleAxis
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import values, weights, windows
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.generators.convolution import convolve, filter_shape
from circlecheck.strategies.generators.matmul import connect, matrices, multiply, rows
from circlecheck.strategies.generators.pooling import pool
from circlecheck.strategies.generators.quantization import sparse_constant
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, FLOAT64, INT32, QINT8, QUINT8, Kind
from circlecheck.strategies.recipes import pattern

_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_LARGEST_SQUARE = 32
_Around = Callable[[Draft, str, Kind], None]


def _around(
    name: str, cores: Iterable[str], *, ops: str, size: int, kinds: Iterable[Kind], weight: float
) -> Callable[[_Around], _Around]:
    """Register a pattern once for each operator at its core, which the function gets in place of a name."""

    def register(function: _Around) -> _Around:
        for core in cores:
            pattern(f"{name} {core}", ops=f"{ops} {core}", size=size, kinds=kinds, weight=weight)(
                functools.partial(_with_core, function, core)
            )
        return function

    return register


def _with_core(function: _Around, core: str, d: Draft, name: str, kind: Kind) -> None:
    function(d, core, kind)


def _linear(d: Draft, op: str, kind: Kind) -> Tensor:
    """A product that mostly has no activation, since one in between forbids folding."""
    activation = None if d.source.chance(0.3) else "NONE"
    if op == "BATCH_MATMUL":
        return multiply(d, kind, matrices(d, kind))
    if op == "FULLY_CONNECTED":
        x = rows(d, kind)
        *outer, inner = d.shape_of(x)
        # With as many units as rows, a constant for each row looks like a bias.
        is_square = 1 < math.prod(outer) <= _LARGEST_SQUARE and d.source.chance(0.4)
        matrix = weights.weights(d, kind, (math.prod(outer), inner), 0) if is_square else None
        return connect(d, kind, x, matrix, activation=activation)
    return convolve(d, op, kind, windows.image(d, kind), activation=activation)


@_around(
    "padded",
    ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
    ops="PAD",
    size=2,
    kinds=(FLOAT32, QINT8, QUINT8),
    weight=0.2,
)
def padded(d: Draft, op: str, kind: Kind) -> None:
    """Padding joins a window's own only if it is zeros, on the spatial axes, and before a convolution."""
    x = windows.image(d, kind)
    amounts = np.zeros((4, 2), np.int32)
    amounts[1:3] = np.reshape([d.source.choice((1, 0, 1, 2, 3)) for _ in range(4)], (2, 2))
    change = d.source.choice(("none", "none", "none", "none", "axis", "value", "mirror"))
    if change == "axis":
        amounts[d.source.choice((3, 0)), d.source.integer(0, 1)] = 1
    if change == "value":
        x = d.emit("PADV2", x, d.ints(amounts), d.fresh(kind, (), quant=x.quant, constant=True))
    elif change == "mirror" and 0 not in d.shape_of(x):
        x = d.emit("MIRROR_PAD", x, d.ints(np.minimum(amounts, np.array(d.shape_of(x))[:, None] - 1)))
    else:
        x = d.emit("PAD", x, d.ints(amounts))
    if "POOL" in op:
        pool(d, op, kind, x, windows.window(d, d.shape_of(x)[1:3], dilated=False))
    else:
        convolve(d, op, kind, x)


def _per_channel(d: Draft, kind: Kind, y: Tensor) -> Tensor:
    """A constant that folds into the weights or the bias, or one that only looks as if it did."""
    dims = d.shape_of(y)
    ones = (1,) * len(dims)
    axis = d.source.integer(0, len(dims) - 1)
    folding = (dims[-1:], dims[-1:], (*ones[1:], dims[-1]), (), (1,))
    others = ((dims[axis], *ones[axis + 1 :]), dims, (1, *ones[1:], dims[-1])[-5:], (1, *ones)[-5:])
    shape = d.source.choice(others if d.source.chance(0.3) else folding)
    as_long = [other for other, size in enumerate(dims[:-1]) if size == dims[-1] > 1]
    if as_long and d.source.chance(0.6):
        shape = (dims[-1], *ones[d.source.choice(as_long) + 1 :])
    return d.fresh(kind, shape, domain=values.NONZERO, constant=not d.source.chance(0.05))


def _combine(d: Draft, op: str, y: Tensor, other: Tensor, activation: str = "NONE") -> Tensor:
    return d.emit(op, *((other, y) if d.source.chance(0.3) else (y, other)), activation=activation)


@_around("scaled", _CONVOLUTIONS, ops="MUL ADD", size=3, kinds=(FLOAT32, QINT8), weight=0.15)
@_around(
    "scaled", ("FULLY_CONNECTED", "BATCH_MATMUL"), ops="MUL ADD", size=3, kinds=(FLOAT32, QINT8), weight=0.2
)
def scaled(d: Draft, op: str, kind: Kind) -> None:
    """A batch normalisation as converters leave it."""
    y = _linear(d, op, kind)
    steps = [
        "DIV" if kind is FLOAT32 and d.source.chance(0.2) else "MUL",
        d.source.choice(("ADD", "ADD", "SUB")),
    ]
    first, second = reversed(steps) if d.source.chance(0.2) else steps
    y = _combine(d, first, y, _per_channel(d, kind, y))
    _combine(d, second, y, _per_channel(d, kind, y), d.activation(kind))


@_around(
    "prescaled",
    ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MAX_POOL_2D", "AVERAGE_POOL_2D"),
    ops="MUL",
    size=2,
    kinds=[FLOAT32],
    weight=0.12,
)
def prescaled(d: Draft, op: str, kind: Kind) -> None:
    """A scale or an offset moves past what follows only without padding and, for a maximum, if positive."""
    x = rows(d, kind) if op == "FULLY_CONNECTED" else windows.image(d, kind)
    y = _combine(d, d.source.choice(("MUL", "MUL", "ADD", "SUB")), x, _per_channel(d, kind, x))
    if d.shape_of(y) != d.shape_of(x):
        raise Reject
    if "POOL" in op:
        pool(d, op, kind, y, windows.window(d, d.shape_of(y)[1:3], dilated=False))
    elif op == "FULLY_CONNECTED":
        connect(d, kind, y)
    else:
        convolve(d, op, kind, y)


@_around(
    "activated", (*_CONVOLUTIONS, "FULLY_CONNECTED"), ops="RELU", size=2, kinds=(FLOAT32, QINT8), weight=0.15
)
def activated(d: Draft, op: str, kind: Kind) -> None:
    y = _linear(d, op, kind)
    clamps = ("RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "HARD_SWISH")
    activation = d.source.choice(clamps if kind.quantized else (*clamps, "TANH", "LOGISTIC"))
    options = {"alpha": d.source.choice((0.2, 1.5, 0.01))} if activation == "LEAKY_RELU" else {}
    d.emit(activation, y, **options)


@_around(
    "biased", ("CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"), ops="ADD", size=2, kinds=[FLOAT32], weight=0.2
)
def biased(d: Draft, op: str, kind: Kind) -> None:
    y = _linear(d, op, kind)
    _combine(d, "ADD", y, _per_channel(d, kind, y), d.activation(kind))


@pattern("scaled operand", ops="MUL BATCH_MATMUL", size=2, kinds=(FLOAT32, FLOAT64, INT32), weight=0.2)
def scaled_operand(d: Draft, name: str, kind: Kind) -> None:
    """A scalar factor moves into the product, which is wrong for integer division."""
    x = matrices(d, kind)
    shape = d.source.choice(((), (1,), (1,) * min(5, len(d.shape_of(x)) + 1)))
    factor = d.fresh(kind, shape, domain=values.NONZERO, constant=True)
    op = d.source.choice(("MUL", "DIV"))
    if d.source.chance(0.5):
        multiply(d, kind, d.emit(op, x, factor))
    else:
        d.emit(op, multiply(d, kind, x), factor)


@_around("residual", ("CONV_2D", "DEPTHWISE_CONV_2D"), ops="ADD", size=2, kinds=(FLOAT32, QINT8), weight=0.25)
def residual(d: Draft, op: str, kind: Kind) -> None:
    """The sum is accumulated in place, which a broadcast or an activation in between forbids."""
    x = windows.image(d, kind)
    _, *sizes, channels = d.shape_of(x)
    along = [axis._replace(stride=1, same=True) for axis in windows.window(d, sizes)]
    change = d.source.choice(("none", "none", "none", "one channel", "one pixel", "twice"))
    if change == "one pixel":
        along = [CircleAxis(size, size, 1, 1, False) for size in sizes]
    shape = (
        1 if op != "CONV_2D" or change == "one channel" else channels,
        along[0].kernel,
        along[1].kernel,
        channels,
    )
    filters = weights.weights(d, kind, shape, WEIGHTED[op].channel_axis)
    y = convolve(d, op, kind, x, along, filters, activation=None if d.source.chance(0.3) else "NONE")
    _combine(d, "ADD", y, y if change == "twice" else x, d.activation(kind))


def _transposed(d: Draft, x: Tensor) -> Tensor:
    """Mostly the last two axes, or the rotations of the batch axes that fused products take."""
    order = list(range(len(d.shape_of(x))))
    swapped, rotated = [*order[:-2], order[-1], order[-2]], [*order[1:-1], 0, order[-1]]
    also_batches = [*order[:-2][::-1], *swapped[-2:]] if len(order) > 3 else [order[-1], *order[:-1]]
    perm = d.source.choice((swapped, swapped, swapped, rotated, [*order[1:], 0], also_batches, None))
    return d.emit("TRANSPOSE", x, d.ints(perm or d.source.permutation(len(order))))


@pattern(
    "transposed product", ops="TRANSPOSE BATCH_MATMUL", size=2, kinds=(FLOAT32, FLOAT64, QINT8), weight=0.6
)
def transposed_product(d: Draft, name: str, kind: Kind) -> None:
    x = matrices(d, kind)
    side = d.source.choice(("left", "left", "right", "result", "vector"))
    if side == "result":
        _transposed(d, multiply(d, kind, x))
    elif side == "left":
        multiply(d, kind, _transposed(d, x))
    elif side == "vector":
        x = _transposed(d, x)
        d.emit("BATCH_MATMUL", x, d.fresh(kind, (d.shape_of(x)[-1], 1), constant=d.source.chance(0.4)))
    else:
        y, adj_y = _transposed(d, x), d.source.chance(0.3)
        *batches, height, width = d.shape_of(y)
        shape = (*(batches if d.source.chance(0.6) else ()), d.dim(1, 9), width if adj_y else height)
        d.emit("BATCH_MATMUL", d.fresh(kind, shape), y, adj_y=adj_y)


@pattern("transposed FULLY_CONNECTED", ops="TRANSPOSE FULLY_CONNECTED", size=2, kinds=[FLOAT32], weight=0.3)
def transposed_connection(d: Draft, name: str, kind: Kind) -> None:
    side = d.source.choice(("input", "weights", "result"))
    x = d.operand(kind, ranks=(2, 2 if side == "weights" else 4), empty=False)
    if side == "input":
        connect(d, kind, _transposed(d, x))
    elif side == "result":
        _transposed(d, connect(d, kind, x))
    else:
        matrix = _transposed(d, x)
        leading = d.source.choice(((2,), (), (1,), (2, 3)))
        connect(d, kind, d.fresh(kind, (*leading, d.shape_of(matrix)[1])), matrix)


@pattern(
    "reshaped FULLY_CONNECTED", ops="RESHAPE FULLY_CONNECTED", size=2, kinds=(FLOAT32, QINT8), weight=0.5
)
def reshaped_connection(d: Draft, name: str, kind: Kind) -> None:
    """A flattening is dropped because the operator flattens too, which holds only for some row lengths."""
    x = d.operand(kind, ranks=(2, 5), empty=False)
    dims = d.shape_of(x)
    cut = d.source.choice((len(dims) - 1, 1, d.source.integer(0, len(dims))))
    count, length = math.prod(dims[:cut]), math.prod(dims[cut:])
    shape = d.source.choice(((count, length), (count, length), (length, count), (1, count, length)))
    y = connect(d, kind, d.emit("RESHAPE", x, d.ints(shape)))
    if d.source.chance(0.4):
        leading = dims[:cut] if d.source.chance(0.7) else dims[:cut][::-1]
        if math.prod(d.shape_of(y)) % count == 0:
            d.emit("RESHAPE", y, d.ints((*leading, math.prod(d.shape_of(y)) // count)))


@_around("shared", (*_CONVOLUTIONS, "FULLY_CONNECTED"), ops="", size=2, kinds=(FLOAT32, QINT8), weight=0.12)
def shared(d: Draft, op: str, kind: Kind) -> None:
    """Runtimes cache packed weights by constant, though the packing depends on the options and the bias."""
    x = rows(d, kind) if op == "FULLY_CONNECTED" else windows.image(d, kind)
    dims = d.shape_of(x)
    other = d.fresh(kind, dims) if d.source.chance(0.5) else x
    if op == "FULLY_CONNECTED":
        matrix = weights.weights(d, kind, (weights.units(d, dims[-1], math.prod(dims[:-1])), dims[-1]), 0)
        for operand in (x, other):
            connect(d, kind, operand, matrix)
        return
    kernel = [d.source.integer(1, min(size, 3)) for size in dims[1:3]]
    shape = filter_shape(
        d, op, dims[3], [CircleAxis(n, k, 1, 1, True) for n, k in zip(dims[1:3], kernel, strict=True)]
    )
    filters = weights.weights(d, kind, shape, WEIGHTED[op].channel_axis)
    # The two convolutions have one layout, so a filter may serve both.
    second = "CONV_2D" if op == "TRANSPOSE_CONV" and d.source.chance(0.3) else op
    for each, operand in ((op, x), (second, other)):
        stride, same = d.source.integer(1, 2), d.source.chance(0.5)
        along = [
            CircleAxis(size, taps, stride, 1, same) for size, taps in zip(dims[1:3], kernel, strict=True)
        ]
        if each == "TRANSPOSE_CONV":
            along = [
                a._replace(size=a.size * stride if same else (a.size - 1) * stride + a.span) for a in along
            ]
        convolve(d, each, kind, operand, along, filters)


@pattern("shared BATCH_MATMUL", ops="BATCH_MATMUL", size=2, kinds=(FLOAT32, QINT8), weight=0.3)
def shared_matrix(d: Draft, name: str, kind: Kind) -> None:
    x = matrices(d, kind)
    inner = d.shape_of(x)[-1]
    if inner > 65:
        raise Reject
    columns = inner if d.source.chance(0.6) else d.dim(1, 17)
    matrix = weights.weights(d, kind, (inner, columns), 1, per_channel=0)
    y = d.emit("BATCH_MATMUL", x, matrix)
    d.emit("BATCH_MATMUL", x if columns == inner and d.source.chance(0.5) else y, matrix, adj_y=True)


@_around("dequantized", _CONVOLUTIONS, ops="DEQUANTIZE", size=2, kinds=[FLOAT32], weight=0.15)
def dequantized(d: Draft, op: str, kind: Kind) -> None:
    def unpack(shape: Static) -> Tensor:
        if d.source.chance(0.3):
            stored = weights.weights(d, kind.with_variant("w8"), shape, WEIGHTED[op].channel_axis)
        else:
            stored = d.fresh(FLOAT16, shape, domain=values.FINITE, constant=True)
        return d.emit("DEQUANTIZE", stored)

    convolve(d, op, kind, windows.image(d, kind), filters=unpack)


@_around("densified", _CONVOLUTIONS[:2], ops="DENSIFY", size=2, kinds=[FLOAT32], weight=0.1)
def densified(d: Draft, op: str, kind: Kind) -> None:
    def unpack(shape: Static) -> Tensor:
        dense = d.emit("DENSIFY", sparse_constant(d, FLOAT16 if d.source.chance(0.3) else kind, shape))
        return d.emit("DEQUANTIZE", dense) if dense.dtype is DType.FLOAT16 else dense

    convolve(d, op, kind, windows.image(d, kind), filters=unpack)
