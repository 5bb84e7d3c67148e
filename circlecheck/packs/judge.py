"""Judges a folder of results. Nothing can be run again, so blame comes from comparing the entries."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from circlecheck.backends import Outcome
from circlecheck.findings.record import Origin
from circlecheck.judging.final_outputs import WholeModel
from circlecheck.judging.measurement import cell_of
from circlecheck.judging.verdicts import CaseResult, worst_verdict
from circlecheck.ledger import Ledger
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.packs.device_output import has_result, read_result
from circlecheck.packs.layout import MODEL_SOURCE, Pack, PackCase, PackRow
from circlecheck.pipeline.model_check import against_steps, model_report
from circlecheck.pipeline.pipeline import Pipeline, report_with_faults
from circlecheck.pipeline.report import CaseReport, Fault, New, Reason
from circlecheck.pipeline.step_check import StepsReport, check_steps
from circlecheck.pipeline.triage import suspects
from circlecheck.summary.summary import Summary
from circlecheck.summary.tally import Tally
from circlecheck.targets.recorded import RecordedTarget

_NAMED_STEPS = 10
_NO_RESULT = "no result came back"


def judge_pack(pack: Pack, results: Path, name: str, ledger: Ledger, out: Path) -> Summary:
    """Judge every entry, and write the findings under ``out``. An entry without a result is undetermined."""
    started, rows = time.monotonic(), pack.manifest.entries
    if not results.is_dir():
        raise InputError(f"{results} is not a folder; for a pack, --outputs is the folder of results")
    missing = [row for row in rows if not has_result(results / row.name)]
    if len(missing) == len(rows):
        example = rows[0].name if rows else "NAME"
        raise InputError(
            f"{results} has no results of this pack, such as {example}/output_0.bin; check --outputs"
        )
    judge = _PackJudge(pack.target(name), ledger)
    summary = Summary(command="judge", cases=len(rows), details=pack.manifest.origin)
    summary.backends[name] = Tally.of(judge.target.info, required=True)
    for row in sorted(rows, key=_most_specific_first):
        if row in missing:
            summary.add(name, _without_result(row))
            continue
        entry = pack.case(row)
        summary.add(name, judge.report(entry, read_result(results / row.name, entry.case)), out)
    if missing:
        summary.notes.append(
            f"{len(missing)} of {len(rows)} entries have no result; the first is {missing[0].name}."
        )
    judge.pipeline.groups.annotate(summary.findings.values())
    summary.operators, summary.seconds = sum(len(row.ops) for row in rows), time.monotonic() - started
    return summary


def _most_specific_first(row: PackRow) -> tuple[int, ...]:
    """What can name an operator comes first, so that the failures of larger graphs can be put down to it."""
    elements = sum(math.prod(size or 0 for size in port.shape or ()) for port in row.inputs)
    holds_others = any(traits_of(op).is_control_flow or traits_of(op).is_loop for op in row.ops)
    return holds_others, len(row.ops) > 1, row.role != "steps", row.role == "whole", len(row.ops), elements


def _without_result(row: PackRow) -> CaseReport:
    whole = (
        WholeModel(graph=row.name, verdict="undetermined", reason=_NO_RESULT) if row.role == "whole" else None
    )
    return CaseReport("undetermined", reasons=[Reason("undetermined", "graph", _NO_RESULT)], whole=whole)


class _PackJudge:
    """Sends each entry down the pipeline, unless an earlier one has already shown its fault."""

    def __init__(self, target: RecordedTarget, ledger: Ledger) -> None:
        self.target, self.pipeline = target, Pipeline(target, ledger)
        #: By source, the faults of the nodes that its ``steps`` entry showed to be wrong, by their names.
        self._wrong_steps: dict[str, dict[str, list[Fault]]] = defaultdict(dict)
        self._new: list[New] = []
        #: The steps of the pack's model, if it has one.
        self._model_steps: tuple[PackCase, StepsReport] | None = None

    def report(self, entry: PackCase, outcome: Outcome) -> CaseReport:
        if entry.role == "steps" and outcome.status == "ok":
            report = self._steps(entry, outcome)
        else:
            self.target.record(entry.case, outcome)
            result = self.target.check(entry.case)
            report = self._whole(entry, result) if entry.role == "whole" else self._end_to_end(entry, result)
        self._new += [fault for fault in report.new_faults if fault.is_first]
        return report

    def _steps(self, entry: PackCase, outcome: Outcome) -> CaseReport:
        case, graph = entry.case, entry.case.graph
        actual = dict(zip([*graph.outputs, *graph.inputs], [*outcome.outputs[0], *case.inputs], strict=True))
        inside = {node: faults for node in graph.nodes if (faults := self._shown_inside(node))}
        steps = check_steps(self.pipeline, case, actual, Origin(entry=entry.name), explained=inside)
        assert steps, "a recorded step is never run again"
        steps.faults |= {node: faults for node, faults in inside.items() if node in steps.wrong}
        self._wrong_steps[entry.source] = {node.name: faults for node, faults in steps.faults.items()}
        notes = []
        if entry.source == MODEL_SOURCE:
            self._model_steps = entry, steps
            notes = [
                f"is wrong on its own inputs to operator {graph.nodes.index(node)} of {len(graph.nodes)}, "
                f"{node.op} '{printable(node.name)}'."
                for node in list(steps.faults)[:_NAMED_STEPS]
            ]
        verdicts = [fault.verdict for fault in steps.all_faults]
        verdict = worst_verdict(verdicts or ["pass" if steps.mostly_judged else "undetermined"])
        return CaseReport(
            verdict,
            None,
            steps.measurements,
            steps.cells,
            steps.all_faults,
            notes=[*notes, *self.pipeline.known.notes],
        )

    def _end_to_end(self, entry: PackCase, result: CaseResult) -> CaseReport:
        if result.failed and (faults := self._already_shown(entry, result)):
            return report_with_faults(result, faults)
        return self.pipeline.finish(result, Origin(entry=entry.name))

    def _whole(self, entry: PackCase, result: CaseResult) -> CaseReport:
        steps, agrees = None, True
        if self._model_steps and result.outputs:
            steps = self._model_steps[1].transferred(self._model_steps[0].case.graph, entry.case.graph)
            result, agrees = against_steps(result, steps, self.target.settings)
        faults: list[Fault] = []
        if result.failed:
            faults = self._already_shown(entry, result)
            # A known fault in a step does not excuse outputs that are not those of the steps.
            if not (agrees or any(isinstance(fault, New) for fault in faults)):
                faults = []
            faults = faults or self.pipeline.follow_up(result, Origin(entry=entry.name))[1]
        report = model_report(self.pipeline, result, steps, faults)
        # The steps are counted with their own entry.
        return replace(report, measurements=(), cells=(), notes=()) if steps else report

    def _already_shown(self, entry: PackCase, failure: CaseResult) -> list[Fault]:
        """The faults of smaller entries that account for a failure."""
        nodes, has_outputs = suspects(failure), bool(failure.wrong_outputs)
        wrong_steps = self._wrong_steps.get(entry.source)
        if has_outputs and wrong_steps:
            shown = [fault for node in nodes for fault in wrong_steps.get(node.name, ())]
            if shown:
                return [_repeated(fault) for fault in shown]
        if has_outputs and (shown := [fault for node in nodes for fault in self._shown_inside(node)]):
            return shown
        # Where every step was right, a wrong value is a fault of the graph as a whole.
        if len(nodes) == 1 or (has_outputs and wrong_steps is not None and entry.role != "whole"):
            return []
        cells = set(map(cell_of, nodes))
        for fault in self._new:
            if fault.verdict == failure.verdict and cells.issuperset(map(cell_of, fault.nodes)):
                self.pipeline.groups.count_hit(fault.group)
                return [_repeated(fault)]
        return []

    def _shown_inside(self, node: Node) -> list[Fault]:
        """The wrong values of smaller entries in the operators of a node's bodies."""
        cells = {cell_of(inner) for body in node.subgraphs() for inner in body.all_nodes()}
        wrong_values = (fault for fault in self._new if fault.verdict == "mismatch" and fault.nodes)
        return [_repeated(fault) for fault in wrong_values if cells.issuperset(map(cell_of, fault.nodes))]


def _repeated(fault: Fault) -> Fault:
    return replace(fault, finding=None, is_first=False) if isinstance(fault, New) else fault
