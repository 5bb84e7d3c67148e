"""Takes several cases through each stage together: generate, encode, run, judge.

One case at a time, each stage would evict the others from the processor's caches, at a quarter more time.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from typing import Any

from circlecheck.backends import Outcome
from circlecheck.campaign.generator import CaseGenerator
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.registry import encode
from circlecheck.oracle.ir import Node
from circlecheck.pipeline.report import CaseReport
from circlecheck.targets.live import LiveTarget

#: A stage that has taken this long ends the batch, so that a slow backend's campaign still stops promptly.
_STAGE_SECONDS = 0.25


class Trial:
    """One case on its way through the stages."""

    case: Case
    #: The coverage points of its nodes, as far as generation has worked them out.
    features: Mapping[Node, list[str]]

    def __init__(self, index: int) -> None:
        self.index = index
        self.outcomes: dict[str, Outcome] = {}
        self.results: dict[str, CaseResult] = {}
        self.reports: dict[str, CaseReport] = {}
        #: A bug of our own that it met. No further stage is then attempted.
        self.error: Exception | None = None

    def attempt(self, stage: Callable[..., None], *arguments: Any) -> None:
        if self.error is None:
            try:
                stage(self, *arguments)
            except (InputError, OSError):
                raise
            except Exception as error:
                self.error = error


def run_batch(generator: CaseGenerator, targets: Mapping[str, LiveTarget], indices: range) -> list[Trial]:
    """The first few of some cases, at least one, each with its result on every backend."""
    trials = _for_a_while([Trial(index) for index in indices], _generate, generator)
    for format in {target.info.format for target in targets.values()}:
        for trial in trials:
            trial.attempt(_encode, format)
    trials = _for_a_while(trials, _run, targets)
    for trial in trials:
        trial.attempt(_judge, targets)
    return trials


def _for_a_while(trials: list[Trial], stage: Callable[..., None], argument: Any) -> list[Trial]:
    end = time.monotonic() + _STAGE_SECONDS
    for count, trial in enumerate(trials, 1):
        trial.attempt(stage, argument)
        if time.monotonic() > end:
            return trials[:count]
    return trials


def _generate(trial: Trial, generator: CaseGenerator) -> None:
    trial.case = generator.case(trial.index)
    trial.features = generator.features


def _encode(trial: Trial, format: str) -> None:
    with contextlib.suppress(NotExportable):  # the target makes a refusal of it
        encode(trial.case, format)


def _run(trial: Trial, targets: Mapping[str, LiveTarget]) -> None:
    try:
        refusals = {label: target.submit(trial.case) for label, target in targets.items()}
        trial.outcomes = {
            label: refusals[label] or each.collect(trial.case) for label, each in targets.items()
        }
    except Exception:
        for target in targets.values():
            target.restart()
        raise


def _judge(trial: Trial, targets: Mapping[str, LiveTarget]) -> None:
    for label, outcome in trial.outcomes.items():
        trial.results[label] = targets[label].judge(trial.case, outcome)
