"""Judges a graph operator by operator, inside its loops and branches too, and follows up the wrong steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from circlecheck.backends import Outcome
from circlecheck.findings.grouping import FaultGroups
from circlecheck.findings.record import Origin
from circlecheck.judging.measurement import Measurement, cell_of, measure_step
from circlecheck.judging.steps import Step, judge_steps, lookup_with_constants
from circlecheck.judging.verdicts import CaseResult, Verdict, judge_case, mostly_judged
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import Cutter, Lookup, with_outputs
from circlecheck.oracle.cases.parts import exposed, prefixes, windows
from circlecheck.oracle.cases.trips import StandIn, bodies, has_bodies
from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.passes.analysis import ancestors
from circlecheck.pipeline.pipeline import Pipeline
from circlecheck.pipeline.report import Fault, New
from circlecheck.targets.fallback import FELL_BACK, fallen_nodes

#: After so many new faults in one cell, its further wrong steps are only counted; a model may have hundreds.
_FAULTS_PER_CELL = 4
#: Each look at a step's rounding method costs two more evaluations of it.
_ROUNDING_LOOKS = 4
#: A wrong step is run again alone, then with more and more of the operators before it.
_CONTEXT_SIZES = (1, 4, 16)

#: A graph's inputs, and whichever of its results the backend gave.
Actual = dict[Tensor, Array]
#: The nodes whose results are the oracle's or the CPU's, and so say nothing; with the reason.
NotRun = dict[Node, str]
#: What a backend shows of a graph's steps; no results if it fails.
Shown = tuple[Actual | None, NotRun]


@dataclass
class StepsReport:
    """What the steps of a graph have shown."""

    actual: Actual
    lookup: Lookup
    measurements: list[Measurement] = field(default_factory=list)
    cells: list[tuple[str, Verdict]] = field(default_factory=list)
    #: The faults of each wrong step of the graph itself, and of what is wrong inside it.
    faults: dict[Node, list[Fault]] = field(default_factory=dict)
    wrong: set[Node] = field(default_factory=set)
    #: The nodes whose results were not judged, or only in small part.
    unjudged: set[Node] = field(default_factory=set)
    fell_back: set[Node] = field(default_factory=set)
    undetermined_elements: dict[Tensor, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def all_faults(self) -> list[Fault]:
        return [fault for faults in self.faults.values() for fault in faults]

    @property
    def mostly_judged(self) -> bool:
        return mostly_judged(self.measurements)

    def add_counts(self, inner: StepsReport) -> None:
        self.measurements += inner.measurements
        self.cells += inner.cells
        self.notes += inner.notes

    def transferred(self, old: Graph, new: Graph) -> StepsReport:
        """This report for another reading of the same graph, whose nodes correspond by position."""
        nodes = dict(zip(old.nodes, new.nodes, strict=False))
        tensors = {a: b for x, y in nodes.items() for a, b in zip(x.outputs, y.outputs, strict=False)}
        actual = {tensors[tensor]: array for tensor, array in self.actual.items() if tensor in tensors}
        return StepsReport(
            actual,
            actual.get,
            faults={nodes[node]: faults for node, faults in self.faults.items()},
            unjudged={nodes[node] for node in self.unjudged},
            undetermined_elements={tensors[tensor]: n for tensor, n in self.undetermined_elements.items()},
        )


def run_steps(
    pipeline: Pipeline, case: Case, fell_back: Collection[Node] = (), shown: Shown | None = None
) -> StepsReport | None:
    """Run a case so that every intermediate shows, and judge it. ``None`` if the backend cannot show them.

    :param fell_back: the nodes that the CPU computes when nothing is exposed.
    :param shown: what ``all_at_once`` gave, if the caller has run it already.
    """
    for is_singly in False, True:
        actual, not_run = (
            _one_at_a_time(pipeline, case) if is_singly else shown or all_at_once(pipeline, case)
        )
        groups = FaultGroups(pipeline.groups.by_cause)
        if report := _with_bodies(pipeline, case, actual, not_run | dict.fromkeys(fell_back, FELL_BACK)):
            if is_singly:
                report.notes.append(
                    "fails with the intermediates exposed, so its operators were run one at a time"
                )
            return report
        # The faults of a run that is given up are dropped, so they must be new to the next.
        pipeline.groups.by_cause = groups.by_cause
    return None


def _with_bodies(
    pipeline: Pipeline, case: Case, actual: Actual | None, not_run: NotRun
) -> StepsReport | None:
    """Judge the bodies of loops and branches, then the graph's own steps."""
    if actual is None:
        return None
    inside = StepsReport(actual, lookup_with_constants(case.graph, actual))
    for node in filter(has_bodies, case.graph.nodes):
        _step_into(pipeline, case.graph, node, inside)
    explained = [node for node, faults in inside.faults.items() if any(isinstance(f, New) for f in faults)]
    if report := check_steps(pipeline, case, actual, explained=explained, not_run=not_run):
        report.add_counts(inside)
        for node, faults in inside.faults.items():
            report.faults.setdefault(node, []).extend(faults)
    return report


def check_steps(
    pipeline: Pipeline,
    case: Case,
    actual: Actual,
    origin: Origin | None = None,
    explained: Collection[Node] = (),
    not_run: NotRun | None = None,
) -> StepsReport | None:
    """Judge each step. ``None`` if one is wrong only for being exposed, which is no fault of this model's.

    :param explained: the nodes with a new fault in a body, whose own wrong results are not followed up.
    """
    graph, settings = case.graph, pipeline.target.settings
    report = StepsReport(actual, lookup_with_constants(graph, actual))
    passes: Counter[str] = Counter()
    new_faults: Counter[str] = Counter()
    for index, step in enumerate(judge_steps(graph, actual, settings)):
        node, cell = step.node, cell_of(step.node)
        if not_run and node in not_run:
            step = step.unjudged(not_run[node])
        if step.wrong and node not in explained and new_faults[cell] < _FAULTS_PER_CELL:
            place = structs.replace(origin or Origin(), node=[node.name], index=index)
            if faults := _follow_up_step(pipeline, case, step, report.lookup, place):
                report.faults[node] = faults
                new_faults[cell] += any(isinstance(fault, New) for fault in faults)
            elif alone := _run_alone(pipeline, graph, node, report.lookup):
                # What the exposed run went on with is still unjudged.
                step = alone
                report.unjudged.add(node)
            else:
                return None
        measurements = measure_step(step, settings, report.lookup if passes[cell] < _ROUNDING_LOOKS else None)
        report.measurements += measurements
        report.undetermined_elements |= {output.tensor: output.undetermined for output in step.outputs}
        if step.unevaluated == FELL_BACK:
            report.fell_back.add(node)
        elif step.unevaluated:
            report.notes.append(f"was not judged on {node.op}: {step.unevaluated}")
        if step.unevaluated or not mostly_judged(step.outputs):
            report.unjudged.add(node)
        if step.wrong:
            report.wrong.add(node)
        elif step.unevaluated == FELL_BACK:
            report.cells.append((cell, "unsupported"))
        elif step.outputs:
            judged = mostly_judged(measurements)
            passes[cell] += judged
            report.cells.append((cell, "pass" if judged else "undetermined"))
    return report


def check_windows(pipeline: Pipeline, graph: Graph, steps: StepsReport) -> list[Fault]:
    """Run short parts of a graph in which the backend is free to fuse, and recurrent operators on a few steps."""
    faults: list[Fault] = []

    def check(part: Case, right: Actual | None = None) -> None:
        if (result := pipeline.target.check(part, right=right)).failed:
            faults.extend(pipeline.follow_up(result, Origin(node=[]))[1])

    for prefix in prefixes(graph, steps.lookup):
        check(prefix)
    doubtful = {tensor for node in steps.wrong | steps.unjudged for tensor in node.outputs}
    for window in windows(graph, steps.lookup) if len(graph.nodes) > 1 else ():
        is_sound = all(doubtful.isdisjoint(node.outputs) for node in window.graph.nodes)
        check(window, steps.actual if is_sound else None)
    return faults


def _step_into(pipeline: Pipeline, graph: Graph, node: Node, report: StepsReport) -> None:
    """Add the steps of a node's bodies to a report."""
    for body in bodies(graph, node, report.lookup):
        inner = run_steps(pipeline, body.case) if body.case else None
        if inner is None or body.case is None:
            why = "it cannot be run on its own" if body.entered else "an input did not lead there"
            report.notes.append(f"was not judged inside '{printable(body.graph.name)}' of {node.op}: {why}")
            continue
        report.add_counts(inner)
        if faults := inner.all_faults or check_windows(pipeline, body.case.graph, inner):
            report.faults.setdefault(node, []).extend(faults)


def _follow_up_step(
    pipeline: Pipeline, case: Case, step: Step, lookup: Lookup, origin: Origin
) -> list[Fault]:
    """The faults of a wrong step; none if it is right when it is run again."""
    graph, target = case.graph, pipeline.target
    if not target.can_rerun:
        return pipeline.follow_up(_as_recorded(pipeline, case, step, lookup), origin, blamed=[step.node])[1]
    before, cutter = ancestors(graph, step.node.outputs), Cutter(graph)
    for count in sorted({min(count, len(before)) for count in _CONTEXT_SIZES}):
        part = cutter.part(before[-count:], lookup)
        if part and (result := target.check(part)).failed:
            return pipeline.follow_up(result, origin)[1]
    return []


def _run_alone(pipeline: Pipeline, graph: Graph, node: Node, lookup: Lookup) -> Step | None:
    """An ONNX step that passes on its own.

    A runtime may fuse a pattern although its insides are exposed, and compute those apart. The pattern's last
    step then need not follow from its exposed operands.
    """
    alone = Cutter(graph).part([node], lookup) if graph.dialect == "onnx" else None
    if alone is None or (result := pipeline.target.check(alone)).verdict != "pass":
        return None
    return Step(node, [check for check in result.outputs if check.tensor in node.outputs])


def _as_recorded(pipeline: Pipeline, case: Case, step: Step, lookup: Lookup) -> CaseResult:
    """A wrong step as a case of its own, with what the device fed it and what it gave."""
    graph, tensors = case.graph, [output.tensor for output in step.outputs]
    if part := Cutter(graph).part([step.node], lookup):
        arrays = [output.actual for output in step.outputs]
        result = judge_case(with_outputs(part, tensors), [arrays], pipeline.target.settings)
        if result.failed:
            return result
    return CaseResult("mismatch", with_outputs(case, tensors), step.outputs)


def _by_tensor(case: Case, outcome: Outcome) -> Mapping[Tensor, Array] | None:
    if outcome.status != "ok" or len(outcome.outputs[0]) != len(case.graph.outputs):
        return None
    return dict(zip(case.graph.outputs, outcome.outputs[0], strict=True))


def all_at_once(pipeline: Pipeline, case: Case) -> Shown:
    """The results of one run with every intermediate exposed."""
    opened, target = exposed(case), pipeline.target
    outcome = target.execute(opened, full_timeout=True)
    if (outputs := _by_tensor(opened, outcome)) is None:
        return None, {}
    fallen = fallen_nodes(opened, target.info.format, outcome.fell_back)
    return {**outputs, **dict(zip(case.graph.inputs, case.inputs, strict=True))}, dict.fromkeys(
        fallen, FELL_BACK
    )


def _one_at_a_time(pipeline: Pipeline, case: Case) -> Shown:
    """The results of each node alone, and the nodes that cannot run so, for which the oracle stands in."""
    graph = case.graph
    actual = dict(zip(graph.inputs, case.inputs, strict=True))
    lookup, cutter = lookup_with_constants(graph, actual), Cutter(graph)
    stand_in = StandIn(lookup)
    not_run: NotRun = {}
    for node in cutter.steps():
        alone = cutter.part([node], lookup)
        outcome = alone and pipeline.target.execute(alone, full_timeout=True)
        can_stand_in = outcome.status == "unsupported" if outcome else graph.dialect == "onnx"
        if alone and outcome and (outputs := _by_tensor(alone, outcome)) is not None:
            actual.update({tensor: outputs[tensor] for tensor in node.outputs if tensor in outputs})
        elif not can_stand_in:
            return None, not_run
        else:
            not_run[node] = "it does not run on its own"
        if node in not_run or any(tensor.dtype.element for tensor in node.outputs):
            actual.update(stand_in.results(node) | actual)
    return actual, not_run
