"""Judges what a converter made of a case. The oracle evaluates the result, so no runtime comes into it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from circlecheck.backends import Outcome
from circlecheck.comparing.agreement import apart, real_bounds, shape_problem
from circlecheck.comparing.comparison import Comparer
from circlecheck.comparing.models import InvalidModel, converted_model
from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.record import Comparison
from circlecheck.comparing.runs import holds_same, is_comparable, to_real, to_stored
from circlecheck.comparing.samples import Sample
from circlecheck.judging.outputs import OutputCheck, check_output
from circlecheck.judging.verdicts import CaseResult, conclude
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Model
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings


@dataclass
class Conversion:
    """A converter's result for one case."""

    case: Case
    data: bytes
    #: ``None`` if it is no valid model.
    model: Model | None = None

    @cached_property
    def comparer(self) -> Comparer:
        return self.comparer_on([Sample("your inputs", self.case.inputs)])

    def comparer_on(self, samples: Sequence[Sample]) -> Comparer:
        assert self.model is not None
        # An .onnx file's ports have no scale, so its callers go on passing the same integers.
        verbatim = self.case.model.dialect == self.model.dialect == "onnx"
        return Comparer(self.case.model, self.model, samples, verbatim=verbatim)

    @property
    def pairs(self) -> list[Pair]:
        """One for each of the case's outputs that has a partner."""
        partners = {pair.before: pair for pair in self.comparer.outputs}
        return [partners[tensor] for tensor in self.case.graph.outputs if tensor in partners]


def evaluated(case: Case, data: bytes) -> Outcome:
    """The reference outputs of a converted model, in the order, layout and types of the case's own."""
    conversion = Conversion(case, data)
    try:
        conversion.model = converted_model(data, case.model)
        _, before, after = conversion.comparer.first
    except (InvalidModel, InputError) as error:
        return Outcome("crash", message=f"the converted model is not valid: {error}", conversion=conversion)
    except NotImplementedError as error:
        return Outcome("unsupported", message=f"circlecheck cannot read the converted model: {error}")
    if after.undefined and not before.undefined:
        message = f"the converted model is undefined on this input: {after.undefined[0]}"
        return Outcome("crash", message=message, conversion=conversion)
    keeps_types = case.model.dialect == after.graph.dialect and not conversion.comparer.lossy
    outputs = [
        _as_before(p, before.stored(p.before), after.stored(p.after), keeps_types) for p in conversion.pairs
    ]
    return Outcome("ok", [outputs], conversion=conversion)


def _as_before(pair: Pair, ours: Array | None, theirs: Array | None, keeps_types: bool) -> Array:
    if theirs is None:
        return np.zeros(() if ours is None else ours.shape, pair.before.dtype.numpy)
    fits = ours is not None and not shape_problem(pair, ours.shape, theirs.shape)
    moved = pair.to_before(theirs, ours.shape if ours is not None and fits else None)
    if (
        pair.verbatim
        or holds_same(pair.before, pair.after)
        or (keeps_types and pair.after.quant is None)
        or not is_comparable(pair.after)
    ):
        return moved
    return to_stored(pair.before, pair.to_before(to_real(pair.after, theirs), moved.shape))


def judge_conversion(
    conversion: Conversion, case: Case, outputs: Sequence[Array], settings: Settings
) -> CaseResult:
    """An element is wrong if no value is acceptable to both models, and judged if both determine it."""
    if case.by_spread:
        return compare_whole(case, conversion.comparer)[0]
    if len(outputs) != len(case.graph.outputs):
        return CaseResult(
            "mismatch", case, reason=f"gave {len(outputs)} outputs, not {len(case.graph.outputs)}"
        )
    after = conversion.comparer.first.after
    ours, theirs = expect(case, settings).values[0], expect(Case.of(after.graph, after.inputs)).values[0]
    with np.errstate(all="ignore"):
        checks = [
            _check(pair, ours.get(pair.before), theirs.get(pair.after), actual, settings)
            for pair, actual in zip(conversion.pairs, outputs, strict=True)
        ]
    return conclude(case, checks)


def _check(
    pair: Pair, ours: Interval | None, theirs: Interval | None, actual: Array, settings: Settings
) -> OutputCheck:
    if ours is None or theirs is None:
        return OutputCheck(pair.before, None, actual, 0, actual.size)
    check = check_output(pair.before, ours, actual, settings)
    if check.problem in ("dtype", "shape") or not (is_comparable(pair.before) and is_comparable(pair.after)):
        return check
    after = pair.after_as_read
    moved = real_bounds(after, theirs, pair.before).map(lambda array: pair.to_before(array, ours.shape))
    wrong = apart(real_bounds(pair.before, ours, after), moved)
    if ours.exact and theirs.exact and check.wrong is not None and not pair.before.dtype.is_float:
        wrong = check.wrong  # float64 cannot tell large integers apart
    narrow = pair.to_before(acceptance.determined(theirs, pair.after), ours.shape)
    judged = int(
        np.count_nonzero((acceptance.determined(ours, pair.before, settings.precision) & narrow) | wrong)
    )
    if wrong.any():
        return OutputCheck(pair.before, ours, actual, judged, actual.size - judged, "values", wrong)
    return OutputCheck(pair.before, ours, actual, judged, actual.size - judged)


def compare_whole(case: Case, comparer: Comparer) -> tuple[CaseResult, Comparison]:
    """The verdict on a deep model, stretch by stretch. A failure's case has the inputs that show it."""
    comparison = Comparison(before="", after="")
    comparer.run(comparison)
    if difference := comparison.difference:
        inputs = comparer.parting_inputs
        failing = case if inputs is None else Case.of(case.model, inputs).again(by_spread=True)
        return CaseResult("mismatch", failing, reason=difference.message), comparison
    if comparison.verdict == "agree":
        return CaseResult("pass", case), comparison
    return CaseResult("undetermined", case, reason=" ".join(comparison.notes)), comparison
