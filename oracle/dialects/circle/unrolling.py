"""Runs recurrent cells over their time steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np

from circlecheck.oracle.dialects.circle.cells import Cell, cells_for
from circlecheck.oracle.dialects.circle.recurrent_layout import GATES, Direction, directions, time_axis
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context

#: The state by operand name, with the batch first. A cell's output is its first entry.
State = dict[str, Interval]
#: ``steps(cell, state, times)`` yields the state after each of those times. Inputs are time-major.
Steps = Callable[[Cell, State, range], Iterator[State]]


def lstm_steps(cell: Cell, state: State, times: range) -> Iterator[State]:
    real = cell.real
    hidden, memory = state["output_state"], state["cell_state"]
    sources = [name for name in ("input", "aux_input") if name in real]
    terms = sum(real[name].shape[-1] for name in sources) + hidden.shape[-1] + 1
    # What does not depend on the state is computed for all times at once.
    fed: dict[str, list[Interval]] = {}
    for gate in GATES:
        if f"input_to_{gate}_weights" in real:
            normalized = f"{gate}_layer_norm_coefficients" in real
            bias = None if normalized else real.get(f"{gate}_gate_bias")
            fed[gate] = [
                cell.product(real[source], real[name], bias if source == "input" else None, terms, name)
                for source in sources
                if (name := f"{source}_to_{gate}_weights") in real
            ]

    def argument(gate: str, time: int, hidden: Interval, memory: Interval) -> Interval:
        parts = [part[time] for part in fed[gate]]
        for name, x in ((f"recurrent_to_{gate}_weights", hidden), (f"cell_to_{gate}_weights", memory)):
            if name in real:
                parts.append(cell.product(x, real[name], None, terms, name))
        total = cell.total(parts, gate)
        return cell.normalize(total, gate) if f"{gate}_layer_norm_coefficients" in real else total

    for time in times:
        forget = cell.logistic(argument("forget", time, hidden, memory))
        coupled = "input" not in fed
        admit = cell.complement(forget) if coupled else cell.logistic(argument("input", time, hidden, memory))
        candidate = cell.activate(argument("cell", time, hidden, memory))
        memory = cell.remember(cell.multiply(forget, memory), cell.multiply(admit, candidate))
        # Only the output gate's peephole sees the new cell state.
        emit = cell.logistic(argument("output", time, hidden, memory))
        hidden = cell.project(cell.multiply(emit, cell.activate(memory)))
        hidden, memory = cell.carry(hidden), cell.carry(memory)
        yield {"output_state": hidden, "cell_state": memory}


def rnn_steps(cell: Cell, state: State, times: range) -> Iterator[State]:
    real, hidden = cell.real, state["hidden_state"]
    terms = sum(
        real[name].shape[-1] for name in ("weights", "recurrent_weights", "aux_weights") if name in real
    )
    fed = [cell.product(real["input"], real["weights"], real["bias"], terms, "weights")]
    if "aux_weights" in real:
        fed.append(cell.product(real["aux_input"], real["aux_weights"], None, terms, "aux_weights"))
    for time in times:
        carried = cell.product(hidden, real["recurrent_weights"], None, terms, "recurrent_weights")
        hidden = cell.carry(cell.activate(cell.total([carried, *(part[time] for part in fed)])))
        yield {"hidden_state": hidden}


def unroll(ctx: Context, steps: Steps, *state_names: str) -> list[Interval]:
    """A node's outputs. An operator that takes one step a call has no time axis."""
    results = [_unroll(ctx, steps, direction, state_names) for direction in directions(ctx.node)]
    if len(results) > len(ctx.node.outputs):
        return [Interval.combine(lambda *arrays: np.concatenate(arrays, -1), *results)]
    return results


def _unroll(ctx: Context, steps: Steps, direction: Direction, state_names: tuple[str, ...]) -> Interval:
    axis, tensors = time_axis(ctx.node), direction.tensors
    outputs, states = [], []
    for cell in cells_for(ctx, tensors):
        real = cell.real
        for name in real.keys() & {"input", "aux_input"}:
            real[name] = real[name].map(
                lambda array: array[None] if axis is None else array.swapaxes(0, axis)
            )
        length, batch, _ = real["input"].shape
        widths = _widths(real)
        state = {name: _reshaped(real[name], (batch, widths[name])) for name in state_names}
        times = range(length)[:: -1 if direction.backward else 1]
        sequence = np.empty((3, length, *state[state_names[0]].shape))
        for time, state in zip(times, steps(cell, state, times), strict=True):  # noqa: B020
            output = state[state_names[0]]
            sequence[:, time] = output.value, output.lower, output.upper
        sequence = sequence[:, 0] if axis is None else sequence.swapaxes(1, axis + 1)
        outputs.append(cell.stored(Interval(*sequence), ctx.node.outputs[0]))
        states.append({n: cell.stored(_reshaped(x, real[n].shape), tensors[n]) for n, x in state.items()})
    for name in state_names:
        if tensors[name].variable:
            ctx.machine.state[tensors[name]] = functools.reduce(
                Interval.hull, (each[name] for each in states)
            )
    return functools.reduce(Interval.hull, outputs)


def _widths(real: dict[str, Interval]) -> dict[str, int]:
    """Files may store a state flat, so its width comes from the weights."""
    if "hidden_state" in real:
        return {"hidden_state": real["weights"].shape[0]}
    recurrent = real["recurrent_to_forget_weights"].shape
    return {"cell_state": recurrent[0], "output_state": recurrent[-1]}


def _reshaped(x: Interval, shape: tuple[int, ...]) -> Interval:
    return x.map(lambda array: array.reshape(shape))
