"""Control flow and state."""

import numpy as np

from benchmarks.planted.backend import fault

_MOST_TRIPS = 1000


def _loop(s, values, trips=_MOST_TRIPS):
    for _ in range(trips):
        if not s.machine.call(s.options["cond_subgraph"], values)[0].all():
            break
        values = s.machine.call(s.options["body_subgraph"], values)
    return list(values)


@fault("WHILE")
def while_tests_after_first_trip(s):
    if not s.machine.call(s.options["cond_subgraph"], s.x)[0].all():
        return _loop(s, s.machine.call(s.options["body_subgraph"], s.x))


@fault("WHILE")
def while_unrolled_four_times(s):
    return _loop(s, s.x, 4)


@fault("IF")
def if_constant_condition_takes_then(s):
    return s.outputs({0: np.ones_like(s.x[0])}) if s.constant(0) else None


@fault("STABLEHLO_CASE")
def case_clamps_negative_index(s):
    return s.outputs({0: np.maximum(s.x[0], 0)})


@fault("UNIDIRECTIONAL_SEQUENCE_RNN RNN")
def rnn_state_reset_between_calls(s):
    if s.machine.calls:
        return s.run({4: np.zeros_like(s.x[4])})


@fault("ASSIGN_VARIABLE")
def assignment_only_in_first_call(s):
    return [] if s.machine.calls else None
