"""What is measured of an output besides its verdict: elements judged, error budget used, rounding method."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.rounding import RoundingSeen, has_rounding_method, rounding_followed
from circlecheck.judging.steps import Step
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.extract import Lookup, reference_lookups
from circlecheck.oracle.ir import Node
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.oracle.ops.registry import traits_of

#: Intervals widen inside a recurrent operator, so only its first time step counts with the rest.
_EARLY_STEPS = 1


@dataclass(slots=True)
class Measurement:
    #: That of the operator which produced the output, if one did.
    cell: str | None
    judged: int
    undetermined: int
    #: The largest error as a share of what its element allows; measured only where the operands are exact.
    budget_used: float = 0.0
    rounding: RoundingSeen | None = None
    #: The judged and the undetermined elements of a recurrent operator's later time steps.
    later_steps: tuple[int, int] | None = None


def cell_of(node: Node) -> str:
    """A node's place in the operator x dtype matrix, such as ``ADD:qint8``."""
    return f"{node.op}:{type_label(lead_tensor(node))}"


def measure_outputs(result: CaseResult) -> list[Measurement]:
    """Measure the outputs of a case that was judged end to end."""
    case = result.case
    producers = {t: node for graph in case.entries() for node in graph.nodes for t in node.outputs}
    measurements = []
    for output in result.outputs:
        node = producers.get(output.tensor)
        if node in result.fell_back:
            node = None
        measurement = Measurement(cell_of(node) if node else None, output.judged, output.undetermined)
        measurements.append(measurement)
        if node and output.interval and not output.problem and producers.keys().isdisjoint(node.inputs):
            measurement.budget_used = _budget_used(output)
            if len(case.calls) == 1 and has_rounding_method(node):
                measurement.rounding = rounding_followed(node, reference_lookups(case)[0], output.actual)
    return measurements


def measure_step(step: Step, settings: Settings, lookup: Lookup | None = None) -> list[Measurement]:
    """Measure the outputs of a step. With a ``lookup`` of its operands, tell its rounding method too."""
    node, measurements = step.node, []
    for output in step.outputs:
        measurement = Measurement(cell_of(node), output.judged, output.undetermined)
        measurements.append(measurement)
        if output.interval and not output.problem:
            measurement.budget_used = _budget_used(output)
            _set_later_steps_apart(measurement, node, output, settings)
            if lookup and has_rounding_method(node):
                measurement.rounding = rounding_followed(node, lookup, output.actual)
    return measurements


def _budget_used(output: OutputCheck) -> float:
    assert output.interval
    with np.errstate(all="ignore"):
        return acceptance.budget_used(output.interval, output.actual)


def _set_later_steps_apart(
    measurement: Measurement, node: Node, output: OutputCheck, settings: Settings
) -> None:
    time_axis = traits_of(node.op).time_axis
    axis = time_axis(node) if time_axis else None
    if axis is None or output.interval is None or output.actual.ndim <= axis:
        return
    with np.errstate(all="ignore"):
        determined = acceptance.determined(output.interval, output.tensor, settings.precision)
    early, later = np.split(determined, [_EARLY_STEPS], axis)
    measurement.judged, measurement.undetermined = int(early.sum()), int((~early).sum())
    measurement.later_steps = int(later.sum()), int((~later).sum())
