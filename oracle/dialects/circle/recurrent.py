"""Recurrent operators. Their state is in variable tensors, which they update in place."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import recurrent_rules as rules
from circlecheck.oracle.dialects.circle.cells import Cell, cells_for, rescaled_slack
from circlecheck.oracle.dialects.circle.recurrent_layout import GATES, directions
from circlecheck.oracle.dialects.circle.unrolling import lstm_steps, rnn_steps, unroll
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, DType, Node, Quantization, Shape, Tensor
from circlecheck.oracle.numerics import Interval, arithmetic, sums
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops import quantized
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import ACTIVATION, Choice
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.rules import FLOATS, operand, same
from circlecheck.oracle.semantics.activations import activate


def _each_gate(template: str, gates: tuple[str, ...] = GATES) -> list[str]:
    return [template.format(gate) for gate in gates]


def _operands(*groups: str | list[str], prefix: str = "") -> str:
    """Names that may all be omitted: which ones a cell needs is for its shape rule to say."""
    names = [name for group in groups for name in (group.split() if isinstance(group, str) else group)]
    return " ".join(f"{prefix}{name}?" for name in names)


_LSTM_WEIGHTS = [
    *_each_gate("input_to_{}_weights"),
    *_each_gate("recurrent_to_{}_weights"),
    *_each_gate("cell_to_{}_weights", ("input", "forget", "output")),
    *_each_gate("{}_gate_bias"),
    "projection_weights",
    "projection_bias",
]
_LSTM_STATE = "output_state cell_state"
_LSTM = "input " + _operands(_LSTM_WEIGHTS, _LSTM_STATE, _each_gate("{}_layer_norm_coefficients"))
_LSTM_OPTIONS = {"cell_clip": 0.0, "proj_clip": 0.0}


def _both(names: str | list[str]) -> str:
    return f"{_operands(names, prefix='fw_')} {_operands(names, prefix='bw_')}"


def _recurrent(name: str, operands: str, table: str, options: dict[str, Any], **record: Any) -> Op:
    options = {"activation": ACTIVATION, **options, "asymmetric_quantize_inputs": False}
    record.setdefault("dtype", rules.input_dtype)
    return define(name, operands, table=table, options=options, quantized="stored", stateful=True, **record)


def _direction_count(node: Node) -> int:
    return 1 if node.options["merge_outputs"] else 2


@_recurrent(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    _LSTM,
    "UnidirectionalSequenceLSTMOptions",
    {**_LSTM_OPTIONS, "time_major": False, "diagonal_recurrent_tensors": False},
    shape=rules.lstm_shapes,
)
@_recurrent(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    f"input {_both(_LSTM_WEIGHTS)} {_both(_LSTM_STATE)} aux_input? "
    + _both(_each_gate("aux_input_to_{}_weights")),
    "BidirectionalSequenceLSTMOptions",
    {**_LSTM_OPTIONS, "merge_outputs": False, "time_major": True},
    shape=rules.lstm_shapes,
    outputs=_direction_count,
)
def sequence_lstm(ctx: Context, *operands: Interval | None) -> list[Interval]:
    return unroll(ctx, lstm_steps, "output_state", "cell_state")


def _is_basic(node: Node) -> bool:
    return node.options["kernel_type"] == "BASIC"


def _lstm_dtypes(node: Node) -> DType | list[DType]:
    dtype = rules.input_dtype(node)
    if not _is_basic(node):
        return dtype
    state = operand(node, 4).dtype
    return [dtype, state, dtype, state]


def _lstm_shapes(node: Node) -> list[Shape]:
    return rules.basic_lstm_shapes(node) if _is_basic(node) else rules.lstm_shapes(node)


@_recurrent(
    "LSTM",
    _LSTM,
    "LSTMOptions",
    {**_LSTM_OPTIONS, "kernel_type": Choice("FULL", "BASIC")},
    dtype=_lstm_dtypes,
    shape=_lstm_shapes,
    outputs=lambda node: 4 if _is_basic(node) else 1,
)
def lstm(ctx: Context, *operands: Any) -> list[Interval]:
    if not _is_basic(ctx.node):
        return unroll(ctx, lstm_steps, "output_state", "cell_state")
    x, hidden, weights, bias, memory = operands[:5]
    if not all(each.is_float for each in operands[:5]) or ctx["activation"] != "TANH":
        raise NotEvaluable("the BASIC kernel is evaluated only in floats and with the activation TANH")
    cell = Cell(ctx, {})
    joined = Interval.combine(lambda *arrays: np.concatenate(arrays, -1), x, hidden)
    gates = cell.product(joined, weights, bias, joined.shape[-1], "")
    admit, candidate, forget, emit = _split(gates, 4)
    kept = cell.multiply(cell.logistic(forget), memory)
    memory = cell.remember(kept, cell.multiply(cell.logistic(admit), cell.activate(candidate)))
    hidden = cell.multiply(cell.logistic(emit), cell.activate(memory))
    _keep(ctx, operand(ctx.node, 1), hidden)
    _keep(ctx, operand(ctx.node, 4), memory)
    return [hidden, memory, joined, gates]


def _split(gates: Interval, count: int) -> list[Interval]:
    width = gates.shape[-1] // count
    return [gates[..., index * width : (index + 1) * width] for index in range(count)]


def _keep(ctx: Context, tensor: Tensor, state: Interval) -> None:
    if tensor.variable:
        ctx.machine.state[tensor] = state


_RNN = "weights recurrent_weights bias hidden_state"


@_recurrent("RNN", f"input {_RNN}", "RNNOptions", {}, shape=rules.rnn_shapes)
@_recurrent(
    "UNIDIRECTIONAL_SEQUENCE_RNN",
    f"input {_RNN}",
    "SequenceRNNOptions",
    {"time_major": False},
    shape=rules.rnn_shapes,
)
@_recurrent(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    f"input {_both(_RNN).replace('?', '')} aux_input? {_both('aux_weights')}",
    "BidirectionalSequenceRNNOptions",
    {"time_major": False, "merge_outputs": False},
    shape=rules.rnn_shapes,
    outputs=_direction_count,
)
def rnn(ctx: Context, *operands: Interval | None) -> list[Interval]:
    return unroll(ctx, rnn_steps, "hidden_state")


@_recurrent(
    "SVDF",
    "input weights_feature weights_time bias? state",
    "SVDFOptions",
    {"rank": 1},
    shape=rules.svdf_shape,
)
def svdf(ctx: Context, x: Interval, *others: Any) -> Interval:
    tensors, result = directions(ctx.node)[0].tensors, ctx.node.outputs[0]
    if x.is_float:
        cells = cells_for(ctx, tensors)
    else:
        ctx.precision = QUANTIZED
        cells = [Cell(ctx, tensors)]
    real, state = cells[0].real, others[-1]
    (filters, memory), batch = real["weights_time"].shape, x.shape[0]
    features = functools.reduce(
        Interval.hull,
        (
            cell.product(real["input"], real["weights_feature"], None, x.shape[1], "weights_feature")
            for cell in cells
        ),
    )
    quant = tensors["state"].quant
    if not x.is_float:
        assert quant is not None
        if not quant.per_tensor or result.quant is None:
            raise NotEvaluable("the state and the output need per-tensor quantization parameters")
        slack = rescaled_slack(_step(tensors["input"]) * _step(tensors["weights_feature"]), quant)
        features = quantized.requantize(features, quant, tensors["state"].dtype, slack)

    def shifted(old: Array, new: Array) -> Array:
        return np.concatenate([old.reshape(batch, filters, memory)[..., 1:], new[..., None]], -1)

    def filtered(history: Array, weights: Array) -> Array:
        return (history * weights).sum(-1).reshape(batch, filters // ctx["rank"], ctx["rank"]).sum(-1)

    history = Interval.combine(shifted, state, features)
    _keep(ctx, tensors["state"], history.map(lambda array: array.reshape(state.shape)))
    if quant is not None and not x.is_float:
        history = quantized.dequantize(history, quant)
    total = sums.bilinear(
        filtered, history, real["weights_time"], real.get("bias"), memory * ctx["rank"], ctx.precision
    )
    activated = activate(total, ctx["activation"], ctx.precision)
    if x.is_float:
        return activated
    step = _step(tensors["state"]) * _step(tensors["weights_time"])
    stored = quantized.store(ctx, result, activated, lambda _: rescaled_slack(step, _parameters(result)))
    # The accumulator has 32 bits, though both factors may have 16.
    return stored.undetermined_where(total.magnitude() >= step * 2.0**31)


def _parameters(tensor: Tensor) -> Quantization:
    assert tensor.quant is not None
    return tensor.quant


def _step(tensor: Tensor) -> float:
    return float(_parameters(tensor).scale.max())


@define(
    "GRU",
    "input hidden_hidden hidden_hidden_bias? hidden_input hidden_input_bias? state",
    dtype=same(allow=FLOATS),
    shape=rules.gru_shape,
    table="GRUOptions",
    options={"activation": ACTIVATION, "return_sequences": False, "time_major": False},
)
def gru(
    ctx: Context,
    x: Interval,
    weights: Interval,
    bias: Interval | None,
    recurrent: Interval,
    recurrent_bias: Interval | None,
    state: Interval,
) -> Interval:
    if ctx["activation"] not in ("NONE", "TANH"):
        raise NotEvaluable("a GRU is defined only with tanh")
    cell, precision = Cell(ctx, {}), ctx.precision
    (length, batch, inputs), width = x.shape, recurrent.shape[1]
    hidden = state.map(lambda array: array.reshape(batch, width))
    fed = cell.product(x, weights, bias, inputs + width, "")
    sequence = np.empty((3, length, batch, width))
    for time in range(length):
        carried = cell.product(hidden, recurrent, recurrent_bias, inputs + width, "")
        update, reset, candidate = zip(_split(fed[time], 3), _split(carried, 3), strict=True)
        keep = cell.logistic(cell.total(update))
        argument = arithmetic.add(
            candidate[0], cell.multiply(cell.logistic(cell.total(reset)), candidate[1]), precision
        )
        new = cell.tanh(argument)
        hidden = arithmetic.add(
            cell.multiply(keep, hidden), cell.multiply(cell.complement(keep), new), precision
        )
        sequence[:, time] = hidden.value, hidden.lower, hidden.upper
    return Interval(*sequence) if ctx["return_sequences"] else hidden[None]
