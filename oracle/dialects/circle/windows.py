"""Turns the padding, stride and dilation options of Circle's image operators into windows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import Dim, Dims
from circlecheck.oracle.semantics.windows import Axis

_STEP_OPTIONS = [(f"stride_{axis}", f"dilation_{axis}_factor") for axis in "dhw"]


class CircleAxis(NamedTuple):
    """A window along one axis as Circle states it: with the padding SAME, or with none."""

    size: int
    kernel: int
    stride: int
    dilation: int
    same: bool

    @property
    def span(self) -> int:
        return self.explicit().span

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.explicit().count

    def explicit(self) -> Axis:
        axis = Axis(self.size, self.kernel, self.stride, self.dilation)
        return axis.padded_to(-(-self.size // self.stride)) if self.same else axis


def steps(options: Mapping[str, Any], rank: int) -> list[tuple[int, int]]:
    """The stride and the dilation of each of ``rank`` spatial axes."""
    found = [(options[stride], options.get(dilation, 1)) for stride, dilation in _STEP_OPTIONS[-rank:]]
    if min(map(min, found)) < 1:
        raise RuleViolation(f"strides and dilations must be positive, but their pairs are {found}")
    return found


def axes(options: Mapping[str, Any], sizes: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
    same = options["padding"] == "SAME"
    return [
        CircleAxis(size, taps, stride, dilation, same).explicit()
        for size, taps, (stride, dilation) in zip(sizes, kernel, steps(options, len(kernel)), strict=True)
    ]


def output_sizes(options: Mapping[str, Any], sizes: Dims, kernel: Dims) -> list[Dim]:
    """The shape rule of the spatial axes."""
    same = options["padding"] == "SAME"
    counts: list[Dim] = []
    for size, taps, (stride, dilation) in zip(sizes, kernel, steps(options, len(kernel)), strict=True):
        if taps is not None and taps < 1:
            raise RuleViolation(f"a window must have at least one element along each axis, not {taps}")
        if size is not None and same:
            counts.append(-(-size // stride))
        elif size is None or taps is None:
            counts.append(None)
        else:
            axis = Axis(size, taps, stride, dilation)
            if axis.span > size + stride:
                raise RuleViolation(f"a window that spans {axis.span} does not fit in {size} without padding")
            counts.append(axis.count)
    return counts
