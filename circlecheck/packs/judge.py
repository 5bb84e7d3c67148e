"""Judges a folder of results. Nothing can be run again, so blame comes from comparing the entries."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from circlecheck.backends import BackendInfo, BackendSpec, Outcome
from circlecheck.backends.registry import RECORDED
from circlecheck.backends.runtimes.raw_files import input_files
from circlecheck.findings.folder import write_up
from circlecheck.judging.steps import Step, judge_steps, lookup_with_constants
from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import FAILURES, CaseResult, Verdict, judge_case
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.cases.extract import Lookup, extract, with_outputs
from circlecheck.oracle.cases.parts import with_weights
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.passes.analysis import ancestors
from circlecheck.packs.device_output import has_result, read_result
from circlecheck.packs.layout import Entry, Pack
from circlecheck.pipeline.accounting import count_outputs
from circlecheck.pipeline.step_accounting import count_step
from circlecheck.summary.summary import Summary, cell_of
from circlecheck.targets.export_check import doubt_about_export
from circlecheck.targets.live import LiveTarget

_NAMED_STEPS = 10
_ON_THE_DEVICE = (
    "\nThis finding was made from a device's recorded results, so it is not shrunk and was not run again. "
    "To try once more, run the model on `input_0.bin`, ..., put `output_0.bin`, ... in this folder, "
    "and run `repro.py`.\n"
)


@dataclass
class _Device:
    """As much of a ``LiveTarget`` as writing a finding up needs."""

    info: BackendInfo
    settings: Settings
    spec: BackendSpec = field(default_factory=lambda: BackendSpec(RECORDED))
    baseline: None = None


@dataclass
class _Fault:
    """The smallest failure of its kind."""

    result: CaseResult
    origin: dict[str, Any]
    hits: int = 1


def judge_pack(pack: Pack, results: Path, name: str, ledger: Ledger, out: Path) -> Summary:
    """Findings are written under ``out``. An entry without a result counts as undetermined."""
    started = time.monotonic()
    if not results.is_dir():
        raise InputError(f"{results} is not a folder; for a pack, --outputs is the folder of results")
    present = [row for row in pack.rows if has_result(results / row["name"])]
    if not present:
        example = pack.rows[0]["name"] if pack.rows else "NAME"
        raise InputError(
            f"{results} has no results of this pack, such as {example}/output_0.bin; check --outputs"
        )
    judge = _Judge(pack, name, ledger)
    # What can name an operator comes first, so that the failures of larger graphs can be put down to it.
    for row in sorted(
        present, key=lambda row: (len(row["ops"]) > 1, row["role"] != "steps", len(row["ops"]))
    ):
        entry = pack.entry(row)
        judge.tally.verdicts[judge.judge(entry, read_result(results / entry.name, entry.case))] += 1
    summary = judge.summary
    if missing := [row["name"] for row in pack.rows if not has_result(results / row["name"])]:
        judge.tally.verdicts["undetermined"] += len(missing)
        judge.tally.reasons["undetermined: graph: no result came back"] = len(missing)
        summary.notes.append(
            f"{len(missing)} of {len(pack.rows)} entries have no result; the first is {missing[0]}."
        )
    judge.save_findings(out)
    summary.cases, summary.operators = len(pack.rows), sum(len(row["ops"]) for row in pack.rows)
    summary.seconds = time.monotonic() - started
    return summary


class _Judge:
    def __init__(self, pack: Pack, name: str, ledger: Ledger) -> None:
        self.settings = pack.settings
        info = BackendInfo(name, pack.format, precision=pack.precision)
        self.device = cast(LiveTarget, _Device(info, self.settings))
        self.ledger = ledger.of(info)
        self.summary = Summary("judge", details=dict(pack.origin))
        self.summary.describe_backend(name, info)
        self.tally = self.summary.tallies[name]
        self.faults: dict[tuple[str, ...], _Fault] = {}
        #: By source, the verdict on each node that its ``steps`` entry showed to be wrong.
        self.wrong_steps: dict[str, dict[str, Verdict]] = defaultdict(dict)
        self.stepped: set[str] = set()

    def judge(self, entry: Entry, outcome: Outcome) -> Verdict:
        case, nodes = entry.case, entry.case.graph.nodes
        if outcome.status == "unsupported":
            if len(nodes) == 1:
                self.tally.count_nodes(nodes, "unsupported")
            self.tally.count_reason(
                "unsupported", cell_of(nodes[0]) if len(nodes) == 1 else "graph", outcome.message
            )
            return "unsupported"
        if outcome.status != "ok":
            if undefined := expect(case, self.settings).undefined:
                self.tally.count_reason(
                    "undetermined", "graph", f"failed on undefined input ({undefined[0]})"
                )
                return "undetermined"
            return self._failure(entry, CaseResult(outcome.status, case, reason=outcome.message))
        if entry.role == "steps":
            return self._steps(entry, outcome.outputs[0])
        result = judge_case(case, outcome.outputs, self.settings)
        # A deep model's outputs say little, and its steps have been counted.
        counted = entry.role != "whole" or entry.source not in self.stepped
        if counted:
            count_outputs(self.tally, result)
        if result.failed:
            return self._failure(entry, result)
        if counted:
            self.tally.count_nodes(nodes, result.verdict)
        if result.verdict == "undetermined":
            self.tally.count_reason("undetermined", "graph", result.reason)
        return result.verdict

    def _steps(self, entry: Entry, outputs: list[Array]) -> Verdict:
        graph = entry.case.graph
        actual = dict(zip([*graph.outputs, *graph.inputs], [*outputs, *entry.case.inputs], strict=True))
        lookup = lookup_with_constants(graph, actual)
        wrong = self.wrong_steps[entry.source]
        self.stepped.add(entry.source)
        judged = undetermined = 0
        for index, step in enumerate(judge_steps(graph, actual, self.settings)):
            counts = count_step(self.tally, step, lookup, self.settings)
            judged, undetermined = judged + counts[0], undetermined + counts[1]
            if step.wrong:
                result = self._alone(entry.case, step, lookup)
                origin = {"entry": entry.name, "node": [step.node.name], "index": index}
                wrong[step.node.name] = self._blame(result, [step.node], origin)
                if entry.source == "model" and len(wrong) <= _NAMED_STEPS:
                    place = f"Operator {index} of {len(graph.nodes)}, {step.node.op} '{printable(step.node.name)}'"
                    self.summary.notes.append(f"{place}, is wrong on the device's own inputs to it.")
        worst = next((each for each in (*FAILURES, "undetermined", "known") if each in wrong.values()), None)
        return cast(
            Verdict, worst or ("pass" if judged > undetermined or not undetermined else "undetermined")
        )

    def _alone(self, case: Case, step: Step, lookup: Lookup) -> CaseResult:
        """A wrong step as a case of its own, fed with what the device fed it."""
        graph, tensors = case.graph, [output.tensor for output in step.outputs]
        if part := extract(graph, with_weights(graph, [step.node]), [lookup]):
            arrays = [output.actual for output in step.outputs]
            result = judge_case(with_outputs(part, tensors), [arrays], self.settings)
            if result.failed:
                return result
        return CaseResult("mismatch", with_outputs(case, tensors), step.outputs)

    def _failure(self, entry: Entry, result: CaseResult) -> Verdict:
        graph = entry.case.graph
        wrong = [output.tensor for output in result.wrong_outputs]
        suspects = ancestors(graph, wrong) if wrong else graph.nodes
        steps = self.wrong_steps[entry.source]
        if wrong and (shown := [steps[node.name] for node in suspects if node.name in steps]):
            return "mismatch" if "mismatch" in shown else shown[0]
        # Where every step was right, a wrong value is a fault of the graph as a whole.
        if len(suspects) > 1 and not (wrong and entry.source in self.stepped):
            cells = set(map(cell_of, suspects))
            for key, fault in self.faults.items():
                if fault.result.verdict == result.verdict and cells.issuperset(key[1:]):
                    fault.hits += 1
                    return result.verdict
        return self._blame(result, suspects, {"entry": entry.name})

    def _blame(self, result: CaseResult, nodes: list[Node], origin: dict[str, Any]) -> Verdict:
        verdict = result.verdict
        if known := self.ledger.explain(result):
            verdict = "known"
            self.tally.known.update(each.id for each in known)
            self.summary.known.update({each.id: each.reason for each in known})
        elif doubt := doubt_about_export(self.device, result.case):
            verdict = "undetermined"
            self.tally.count_reason(verdict, "+".join(map(cell_of, nodes)), doubt)
        else:
            key = (family(symptom(result)), *sorted(set(map(cell_of, nodes))))
            earlier = self.faults.get(key)
            fault = self.faults[key] = earlier or _Fault(result, origin, 0)
            fault.hits += 1
            if _size(result) < _size(fault.result):
                fault.result, fault.origin = result, origin
        self.tally.count_nodes(nodes, verdict)
        return verdict

    def save_findings(self, out: Path) -> None:
        for fault in self.faults.values():
            finding = write_up(self.device, fault.result, {"origin": fault.origin, "shrunk": False})
            finding.files |= input_files(fault.result.case.inputs)
            finding.files["report.md"] += _ON_THE_DEVICE.encode()
            self.summary.findings[str(finding.save(out))] = finding.record | {"hits": fault.hits}


def _size(result: CaseResult) -> tuple[int, int]:
    return len(result.case.graph.nodes), sum(array.size for array in result.case.inputs)
