"""Runs chunks of a campaign. A job owns one worker for each backend."""

from __future__ import annotations

import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from circlecheck.campaign.batch import Trial, run_batch
from circlecheck.campaign.config import Config
from circlecheck.campaign.coverage import Coverage, features, pairs
from circlecheck.campaign.generator import CaseGenerator
from circlecheck.campaign.steering import CHUNK_CASES, Steering
from circlecheck.findings.folder import Finding, investigate
from circlecheck.findings.grouping import Causes
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.pipeline.accounting import account
from circlecheck.pipeline.triage import Triage
from circlecheck.shrinking.traits import traits
from circlecheck.strategies.source import SeededSource
from circlecheck.summary.summary import Tally, cell_of
from circlecheck.targets.live import LiveTargets
from circlecheck.targets.probing import refused_node


@dataclass(frozen=True)
class Chunk:
    start: int
    stop: int
    steering: Steering
    #: The time since the epoch at which to stop early.
    deadline: float


@dataclass
class Harvest:
    """What a chunk yielded."""

    cases: int = 0
    operators: int = 0
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    coverage: Coverage = field(default_factory=Coverage)
    #: New faults in order: a finding, or the cause that a failure was put down to without shrinking.
    sightings: list[Finding | str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)
    #: Exceptions in circlecheck itself, by where they were raised.
    errors: dict[str, str] = field(default_factory=dict)
    #: By backend and recipe, why a probe was refused.
    refusals: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))


class Job:
    def __init__(self, config: Config) -> None:
        self.config = config
        ledger = Ledger.load(config.ledgers, built_in=config.built_in_ledger)
        self.runners = LiveTargets(config.backends, config.rounding)
        try:
            self.generator = CaseGenerator(config, self.runners.by_label)
            self._ledgers = {label: ledger.of(runner.info) for label, runner in self.runners.by_label.items()}
        except BaseException:
            self.close()
            raise
        for label, runner in self.runners.by_label.items():
            runner.hangs = self._ledgers[label].lists("timeout")
        self._batch_size = CHUNK_CASES
        self._reported: dict[str, int] = defaultdict(int)

    def close(self) -> None:
        self.runners.close()

    def run(self, chunk: Chunk, interrupted: Callable[[], bool] = lambda: False) -> Harvest:
        harvest, causes = Harvest(), Causes(chunk.steering.causes)
        self.generator.steer(chunk.steering)

        def stopped() -> bool:
            return interrupted() or (time.time() >= chunk.deadline and chunk.start + harvest.cases > 0)

        while (index := chunk.start + harvest.cases) < chunk.stop and not stopped():
            exposed: set[str] = set()
            indices = range(index, chunk.stop)[: self._batch_size]
            trials = run_batch(self.generator, self.runners.by_label, indices)
            # Cases that were generated and not run are wasted, so a slow backend gets few at a time.
            self._batch_size = 2 * len(trials) if len(trials) < len(indices) else self._batch_size + 1
            for trial in trials:
                trial.attempt(self._count, harvest, causes, exposed)
                if trial.error:
                    self._survive(harvest, trial.index, trial.error)
                harvest.cases += 1
                if stopped():
                    break
        for runner in self.runners.by_label.values():
            runner.release_idle_baseline()
        for label, support in self.generator.support.items():
            fresh = list(support.refusals.items())[self._reported[label] :]
            self._reported[label] += len(fresh)
            harvest.refusals[label].update({str(recipe): why for recipe, why in fresh if why is not None})
        return harvest

    def _count(self, trial: Trial, harvest: Harvest, causes: Causes, exposed: set[str]) -> None:
        """``exposed`` holds the backends whose memory an earlier case of the batch may have corrupted."""
        nodes = [node for graph in trial.case.entries() for node in graph.nodes]
        points = [point for node in nodes for point in trial.features.get(node) or features(node)]
        harvest.coverage.seen.update(points)
        harvest.coverage.pairs.update(pairs(nodes))
        for label, first in trial.results.items():
            runner = self.runners.by_label[label]
            result = runner.check(trial.case) if first.failed and label in exposed else first
            result, found = account(harvest.tallies[label], runner, self._ledgers[label], result)
            if result.verdict == "pass":
                harvest.coverage.good[label].update(points)
            elif found and found.may_have_overrun:
                exposed.add(label)
            self._pursue(harvest, causes, label, result, found, trial.index)
        harvest.operators += len(nodes)

    def _survive(self, harvest: Harvest, index: int, error: Exception) -> None:
        """A bug of our own must not end a night's campaign, nor go unseen."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        what = f"{type(error).__name__} in {Path(place.filename).name}:{place.lineno}"
        harvest.errors.setdefault(what, f"case {index}: {' '.join(str(error).split())[:200]}")
        for label in self.runners.by_label:
            if harvest.tallies[label].verdicts.total() == harvest.cases:
                harvest.tallies[label].verdicts["undetermined"] += 1
                harvest.tallies[label].count_reason("undetermined", "graph", f"internal error: {what}")

    def _pursue(
        self,
        harvest: Harvest,
        causes: Causes,
        label: str,
        result: CaseResult,
        found: Triage | None,
        index: int,
    ) -> None:
        """Follow up a failure or a refusal, and note the operators at fault for the steering."""
        runner, tally = self.runners.by_label[label], harvest.tallies[label]
        spoilers: list[CaseResult] = []
        if found:
            spoilers = [core.result for core in found.new]
            spoilers += [core.result for core, _ in (*found.known, *found.doubtful)]
            harvest.known.update({entry.id: entry.reason for _, entries in found.known for entry in entries})
            for core in found.new:
                self._sight(harvest, causes, label, core.result, index)
        elif result.verdict == "unsupported":
            if alone := refused_node(runner, result):
                spoilers = [alone]
                tally.count_nodes(alone.case.graph.nodes, "unsupported")
            cell = cell_of(alone.case.graph.nodes[0]) if alone else "graph"
            tally.count_reason("unsupported", cell, (alone or result).reason)
        for spoiler in spoilers:
            if len(nodes := spoiler.case.graph.nodes) == 1:
                harvest.coverage.bad[label].update(features(nodes[0]))

    def _sight(self, harvest: Harvest, causes: Causes, label: str, core: CaseResult, index: int) -> None:
        """Shrinking is dear, so the more failures like this one have come to one cause, the rarer it is."""
        runner = self.runners.by_label[label]
        cause = causes.likely(runner.info.name, core)
        types = sorted({type_label(lead_tensor(node)) for node in core.case.graph.nodes})
        unusual = sorted(traits(core.case)) + types
        if cause is None or SeededSource("shrink", index).chance(causes.doubt(cause, unusual)):
            origin = {
                "seed": self.config.seed,
                "case": index,
                "unshrunk": {"traits": unusual, "types": types},
            }
            finding = investigate(runner, self._ledgers[label], core, origin)
            if finding is None:
                verdicts = harvest.tallies[label].verdicts
                verdicts.update({"timeout": -1, "undetermined": 1} if verdicts["timeout"] else {})
                return
            harvest.sightings.append(finding)
            cause, _ = causes.place(finding.record)
        else:
            harvest.sightings.append(cause)
        causes.rows[cause]["hits"] += 1
