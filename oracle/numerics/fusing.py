"""Runs elementwise NumPy functions on large arrays as one compiled pass, in place of a pass for each operation."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

#: On fewer elements, compiling costs more than it saves.
LARGE = 2**15
#: Every fused function in its plain form, to which a property test holds the compiled one bit for bit.
PLAIN_FORMS: list[Callable[..., Any]] = []

_F = TypeVar("_F", bound=Callable[..., Any])


def fused(function: _F) -> _F:
    """For a function of arrays, numbers and dtypes that uses only what ``kernels.lanes`` can trace.

    Each result must depend on the largest operand, and narrow operands must be widened before they meet a
    Python number, which is compiled as 64 bits wide.
    """
    PLAIN_FORMS.append(function)

    @functools.wraps(function)
    def call(*operands: Any) -> Any:
        for operand in operands:
            if type(operand) is np.ndarray and operand.size >= LARGE:
                from circlecheck.oracle.kernels import elementwise

                return elementwise.run(function, operands)
        return function(*operands)

    return cast(_F, call)
