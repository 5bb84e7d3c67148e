"""Runs chunks of a campaign. A job owns one pipeline for each backend."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from circlecheck.campaign.batch import Trial, run_cases
from circlecheck.campaign.coverage import Coverage, features, pairs
from circlecheck.campaign.generator import CaseGenerator
from circlecheck.campaign.steering import Steering
from circlecheck.findings.folder import Finding
from circlecheck.findings.grouping import FaultGroups
from circlecheck.findings.record import Origin
from circlecheck.pipeline.config import Config
from circlecheck.pipeline.dialects import dialect_notes, with_dialects
from circlecheck.pipeline.pipeline import Pipeline, may_have_overrun
from circlecheck.pipeline.report import CaseReport, Reason
from circlecheck.summary.summary import Summary
from circlecheck.summary.tally import Tally
from circlecheck.targets.live import LiveTarget, LiveTargets

#: How long after the campaign's time a failure may still be shrunk.
_GRACE_SECONDS = 3.0


@dataclass(frozen=True)
class Chunk:
    start: int
    stop: int
    steering: Steering
    #: The time since the epoch at which to stop early.
    deadline: float


class NewFailure(NamedTuple):
    """A new fault as it travels: its group as this chunk saw it, and its finding if it was shrunk."""

    group: str
    finding: Finding | None


@dataclass
class ChunkResult:
    summary: Summary
    coverage: Coverage = field(default_factory=Coverage)
    failures: list[NewFailure] = field(default_factory=list)


class Job:
    def __init__(self, config: Config) -> None:
        ledger = config.load_ledger()
        self.targets = LiveTargets(config.backends, config.rounding)
        try:
            self.config = with_dialects(config, self.targets.by_label.values())
            self._generators = [self._generator(dialect) for dialect in self.config.dialects]
            self._notes = dialect_notes(self.config, self.targets.by_label.values()) + self._call_notes()
            self._pipelines = {label: Pipeline(each, ledger) for label, each in self.targets.by_label.items()}
        except BaseException:
            self.close()
            raise
        for label, target in self.targets.by_label.items():
            target.time_limit.hangs = self._pipelines[label].known.named.lists("timeout")

    def _generator(self, dialect: str) -> CaseGenerator:
        config, targets = self.config, self.targets.by_label.items()
        return CaseGenerator(config, {k: t for k, t in targets if config.dialect_for(t.spec.name) == dialect})

    def _call_notes(self) -> list[str]:
        return [
            f"--calls had no effect on {' and '.join(generator.targets)}: it needs load(model) in every backend "
            "that gets the same graphs, and graphs in their own dialect."
            for generator in self._generators
            if generator.calls < self.config.calls
        ]

    def close(self) -> None:
        self.targets.close()

    def empty_summary(self) -> Summary:
        named = self.config.backends_named
        tallies = {
            label: Tally.of(each.info, required=named) for label, each in self.targets.by_label.items()
        }
        return Summary(command="fuzz", backends=tallies, notes=list(self._notes))

    def run(self, chunk: Chunk, interrupted: Callable[[], bool] = lambda: False) -> ChunkResult:
        result = ChunkResult(self.empty_summary())
        summary, groups = result.summary, FaultGroups(chunk.steering.causes)
        for generator in self._generators:
            generator.steer(chunk.steering)
        for pipeline in self._pipelines.values():
            pipeline.groups, pipeline.deadline = groups, chunk.deadline + _GRACE_SECONDS

        def stopped() -> bool:
            is_late = time.time() >= chunk.deadline and chunk.start + summary.cases > 0
            return interrupted() or is_late or any(tally.lost for tally in summary.backends.values())

        corrupted: set[str] = set()
        cases = run_cases(self._generators, range(chunk.start, chunk.stop))
        while not stopped() and (trials := next(cases, None)):
            summary.cases += 1
            for trial in trials:
                trial.attempt(self._finish, corrupted)
                self._record(trial, result)
        for generator in self._generators:
            for label, target in generator.targets.items():
                target.release_idle_companions()
                if target.lost:
                    self._keep_last_failure(label, target, result)
                summary.backends[label].add_refusals(generator.support[label].take_refusals())
        return result

    def _keep_last_failure(self, label: str, target: LiveTarget, result: ChunkResult) -> None:
        """Write up the crash after which a backend no longer starts, if it was a probe's and so is not counted."""
        tally = result.summary.backends[label]
        tally.lost = target.lost
        if target.last_failure and not tally.count("crash", "timeout"):
            report = self._pipelines[label].finish(target.judge(*target.last_failure))
            result.summary.add(label, report)
            result.failures += [NewFailure(fault.group, fault.finding) for fault in report.new_faults]

    def _finish(self, trial: Trial, corrupted: set[str]) -> None:
        """Get a trial's reports. ``corrupted`` holds the backends whose memory the chunk may have overrun."""
        origin = Origin(seed=self.config.seed, case=trial.index)
        for label, result in trial.results.items():
            pipeline = self._pipelines[label]
            if result.failed and label in corrupted:
                report = pipeline.check(trial.case, origin)
            else:
                report = pipeline.finish(result, origin)
            trial.reports[label] = report
            if any(map(may_have_overrun, report.faults)):
                corrupted.add(label)

    def _record(self, trial: Trial, result: ChunkResult) -> None:
        """Count a trial. A bug of our own must not end a night's campaign, nor go unseen."""
        summary, reports = result.summary, trial.reports
        if trial.error:
            summary.add_internal_error(trial.error, f"case {trial.index}")
            unfinished = CaseReport(
                "undetermined", reasons=[Reason("undetermined", "graph", "internal error")]
            )
            reports = dict.fromkeys(trial.targets, unfinished) | reports
        else:
            self._cover(trial, result)
        for label, report in reports.items():
            summary.add(label, report)
            result.failures += [NewFailure(fault.group, fault.finding) for fault in report.new_faults]

    def _cover(self, trial: Trial, result: ChunkResult) -> None:
        """Note what a trial has covered, and the single nodes that failed or were refused, for the steering."""
        case = trial.case
        nodes = [node for graph in case.entries() for node in graph.nodes]
        points = [point for node in nodes for point in trial.draw.features.get(node) or features(node)]
        result.summary.operators += len(nodes)
        result.summary.operator_calls += sum(
            len(case.model.entry(call.signature).nodes) for call in case.calls
        )
        result.coverage.seen.update(points)
        result.coverage.pairs.update(pairs(nodes))
        for label, report in trial.reports.items():
            if report.verdict == "pass":
                result.coverage.good[label].update(points)
            failing_nodes = [fault.nodes[0] for fault in report.faults if len(fault.nodes) == 1]
            for node in [report.refused_node] if report.refused_node else failing_nodes:
                result.coverage.bad[label].update(features(node))
