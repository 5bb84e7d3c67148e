"""Applies moves to a failing case for as long as it keeps its symptom."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from circlecheck.encoding import native
from circlecheck.judging import Result
from circlecheck.oracle.case import Case
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.expectation import expect
from circlecheck.runner import Runner
from circlecheck.shrinking.editing import Editor
from circlecheck.shrinking.moves import MOVES, Proposals
from circlecheck.shrinking.symptom import GROSS, NON_FINITE, SLIGHT, symptom
from circlecheck.shrinking.traits import traits

#: Counted in runs, not seconds, so that the outcome does not depend on the machine.
_RUNS = {"mismatch": 400, "crash": 150, "timeout": 12}
#: A case of this many elements costs as much as one more small run.
_ELEMENTS_PER_RUN = 100_000


@dataclass
class Shrunk:
    result: Result
    #: The traits without which the case was seen to stop failing.
    needs: frozenset[str]


def shrink(runner: Runner, failure: Result, allowed: Callable[[Result], bool]) -> Shrunk:
    """``allowed`` turns down failures that are another fault's."""
    case = failure.case
    same_inputs = all(
        a.tobytes() == b.tobytes()
        for call in case.calls
        for a, b in zip(call.inputs, case.inputs, strict=False)
    )
    # Statistics need the many long sums.
    not_by_element = case.statistical and failure.verdict == "mismatch" and not failure.wrong_outputs
    if len(case.entries()) > 1 or not same_inputs or not case.graph.nodes or not_by_element:
        return Shrunk(failure, traits(case) & {"several calls"})
    shrinker = _Shrinker(runner, failure, allowed)
    with np.errstate(all="ignore"):
        while any([shrinker.exhaust(move) for move in MOVES]):  # noqa: C419 (every move gets its turn)
            pass
    return Shrunk(shrinker.best, shrinker.traits & (shrinker.missed | {"several calls"}))


class _Shrinker:
    def __init__(self, runner: Runner, failure: Result, allowed: Callable[[Result], bool]) -> None:
        self.runner, self.best, self.allowed = runner, failure, allowed
        self.symptom = symptom(failure)
        self.traits = traits(failure.case)
        self.missed: set[str] = set()
        self.runs = float(_RUNS[failure.verdict])
        self.tried: set[int] = set()

    def exhaust(self, move: Callable[[Editor], Proposals]) -> bool:
        """Whether the move made any progress."""
        progress = False
        while self.runs > 0:
            proposals = itertools.takewhile(lambda _: self.runs > 0, move(Editor(self.best.case)))
            if not any(self._adopt(case) for case in proposals):
                break
            progress = True
        return progress

    def _adopt(self, case: Case | None) -> bool:
        if case is None:
            self.runs -= 0.05
            return False
        with contextlib.suppress(NotExportable):
            key = hash((native(case)[1], *(array.tobytes() for array in case.inputs)))
            if key not in self.tried:
                self.tried.add(key)
                return self._run(case)
        return False

    def _run(self, case: Case) -> bool:
        expectation = expect(case)
        self.runs -= 1 + sum(x.value.size for x in expectation.values[0].values()) / _ELEMENTS_PER_RUN
        new_traits = traits(case)
        if expectation.undefined or not new_traits <= self.traits:
            return False
        result = self.runner.check(case)
        if self._same(symptom(result)) and self.allowed(result):
            self.best, self.traits, self.symptom = result, new_traits, symptom(result)
            return True
        # Only a variant that differs in one trait shows that this one is needed.
        if result.verdict == "pass" and len(lost := self.traits - new_traits) == 1:
            self.missed |= lost
        return False

    def _same(self, other: str) -> bool:
        """A slight error may turn out gross on fewer elements; the reverse may be a lesser fault beside it."""
        return other == self.symptom or (other == GROSS and self.symptom in (SLIGHT, NON_FINITE))
