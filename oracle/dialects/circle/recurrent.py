"""Recurrent operators. Their state is in variable tensors, which they update in place."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle import recurrent_rules as rules
from circlecheck.oracle.dialects.circle.cells import Operands, cells_for, float_cell
from circlecheck.oracle.dialects.circle.options import ACTIVATION
from circlecheck.oracle.dialects.circle.recurrent_layout import GATES, directions
from circlecheck.oracle.dialects.circle.unrolling import keep, reshaped, run_lstm, run_rnn
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Node, Shape
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops import quantized
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.record import Op, define
from circlecheck.oracle.ops.rules import FLOATS, operand, same
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.activations import activate
from circlecheck.oracle.semantics.quantization import dequantize, rescaling_slack
from circlecheck.oracle.semantics.recurrent import steps
from circlecheck.oracle.semantics.recurrent.cells import Cell, Weights
from circlecheck.oracle.semantics.recurrent.steps import Affine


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
    return run_lstm(ctx)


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
def lstm(ctx: Context, *operands: Any, activation: str) -> list[Interval]:
    if not _is_basic(ctx.node):
        return run_lstm(ctx)
    x, hidden, weights, bias, memory = operands[:5]
    if not all(each.is_float for each in operands[:5]) or activation != "TANH":
        raise NotEvaluable("the BASIC kernel is evaluated only in floats and with the activation TANH")
    cell = float_cell(ctx)
    joined = Interval.combine(lambda *arrays: np.concatenate(arrays, -1), x, hidden)
    gates = cell.product(joined, Weights(weights), bias, joined.shape[-1])
    hidden, memory = steps.basic_lstm_step(cell, gates, memory)
    keep(ctx, operand(ctx.node, 1), hidden)
    keep(ctx, operand(ctx.node, 4), memory)
    return [hidden, memory, joined, gates]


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
    return run_rnn(ctx)


@_recurrent(
    "SVDF",
    "input weights_feature weights_time bias? state",
    "SVDFOptions",
    {"rank": 1},
    shape=rules.svdf_shape,
)
def svdf(ctx: Context, x: Interval, *others: Any, rank: int, activation: str) -> Interval:
    tensors, state = directions(ctx.node)[0].tensors, others[-1]
    cells = cells_for(ctx, tensors) if x.is_float else [Cell(QUANTIZED)]
    operands = Operands(ctx, tensors)
    real, weights = operands.real, operands.weights("weights_feature")
    features = functools.reduce(
        Interval.hull, (cell.product(real["input"], weights, None, x.shape[1]) for cell in cells)
    )
    if not x.is_float:
        return _integer_svdf(ctx, operands, features, state, rank, activation)
    history = _remember(ctx, operands, state, features)
    total = products.bounded(
        steps.svdf_filter(history, real["weights_time"], rank), real.get("bias"), ctx.precision
    )
    return activate(total, activation, ctx.precision)


def _remember(ctx: Context, operands: Operands, state: Interval, features: Interval) -> Interval:
    """Add the features to an SVDF's state, and give that as [batch, filters, memory]."""
    shape = features.shape[0], *operands.real["weights_time"].shape
    history = steps.svdf_history(reshaped(state, shape), features)
    keep(ctx, operands.tensors["state"], reshaped(history, state.shape))
    return history


def _integer_svdf(
    ctx: Context, operands: Operands, features: Interval, state: Interval, rank: int, activation: str
) -> Interval:
    storage, result = operands.storage("state"), ctx.node.outputs[0]
    if not storage.quant.per_tensor or result.quant is None:
        raise NotEvaluable("the state and the output need per-tensor quantization parameters")
    features = storage.store(
        features, operands.storage("input").step * operands.storage("weights_feature").step
    )
    history = dequantize(_remember(ctx, operands, state, features), storage.quant)
    product = steps.svdf_filter(history, operands.real["weights_time"], rank)
    total = products.bounded(product, operands.real.get("bias"), QUANTIZED)
    step = storage.step * operands.storage("weights_time").step

    def slack(ctx: Context) -> Any:
        # A generator chooses the output's parameters only once it has seen the real result.
        assert result.quant is not None
        return rescaling_slack(step / result.quant.scale.max())

    stored = quantized.store(ctx, result, activate(total, activation, QUANTIZED), slack)
    # The accumulator has 32 bits, though both factors may have 16.
    return stored.undetermined_where(total.magnitude() >= step * 2.0**31)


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
    *,
    activation: str,
    return_sequences: bool,
    time_major: bool,
) -> Interval:
    if activation not in ("NONE", "TANH"):
        raise NotEvaluable("a GRU is defined only with tanh")
    if not time_major and x.shape[0] == x.shape[1] > 1:
        raise NotEvaluable("the state fits either axis as the batch, and kernels differ on time_major")
    first, times = (reshaped(state, (x.shape[1], recurrent.shape[1])),), range(x.shape[0])
    affines = Affine(Weights(weights), bias), Affine(Weights(recurrent), recurrent_bias)
    sequence, (last,) = steps.unroll(
        steps.gru_steps(Cell(ctx.precision, carry=ctx.machine.carry), x, *affines, first, times), first, times
    )
    return sequence if return_sequences else last[None]
