"""Partial shapes: ``None`` is an unknown rank, and a ``None`` entry an unknown dimension."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from circlecheck.oracle.errors import RuleViolation

Dim = int | None
Dims = tuple[Dim, ...]
Shape = Dims | None


def is_static(shape: Shape) -> bool:
    return shape is not None and None not in shape


def element_count(dims: Iterable[Dim]) -> Dim:
    """The product of the dimensions; zero wins over unknown."""
    dims = tuple(dims)
    if None in dims:
        return 0 if 0 in dims else None
    return math.prod(dims)  # type: ignore[arg-type]


def format_shape(shape: Sequence[Dim] | None) -> str:
    if shape is None:
        return "[*]"
    return "[" + ",".join("?" if d is None else str(d) for d in shape) + "]"


def refines(new: Shape, old: Shape) -> bool:
    """Whether ``new`` keeps all that ``old`` knows."""
    if old is None:
        return True
    if new is None or len(new) != len(old):
        return False
    return all(b is None or a == b for a, b in zip(new, old, strict=True))


def merge_dim(a: Dim, b: Dim, what: str = "dimensions") -> Dim:
    """The one size that two dimensions must share."""
    if a is not None and b is not None and a != b:
        raise RuleViolation(f"{what} must be equal, but are {a} and {b}")
    return b if a is None else a


def merge(a: Shape, b: Shape) -> Shape:
    """The one shape that two descriptions of it allow."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if len(a) != len(b) or any(x != y and None not in (x, y) for x, y in zip(a, b, strict=True)):
        raise RuleViolation(f"shapes must be equal, but are {format_shape(a)} and {format_shape(b)}")
    return tuple(y if x is None else x for x, y in zip(a, b, strict=True))


def generalize(a: Shape, b: Shape) -> Shape:
    """The most precise shape that both refine."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def broadcast(*shapes: Dims) -> Dims:
    """NumPy's broadcasting over partial shapes."""
    result = shapes[0]
    for shape in shapes[1:]:
        if shape == result:
            continue
        rank = max(len(result), len(shape))
        dims: list[Dim] = []
        for a, b in zip(
            (1,) * (rank - len(result)) + result, (1,) * (rank - len(shape)) + shape, strict=True
        ):
            if a == 1 or (a is None and b != 1):
                dims.append(b)
            elif b in (1, None, a):
                dims.append(a)
            else:
                raise RuleViolation(f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        result = tuple(dims)
    return result


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise RuleViolation(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank
