"""Applies moves to a failing case for as long as it keeps its symptom."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from circlecheck.judging.symptom import GROSS, NON_FINITE, SLIGHT, WRONG_SHAPE, errs_as_much, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.registry import native
from circlecheck.shrinking import moves, sizes, values
from circlecheck.shrinking.editing import Editor, Proposals
from circlecheck.shrinking.scope import ANY_OPERATOR, others_fail_alike
from circlecheck.shrinking.traits import INHERENT, traits
from circlecheck.targets.live import LiveTarget

#: Counted in runs, not seconds, so that the outcome does not depend on the machine.
_RUNS = {"mismatch": 400, "crash": 150, "timeout": 12}
#: A case of this many elements costs as much as one more small run.
_ELEMENTS_PER_RUN = 100_000
_ROUNDS = 3
#: Types come late: by then the options and shapes that another type's faults might need are gone.
_MOVES = (
    moves.single_call,
    moves.static_shapes,
    moves.shorter_bodies,
    values.ordinary_values,
    moves.plainer_options,
    moves.plainer_quantization,
    sizes.shorter_slices,
    sizes.tiny_shapes,
    sizes.smaller_constants,
    sizes.smaller_shapes,
    sizes.lower_ranks,
    values.ranked_values,
    moves.plainer_types,
    values.plainer_values,
)


@dataclass
class Shrunk:
    result: CaseResult
    #: The traits without which the case was seen to stop failing.
    needs: frozenset[str]


def shrink(runner: LiveTarget, failure: CaseResult, allowed: Callable[[CaseResult], bool]) -> Shrunk:
    """``allowed`` turns down failures that are another fault's."""
    case = failure.case
    # Statistics need the many long sums.
    not_by_element = case.statistical and failure.verdict == "mismatch" and not failure.wrong_outputs
    if len(case.entries()) > 1 or not case.graph.nodes or not_by_element:
        return Shrunk(failure, traits(case) & INHERENT)
    shrinker = _Shrinker(runner, failure, allowed)
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            if not sum(map(shrinker.exhaust, _MOVES)):
                break
        needs = shrinker.needs()
        if others_fail_alike(runner, shrinker.best, allowed):
            needs |= {ANY_OPERATOR}
    return Shrunk(shrinker.best, needs)


class _Shrinker:
    def __init__(
        self, runner: LiveTarget, failure: CaseResult, allowed: Callable[[CaseResult], bool]
    ) -> None:
        self.runner, self.best, self.allowed = runner, failure, allowed
        self.symptom = symptom(failure)
        self.traits = traits(failure.case)
        #: What each variant that did not fail in the same way lacked.
        self.missed: set[frozenset[str]] = set()
        self.runs = float(_RUNS[failure.verdict])
        self.tried: set[int] = set()

    def exhaust(self, move: Callable[[Editor], Proposals]) -> bool:
        """Whether the move made any progress."""
        # Each type has its own roundings, so lost precision in another would be another fault.
        if move is moves.plainer_types and self.symptom == SLIGHT:
            return False
        progress = False
        tried: set[Hashable] = set()
        while self.runs > 0:
            proposals = itertools.takewhile(lambda _: self.runs > 0, move(Editor(self.best.case, tried)))
            if not any(self._adopt(case) for case in proposals):
                break
            progress = True
        return progress

    def needs(self) -> frozenset[str]:
        """Traits that were missed together are suspected only if none of them was missed alone."""
        needs = self.traits & INHERENT
        for size in sorted(set(map(len, self.missed))):
            sets = [lost for lost in self.missed if len(lost) == size and needs.isdisjoint(lost)]
            needs |= self.traits & frozenset().union(*sets)
        return needs

    def _adopt(self, case: Case | None) -> bool:
        new_traits = traits(case) if case else self.traits
        # Filling an empty tensor adds elements.
        forgiven = {"many elements"} if "empty tensor" in self.traits - new_traits else set()
        if case is None or not new_traits <= self.traits | forgiven:
            self.runs -= 0.1
            return False
        with contextlib.suppress(NotExportable):
            key = hash((native(case)[1], *(x.tobytes() for call in case.calls for x in call.inputs)))
            if key not in self.tried:
                self.tried.add(key)
                return self._run(case, new_traits)
        return False

    def _run(self, case: Case, new_traits: frozenset[str]) -> bool:
        expectation = expect(case)
        self.runs -= 1 + sum(x.value.size for x in expectation.values[0].values()) / _ELEMENTS_PER_RUN
        if expectation.undefined:
            return False
        result, lost = self.runner.check(case), self.traits - new_traits
        other = symptom(result)
        # A clamp hides the size of the terms, beside which the very same error is slight.
        unclamped = lost == {"option activation"} and other == SLIGHT and errs_as_much(result, self.best)
        if (unclamped or self._same(other, lost)) and self.allowed(result):
            self.best, self.traits, self.symptom = result, new_traits, other
            return True
        if result.failed or result.verdict == "pass":
            self.missed.add(lost)
        return False

    def _same(self, other: str, lost: frozenset[str]) -> bool:
        """A slight error may turn out gross on fewer elements; the reverse may be a lesser fault beside it."""
        if self.symptom == NON_FINITE and other == SLIGHT:
            # A narrower type overflows.
            return "large values" in lost
        if self.symptom == WRONG_SHAPE and other == GROSS:
            # Where the shape is planned ahead, the same wrong result has to fit into it.
            return "dynamic shape" in lost
        return other == self.symptom or (other == GROSS and self.symptom in (SLIGHT, NON_FINITE))
