"""Compares actual outputs with their intervals, and gives the verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from circlecheck.oracle.case import Case
from circlecheck.oracle.expectation import DEFAULT_SETTINGS, expect
from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.oracle.ir.shapes import format_shape
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings

Verdict = Literal["pass", "mismatch", "crash", "timeout", "known", "unsupported", "undetermined"]
VERDICTS: tuple[Verdict, ...] = (
    "pass",
    "mismatch",
    "crash",
    "timeout",
    "known",
    "unsupported",
    "undetermined",
)
FAILURES: tuple[Verdict, ...] = ("mismatch", "crash", "timeout")


@dataclass(slots=True)
class OutputCheck:
    """One output against its interval."""

    tensor: Tensor
    #: ``None`` where the oracle does not know even the shape.
    interval: Interval | None
    actual: Array
    judged: int
    undetermined: int
    problem: Literal["dtype", "shape", "values"] | None = None
    #: For wrong values, the elements outside their interval.
    wrong: Array | None = None

    def worst(self) -> tuple[int, ...]:
        """The index of the wrong element that is furthest from its reference value."""
        assert self.wrong is not None and self.interval is not None
        distance: Any = self.wrong
        if self.tensor.dtype.is_numeric:
            with np.errstate(all="ignore"):
                error = np.abs(self.actual.astype(np.complex128) - self.interval.value)
            distance = np.where(self.wrong, np.nan_to_num(error, nan=np.inf), -1.0)
        return tuple(map(int, np.unravel_index(np.argmax(distance), self.wrong.shape)))

    def describe(self) -> str:
        name = printable(self.tensor.name)
        if self.problem == "dtype":
            return f"{name} has type {self.actual.dtype}, not {self.tensor.dtype}"
        assert self.interval is not None
        if self.problem == "shape":
            return (
                f"{name} has shape {format_shape(self.actual.shape)}, not {format_shape(self.interval.shape)}"
            )
        index, dtype = self.worst(), self.tensor.dtype
        element = self.interval[index]
        low, high = (str(bound[()]) for bound in acceptance.stored_bounds(element, dtype))
        accepted = f"only {low}" if low == high else f"[{low}, {high}]"
        if low != high:
            accepted += f" around {acceptance.stored_value(element, dtype)[()]!s}"
        count = np.count_nonzero(self.wrong)  # type: ignore[arg-type]
        place = f"{name}{format_shape(index) if index else ''}"
        return (
            f"{place} is {self.actual[index]!s}; accepted: {accepted} ({count} of {self.actual.size} wrong)"
        )


@dataclass(slots=True)
class Result:
    """The verdict on one case and one backend. ``message`` says why, for all but a pass."""

    verdict: Verdict
    case: Case
    outputs: list[OutputCheck] = field(default_factory=list)
    reason: str = ""

    @property
    def failed(self) -> bool:
        return self.verdict in FAILURES

    @property
    def judged(self) -> int:
        return sum(output.judged for output in self.outputs)

    @property
    def undetermined(self) -> int:
        return sum(output.undetermined for output in self.outputs)

    @property
    def wrong_outputs(self) -> list[OutputCheck]:
        return [output for output in self.outputs if output.problem]

    @property
    def message(self) -> str:
        return self.reason or "; ".join(output.describe() for output in self.wrong_outputs[:3])


def check_output(tensor: Tensor, interval: Interval | None, actual: Array, settings: Settings) -> OutputCheck:
    """NumPy's floating-point warnings must be off."""
    dtype = tensor.dtype
    if dtype.is_numeric and actual.dtype != dtype.numpy:
        return OutputCheck(tensor, interval, actual, actual.size, 0, "dtype")
    if interval is None or dtype in (DType.RESOURCE, DType.VARIANT):
        return OutputCheck(tensor, None, actual, 0, actual.size)
    if actual.shape != interval.shape:
        return OutputCheck(tensor, interval, actual, interval.value.size, 0, "shape")
    inside = acceptance.accepted(interval, actual, dtype)
    size = actual.size
    if np.count_nonzero(inside) == size:
        judged = size
        if not interval.exact:
            judged = int(np.count_nonzero(acceptance.determined(interval, tensor, settings.precision)))
        return OutputCheck(tensor, interval, actual, judged, size - judged)
    # A value outside even a useless interval has been judged: it is wrong.
    wrong = np.asarray(~inside)
    judged = int(np.count_nonzero(acceptance.determined(interval, tensor, settings.precision) | wrong))
    return OutputCheck(tensor, interval, actual, judged, size - judged, "values", wrong)


def conclude(case: Case, outputs: list[OutputCheck]) -> Result:
    """A case passes if nothing is wrong and most of its elements, if it has any, are judged."""
    result = Result("pass", case, outputs)
    if any(output.problem for output in outputs):
        result.verdict = "mismatch"
    elif (undetermined := result.undetermined) and undetermined >= result.judged:
        result.verdict, result.reason = "undetermined", "most elements have no useful interval"
    return result


def judge_case(
    case: Case, actual: Sequence[Sequence[Array]], settings: Settings = DEFAULT_SETTINGS
) -> Result:
    """Judge the outputs of each call end to end."""
    checks = []
    with np.errstate(all="ignore"):
        for call, values, arrays in zip(case.calls, expect(case, settings).values, actual, strict=True):
            tensors = case.model.entry(call.signature).outputs
            if len(arrays) != len(tensors):
                return Result("mismatch", case, reason=f"gave {len(arrays)} outputs, not {len(tensors)}")
            checks += [
                check_output(t, values.get(t), x, settings) for t, x in zip(tensors, arrays, strict=True)
            ]
    result = conclude(case, checks)
    plain = settings.precision is None and not settings.budgets
    if case.statistical and plain and not result.failed:
        from circlecheck.strategies.dot_products import dot_product_complaint

        if complaint := dot_product_complaint(case, checks[0].actual):
            result.verdict, result.reason = "mismatch", complaint
    return result
