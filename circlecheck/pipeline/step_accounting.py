"""Counts the steps of a model that is judged operator by operator."""

from __future__ import annotations

import numpy as np

from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.steps import Step
from circlecheck.oracle.cases.extract import Lookup
from circlecheck.oracle.dialects.circle import recurrent_layout
from circlecheck.oracle.ir import Node
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.quantized import BIT_EXACT_OPS
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.pipeline.accounting import count_rounding
from circlecheck.summary.summary import Tally, cell_of

#: Intervals widen inside a recurrent operator, so only its first time step counts with the rest.
EARLY_STEPS = 1
#: Each look at a step's rounding costs two more evaluations of it.
_ROUNDING_LOOKS = 4


def count_step(tally: Tally, step: Step, lookup: Lookup, settings: Settings) -> tuple[int, int]:
    """Count a step's elements, and give how many were judged and undetermined."""
    node, cell = step.node, cell_of(step.node)
    judged = undetermined = 0
    for output in step.outputs:
        output = _without_later_steps(tally, node, output, settings)
        tally.count_elements(output, cell)
        judged, undetermined = judged + output.judged, undetermined + output.undetermined
        if output.interval and not output.problem:
            with np.errstate(all="ignore"):
                tally.count_budget(cell, acceptance.budget_used(output.interval, output.actual))
            looked_at = tally.cells[cell]["pass"] >= _ROUNDING_LOOKS
            if node.op in BIT_EXACT_OPS and is_quantized(output.tensor) and not looked_at:
                count_rounding(tally, node, lookup, output.actual)
    if step.outputs and not step.wrong:
        tally.count_nodes([node], "pass" if judged > undetermined or not undetermined else "undetermined")
    return judged, undetermined


def _without_later_steps(tally: Tally, node: Node, output: OutputCheck, settings: Settings) -> OutputCheck:
    axis = recurrent_layout.time_axis(node)
    if axis is None or output.interval is None or output.problem or output.actual.ndim <= axis:
        return output
    with np.errstate(all="ignore"):
        known = acceptance.determined(output.interval, output.tensor, settings.precision)
    early, later = np.split(known, [EARLY_STEPS], axis)
    tally.elements["later_steps_judged"] += int(later.sum())
    tally.elements["later_steps_undetermined"] += int((~later).sum())
    return OutputCheck(output.tensor, output.interval, output.actual, int(early.sum()), int((~early).sum()))
