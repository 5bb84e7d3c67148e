"""Checks a converter on a user's own model."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.comparing.cut_out import standalone
from circlecheck.comparing.samples import Sample, edge_samples
from circlecheck.findings.record import Origin
from circlecheck.oracle.cases.case import Case
from circlecheck.pipeline.model_check import model_report
from circlecheck.pipeline.pipeline import Pipeline
from circlecheck.pipeline.report import CaseReport, Fault
from circlecheck.targets.conversion import compare_whole


def check_conversion(pipeline: Pipeline, cases: Sequence[Case]) -> CaseReport:
    """Convert one entry point of a model, and compare the two on these cases' inputs and on edge cases."""
    target, case, origin = pipeline.target, cases[0].again(by_spread=True), Origin(node=[])
    outcome = target.execute(case, full_timeout=True)
    if outcome.status != "ok":
        whole = target.judge(case, outcome)
        whole, found = pipeline.follow_up(whole, origin) if whole.failed else (whole, [])
        return model_report(pipeline, whole, None, found)
    samples = [Sample("usual values", each.inputs) for each in cases]
    if not outcome.conversion.comparer.lossy:
        samples += edge_samples(case.graph, case.inputs, 0)
    comparer = outcome.conversion.comparer_on(samples)
    whole, comparison = compare_whole(case, comparer)
    faults: list[Fault] = []
    if whole.failed:
        # The stretch where the two part is a far smaller case, if the tool gets it wrong on its own too.
        part = (
            target.check(standalone(comparer.parting.before), full_timeout=True)
            if comparer.parting
            else whole
        )
        faults = pipeline.follow_up(part if part.failed else whole, origin)[1]
    count = sum(comparison.samples.values())
    notes = [f"was compared with its input at {len(comparison.layers)} paired tensors, on {count} samples."]
    return model_report(pipeline, whole, None, faults, notes)
