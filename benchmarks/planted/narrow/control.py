"""Control flow and state."""

import numpy as np

from benchmarks.planted.backend import FLOAT, fault

_MOST_TRIPS = 1000


def _goes_on(s, values):
    return s.machine.call(s.options["cond_subgraph"], values)[0].all()


def _memory(s, name):
    """What a fault keeps for as long as the model is loaded."""
    return vars(s.machine).setdefault(f"kept_{name}", {})


@fault("WHILE")
def while_copies_carried_values_in_order(s):
    # A value that the body hands on to a later place has already been overwritten.
    body = s.options["body_subgraph"]
    moves = [(i, body.inputs.index(t)) for i, t in enumerate(body.outputs) if t in body.inputs[:i]]
    if moves:
        values = list(s.x)
        for _ in range(_MOST_TRIPS):
            if not _goes_on(s, values):
                break
            values = s.machine.call(body, values)
            for place, source in moves:
                if np.shape(values[place]) == np.shape(values[source]):
                    values[place] = values[source]
        return values


@fault("WHILE")
def while_odd_trips_read_other_buffer(s):
    # Float tensors alternate between two buffers after a peeled first trip.
    def buffered(x):
        return x.dtype == np.float32 and x.size > 1

    if any(map(buffered, s.x)):
        before, values, trips = None, list(s.x), 0
        while trips < _MOST_TRIPS and _goes_on(s, values):
            before, values, trips = values, s.machine.call(s.options["body_subgraph"], values), trips + 1
        if trips > 1 and trips % 2:
            return [
                a if buffered(b) and a.shape == b.shape else b for a, b in zip(before, values, strict=False)
            ]
        return values


@fault("IF")
def if_keeps_first_branch_taken(s):
    if not s.constant(0):
        first = _memory(s, "branch").setdefault(s.node.outputs[0] if s.node.outputs else None, s.x[0].copy())
        return s.outputs({0: first}) if not np.array_equal(first, s.x[0]) else None


@fault("IF")
def else_passthrough_is_not_copied(s):
    branch = s.options["else_subgraph"]
    passed = [tensor in branch.inputs for tensor in branch.outputs]
    if not s.x[0].any() and any(passed) and not all(passed):
        return [np.zeros_like(y) if skip else y for y, skip in zip(s.outputs(), passed, strict=False)]


@fault("UNIDIRECTIONAL_SEQUENCE_LSTM", FLOAT)
def lstm_keeps_cell_of_first_row_only(s):
    cell = s.x[19] if len(s.x) > 19 else None
    if s.machine.calls and cell is not None and cell.ndim == 2 and len(cell) > 1:
        cell = cell.copy()
        cell[1:] = 0
        # The variable itself stays the operand, so that the new state is stored.
        s.x = [*s.x[:19], cell, *s.x[20:]]
        return s.run()
