"""Runs Circle's LSTMs and RNNs over their time steps, in each direction and with each possible cell."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from circlecheck.oracle.dialects.circle.cells import Operands, cells_for
from circlecheck.oracle.dialects.circle.recurrent_layout import Direction, directions, time_axis
from circlecheck.oracle.ir import Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.semantics.quantization import requantize
from circlecheck.oracle.semantics.recurrent import steps
from circlecheck.oracle.semantics.recurrent.cells import Cell
from circlecheck.oracle.semantics.recurrent.steps import Affine, State

#: Takes a cell, the operands, the time-major inputs, the first state and the times.
_Steps = Callable[[Cell, Operands, list[Interval], State, range], Iterator[State]]


def run_lstm(ctx: Context) -> list[Interval]:
    return _run(ctx, _lstm_steps, ("output_state", "cell_state"))


def run_rnn(ctx: Context) -> list[Interval]:
    return _run(ctx, _rnn_steps, ("hidden_state",))


def keep(ctx: Context, tensor: Tensor, state: Interval) -> None:
    """Update a state in place, if it is a variable."""
    if tensor.variable:
        ctx.machine.state[tensor] = state


def reshaped(x: Interval, shape: Sequence[int]) -> Interval:
    return x.map(lambda array: array.reshape(shape))


def _lstm_steps(
    cell: Cell, operands: Operands, inputs: list[Interval], state: State, times: range
) -> Iterator[State]:
    return steps.lstm_steps(cell, operands.lstm(), inputs, state, times)


def _rnn_steps(
    cell: Cell, operands: Operands, inputs: list[Interval], state: State, times: range
) -> Iterator[State]:
    fed = [(inputs[0], Affine(operands.weights("weights"), operands.real["bias"]))]
    if auxiliary := operands.optional_weights("aux_weights"):
        fed.append((inputs[1], Affine(auxiliary)))
    return steps.rnn_steps(cell, fed, operands.weights("recurrent_weights"), state, times)


def _run(ctx: Context, advance: _Steps, state_names: tuple[str, ...]) -> list[Interval]:
    results = [_run_direction(ctx, advance, direction, state_names) for direction in directions(ctx.node)]
    if len(results) > len(ctx.node.outputs):
        return [Interval.combine(lambda *arrays: np.concatenate(arrays, -1), *results)]
    return results


def _run_direction(
    ctx: Context, advance: _Steps, direction: Direction, state_names: tuple[str, ...]
) -> Interval:
    # An operator that takes one step a call has no time axis.
    axis, tensors = time_axis(ctx.node), direction.tensors
    cells, operands = cells_for(ctx, tensors), Operands(ctx, tensors)
    real = operands.real
    inputs = [
        real[name].map(lambda array: array[None] if axis is None else array.swapaxes(0, axis))
        for name in ("input", "aux_input")
        if name in real
    ]
    length, batch, _ = inputs[0].shape
    widths = _widths(real)
    first = tuple(reshaped(real[name], (batch, widths[name])) for name in state_names)
    times = range(length)[:: -1 if direction.backward else 1]
    runs = [steps.unroll(advance(cell, operands, inputs, first, times), first, times) for cell in cells]
    for index, name in enumerate(state_names):
        last = functools.reduce(Interval.hull, (state[index] for _, state in runs))
        keep(ctx, tensors[name], _stored(reshaped(last, real[name].shape), tensors[name], tensors["input"]))
    sequence = functools.reduce(Interval.hull, (outputs for outputs, _ in runs))
    sequence = sequence.map(lambda array: array[0] if axis is None else array.swapaxes(0, axis))
    return _stored(sequence, ctx.node.outputs[0], tensors["input"])


def _stored(real: Interval, tensor: Tensor, x: Tensor) -> Interval:
    """A result as the node holds it: as integers if its input ``x`` is."""
    if x.dtype.is_float:
        return real
    assert tensor.quant is not None
    return requantize(real, tensor.quant, tensor.dtype, 0.0)


def _widths(real: dict[str, Interval]) -> dict[str, int]:
    """Each state's width. Files may store a state flat, so it comes from the weights."""
    if "hidden_state" in real:
        return {"hidden_state": real["weights"].shape[0]}
    recurrent = real["recurrent_to_forget_weights"].shape
    return {"cell_state": recurrent[0], "output_state": recurrent[-1]}
