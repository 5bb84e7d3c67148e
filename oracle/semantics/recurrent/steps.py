"""What each recurrent operator does at a time step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.semantics.products import Product
from circlecheck.oracle.semantics.recurrent.cells import Cell, Gate, Weights

#: The output comes first; an LSTM's cell state follows it.
State = tuple[Interval, ...]


class Lstm(NamedTuple):
    """An LSTM's weights. Either the input or the forget gate may be left as the complement of the other."""

    input: Gate | None
    forget: Gate | None
    cell: Gate
    output: Gate
    projection: Weights | None = None
    projection_bias: Interval | None = None


class Affine(NamedTuple):
    weights: Weights
    bias: Interval | None = None


def unroll(steps: Iterable[State], state: State, times: range) -> tuple[Interval, State]:
    """The outputs of ``steps``, each at its time, and the last state. ``state`` is the first."""
    sequence = np.empty((3, len(times), *state[0].shape))
    for time, after in zip(times, steps, strict=True):
        sequence[:, time] = after[0].value, after[0].lower, after[0].upper
        state = after
    return Interval(*sequence), state


def lstm_steps(
    cell: Cell, lstm: Lstm, inputs: Sequence[Interval], state: State, times: range
) -> Iterator[State]:
    """The state after each of ``times``."""
    hidden, memory = state
    terms = sum(x.shape[-1] for x in inputs) + hidden.shape[-1] + 1

    def fed_to(gate: Gate) -> list[Interval]:
        bias = None if gate.norm else gate.bias
        return [
            cell.product(x, weights, bias if index == 0 else None, terms)
            for index, (x, weights) in enumerate(zip(inputs, gate.inputs, strict=True))
            if weights
        ]

    # What does not depend on the state is computed for all times at once.
    fed = {id(gate): fed_to(gate) for gate in (lstm.input, lstm.forget, lstm.cell, lstm.output) if gate}

    def argument(gate: Gate, time: int) -> Interval:
        parts = [part[time] for part in fed[id(gate)]]
        parts.append(cell.product(hidden, gate.recurrent, None, terms))
        if gate.peephole:
            parts.append(cell.product(memory, gate.peephole, None, terms))
        total = cell.total(parts, gate.scale)
        return cell.normalize(total, gate) if gate.norm else total

    for time in times:
        admit, forget = (gate and cell.logistic(argument(gate, time)) for gate in (lstm.input, lstm.forget))
        if forget is None:
            assert admit is not None
            forget = cell.complement(admit)
        admit = admit or cell.complement(forget)
        candidate = cell.activate(argument(lstm.cell, time))
        memory = cell.remember(cell.multiply(forget, memory), cell.multiply(admit, candidate))
        # Only the output gate's peephole sees the new cell state.
        emit = cell.logistic(argument(lstm.output, time))
        hidden = cell.project(cell.multiply(emit, cell.emit(memory)), lstm.projection, lstm.projection_bias)
        hidden, memory = cell.carry(hidden), cell.carry(memory)
        yield hidden, memory


def basic_lstm_step(cell: Cell, gates: Interval, memory: Interval) -> State:
    """One step from the arguments of the input, cell, forget and output gates, side by side."""
    admit, candidate, forget, emit = _split(gates, 4)
    kept = cell.multiply(cell.logistic(forget), memory)
    memory = cell.remember(kept, cell.multiply(cell.logistic(admit), cell.activate(candidate)))
    return cell.multiply(cell.logistic(emit), cell.activate(memory)), memory


def rnn_steps(
    cell: Cell, inputs: Sequence[tuple[Interval, Affine]], recurrent: Weights, state: State, times: range
) -> Iterator[State]:
    """The state after each of ``times``."""
    (hidden,) = state
    terms = sum(x.shape[-1] for x, _ in inputs) + hidden.shape[-1]
    fed = [cell.product(x, *affine, terms) for x, affine in inputs]
    for time in times:
        carried = cell.product(hidden, recurrent, None, terms)
        hidden = cell.activate(cell.total([carried, *(part[time] for part in fed)]))
        hidden = cell.carry(hidden)
        yield (hidden,)


def gru_steps(
    cell: Cell,
    x: Interval,
    forward: Affine,
    recurrent: Affine,
    state: State,
    times: range,
    *,
    reset_first: bool = False,
) -> Iterator[State]:
    """The state after each of ``times``.

    The weights stack the update gate, the reset gate and the candidate. The reset gate applies after the
    recurrent product, or with ``reset_first`` to the state before it.
    """
    (hidden,) = state
    terms, precision = x.shape[-1] + hidden.shape[-1], cell.precision
    fed = cell.product(x, *forward, terms)
    for time in times:
        carried = cell.product(hidden, *recurrent, terms)
        update, reset, candidate = zip(_split(fed[time], 3), _split(carried, 3), strict=True)
        keep = cell.logistic(cell.total(update))
        opening = cell.logistic(cell.total(reset))
        if reset_first:
            recalled = _split(cell.product(cell.multiply(opening, hidden), *recurrent, terms), 3)[2]
        else:
            recalled = cell.multiply(opening, candidate[1])
        new = cell.activate(arithmetic.add(candidate[0], recalled, precision))
        hidden = arithmetic.add(
            cell.multiply(keep, hidden), cell.multiply(cell.complement(keep), new), precision
        )
        hidden = cell.carry(hidden)
        yield (hidden,)


def svdf_history(history: Interval, features: Interval) -> Interval:
    """A history of [batch, filters, memory], less its oldest entries and with ``features`` as its newest."""
    return Interval.combine(
        lambda old, new: np.concatenate([old[..., 1:], new[..., None]], -1), history, features
    )


def svdf_filter(history: Interval, weights: Interval, rank: int) -> Product:
    """Each filter's history times its weights, summed over ``rank`` consecutive filters."""
    batch, filters, memory = history.shape

    def apply(past: Array, taps: Array) -> Array:
        return (past * taps).sum(-1).reshape(batch, filters // rank, rank).sum(-1)

    return Product(history, weights, apply, memory * rank, (), depthwise=True)


def _split(gates: Interval, count: int) -> list[Interval]:
    width = gates.shape[-1] // count
    return [gates[..., index * width : (index + 1) * width] for index in range(count)]
