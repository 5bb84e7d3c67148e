"""Takes several cases through each stage together: generate, encode, run, judge.

One case at a time, each stage would evict the others from the processor's caches, at a quarter more time.
"""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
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

    def __init__(self, index: int, generator: CaseGenerator) -> None:
        self.index, self.generator, self.targets = index, generator, generator.targets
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


#: The cases of one index, one for each dialect of the campaign.
Trials = list[Trial]


def run_batch(generators: Sequence[CaseGenerator], indices: range) -> list[Trials]:
    """The first few of some cases, at least one, each with its result on every backend."""
    batch = [[Trial(index, generator) for generator in generators] for index in indices]
    batch = _those_done_in_time(batch, _generate)
    for trial in itertools.chain(*batch):
        trial.attempt(_encode)
    # All backends work at once.
    batch = _those_done_in_time(batch, _submit, _collect)
    for trial in itertools.chain(*batch):
        trial.attempt(_judge)
    return batch


def _those_done_in_time(batch: list[Trials], *stages: Callable[[Trial], None]) -> list[Trials]:
    end = time.monotonic() + _STAGE_SECONDS
    for count, trials in enumerate(batch, 1):
        for stage, trial in itertools.product(stages, trials):
            trial.attempt(stage)
        if time.monotonic() > end:
            return batch[:count]
    return batch


def _generate(trial: Trial) -> None:
    trial.case = trial.generator.case(trial.index)
    trial.features = trial.generator.features


def _encode(trial: Trial) -> None:
    for format in {target.info.format for target in trial.targets.values()}:
        with contextlib.suppress(NotExportable):  # the target makes a refusal of it
            encode(trial.case, format)


def _submit(trial: Trial) -> None:
    with _restarting(trial.targets):
        for label, target in trial.targets.items():
            if refusal := target.submit(trial.case):
                trial.outcomes[label] = refusal


def _collect(trial: Trial) -> None:
    with _restarting(trial.targets):
        trial.outcomes = {
            label: trial.outcomes.get(label) or target.collect(trial.case)
            for label, target in trial.targets.items()
        }


@contextlib.contextmanager
def _restarting(targets: Mapping[str, LiveTarget]) -> Iterator[None]:
    """After an error, leave no backend with a case that was submitted and never collected."""
    try:
        yield
    except Exception:
        for target in targets.values():
            target.restart()
        raise


def _judge(trial: Trial) -> None:
    for label, outcome in trial.outcomes.items():
        trial.results[label] = trial.targets[label].judge(trial.case, outcome)
