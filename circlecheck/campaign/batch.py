"""Takes several cases through each stage together: generate, encode, run, judge.

One case at a time, each stage would evict the others from the processor's caches, at a quarter more time.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from circlecheck.backends import Outcome
from circlecheck.campaign.draw import Draw
from circlecheck.campaign.generator import CaseGenerator
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError
from circlecheck.pipeline.report import CaseReport
from circlecheck.targets.live import LiveTarget

#: A stage that has taken this long ends the batch, so that a slow backend's campaign still stops promptly.
_STAGE_SECONDS = 0.25


class Trial:
    """One case on its way through the stages."""

    case: Case

    def __init__(self, index: int, generator: CaseGenerator) -> None:
        self.index, self.generator, self.targets = index, generator, generator.targets
        self.draw = Draw()
        #: Whether its case has been run everywhere, and is not to be drawn again.
        self.is_final = False
        self.outcomes: dict[str, Outcome] = {}
        self.results: dict[str, CaseResult] = {}
        self.reports: dict[str, CaseReport] = {}
        #: A bug of our own that it met. No further stage is then attempted.
        self.error: Exception | None = None

    @property
    def awaits(self) -> list[str]:
        """The backends that have yet to run it."""
        return [] if self.error else [label for label in self.targets if label not in self.outcomes]

    def attempt(self, stage: Callable[..., None], *arguments: Any) -> None:
        if self.error is None:
            self.run(stage, *arguments)

    def run(self, stage: Callable[..., None], *arguments: Any) -> None:
        try:
            stage(self, *arguments)
        except (InputError, OSError):
            raise
        except Exception as error:
            self.error = error


#: The cases of one index, one for each dialect of the campaign.
Trials = list[Trial]


def run_cases(generators: Sequence[CaseGenerator], indices: range) -> Iterator[Trials]:
    """Some cases in order, each with its result on every backend."""
    targets = {label: target for each in generators for label, target in each.targets.items()}
    ungenerated = ([Trial(index, generator) for generator in generators] for index in indices)
    waiting: list[Trials] = []
    while waiting := waiting or _generated(ungenerated):
        end = time.monotonic() + _STAGE_SECONDS
        done = 0
        while done < len(waiting) and not (done and time.monotonic() > end):
            _run_some(list(itertools.chain(*waiting[done:])), targets)
            while done < len(waiting) and not any(trial.awaits for trial in waiting[done]):
                done += 1
        batch, waiting = waiting[:done], waiting[done:]
        for trial in itertools.chain(*batch):
            trial.attempt(_judge)
        yield from batch


def _generated(ungenerated: Iterator[Trials]) -> list[Trials]:
    """As many of the next cases as there is time for, ready to be run."""
    end = time.monotonic() + _STAGE_SECONDS
    batch = []
    for trials in ungenerated:
        for trial in trials:
            trial.attempt(_generate)
        batch.append(trials)
        if time.monotonic() > end:
            break
    for trial in itertools.chain(*batch):
        trial.attempt(_encode)
    return batch


def _run_some(trials: Sequence[Trial], targets: Mapping[str, LiveTarget]) -> None:
    """Give each backend the next few of the cases that await it. All backends work at once."""
    queues = {label: [trial for trial in trials if label in trial.awaits] for label in targets}
    for label, queue in queues.items():
        if targets[label].lost:
            for trial in queue:
                trial.attempt(_encode)
        elif queue:
            targets[label].submit_many(trial.case for trial in queue)
    for label, queue in queues.items():
        for trial in queue:
            if not targets[label].has_outcomes:
                break
            # Even after an error on another backend, or the next case would get this one's outcome.
            trial.run(_collect, label)
    for trial in trials:
        trial.attempt(_redraw)


def _generate(trial: Trial) -> None:
    trial.case = trial.generator.case(trial.index, trial.draw)


def _encode(trial: Trial) -> None:
    for label in trial.awaits:
        if refusal := trial.targets[label].refusal(trial.case):
            trial.outcomes[label] = refusal


def _collect(trial: Trial, label: str) -> None:
    trial.outcomes[label] = trial.targets[label].collect(trial.case)


def _redraw(trial: Trial) -> None:
    """Replace a case that was refused for lack of support, unless it has shown a failure all the same."""
    while not trial.awaits and not trial.is_final:
        draw = trial.generator.redraw(trial.case, trial.draw, trial.outcomes)
        if draw:
            _judge(trial)
        if draw and not any(result.failed for result in trial.results.values()):
            trial.draw, trial.outcomes, trial.results = draw, {}, {}
            _generate(trial)
            _encode(trial)
        else:
            trial.is_final = True


def _judge(trial: Trial) -> None:
    for label, target in trial.targets.items():
        trial.results[label] = target.judge(trial.case, trial.outcomes[label])
