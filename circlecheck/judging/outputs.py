"""Compares one output with its interval."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from circlecheck.oracle.cases import spread_band
from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.oracle.ir.shapes import format_shape
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.record import is_quantized

#: The largest ``error_over_spread`` that passes.
SPREAD_THRESHOLD = spread_band.THRESHOLD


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
    #: How many of the judged elements only the sampled spread could judge. It is an estimate, not a bound.
    by_spread: int = 0
    #: The error in units of that spread, where it judged. Up to ``SPREAD_THRESHOLD`` passes.
    error_over_spread: float | None = None
    #: In a whole model, the largest finite error of an element; in steps for a quantized output.
    max_error: float | None = None
    #: What the error means to a user, such as ``top class changed from 3 to 7``.
    remark: str = ""
    #: How many of the judged elements are so only for being those of a run whose every step was judged.
    by_steps: int = 0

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
        """One line: what is wrong or how much was judged, by which method, and how far off the output is."""
        parts = [self._problem() if self.problem else self._share()]
        if self.error_over_spread is not None:
            parts.append(
                f"the error is {self.error_over_spread:.3g} times the sampled spread "
                f"(at most {SPREAD_THRESHOLD:g} passes)"
            )
        if self.max_error is not None:
            unit = " steps" if is_quantized(self.tensor) else ""
            parts.append(f"largest error {self.max_error:.3g}{unit}")
        if self.remark:
            parts.append(self.remark)
        return "; ".join(parts)

    def _share(self) -> str:
        methods = {
            "by intervals": self.judged - self.by_spread - self.by_steps,
            "by the sampled spread": self.by_spread,
            "step by step": self.by_steps,
        }
        used = [method for method, count in methods.items() if count]
        if len(used) > 1:
            used = [f"{count:,} {method}" for method, count in methods.items() if count]
        share = f"{self.judged:,} of {self.judged + self.undetermined:,} elements judged"
        return ", ".join([f"{printable(self.tensor.name)}: {share}", *used])

    def _problem(self) -> str:
        name = printable(self.tensor.name)
        if self.problem == "dtype" and self.actual.dtype == object and not self.actual.ndim:
            return f"{name} is missing, or no tensor of {self.tensor.dtype}"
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


def identical(first: Array, second: Array) -> bool:
    return (first.shape, first.dtype) == (second.shape, second.dtype) and first.tobytes() == second.tobytes()


def check_output(tensor: Tensor, interval: Interval | None, actual: Array, settings: Settings) -> OutputCheck:
    """Compare one output with its interval, and count the judged elements. NumPy's warnings must be off."""
    dtype = tensor.dtype
    if dtype.is_numeric and actual.dtype != dtype.numpy:
        return OutputCheck(tensor, interval, actual, actual.size, 0, "dtype")
    if interval is None or dtype.element or dtype in (DType.RESOURCE, DType.VARIANT):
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
