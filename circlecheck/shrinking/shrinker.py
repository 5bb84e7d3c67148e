"""Applies moves to a failing case for as long as it keeps its symptom."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from circlecheck.judging.symptom import GROSS, NON_FINITE, SLIGHT, WRONG_SHAPE, errs_as_much, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.registry import native
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.shrinking import moves, options, ranks, sizes, values
from circlecheck.shrinking.editing import Editor, Proposals
from circlecheck.shrinking.peculiarities import (
    DYNAMIC_SHAPE,
    EMPTY,
    INHERENT,
    LARGE_TENSORS,
    LARGE_VALUES,
    LONG_AXES,
    MANY_ELEMENTS,
    RANK_7,
    of_option,
    peculiarities,
)
from circlecheck.shrinking.scope import ANY_OPERATOR, failing_siblings, others_fail_alike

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
    options.plainer_options,
    moves.plainer_quantization,
    moves.no_zero_points,
    ranks.shorter_slices,
    sizes.tiny_shapes,
    sizes.smaller_constants,
    sizes.bisected_axes,
    sizes.smaller_shapes,
    ranks.lower_ranks,
    values.ranked_values,
    moves.plainer_types,
    values.plainer_values,
)


@dataclass
class Shrunk:
    result: CaseResult
    #: The peculiarities without which the case was seen to stop failing.
    needs: frozenset[str]
    #: Related operators that fail alike in its place.
    siblings: Sequence[str] = ()


def shrink(
    check: Callable[[Case], CaseResult], failure: CaseResult, allowed: Callable[[CaseResult], bool]
) -> Shrunk:
    """Shrink a failure, running variants with ``check``. ``allowed`` turns down failures of another fault."""
    case = failure.case
    # Statistics need the many long sums.
    only_statistical = case.statistical and failure.verdict == "mismatch" and not failure.wrong_outputs
    if len(case.entries()) > 1 or not case.graph.nodes or only_statistical:
        return Shrunk(failure, peculiarities(case) & INHERENT)
    shrinker = _Shrinker(check, failure, allowed)
    with np.errstate(all="ignore"):
        for _ in range(_ROUNDS):
            progress = [shrinker.exhaust(move) for move in _MOVES]
            if not any(progress):
                break
        needs = shrinker.needs()
        if others_fail_alike(check, shrinker.best, allowed):
            needs |= {ANY_OPERATOR}
        return Shrunk(shrinker.best, needs, failing_siblings(check, shrinker.best))


def _with_one_size(needs: frozenset[str]) -> frozenset[str]:
    """Of the sizes among some needs, keep the largest. A large tensor cannot do without some long axis."""
    named = [size for size in (*LONG_AXES, *LARGE_TENSORS) if size in needs]
    needs -= {"high rank"} if RANK_7 in needs else set()
    return needs - {MANY_ELEMENTS, *named[:-1]} if named else needs


class _Shrinker:
    def __init__(
        self, check: Callable[[Case], CaseResult], failure: CaseResult, allowed: Callable[[CaseResult], bool]
    ) -> None:
        self.check, self.best, self.allowed = check, failure, allowed
        self.symptom = symptom(failure)
        self.peculiarities = peculiarities(failure.case)
        #: For each variant that did not fail in the same way, the peculiarities that it had lost.
        self.losses: set[frozenset[str]] = set()
        self.runs_left = float(_RUNS[failure.verdict])
        self.tried: set[int] = set()

    def exhaust(self, move: Callable[[Editor], Proposals]) -> bool:
        """Apply a move until none of its variants is adopted. Returns whether any was."""
        # Each type has its own roundings, so lost precision in another would be another fault.
        if move is moves.plainer_types and self.symptom == SLIGHT:
            return False
        progress = False
        tried: set[Hashable] = set()
        while self.runs_left > 0:
            proposals = itertools.takewhile(lambda _: self.runs_left > 0, move(Editor(self.best.case, tried)))
            if not any(self._adopt(case) for case in proposals):
                break
            progress = True
        return progress

    def needs(self) -> frozenset[str]:
        """The peculiarities whose loss ended the failure. Several lost at once count only if none does alone."""
        needs = self.peculiarities & INHERENT
        for size in sorted(set(map(len, self.losses))):
            unexplained = [lost for lost in self.losses if len(lost) == size and needs.isdisjoint(lost)]
            needs |= self.peculiarities & frozenset().union(*unexplained)
        return _with_one_size(needs)

    def _adopt(self, case: Case | None) -> bool:
        """Make a variant the best so far, if it is new, no more peculiar, and fails in the same way."""
        found = peculiarities(case) if case else self.peculiarities
        gained = found - self.peculiarities
        if EMPTY in self.peculiarities - found:
            # Filling an empty tensor adds elements.
            gained -= {MANY_ELEMENTS, *LARGE_TENSORS}
        if case is None or gained:
            self.runs_left -= 0.1
            return False
        with contextlib.suppress(NotExportable):
            key = hash((native(case)[1], *(x.tobytes() for call in case.calls for x in call.inputs)))
            if key not in self.tried:
                self.tried.add(key)
                return self._run(case, found)
        return False

    def _run(self, case: Case, found: frozenset[str]) -> bool:
        expectation = expect(case)
        self.runs_left -= 1 + sum(x.value.size for x in expectation.values[0].values()) / _ELEMENTS_PER_RUN
        if expectation.undefined or (expectation.unevaluated and not expect(self.best.case).unevaluated):
            return False
        result, lost = self.check(case), self.peculiarities - found
        if self._shows_same_fault(result, lost) and self.allowed(result):
            self.best, self.peculiarities, self.symptom = result, found, symptom(result)
            return True
        if result.failed or result.verdict == "pass":
            self.losses.add(lost)
        return False

    def _shows_same_fault(self, variant: CaseResult, lost: frozenset[str]) -> bool:
        """Whether a variant still shows the same fault. Imprecise may become wrong, but not the reverse."""
        other = symptom(variant)
        if other == SLIGHT and self._is_activation(lost) and errs_as_much(variant, self.best):
            # A clamp hides the size of the terms, beside which the very same error is slight.
            return True
        if self.symptom == NON_FINITE and other == SLIGHT:
            # A narrower type overflows.
            return LARGE_VALUES in lost
        if self.symptom == WRONG_SHAPE and other == GROSS:
            # Where the shape is planned ahead, the same wrong result has to fit into it.
            return DYNAMIC_SHAPE in lost
        return other == self.symptom or (other == GROSS and self.symptom in (SLIGHT, NON_FINITE))

    def _is_activation(self, lost: frozenset[str]) -> bool:
        """Whether all that a variant lost is a fused activation."""
        names = (traits_of(node.op).activation_option for node in self.best.case.graph.nodes)
        return any(lost == {of_option(name)} for name in names if name)
