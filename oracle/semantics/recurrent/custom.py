"""A cell whose activation functions are chosen freely, and whose gates' arguments may be clipped."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from circlecheck.oracle.numerics import Interval, arithmetic, dynamic_range, sums
from circlecheck.oracle.semantics.recurrent.cells import Cell, Weights, clipped


@dataclass
class CustomCell(Cell):
    #: For the gates, for the candidate, and for an LSTM's cell state on its way out.
    functions: Sequence[Callable[[Interval], Interval]] = ()
    argument_clip: float = math.inf

    def logistic(self, x: Interval) -> Interval:
        return self.functions[0](clipped(x, self.argument_clip))

    def activate(self, x: Interval) -> Interval:
        return self.functions[1](clipped(x, self.argument_clip))

    def emit(self, memory: Interval) -> Interval:
        """The cell state is the argument of an activation too, which runtimes do not clip."""
        result = self.functions[2](memory)
        if self.argument_clip == math.inf:
            return result
        return result.hull(self.functions[2](clipped(memory, self.argument_clip)))

    def complement(self, gate: Interval) -> Interval:
        """One minus a gate. A product with it may be multiplied out, which leaves roundings of both parts."""
        exact = Interval(1 - gate.value, 1 - gate.upper, 1 - gate.lower)
        return arithmetic.rounded(exact, self.precision, 1, 4 * self.precision.unit * (1 + gate.magnitude()))


@dataclass
class DynamicCell(CustomCell):
    """Rounds the whole input sequence, and each step's state, to uint8 over its own range."""

    def product(self, x: Interval, weights: Weights, bias: Interval | None, terms: int) -> Interval:
        if weights.scale is None or not x.value.size:
            return super().product(x, weights, bias, terms)
        if len(x.shape) == 2 and len(x.value) > 1:
            # Threads share out the batch, and each finds the range of its own rows.
            span = x.upper.max(initial=0.0) - x.lower.min(initial=0.0)
            x = x.widened(span / 255 * 0.501)
        else:
            x = dynamic_range.quantized_rows(x, x.value.size)[1]
        return sums.bilinear(
            lambda a, w: a @ np.transpose(w), x, weights.real, bias, terms + 2, self.precision
        )
