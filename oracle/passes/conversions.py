"""Which types may replace which, and what that does to values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.ir import Array, DType, DTypeLike

Pairs = Mapping[DTypeLike, DTypeLike] | Iterable[tuple[DTypeLike, DTypeLike]]


def precision_map(pairs: Pairs) -> dict[DType, DType]:
    """The pairs as types, once they are known to be supported."""
    mapping: dict[DType, DType] = {}
    for pair in pairs.items() if isinstance(pairs, Mapping) else _as_pairs(pairs):
        try:
            source, target = map(DType.of, pair)
        except InputError as error:
            raise CheckFailure(str(error)) from None
        is_whole = source.is_integer or source is DType.BOOL
        if not (
            (source.is_float and target.is_float)
            or (source.is_complex and target.is_complex)
            or (is_whole and target.is_integer and target.bits >= 8)
        ):
            raise CheckFailure(
                f"the precision {source} to {target} is not supported; convert a float to a float, "
                "or an integer or bool to an integer of 8 bits or more"
            )
        if mapping.setdefault(source, target) is not target:
            raise CheckFailure(f"{source} cannot become both {mapping[source]} and {target}; choose one")
    mapping = {source: target for source, target in mapping.items() if source is not target}
    for source, target in mapping.items():
        if target in mapping:
            raise CheckFailure(
                f"{source} is to become {target}, which is to become {mapping[target]}; name each final type"
            )
    return mapping


def _as_pairs(pairs: Iterable[tuple[DTypeLike, DTypeLike]]) -> list[Sequence[DTypeLike]]:
    items = list(pairs) if isinstance(pairs, Iterable) else [pairs]
    if len(items) == 2 and not any(isinstance(item, list | tuple) for item in items):
        return [items]  # type: ignore[list-item]
    if not all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        raise CheckFailure(f"precisions are (from, to) pairs, such as {{'int64': 'int32'}}, not {pairs!r}")
    return list(items)


def clamped(data: Array, source: DType, target: DType) -> tuple[Array, int]:
    """The values in another type, and how many were beyond its range. When narrowing, infinities are."""
    if source.is_complex:
        parts = {DType.COMPLEX64: DType.FLOAT32, DType.COMPLEX128: DType.FLOAT64}
        values, count = clamped(np.stack([data.real, data.imag], -1), parts[source], parts[target])
        return values.view(target.numpy)[..., 0], count
    with np.errstate(all="ignore"):
        if target.min <= source.min and source.max <= target.max:
            return data.astype(target.numpy), 0
        values = data.astype(np.float64) if source.is_float else data
        low, high = max(source.min, target.min), min(source.max, target.max)
        count = int(np.count_nonzero((values < low) | (values > high)))
        return np.asarray(np.clip(values, low, high)).astype(target.numpy), count
