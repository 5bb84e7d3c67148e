"""Finds where two models that should compute the same function part, on one sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from circlecheck.comparing.agreement import Outcome, judge_pair, relative_error, shape_problem, unevaluated
from circlecheck.comparing.inner_pairs import equal_pairs
from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.runs import Run
from circlecheck.comparing.stretches import Cutter, Stretch
from circlecheck.oracle.cases.case import Case

#: A difference that outlasts so many further pairs is not one that they make up for.
_LOOK_AHEAD = 3
_FEW_ROUNDINGS = 4 * float(np.finfo(np.float32).eps)
#: To place a known difference, tensors so far apart still count as a pair.
_LOOSE = 1.0


@dataclass
class Parting:
    stretch: Stretch
    before: Case
    after: Case
    outcome: Outcome


@dataclass
class SampleResult:
    parting: Parting | None = None
    #: For each output that this sample says nothing of, why.
    undetermined: dict[Pair, str] = field(default_factory=dict)


def first_parting(
    before: Run, after: Run, inputs: Sequence[Pair], inner: Sequence[Pair], outputs: Sequence[Pair]
) -> SampleResult:
    return _Search(before, after, inputs, inner, outputs).result()


def end_to_end_error(before: Run, after: Run, pair: Pair) -> float | None:
    """The relative error at a pair; ``None`` if the two are mostly unknown or of different sizes."""
    ours, theirs = before.real(pair.before), after.real(pair.after)
    if ours is None or theirs is None or ours.size != theirs.size:
        return None
    known = pair.to_after(before.known(pair.before) & np.isfinite(ours), theirs.shape) & after.known(
        pair.after
    )
    if known.size and 2 * np.count_nonzero(known) <= known.size:
        return None
    return relative_error(pair.to_after(ours, theirs.shape)[known], theirs[known])


class _Search:
    def __init__(
        self, before: Run, after: Run, inputs: Sequence[Pair], inner: Sequence[Pair], outputs: Sequence[Pair]
    ) -> None:
        self._before, self._after, self._inputs, self._outputs = before, after, list(inputs), list(outputs)
        self._inner = [pair for pair in inner if self._has_one_size(pair)]
        self._cutter = Cutter(before.graph, after.graph)

    def result(self) -> SampleResult:
        is_open = False
        for pair in [*self._inner, *self._outputs]:
            if self._is_equal(pair):
                continue
            judged = self._judge(pair, self._inner)
            agreement = judged.outcome.agreement if judged else "undetermined"
            if judged and agreement == "differ":
                if self._lasts(pair, self._inner, _LOOK_AHEAD):
                    return SampleResult(self._narrowed(judged))
                self._inner.remove(pair)
            is_open |= agreement == "undetermined"
        return self._as_a_whole() if is_open else SampleResult()

    def _as_a_whole(self) -> SampleResult:
        result = SampleResult()
        for pair in self._outputs:
            if self._is_equal(pair):
                continue
            judged = self._judge(pair, [])
            if judged and judged.outcome.agreement == "differ":
                return SampleResult(judged)
            if judged is None or judged.outcome.agreement == "undetermined":
                why = unevaluated(self._before, self._after) or (judged.outcome.message if judged else "")
                result.undetermined[pair] = why or "its inputs are not known"
        return result

    def _has_one_size(self, pair: Pair) -> bool:
        ours, theirs = self._before.values.get(pair.before), self._after.values.get(pair.after)
        return bool(
            ours and theirs and ours.value.size == theirs.value.size and self._before.is_whole(pair.before)
        )

    def _is_equal(self, pair: Pair) -> bool:
        """Whether the two runs agree at a pair to the last digits, so that there is nothing to judge."""
        ours, theirs = self._before.real(pair.before), self._after.real(pair.after)
        if ours is None or theirs is None or shape_problem(pair, ours.shape, theirs.shape):
            return False
        if not (self._before.is_whole(pair.before) and self._after.is_whole(pair.after)):
            return False
        if not pair.before.dtype.is_float and pair.before.quant is None:
            ours, theirs = self._before.values[pair.before].value, self._after.values[pair.after].value
            return np.array_equal(pair.to_after(ours, theirs.shape), theirs)
        return np.allclose(theirs, pair.to_after(ours, theirs.shape), _FEW_ROUNDINGS, 0, equal_nan=True)

    def _judge(self, pair: Pair, inner: Sequence[Pair]) -> Parting | None:
        stretch = self._cutter.stretch(pair, [*self._inputs, *inner])
        feeds = stretch.feeds(self._before, self._after)
        if feeds is None:
            return None
        before, after = Case.of(stretch.before, feeds[0]), Case.of(stretch.after, feeds[1])
        return Parting(stretch, before, after, judge_pair(pair, before, after))

    def _lasts(self, pair: Pair, inner: Sequence[Pair], depth: int) -> bool:
        """Whether the next pairs differ too without this one. If not, it held equal values only by chance."""
        if pair in self._outputs or not depth:
            return True
        sources = [*self._inputs, *inner]
        rest = [each for each in inner if each is not pair]
        for later in [*rest, *self._outputs]:
            if not self._is_equal(later) and pair in self._cutter.stretch(later, sources).sources:
                judged = self._judge(later, rest)
                if judged and judged.outcome.agreement == "differ" and self._lasts(later, rest, depth - 1):
                    return True
        return False

    def _narrowed(self, parting: Parting) -> Parting:
        """The first part of a stretch that differs, by pairs too far apart to prove anything on their own."""
        stretch = parting.stretch
        ours, theirs = Run(stretch.before, parting.before.inputs), Run(stretch.after, parting.after.inputs)
        loose = equal_pairs(ours, theirs, _LOOSE)
        for index, pair in enumerate(loose):
            judged = self._judge(pair, [*self._inner, *loose[:index]])
            if judged and judged.outcome.agreement == "differ":
                return judged
        judged = self._judge(stretch.pair, [*self._inner, *loose]) if loose else None
        return judged if judged and judged.outcome.agreement == "differ" else parting
