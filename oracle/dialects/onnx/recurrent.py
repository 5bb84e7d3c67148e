"""RNN, GRU and LSTM, over the cells and steps that Circle's recurrent operators use."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import activation_names
from circlecheck.oracle.dialects.onnx.activation_names import Function
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.recurrent_rules import DYNAMIC_LSTM, result_shapes, time_axis
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.numerics import Interval, Precision, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import operand, require
from circlecheck.oracle.semantics.recurrent import steps
from circlecheck.oracle.semantics.recurrent.cells import Cell, Gate, Weights
from circlecheck.oracle.semantics.recurrent.custom import CustomCell, DynamicCell
from circlecheck.oracle.semantics.recurrent.steps import Affine, State

_RECORD: dict[str, Any] = {
    "shape": result_shapes,
    "options": {"direction": Choice("forward", "reverse", "bidirectional")},
    "known": "sequence_lens W_scale W_zero_point R_scale R_zero_point",
    "integers": "sequence_lens",
}
#: ``run(direction, x, state, times)`` gives the state after each time.
_Run = Callable[[int, Interval, State, range], Iterable[State]]


def _parameters(ctx: Context, option: str, takers: list[bool]) -> list[float | None]:
    """Each activation's alpha or beta. Only those that have one take it from the list."""
    given = list(ctx[option] or ())
    remaining = iter(given)
    values = [next(remaining, None) if takes else None for takes in takers]
    by_position = [value if takes else None for value, takes in zip(given, takers, strict=False)]
    if len(given) == len(takers) and values != by_position:
        raise NotEvaluable(f"{option} may be read by position, or by the activations that need a value")
    return values


def _cells(ctx: Context, defaults: Sequence[str], kind: type[CustomCell] = CustomCell) -> list[CustomCell]:
    """A cell for each direction."""
    # The first result may be left out, and then has no type.
    ctx.dtype = operand(ctx.node, 0).dtype
    ctx.precision = ctx.machine.settings.precision_of(ctx.dtype)
    count, directions = len(defaults), 2 if ctx["direction"] == "bidirectional" else 1
    names = list(ctx["activations"] or (*defaults, *defaults))
    require(len(names) in (count * directions, count * 2), f"needs {count} activations for each direction")
    names = names[: count * directions]
    counts = [activation_names.parameter_count(name) for name in names]
    alphas = _parameters(ctx, "activation_alpha", [each > 0 for each in counts])
    betas = _parameters(ctx, "activation_beta", [each > 1 for each in counts])
    functions = [_function(ctx, *each) for each in zip(names, alphas, betas, strict=True)]
    clip = math.inf if ctx["clip"] is None else ctx["clip"]
    if not clip > 0:
        raise NotEvaluable("a clip that is not positive has no agreed meaning")
    shared = [functions[start : start + count] for start in range(0, len(functions), count)]
    # An RNN has no gates, and its one function is the candidate's.
    return [
        kind(ctx.precision, carry=ctx.machine.carry, functions=[*own, *own], argument_clip=clip)
        for own in shared
    ]


def _function(ctx: Context, name: str, alpha: float | None, beta: float | None) -> Function:
    if name.lower() == "tanh":
        return Cell(ctx.precision).tanh
    return activation_names.named(ctx, name, (alpha, beta))


def _unrolled(
    ctx: Context, run: _Run, x: Interval, lengths: Interval | None, initial: Sequence[Interval | None]
) -> list[Interval]:
    """The outputs of any of the three. Past its length a sequence gives zeros, and keeps its state."""
    if time_axis(ctx.node):
        x, *initial = (each and each.map(lambda array: array.swapaxes(0, 1)) for each in (x, *initial))  # type: ignore[assignment]
    (time, batch, _), recurrent = x.shape, ctx.operands[2]
    assert recurrent is not None
    directions, hidden = recurrent.shape[0], min(recurrent.shape[1:])
    counts = np.full(batch, time) if lengths is None else lengths.value
    require(((counts >= 0) & (counts <= time)).all(), "a sequence's length is out of range")
    first = [each or Interval(np.zeros((directions, batch, hidden))) for each in initial]
    # The first axis holds the value and both bounds.
    sequence = np.zeros((3, time, directions, batch, hidden))
    last = np.zeros((len(first), 3, directions, batch, hidden))
    for direction in range(directions):
        step = -1 if direction or ctx["direction"] == "reverse" else 1
        for count in np.unique(counts):
            rows, times = np.flatnonzero(counts == count), range(count)[::step]
            state = tuple(each[direction][rows] for each in first)
            outputs, state = steps.unroll(run(direction, x[:count, rows], state, times), state, times)
            sequence[:, :count, direction, rows] = outputs.value, outputs.lower, outputs.upper
            for index, each in enumerate(state):
                # After no steps at all, runtimes give the first state or zeros.
                held = each if count else each.hull(Interval(np.zeros(each.shape)))
                last[index][:, direction, rows] = held.value, held.lower, held.upper
    if time_axis(ctx.node):
        sequence, last = np.moveaxis(sequence, 3, 1), last.swapaxes(2, 3)
    return [Interval(*each) for each in (sequence, *last)][: len(ctx.node.outputs)]


def _rows(x: Interval, index: int, count: int) -> Interval:
    """One of ``count`` equal parts of the first axis."""
    size = x.shape[0] // count
    return x[index * size : (index + 1) * size]


def _joint_bias(b: Interval | None, direction: int, terms: int, precision: Precision) -> Interval | None:
    """Both biases as one. They may cancel only after each has ridden through the sum."""
    if b is None:
        return None
    first, second = (_rows(b[direction], index, 2) for index in (0, 1))
    cancelled = first.magnitude() + second.magnitude() - np.abs(first.value + second.value)
    return arithmetic.corners(np.add, first, second).widened(cancelled * precision.sum_error(terms + 4))


@onnx_op("RNN", since=7, **_RECORD)
def rnn(ctx: Context, *operands: Any) -> list[Interval]:
    x, w, r, b, lengths, first = operands
    cells = _cells(ctx, ("Tanh",))

    def run(direction: int, x: Interval, state: State, times: range) -> Iterable[State]:
        bias = _joint_bias(b, direction, w.shape[2] + r.shape[2], ctx.precision)
        fed = x, Affine(Weights(w[direction]), bias)
        return steps.rnn_steps(cells[direction], [fed], Weights(r[direction]), state, times)

    return _unrolled(ctx, run, x, lengths, [first])


@onnx_op("GRU", since=7, **_RECORD)
def gru(ctx: Context, *operands: Any, linear_before_reset: int) -> list[Interval]:
    x, w, r, b, lengths, first = operands
    cells = _cells(ctx, ("Sigmoid", "Tanh"))

    def run(direction: int, x: Interval, state: State, times: range) -> Iterable[State]:
        forward, recurrent = (
            Affine(Weights(matrix[direction]), b and _rows(b[direction], index, 2))
            for index, matrix in enumerate((w, r))
        )
        return steps.gru_steps(
            cells[direction], x, forward, recurrent, state, times, reset_first=not linear_before_reset
        )

    return _unrolled(ctx, run, x, lengths, [first])


def _lstm(
    ctx: Context, operands: Sequence[Any], kind: type[CustomCell], scale: float | None
) -> list[Interval]:
    x, w, r, b, lengths, first, memory, peepholes = operands
    cells = _cells(ctx, ("Sigmoid", "Tanh", "Tanh"), kind)

    def run(direction: int, x: Interval, state: State, times: range) -> Iterable[State]:
        bias = _joint_bias(b, direction, w.shape[2] + r.shape[2], ctx.precision)
        admit, emit, forget, candidate = (
            Gate(
                [Weights(_rows(w[direction], index, 4), scale)],
                Weights(_rows(r[direction], index, 4), scale),
                bias and _rows(bias, index, 4),
                Weights(_rows(peepholes[direction], index, 3)) if peepholes and index < 3 else None,
            )
            for index in range(4)
        )
        gates = steps.Lstm(admit, None if ctx["input_forget"] else forget, candidate, emit)
        return steps.lstm_steps(cells[direction], gates, [x], state, times)

    return _unrolled(ctx, run, x, lengths, [first, memory])


@onnx_op("LSTM", since=7, **_RECORD)
def lstm(ctx: Context, *operands: Any) -> list[Interval]:
    return _lstm(ctx, operands, CustomCell, None)


def _dequantized(stored: Interval, scale: Interval, zero_point: Interval) -> Interval:
    """Weights of [directions, inputs, gates * hidden], as real ones in LSTM's own layout."""
    directions, _, columns = stored.shape
    for each in scale, zero_point:
        require(each.shape in ((directions,), (directions, columns)), "a scale or zero point does not fit")
    step, offset = (each.value.reshape(directions, 1, -1) for each in (scale, zero_point))
    centred = stored.map(lambda array: array.astype(np.float64) - offset)
    return arithmetic.corners(np.multiply, centred, Interval(step)).map(lambda array: array.swapaxes(1, 2))


@onnx_op(DYNAMIC_LSTM, **_RECORD)
def dynamic_quantize_lstm(ctx: Context, x: Interval, w: Interval, r: Interval, *rest: Any) -> list[Interval]:
    *others, w_scale, w_zero, r_scale, r_zero = rest
    if others[1] is not None and (others[1].value != len(x.value)).any():
        raise NotEvaluable("it is not said whether the padding of a short sequence counts towards the range")
    weights = _dequantized(w, w_scale, w_zero), _dequantized(r, r_scale, r_zero)
    return _lstm(ctx, [x, *weights, *others], DynamicCell, float(w_scale.value.max()))
