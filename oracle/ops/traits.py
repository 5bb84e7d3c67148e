"""What the harness may know of an operator in place of its name."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Traits:
    #: Names the operators that runtimes compute with one kernel, so that they fail together.
    kernel_group: str | None = None
    #: Names the operators whose kernels share helpers.
    helper_group: str | None = None
    #: Whether it only hands its operands to subgraphs.
    is_control_flow: bool = False
    #: Whether it is among the operators that deployed models mostly consist of.
    mainstream: bool = False


NO_TRAITS = Traits()
TRAITS: dict[str, Traits] = {}


def declare(ops: str, **traits: Any) -> None:
    """Give traits to some operators, whose names are separated by spaces."""
    for op in ops.split():
        TRAITS[op] = replace(TRAITS.get(op, NO_TRAITS), **traits)
