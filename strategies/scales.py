"""How large a case's tensors are, and how the choice of ``sizes`` shares cases among these scales."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from circlecheck.oracle.errors import InputError

Sizes = Literal["small", "mixed", "deployed"]
SIZES: tuple[Sizes, ...] = ("small", "mixed", "deployed")


@dataclass(frozen=True)
class Scale:
    name: str
    #: The most elements of an operand that a generator draws freely, of a result, and of a layer's weights.
    elements: int
    results: int
    weights: int

    @property
    def is_deployed(self) -> bool:
        return self is not SMALL


#: Quick, and enough for most faults.
SMALL = Scale("small", 1500, 12_000, 6000)
#: One axis is as long as in deployed models, and the others are short, so this is still cheap.
LONG = Scale("long", 13_000, 60_000, 60_000)
#: A tensor has more elements than 16 bits can count.
LARGE = Scale("large", 280_000, 850_000, 300_000)
#: The most that a limit on channels may call for.
LIMITED = Scale("limited", 280_000, 850_000, 600_000)
LARGE_TENSOR = 2**16

#: The shares of cases that are large and that are long.
_SHARES = {"small": (0.0, 0.0), "mixed": (0.0125, 0.06), "deployed": (0.5, 0.5)}
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def check_sizes(sizes: str) -> None:
    if sizes not in SIZES:
        raise InputError(f"unknown sizes {sizes!r}; choose from {', '.join(SIZES)}")


def scale_of_case(sizes: str, index: int) -> Scale:
    """The scale for a run's case. Multiples of the golden ratio give any stretch of cases its due shares."""
    return scale_at(sizes, index * _GOLDEN_RATIO % 1)


def scale_at(sizes: str, fraction: float) -> Scale:
    """The scale for a number drawn from [0, 1). Lower numbers give smaller scales."""
    large, long = _SHARES[sizes]
    if fraction >= 1 - large:
        return LARGE
    return LONG if fraction >= 1 - large - long else SMALL
