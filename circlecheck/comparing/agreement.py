"""Judges whether two graphs, fed the same values, give the same result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.runs import (
    Jittered,
    Run,
    holds_same,
    is_comparable,
    is_narrow,
    rms,
    to_real,
    to_stored,
)
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.cases.spread_jumps import jumps
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.oracle.ir.shapes import format_shape
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.record import is_quantized

Agreement = Literal["agree", "differ", "undetermined"]
#: Two exact evaluations may lie so many times the jitter apart: a tool folds constants in float32, in sums of any
#: length. They may also lie this share of their size apart, since it may round a pattern's constants to five digits.
_JITTERS, _FIVE_DIGITS = 64, 5e-5


class Outcome(NamedTuple):
    agreement: Agreement
    #: How they differ, or why that cannot be told.
    message: str = ""
    #: The root mean square of the difference, over that of BEFORE's values.
    error: float = 0.0


def judge_pair(pair: Pair, before: Case, after: Case) -> Outcome:
    """Compare the results of two cases that have one output each, those of a pair."""
    with np.errstate(all="ignore"):
        ours, theirs = expect(before), expect(after)
        first, second = ours.values[0].get(pair.before), theirs.values[0].get(pair.after)
        if first is None or second is None or not (is_comparable(pair.before) and is_comparable(pair.after)):
            return _without_values(pair, before, after)
        if problem := shape_problem(pair, first.shape, second.shape):
            return Outcome(
                "undetermined" if may_jump(before.graph, after.graph) and _varies(before) else "differ",
                problem,
            )
        outcome = _by_intervals(pair, first, second)
        if outcome.agreement == "differ" or (outcome.agreement == "agree" and outcome.error <= _FIVE_DIGITS):
            return outcome
        if not (may_jump(before.graph, after.graph) or _has_narrow_results(before.graph, after.graph)):
            return _by_jitter(pair, before, after) or outcome
        return outcome if outcome.agreement == "agree" else _by_spread(pair, before, after, outcome)


def may_jump(*graphs: Graph) -> bool:
    return any(jumps(node) for graph in graphs for node in graph.all_nodes())


def shape_problem(pair: Pair, before: tuple[int, ...], after: tuple[int, ...]) -> str:
    """Why two shapes do not fit. Inner tensors, and those paired on request, may be reshaped."""
    moved = pair.to_after(np.broadcast_to(0, before)).shape
    may_reshape = pair.how in ("inner", "request") or ({moved, after} == {(), (1,)} and pair.how != "name")
    if moved == after or (may_reshape and np.prod(moved) == np.prod(after)):
        return ""
    return f"{printable(pair.after.name)} has shape {format_shape(after)}, not {format_shape(moved)}"


def _varies(case: Case) -> bool:
    """Whether a case's result changes its shape when its floats move by a rounding."""
    (tensor,) = case.graph.outputs
    runs = [Run(case.graph, case.inputs, Jittered(seed)) for seed in range(4)]
    return any(
        tensor not in run.values or run.values[tensor].shape != expect(case).values[0][tensor].shape
        for run in runs
    )


def _has_narrow_results(*graphs: Graph) -> bool:
    return any(is_narrow(t) for graph in graphs for node in graph.all_nodes() for t in node.outputs)


def _without_values(pair: Pair, before: Case, after: Case) -> Outcome:
    """Follow the reference values alone, since wide intervals leave shapes that depend on data open."""
    ours, theirs = Run(before.graph, before.inputs), Run(after.graph, after.inputs)
    first, second = ours.stored(pair.before), theirs.stored(pair.after)
    if first is not None and ours.is_whole(pair.before) and not ours.undefined:
        if theirs.undefined:
            return Outcome("differ", f"the second model is undefined on this input: {theirs.undefined[0]}")
        if second is not None and theirs.is_whole(pair.after):
            if problem := shape_problem(pair, first.shape, second.shape):
                return Outcome("differ", problem)
            if np.array_equal(pair.to_after(first, second.shape), second):
                return Outcome("agree")
    return Outcome(
        "undetermined", unevaluated(ours, theirs) or "its intervals are too wide to give it a shape"
    )


def unevaluated(*runs: Run) -> str:
    """Why the oracle has no answer for the first node that has none."""
    return next((f"{node.op}: {why}" for run in runs for node, why in run.unevaluated.items()), "")


def real_bounds(tensor: Tensor, interval: Interval, other: Tensor) -> Interval:
    """An interval as real numbers, with room for rounding to its own grid if the other tensor has another."""
    is_same = holds_same(tensor, other)
    scaled = other if is_same and tensor.quant is None else tensor
    real = acceptance.settled(interval, tensor.dtype).map(lambda array: to_real(scaled, array))
    real = real.undetermined_where(interval.unknown())
    if is_same or not (tensor.quant and is_quantized(tensor)):
        return real
    return real.widened(tensor.quant.parameters(real.shape)[0] / 2)


def apart(first: Interval, second: Interval) -> Array:
    """Where no value is acceptable to both. What the first does not give as a number, the second may give freely."""
    disjoint = (second.lower > first.upper) | (second.upper < first.lower) | np.isnan(second.lower)
    return np.asarray(disjoint & np.isfinite(first.lower) & np.isfinite(first.upper))


def _by_intervals(pair: Pair, first: Interval, second: Interval) -> Outcome:
    ours = real_bounds(pair.before, first, pair.after).map(lambda array: pair.to_after(array, second.shape))
    theirs = real_bounds(pair.after, second, pair.before)
    numbers = np.isfinite(ours.value) & ~ours.unknown() & ~theirs.unknown()
    error = relative_error(ours.value[numbers], theirs.value[numbers])
    if (wrong := apart(ours, theirs)).any():
        return Outcome("differ", _worst(pair, ours.value, theirs.value, wrong), error)
    narrow = pair.to_after(acceptance.determined(first, pair.before), second.shape)
    judged = np.count_nonzero(narrow & acceptance.determined(second, pair.after))
    if not second.value.size or 2 * judged > second.value.size:
        return Outcome("agree", error=error)
    return Outcome("undetermined", "most elements have no useful interval", error)


def relative_error(before: Array, after: Array) -> float:
    with np.errstate(all="ignore"):
        error = rms(after - before) / (rms(before) or 1.0)
    # Reports are JSON, which has no infinity.
    return float(np.fmin(error, 1e6))


def _worst(pair: Pair, before: Array, after: Array, wrong: Array) -> str:
    distance = np.where(wrong, np.nan_to_num(np.abs(after - before), nan=np.inf), -1.0)
    index = tuple(map(int, np.unravel_index(np.argmax(distance), wrong.shape)))
    place = printable(pair.after.name) + (format_shape(index) if index else "")
    count = np.count_nonzero(wrong)
    return f"{place} is {after[index]:.8g}, and was {before[index]:.8g} ({count:,} of {wrong.size:,} differ)"


def _by_jitter(pair: Pair, before: Case, after: Case) -> Outcome | None:
    """Hold the difference of the reference values against what refolding may cause, which is far less than a
    runtime's error. ``None`` where most are unknown."""
    ours, theirs = Run(before.graph, before.inputs), Run(after.graph, after.inputs)
    first, second = ours.real(pair.before), theirs.real(pair.after)
    if first is None or second is None or first.size != second.size:
        return None
    known = pair.to_after(ours.known(pair.before) & np.isfinite(first), second.shape) & theirs.known(
        pair.after
    )
    if 2 * np.count_nonzero(known) <= known.size:
        return None
    moved = pair.to_after(first, second.shape)
    error = relative_error(moved[known], second[known])
    if error <= _FIVE_DIGITS:
        return Outcome("agree", error=error)
    allowed = _JITTERS * max(_jitter(before, first), _jitter(after, second))
    difference = np.nan_to_num(np.abs(second - moved), nan=np.inf)
    if rms(difference[known]) > allowed:
        return Outcome("differ", _worst(pair, moved, second, known & (difference > allowed)), error)
    if allowed > acceptance.USELESS_SHARE * rms(moved[known]):
        return None
    return Outcome("agree", error=error)


def _jitter(case: Case, reference: Array) -> float:
    (tensor,) = case.graph.outputs
    moves = []
    for seed in range(2 if reference.size > 16 else 8):
        real = Run(case.graph, case.inputs, Jittered(seed)).real(tensor)
        if real is None or real.shape != reference.shape:
            return np.inf
        moves.append(rms(np.nan_to_num(real - reference, nan=np.inf)[np.isfinite(reference)]))
    return max(moves)


def _by_spread(pair: Pair, before: Case, after: Case, undecided: Outcome) -> Outcome:
    """Judge each side's reference values as if a backend had given them for the other."""
    first, second = (Run(case.graph, case.inputs) for case in (before, after))
    ours, theirs = first.real(pair.before), second.real(pair.after)
    if ours is None or theirs is None or not (first.is_whole(pair.before) and second.is_whole(pair.after)):
        return undecided._replace(message=unevaluated(first, second) or undecided.message)
    if np.array_equal(pair.to_after(ours, theirs.shape), theirs):
        return Outcome("agree")
    sides: Sequence[tuple[Case, Array]] = (
        (before, to_stored(pair.before, pair.to_before(theirs, ours.shape))),
        (after, to_stored(pair.after, pair.to_after(ours, theirs.shape))),
    )
    results = []
    for case, array in sides:
        results.append(judge_case(case.again(by_spread=True), [[array]]))
        if results[-1].verdict == "pass":
            return Outcome("agree", error=undecided.error)
    if all(result.failed for result in results):
        return Outcome("differ", results[0].message, undecided.error)
    return undecided
