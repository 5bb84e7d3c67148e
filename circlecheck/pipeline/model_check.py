"""Checks a user's own model on one target: its final outputs, its steps, and the one against the other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from circlecheck.findings.record import Origin
from circlecheck.judging.final_outputs import WholeModel, final_outputs
from circlecheck.judging.measurement import measure_outputs
from circlecheck.judging.outputs import OutputCheck, identical
from circlecheck.judging.verdicts import (
    FAILURES,
    CaseResult,
    Verdict,
    by_spread,
    conclude,
    judge_case,
    worst_verdict,
)
from circlecheck.judging.whole_model import consistent, depth_profile
from circlecheck.ledger.harms import GRAVE
from circlecheck.oracle import threads
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect, expected_results
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.oracle.cases.settled import with_jumps_settled
from circlecheck.oracle.cases.spread import sampled_spread
from circlecheck.oracle.formats.registry import can_encode, is_converted
from circlecheck.oracle.ir import Graph, Node
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops import Settings, record_of
from circlecheck.oracle.passes.analysis import ancestors
from circlecheck.pipeline.pipeline import Pipeline
from circlecheck.pipeline.report import CaseReport, Fault, Known, New, Reason, Unconfirmed
from circlecheck.pipeline.step_check import StepsReport, all_at_once, check_windows, run_steps
from circlecheck.pipeline.stretch import failing_stretches
from circlecheck.strategies.model_inputs import seeded_array
from circlecheck.targets.fallback import FELL_BACK

_IN_THE_MODEL = Origin(node=[])


def check_model(pipeline: Pipeline, cases: Sequence[Case]) -> CaseReport:
    """One report on one entry point of a model. The cases are its inputs; the first grave fault ends the check."""
    reports: list[CaseReport] = []
    for case in cases:
        reports.append(_check_input(pipeline, case, with_windows=not reports))
        if reports[-1].verdict == "unsupported" or _has_new(reports[-1].faults):
            break
    worst = max(reports, key=_badness) if _verdict_of(reports) != "pass" else _worst_pass(reports)
    assert worst.whole
    return replace(
        worst,
        measurements=[each for report in reports for each in report.measurements],
        cells=[each for report in reports for each in report.cells],
        faults=[each for report in reports for each in report.faults],
        notes=[each for report in reports for each in report.notes],
        whole=structs.replace(worst.whole, inputs=len(reports)),
    )


def _verdict_of(reports: Sequence[CaseReport]) -> Verdict:
    """An input on which the outputs are undetermined is only counted, if as many others pass."""
    verdicts = [report.verdict for report in reports]
    if any(report.faults for report in reports) or verdicts.count("pass") * 2 < len(verdicts):
        return worst_verdict(verdicts)
    return "unsupported" if "unsupported" in verdicts else "pass"


def _badness(report: CaseReport) -> tuple[bool, bool, bool]:
    return report.verdict in FAILURES, report.verdict in ("unsupported", "undetermined"), bool(report.faults)


def _worst_pass(reports: Sequence[CaseReport]) -> CaseReport:
    def error(report: CaseReport) -> float:
        outputs = report.whole.outputs if report.whole else []
        return max((output.error_over_spread or 0.0 for output in outputs), default=0.0)

    return max((report for report in reports if report.verdict == "pass"), key=error)


def _check_input(pipeline: Pipeline, case: Case, *, with_windows: bool) -> CaseReport:
    target = pipeline.target
    case = case.again(by_spread=True)
    faults: list[Fault] = []
    # These need nothing of the backend, so they go on while it runs and while its steps are judged.
    ahead = [partial(evaluate, case, target.settings) for evaluate in (sampled_spread, expected_results)]
    with threads.started(ahead, threaded=case.is_large) as wait:
        # Judging waits for the intervals, so the backend first makes both of its runs.
        plain = case.again(by_spread=False)
        outcome = target.execute(plain, full_timeout=True)
        shown = all_at_once(pipeline, case) if outcome.status == "ok" else None
        whole = replace(target.check(plain, full_timeout=True, outcome=outcome), case=case)
        if whole.verdict == "unsupported":
            return _unsupported(pipeline, whole)
        if whole.verdict in ("crash", "timeout"):
            whole, faults = pipeline.follow_up(whole, _IN_THE_MODEL)
        if not whole.outputs and whole.verdict != "mismatch":
            return model_report(pipeline, whole, None, faults)
        fell_back = whole.fell_back
        steps = run_steps(pipeline, case, fell_back, shown)
        faults += steps.all_faults if steps else []
        if steps and with_windows and not _has_new(faults):
            faults += check_windows(pipeline, case.graph, steps)
        wait()
    if whole.outputs:
        whole = replace(by_spread(case, whole.outputs, target.settings), fell_back=fell_back)
    if steps is None:
        if whole.failed:
            faults += _follow_up_whole(pipeline, whole, None, faults)
        notes = ["was judged on its final outputs only: it fails with the intermediates exposed"]
        return model_report(pipeline, whole, None, faults, notes)
    whole, agrees = against_steps(whole, steps, target.settings)
    whole.fell_back = fell_back | steps.fell_back
    if whole.failed and not with_windows and not _has_new(faults):
        faults += check_windows(pipeline, case.graph, steps)
    # A wrong step makes the outputs wrong too. If they are those of the step-by-step run, that is all.
    if whole.failed and not _has_new(faults) and not (steps.faults and agrees):
        faults += _follow_up_whole(pipeline, whole, steps, faults)
    return model_report(pipeline, whole, steps, faults)


def against_steps(whole: CaseResult, steps: StepsReport, settings: Settings) -> tuple[CaseResult, bool]:
    """Hold a model's outputs against the backend's own in the step-by-step run, and say if they agree.

    If they do not, the result fails. An undetermined output counts as judged if it is bit for bit that of steps
    which were all judged.
    """
    case, graph = whole.case, whole.case.graph
    if len(whole.outputs) != len(graph.outputs) or not all(t in steps.actual for t in graph.outputs):
        return whole, False
    stepwise = [steps.actual[tensor] for tensor in graph.outputs]
    same = [identical(check.actual, x) for check, x in zip(whole.outputs, stepwise, strict=True)]
    if not all(same):
        actual = [check.actual for check in whole.outputs]
        comparison = conclude(case, consistent(case, [actual], [stepwise], settings))
        if comparison.failed:
            reason = f"differs from the backend's own step-by-step run: {comparison.message}"
            return whole if whole.failed else replace(comparison, reason=reason), False
    if whole.failed or steps.faults:
        return whole, True
    outputs = [
        _credited(check, graph, steps) if is_same else check
        for check, is_same in zip(whole.outputs, same, strict=True)
    ]
    return conclude(case, _past_near_ties(case, outputs, steps, settings)), True


def _past_near_ties(
    case: Case, checks: list[OutputCheck], steps: StepsReport, settings: Settings
) -> list[OutputCheck]:
    """Judge what near-ties leave open as if they went the way they did step by step.

    They need not, so this can only pass an output, and never fail one.
    """
    if not any(check.undetermined for check in checks):
        return checks
    graph = case.graph
    right = {tensor: x for tensor, x in steps.actual.items() if steps.undetermined_elements.get(tensor) == 0}
    if (settled := with_jumps_settled(case, right)) is None:
        return checks
    result = judge_case(settled, [[check.actual for check in checks]], settings)
    if result.failed or steps.wrong:
        return checks
    return [
        replace(new, tensor=old.tensor, by_steps=new.judged - new.by_spread)
        if new.judged > old.judged and steps.unjudged.isdisjoint(ancestors(graph, [old.tensor]))
        else old
        for old, new in zip(checks, result.outputs, strict=True)
    ]


def _credited(check: OutputCheck, graph: Graph, steps: StepsReport) -> OutputCheck:
    if not check.undetermined or not steps.unjudged.isdisjoint(ancestors(graph, [check.tensor])):
        return check
    by_steps = max(0, check.undetermined - steps.undetermined_elements.get(check.tensor, 0))
    return replace(
        check, judged=check.judged + by_steps, undetermined=check.undetermined - by_steps, by_steps=by_steps
    )


def _follow_up_whole(
    pipeline: Pipeline, whole: CaseResult, steps: StepsReport | None, explained: Sequence[Fault]
) -> list[Fault]:
    """The faults of wrong final outputs, away from the operators of the faults already ``explained``."""
    case, target = whole.case, pipeline.target
    lookup = steps.lookup if steps else reference_lookups(case)[0]
    without = _nodes_of(case.graph, explained) | set(steps.faults if steps else ())
    faults: list[Fault] = []
    for stretch in failing_stretches(target, case.graph, lookup, without):
        # A stretch that fails by its intervals alone can be isolated and shrunk further.
        plain = target.check(stretch.case.again(by_spread=False), full_timeout=True)
        faults += pipeline.follow_up(plain if plain.failed else stretch, _IN_THE_MODEL)[1]
    # A fault of several operators together, or one in memory, need not show alike in the step-by-step run.
    if faults or any(map(_depends_on_neighbours, explained)):
        return faults
    plain = target.check(case.again(by_spread=False), full_timeout=True)
    if plain.failed and not explained:
        return pipeline.follow_up(plain, _IN_THE_MODEL)[1]
    return pipeline.follow_up(whole, _IN_THE_MODEL)[1]


def _nodes_of(graph: Graph, faults: Sequence[Fault]) -> set[Node]:
    """The nodes of a graph that some faults' cores were cut from."""
    results = {tensor for fault in faults for node in fault.nodes for tensor in node.outputs}
    return {node for node in graph.nodes if not results.isdisjoint(node.outputs)}


def _depends_on_neighbours(fault: Fault) -> bool:
    return len(fault.nodes) > 1 or (isinstance(fault, Known) and any(e.open_ended for e in fault.entries))


def _has_new(faults: Sequence[Fault]) -> bool:
    """Whether a new fault is grave enough to account for whatever else is wrong."""
    return any(isinstance(fault, New) and fault.harm in GRAVE for fault in faults)


def _unsupported(pipeline: Pipeline, whole: CaseResult) -> CaseReport:
    """A file that cannot be loaded never passes, but its other operators may still show a fault."""
    case = whole.case
    rest: Case | None = case
    note = "refuses the file, so it was run in parts"
    if case.model.dialect != "onnx" or not all(map(_has_reference, case.graph.nodes)):
        rest, note = (
            _without_unknown_operators(case),
            "was also run without the operators that the oracle does not know",
        )
    steps = run_steps(pipeline, rest) if rest and can_encode(rest, pipeline.target.info.format) else None
    notes = [note] if steps else []
    return model_report(pipeline, whole, steps, steps.all_faults if steps else [], notes)


def _has_reference(node: Node) -> bool:
    record = record_of(node)
    return record is not None and record.reference is not None and not node.unread


def _without_unknown_operators(case: Case) -> Case | None:
    """The rest of a model, with seeded values for what the operators unknown to the oracle would give."""
    unknown = expect(case).unevaluated
    graph, rng = case.graph, np.random.default_rng(0)
    if len(case.calls) > 1 or not any(node in unknown for node in graph.nodes):
        return None
    (known,) = reference_lookups(case)
    made_up = {t: seeded_array(t, rng) for node in unknown for t in node.outputs if t.dtype.is_numeric}
    nodes = [node for node in graph.nodes if node not in unknown]
    return extract(graph, nodes, [lambda tensor: made_up.get(tensor, known(tensor))])


def model_report(
    pipeline: Pipeline,
    whole: CaseResult,
    steps: StepsReport | None,
    faults: Sequence[Fault],
    notes: Sequence[str] = (),
) -> CaseReport:
    """The report on one input. Its elements are those of the steps, if there are any."""
    target, case = pipeline.target, whole.case
    fallen = [node for node in case.graph.nodes if node in whole.fell_back]
    if fallen:
        ops = ", ".join(f"{op} ({count})" for op, count in Counter(node.op for node in fallen).most_common())
        notes = [
            *notes,
            f"is untested on {len(fallen)} of {len(case.graph.nodes)} nodes, which {FELL_BACK}: {ops}",
        ]
    if whole.verdict == "pass" and 2 * len(fallen) > len(case.graph.nodes):
        whole = replace(whole, verdict="undetermined", reason=f"they are right, but most nodes {FELL_BACK}")
    summary = whole_model(whole, on_export=is_converted(case, target.info.format))
    if steps and whole.outputs:
        summary.layers = depth_profile(case, steps.actual, target.settings)
    verdicts = [fault.verdict for fault in faults]
    if not (whole.failed and faults):
        verdicts.append(whole.verdict)
    unjudged = whole.verdict in ("unsupported", "undetermined")
    return CaseReport(
        worst_verdict(verdicts),
        measurements=steps.measurements if steps else measure_outputs(whole),
        cells=steps.cells if steps else (),
        faults=faults,
        reasons=[Reason(whole.verdict, "graph", whole.reason)] if unjudged else [],
        notes=[
            *notes,
            *pipeline.known.notes,
            *(steps.notes if steps else ()),
            *(n for fault in faults for n in _notes_on(fault)),
        ],
        whole=summary,
    )


def whole_model(result: CaseResult, *, on_export: bool = False) -> WholeModel:
    return WholeModel(
        graph=result.case.graph.name,
        verdict=result.verdict,
        reason=result.reason,
        outputs=final_outputs(result.outputs),
        on_export=on_export,
    )


def _notes_on(fault: Fault) -> list[str]:
    if isinstance(fault, Unconfirmed):
        return [f"failed, but that may not be its own doing: {fault.why}"]
    if isinstance(fault, New):
        return []
    place = f" at '{printable(fault.nodes[-1].name)}'" if fault.nodes else ""
    return [f"gets this model wrong{place}, a known fault ({e.id}): {e.reason}" for e in fault.entries]
