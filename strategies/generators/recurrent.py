"""Recurrent operators. Sequences are short and weights contract, because intervals widen with each step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.recurrent_layout import GATES
from circlecheck.oracle.ir import Array, DType, Quantization, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.context import UNCALIBRATED
from circlecheck.strategies import values
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT32, QINT8, QINT16, Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.scales import LARGE
from circlecheck.strategies.source import Weights
from circlecheck.strategies.values import MODERATE

_HYBRID = FLOAT32.with_variant("w8")
_CELL_ACTIVATIONS = Weights({"TANH": 70, "RELU": 12, "RELU6": 7, "RELU_N1_TO_1": 7, "NONE": 4})
_MAX_WIDTH = 17

Operands = dict[str, Tensor]


class _Parameters:
    """Makes a cell's constants, as floats or quantized the way the converter does it."""

    def __init__(self, d: Draft, kind: Kind) -> None:
        self.d, self.kind, self.rng = d, kind, d.source.rng()

    def normal(self, shape: tuple[int, ...], size: float) -> Array:
        return self.rng.standard_normal(shape) * size

    def symmetric(self, real: Array, dtype: DType, top: int | None = None) -> Tensor:
        quant = Quantization(np.abs(real).max() / (top or dtype.max))
        return self.d.constant(quant.quantize(real, dtype), dtype, quant)

    def weights(self, rows: int, columns: int, gain: float = 1.0) -> Tensor:
        real = self.normal((rows, columns), gain / math.sqrt(columns))
        if self.kind.quantized or self.kind.variant == "w8":
            return self.symmetric(real, DType.INT8)
        return self.d.constant(real, self.kind.dtype)

    def diagonal(self, size: int) -> Tensor:
        real = self.normal((size,), 0.5)
        if self.kind.quantized:
            return self.symmetric(real, DType.INT16)
        return self.symmetric(real, DType.INT8) if self.kind.variant == "w8" else self.floats(real)

    def floats(self, real: Array) -> Tensor:
        return self.d.constant(real, self.kind.dtype)

    def bias(self, size: int, *factors: Tensor | float) -> Tensor:
        """In an integer cell its scale is the product of the factors' scales."""
        real = self.normal((size,), 0.5)
        if not self.kind.quantized:
            return self.floats(real)
        quant = Quantization(
            math.prod(_scale(each) if isinstance(each, Tensor) else each for each in factors)
        )
        dtype = DType.INT64 if self.kind.dtype is DType.INT16 else DType.INT32
        # Room is left in the accumulator for the products.
        return self.d.constant(quant.quantize(real, dtype).clip(dtype.min >> 2, dtype.max >> 2), dtype, quant)


def _scale(tensor: Tensor) -> float:
    assert tensor.quant is not None
    return tensor.quant.scale.item()


def _input(d: Draft, kind: Kind, axis: int | None) -> tuple[Tensor, int]:
    """A sequence along ``axis``, or one step for ``None``, and its batch size."""
    longest = 3 if kind.quantized or kind.variant == "w8" else 5

    def fits(shape: tuple[int, ...]) -> bool:
        if axis is None:
            return len(shape) == 2 and 0 not in shape and shape[0] <= 33
        return len(shape) == 3 and 0 not in shape and shape[axis] <= longest and shape[1 - axis] <= 33

    x = d.reuse(kind, fits, domain=MODERATE)
    if x is None:
        shape = [d.dim(1, 5), d.dim(1, 33)]
        if d.scale.is_deployed:
            shape = [d.dim(1, 5), d.width(33, 1, 513)]
        if d.scale is LARGE and d.source.chance(0.5):
            shape = [d.width(5, 256, 320), d.dim(1, 9)]
        if axis is not None:
            shape.insert(axis, d.source.integer(1, longest))
        quant = (
            values.covering(d.source, kind.dtype, -d.source.fraction() * 3, 2.0) if kind.quantized else None
        )
        x = d.fresh(kind, shape, domain=MODERATE, quant=quant)
    return x, d.shape_of(x)[0 if axis is None else 1 - axis]


def _cells(d: Draft) -> int:
    """A width whose square, the size of the recurrent weights, suits the scale."""
    return d.width(_MAX_WIDTH, 256, 320) if d.scale is LARGE else d.width(_MAX_WIDTH, 1, 129)


def _layout(d: Draft, op: str, kind: Kind) -> tuple[dict[str, Any], int | None]:
    """The options that all cells share, and the time axis."""
    options = {"asymmetric_quantize_inputs": kind.variant == "w8" and d.source.chance(0.5)}
    if "SEQUENCE" not in op:
        return options, None
    options["time_major"] = d.source.chance(0.3 if kind.variant == "w8" else 0.5)
    if op.startswith("BI"):
        options["merge_outputs"] = d.source.chance(0.3)
    return options, 0 if options["time_major"] else 1


def _auxiliary(d: Draft, op: str, kind: Kind, x: Tensor) -> tuple[Operands, int]:
    """Maybe a second input, and its width if it has weights rather than feeding the backward cell."""
    if not op.startswith("BI") or not d.source.chance(0.2):
        return {}, 0
    *leading, width = d.shape_of(x)
    weighted = d.source.chance(0.7)
    width = d.dim(1, _MAX_WIDTH) if weighted and d.source.chance(0.5) else width
    return {"aux_input": d.fresh(kind, (*leading, width), domain=MODERATE)}, width * weighted


def _emit(d: Draft, op: str, operands: Operands, **options: Any) -> None:
    d.emit(op, *map(operands.get, OPS[op].operands), **options)


def _prefixes(op: str) -> tuple[str, ...]:
    return ("fw_", "bw_") if op.startswith("BI") else ("",)


def _is_full(kind: Kind) -> bool:
    """Whether a cell may have peepholes, a projection, coupled gates and layer normalization."""
    return kind.variant != "plain" and kind.dtype is not DType.INT16


def _lstm_sizes(d: Draft, kind: Kind) -> tuple[int, int]:
    """The widths of the cell state and of the output, which a projection mostly narrows."""
    if kind.variant == "widening":
        return d.dim(1, 4), d.dim(5, _MAX_WIDTH)
    cells = _cells(d)
    if not _is_full(kind) or kind.variant == "diagonal" or not d.source.chance(0.25):
        return cells, cells
    return cells, d.dim(1, cells)


def _lstm_cell(
    d: Draft, op: str, kind: Kind, x: Tensor, batch: int, aux: int, sizes: tuple[int, int]
) -> tuple[Operands, dict[str, Any]]:
    """One direction's operands, and the options that they need."""
    make, chance = _Parameters(d, kind), d.source.chance
    full = _is_full(kind)
    coupled, peepholes = full and chance(0.3), full and chance(0.3)
    cells, width = sizes
    normalized = full and cells > 2 and not op.startswith("BI") and chance(0.35)
    projects, diagonal = width != cells or (full and chance(0.15)), kind.variant == "diagonal"
    named: Operands = {}
    for gate in GATES[coupled:]:
        weights = named[f"input_to_{gate}_weights"] = make.weights(cells, d.shape_of(x)[-1])
        named[f"recurrent_to_{gate}_weights"] = (
            make.diagonal(cells) if diagonal else make.weights(cells, width, 0.6)
        )
        if aux:
            named[f"aux_input_to_{gate}_weights"] = make.weights(cells, aux)
        if peepholes and gate != "cell":
            named[f"cell_to_{gate}_weights"] = make.diagonal(cells)
        if normalized:
            real = 0.7 + make.normal((cells,), 0.2)
            coefficients = make.symmetric(real, DType.INT16) if kind.quantized else make.floats(real)
            named[f"{gate}_layer_norm_coefficients"] = coefficients
            named[f"{gate}_gate_bias"] = make.bias(cells, coefficients, 2.0**-10)
        else:
            named[f"{gate}_gate_bias"] = make.bias(cells, x, weights)
    output = memory = hidden = None
    options: dict[str, Any] = {"diagonal_recurrent_tensors": True} if diagonal else {}
    if kind.quantized:
        # The activations inside are good to 11 bits, so a finer output could not be judged.
        reach = 1.0 if kind.dtype.bits == 8 else 64.0
        output = values.covering(d.source, kind.dtype, -reach * d.source.choice((1.0, 0.6)), reach)
        hidden = Quantization(1 / 127) if projects else output
        memory = Quantization(2.0 ** -d.source.choice((12, 11, 13, 10, 15)))
        gate_quant = Quantization(2.0**-10) if normalized else None
        inner = [(DType.INT16, gate_quant)] * len(GATES) + [(kind.dtype, hidden)]
        options["intermediates"] = tuple(
            Tensor(f"{x.name}_inner", dtype, (0,), quant) for dtype, quant in inner
        )
        options["quant"] = output
    if projects:
        named["projection_weights"] = make.weights(width, cells)
        if chance(0.6):
            named["projection_bias"] = make.bias(width, named["projection_weights"], 1 / 127)
    named["output_state"] = d.variable(kind.dtype, (batch, width), output)
    named["cell_state"] = d.variable(DType.INT16 if kind.quantized else kind.dtype, (batch, cells), memory)
    return named, options


@generator(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    kinds=[
        FLOAT32,
        _HYBRID,
        QINT8,
        QINT16,
        *map(FLOAT32.with_variant, ("plain", "diagonal")),
        QINT8.with_variant("plain"),
    ],
    weight=0.2,
)
@generator("LSTM", kinds=[FLOAT32, _HYBRID, QINT8], weight=0.15)
@generator("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", kinds=[FLOAT32.with_variant("widening")], weight=0.03)
@generator("BIDIRECTIONAL_SEQUENCE_LSTM", kinds=[FLOAT32, _HYBRID], weight=0.12)
def lstm(d: Draft, op: str, kind: Kind) -> None:
    options, axis = _layout(d, op, kind)
    x, batch = _input(d, kind, axis)
    operands, aux = _auxiliary(d, op, kind, x)
    sizes = _lstm_sizes(d, kind)
    for prefix in _prefixes(op):
        # TF Lite wants both directions equally wide.
        sizes = _lstm_sizes(d, kind) if d.source.chance(0.02) else sizes
        named, needed = _lstm_cell(d, op, kind, x, batch, aux, sizes)
        operands |= {prefix + name: tensor for name, tensor in named.items()}
        options |= needed
    _emit(
        d,
        op,
        {"input": x, **operands},
        activation="TANH" if kind.quantized else d.source.weighted(_CELL_ACTIVATIONS),
        cell_clip=d.source.choice((0.0, 0.0, 10.0, 0.4)),
        proj_clip=d.source.choice((0.0, 0.0, 0.3)),
        **options,
    )


@generator("LSTM", kinds=[FLOAT32.with_variant("basic")], weight=0.1)
def basic_lstm(d: Draft, op: str, kind: Kind) -> None:
    x, batch = _input(d, kind, None)
    make, cells = _Parameters(d, kind), _cells(d)
    hidden, memory = (d.variable(kind.dtype, (batch, cells)) for _ in range(2))
    weights = make.weights(4 * cells, d.shape_of(x)[1] + cells)
    d.emit(op, x, hidden, weights, make.bias(4 * cells), memory, kernel_type="BASIC", activation="TANH")


@generator(
    "RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", kinds=[FLOAT32, _HYBRID], weight=0.15
)
def rnn(d: Draft, op: str, kind: Kind) -> None:
    options, axis = _layout(d, op, kind)
    x, batch = _input(d, kind, axis)
    operands, aux = _auxiliary(d, op, kind, x)
    make = _Parameters(d, kind)
    for prefix in _prefixes(op):
        width = _cells(d)
        operands[prefix + "weights"] = make.weights(width, d.shape_of(x)[-1], 0.5)
        operands[prefix + "recurrent_weights"] = make.weights(width, width, 0.6)
        operands[prefix + "bias"] = make.bias(width)
        operands[prefix + "hidden_state"] = d.variable(kind.dtype, (batch, width))
        if aux:
            operands[prefix + "aux_weights"] = make.weights(width, aux, 0.5)
    _emit(d, op, {"input": x, **operands}, activation=d.source.weighted(_CELL_ACTIVATIONS), **options)


@generator("SVDF", kinds=[FLOAT32, _HYBRID, QINT8], weight=0.25)
@generator("SVDF", kinds=[QINT8.with_variant("state8")], weight=0.04)
def svdf(d: Draft, op: str, kind: Kind) -> None:
    options, _ = _layout(d, op, kind)
    x, batch = _input(d, kind, None)
    make, rank = _Parameters(d, kind), d.source.choice((1, 1, 2, 3))
    units, memory = _cells(d), d.dim(1, 9)
    features = make.weights(units * rank, d.shape_of(x)[1])
    size = (batch, units * rank * memory)
    if kind.quantized:
        dtype = DType.INT8 if kind.variant else DType.INT16
        # The converter keeps 16-bit time weights to 10 bits, so that the sum fits in 32.
        times = make.symmetric(make.normal((units * rank, memory), 0.5), dtype, min(dtype.max, 512))
        reach = float(d.real(x).magnitude().max() + _scale(x)) * d.source.choice((2, 4, 1))
        state = d.variable(dtype, size, Quantization(reach / dtype.max))
        options |= {"activation": "RELU", "quant": UNCALIBRATED}
        if d.source.chance(0.1):
            options["quant"] = values.covering(d.source, kind.dtype, -reach, reach)
    else:
        times, state = make.weights(units * rank, memory), d.variable(kind.dtype, size)
        options["activation"] = d.activation(kind)
    bias = make.bias(units, state, times) if d.source.chance(0.8) else None
    d.emit(op, x, features, times, bias, state, rank=rank, **options)


@generator("GRU", kinds=[FLOAT32], weight=0.2)
def gru(d: Draft, op: str, kind: Kind) -> None:
    x, batch = _input(d, kind, 0)
    make, width = _Parameters(d, kind), _cells(d)
    biases = [make.bias(3 * width) if d.source.chance(0.7) else None for _ in range(2)]
    d.emit(
        op,
        x,
        make.weights(3 * width, d.shape_of(x)[2]),
        biases[0],
        make.weights(3 * width, width, 0.6),
        biases[1],
        make.floats(make.normal((batch, width), 0.5)),
        activation=d.source.choice(("NONE", "TANH")),
        return_sequences=d.source.chance(0.5),
        time_major=d.source.chance(0.5),
    )
