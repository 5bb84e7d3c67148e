"""Follows the reference values alone through a graph, so that nothing widens with depth."""

from __future__ import annotations

from collections.abc import Mapping

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings


class PointInterpreter(Interpreter):
    """Replaces each result by its reference value. An element of which nothing is known stays so."""

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        return {tensor: _point(tensor, result) for tensor, result in super().step(node, values).items()}


def _point(tensor: Tensor, result: Interval) -> Interval:
    if result.exact or not tensor.dtype.is_numeric:
        return result
    point = Interval.of(acceptance.stored_value(result, tensor.dtype), tensor.dtype)
    # A truth value that may go either way has the whole range too, but it has a reference value.
    return point if result.value.dtype == bool else point.undetermined_where(result.unknown())


def undefined_input(case: Case, settings: Settings) -> str | None:
    """Why a backend may fail on a case, such as an index out of range; ``None`` if it must not.

    What only the width of the intervals makes possible is no excuse.
    """
    if not expect(case, settings).undefined:
        return None
    interpreter = PointInterpreter(settings)
    for call in case.calls:
        interpreter.run(case.model.entry(call.signature), call.inputs)
    return next(iter(interpreter.undefined), None)
