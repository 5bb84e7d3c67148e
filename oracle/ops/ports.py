"""The option values that tie the operands and results of an iterating operator to its body.

Operand ``i`` feeds the body's input ``i`` through ``input_ports[i]``. Each output port makes one result.
"""

from __future__ import annotations

from dataclasses import dataclass

from circlecheck.oracle.errors import RuleViolation


@dataclass(frozen=True)
class Sliced:
    """Each iteration gets the next ``part_size`` positions along ``axis``.

    Both ``start`` and ``end`` are included, and count from the end when negative. With a negative
    ``stride`` the pieces come in reverse, and ``start`` is the last position of the first one.
    """

    axis: int = 0
    start: int = 0
    stride: int = 1
    part_size: int = 1
    end: int = -1

    @classmethod
    def whole(cls, axis: int, part_size: int = 1, *, backward: bool = False) -> Sliced:
        return cls(axis, -1, -part_size, part_size, 0) if backward else cls(axis, 0, part_size, part_size, -1)

    def count(self, length: int) -> int:
        """The number of iterations that this port asks for. The stride plays no part in it."""
        for position in self.start, self.end:
            if not -length <= position < length:
                raise RuleViolation(f"position {position} of a slice is outside an axis of length {length}")
        span = self.end % length - self.start % length
        if span * self.stride < 0:
            raise RuleViolation(f"a stride of {self.stride} does not lead from {self.start} to {self.end}")
        return (abs(span) + 1) // self.part_size

    @property
    def first(self) -> int:
        """Where the first piece begins, not counting the axis's length that a negative ``start`` adds."""
        return self.start if self.stride > 0 else self.start - self.part_size + 1

    def begin(self, iteration: int, length: int) -> int:
        begin = self.first + length * (self.start < 0) + iteration * self.stride
        if not 0 <= begin <= length - self.part_size:
            raise RuleViolation(f"the slice of iteration {iteration} is outside an axis of length {length}")
        return begin


@dataclass(frozen=True)
class Merged:
    """The first iteration gets the operand; each later one gets the body's output ``result`` before it."""

    result: int


@dataclass(frozen=True)
class Invariant:
    """Every iteration gets the operand."""


@dataclass(frozen=True)
class IterValue:
    """The body's output ``result`` at one iteration; -1 is the last."""

    result: int
    iteration: int = -1


@dataclass(frozen=True)
class Concatenated:
    """The body's output ``result`` of all iterations along ``axis``; reversed if ``stride`` is negative.

    ``start``, ``part_size`` and ``end`` matter only with no sliced input: the first such output then
    sets the number of iterations to ``|end - start| // part_size``.
    """

    result: int
    axis: int = 0
    start: int = 0
    stride: int = 1
    part_size: int = 1
    end: int = -1


InputPort = Sliced | Merged | Invariant
OutputPort = IterValue | Concatenated
