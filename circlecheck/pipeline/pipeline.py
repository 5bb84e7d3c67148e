"""The pipeline of one target: all that follows a verdict, from triage to the finding."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from msgspec import structs

from circlecheck.findings.folder import Finding
from circlecheck.findings.grouping import FaultGroups, outranks
from circlecheck.findings.harm import harm_of
from circlecheck.findings.record import USED_PROCESS, Origin, Unshrunk
from circlecheck.findings.write_up import write_up
from circlecheck.judging.measurement import cell_of, measure_outputs
from circlecheck.judging.symptom import fails_alike
from circlecheck.judging.verdicts import CaseResult, worst_verdict
from circlecheck.ledger import Ledger
from circlecheck.ledger.entry import KnownFault
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.pipeline.investigation import investigate, is_stable
from circlecheck.pipeline.known_faults import KnownFaults
from circlecheck.pipeline.report import CaseReport, Fault, Known, New, Reason, Unconfirmed, plain_report
from circlecheck.pipeline.triage import cores, first_refused
from circlecheck.pipeline.used_process import with_history
from circlecheck.shrinking.isolate import Core
from circlecheck.shrinking.peculiarities import peculiarities
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.export_check import export_problem
from circlecheck.targets.fallback import FELL_BACK
from circlecheck.targets.target import Target

#: A history that shrinks to so few cases names the one that corrupted the process.
_CULPRITS = 2


class Pipeline:
    """One target with its ledger and its fault groups."""

    def __init__(self, target: Target, ledger: Ledger) -> None:
        self.target, self.known = target, KnownFaults(ledger, target)
        self.groups = FaultGroups()
        #: The time since the epoch from which failures are written up without being shrunk.
        self.deadline = math.inf
        self._failure_numbers = itertools.count()

    @property
    def ledger(self) -> Ledger:
        return self.known.ledger

    def check(self, case: Case, origin: Origin | None = None) -> CaseReport:
        """Run a case, judge it end to end, and follow up what went wrong."""
        return self.finish(self.target.judge(case, self.target.execute(case)), origin)

    def finish(self, result: CaseResult, origin: Origin | None = None) -> CaseReport:
        """The second half of ``check``, for a caller that runs and judges several cases together."""
        if result.verdict == "unsupported" and self.target.lost:
            return replace(plain_report(result, ()), lost=self.target.lost)
        if result.verdict == "unsupported":
            return self._refusal(result)
        if not result.failed:
            return report_with_faults(result, [])
        return replace(report_with_faults(*self.follow_up(result, origin)), notes=tuple(self.known.notes))

    def follow_up(
        self, failure: CaseResult, origin: Origin | None = None, blamed: Sequence[Node] = ()
    ) -> tuple[CaseResult, list[Fault]]:
        """The result that stands, which is a fresh process's if only a used one fails, and the faults.

        :param blamed: the nodes at fault, if the caller already knows them.
        """
        origin = origin or Origin()
        explained = self._explained([Core(failure, list(blamed))] if blamed else cores(self.target, failure))
        faults: list[Fault] = []
        unexplained = (core.result for core, fault in explained if fault is None)
        if only_when_used := next((each for each in unexplained if not self._recurs(each, failure)), None):
            faults += self._used_process(only_when_used, origin)
            self.target.restart()
            failure = self.target.check(failure.case, full_timeout=True)
            explained = self._explained(cores(self.target, failure)) if failure.failed else []
        if any(may_have_overrun(fault) for _, fault in explained):
            self.target.restart()
        return failure, faults + [fault or self._group(core, origin) for core, fault in explained]

    def _explained(self, found: Iterable[Core]) -> list[tuple[Core, Known | Unconfirmed | None]]:
        return [(core, self._explain(core)) for core in list(found)]

    def _explain(self, core: Core) -> Known | Unconfirmed | None:
        nodes = core.result.case.graph.nodes if self.target.can_rerun else core.nodes
        if entries := self.ledger.explain(core.result):
            return Known(core.result, nodes, entries)
        if problem := export_problem(self.target, core.result.case):
            return Unconfirmed(core.result, nodes, problem)
        host = self.target.baseline if core.result.fell_back else None
        if host and (theirs := host.check(core.result.case)).failed and fails_alike(core.result, theirs):
            return Unconfirmed(core.result, nodes, f"a part {FELL_BACK}, and {host.info.name} fails alike")
        return None

    def _recurs(self, core: CaseResult, failure: CaseResult) -> bool:
        """Whether a failure's core fails in a fresh process. A group's cores are trusted to."""
        if core.verdict == "mismatch" or not self.target.can_rerun:
            return True
        if self.groups.likely(self.target.info.name, core):
            return True
        self.target.restart()
        has_hung = failure.verdict == "timeout" and self.target.history(failure.case).had_full_timeout
        # A copy, so that the history of the first failure is kept.
        again = self.target.check(
            core.case.again(), full_timeout=not (has_hung and core.verdict == "timeout")
        )
        return again.verdict == core.verdict or bool(self.target.lost)

    def _group(self, core: Core, origin: Origin) -> New:
        """Put a failure into a fault group. Shrink it if none fits, and otherwise the rarer, the larger the group."""
        result, can_rerun = core.result, self.target.can_rerun
        nodes = result.case.graph.nodes if can_rerun else core.nodes
        types = sorted({type_label(lead_tensor(node)) for node in nodes})
        unusual = sorted(peculiarities(result.case)) + types
        if cause := self.groups.likely(self.target.info.name, result):
            number = next(self._failure_numbers) if origin.case is None else origin.case
            probability = self.groups.shrink_probability(cause, unusual)
            group = self.groups.by_cause[cause]
            harm = harm_of(result, group.needs, in_users_model=origin.node is not None)
            if not (
                outranks(harm, group.harm)
                or (can_rerun and SeededSource("shrink", number).chance(probability))
            ):
                self.groups.count_hit(cause)
                return New(result, nodes, cause, harm=harm)
        origin = structs.replace(origin, unshrunk=Unshrunk(unusual, types))
        if origin.node is not None:
            origin.node = [node.name for node in core.nodes]
        finding = investigate(self.target, self.ledger, result, origin, self.deadline)
        if result.verdict == "timeout" and finding.record.stable:
            self.target.note_hang(result.case)
        return replace(self._placed(result, finding), nodes=nodes)

    def _placed(self, core: CaseResult, finding: Finding) -> New:
        cause, is_first = self.groups.place(finding.record)
        return New(core, core.case.graph.nodes, cause, finding, is_first, finding.record.harm_class)

    def _used_process(self, failure: CaseResult, origin: Origin) -> list[Fault]:
        """The fault behind a crash or a hang that a fresh process does not show. No operator is to blame for it."""
        target, name = self.target, self.target.info.name
        if cause := self.groups.of_used_process(name, failure):
            self.groups.count_hit(cause)
            return [New(failure, (), cause, harm="crash")]
        replayed = with_history(target, failure)
        if replayed is None:
            return self._unrepeatable(failure, origin)
        culprits = replayed.case.earlier if len(replayed.case.earlier) <= _CULPRITS else ()
        for culprit in culprits:
            if entries := self._known_corruption(culprit):
                return [Known(failure, (), entries)]
            if self._is_reported(culprit):
                return []
        if entries := self.ledger.explain(replayed):
            return [Known(replayed, (), entries)]
        stable = is_stable(target, replayed)
        finding = write_up(target, replayed, needs=[USED_PROCESS], stable=stable, origin=origin)
        return [replace(self._placed(replayed, finding), nodes=())]

    def _is_reported(self, case: Case) -> bool:
        """Whether a case gives a wrong result that is already a finding."""
        self.target.restart()
        result = self.target.check(case)
        if result.verdict != "mismatch":
            return False
        return any(
            self.groups.likely(self.target.info.name, core.result) for core in cores(self.target, result)
        )

    def _unrepeatable(self, failure: CaseResult, origin: Origin) -> list[Fault]:
        """The fault behind a crash or a hang that not even the process's history brings back."""
        history = self.target.history(failure.case)
        if failure.verdict == "timeout" and not history.had_full_timeout:
            return [
                Unconfirmed(failure, (), "passed the short time limit once, and ended when it was run again")
            ]
        for earlier in history.cases:
            if self._known_corruption(earlier):
                why = f"a {failure.verdict} that never came back, in a process that a known fault may have corrupted"
                return [Unconfirmed(failure, (), why)]
        finding = write_up(self.target, failure, needs=[USED_PROCESS], stable=False, origin=origin)
        return [replace(self._placed(failure, finding), nodes=())]

    def _known_corruption(self, case: Case) -> list[KnownFault]:
        """The entries by which one of a case's operators may crash, and so may write out of bounds instead."""
        if len(case.entries()) > 1 or not self.ledger.lists("crash"):
            return []
        lookups = reference_lookups(case)
        for part in (case, *(extract(case.graph, [node], lookups) for node in case.graph.nodes)):
            if part and (entries := self.ledger.explain(CaseResult("crash", part))):
                return entries
        return []

    def _refusal(self, result: CaseResult) -> CaseReport:
        alone = first_refused(self.target, result)
        if alone is None:
            return plain_report(result, ())
        node = alone.case.graph.nodes[0]
        reason = Reason(result.verdict, cell_of(node), alone.reason)
        return CaseReport(
            result.verdict,
            result,
            cells=[(reason.place, result.verdict)],
            refused_node=node,
            reasons=[reason],
        )


def report_with_faults(result: CaseResult, faults: Sequence[Fault]) -> CaseReport:
    """The report of a result whose failure, if it is one, has been split into these faults."""
    measurements = measure_outputs(result)
    if not faults:
        return plain_report(result, measurements)
    return CaseReport(worst_verdict(fault.verdict for fault in faults), result, measurements, faults=faults)


def may_have_overrun(fault: Fault | None) -> bool:
    """Whether a known fault that can also crash gave a result instead: it may have written out of bounds."""
    if not isinstance(fault, Known) or fault.core.verdict != "mismatch":
        return False
    return any("crash" in entry.symptoms for entry in fault.entries)
