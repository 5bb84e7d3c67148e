"""Moves what a generator has drawn into a table of limits, so that few nodes have to be drawn again."""

from __future__ import annotations

import math
from typing import Any

from circlecheck.oracle.ops.record import Op
from circlecheck.strategies.limits import Allowed, Table
from circlecheck.strategies.source import Source


def fit(source: Source, table: Table, value: Any, *names: str) -> Any:
    """A value that all the named limits allow: this one, if they do."""
    limits = [table[name] for name in names if name in table]
    if all(value in each for each in limits):
        return value
    allowed = limits[0] & limits[-1] if len(limits) < 3 else limits[0] & limits[1] & limits[2]
    if allowed.values is not None:
        return source.choice(allowed.values) if allowed.values else value
    return _within_bounds(source, allowed, value) if isinstance(value, int | float) else value


def _within_bounds(source: Source, allowed: Allowed, value: float) -> float:
    if isinstance(value, float):
        return min(max(value, allowed.low), allowed.high)
    # Most draws are small, and would all become the first multiple.
    steps = math.ceil(value / allowed.step) + (source.choice((0, 0, 1, 2)) if allowed.step > 1 else 0)
    if steps * allowed.step > allowed.high:
        most = int(allowed.high // allowed.step)
        steps = most if source.chance(0.5) else source.integer(min(1, most), most)
    return allowed.step * (
        steps if steps * allowed.step >= allowed.low else math.ceil(allowed.low / allowed.step)
    )


def fit_ranks(source: Source, table: Table, low: int, high: int) -> tuple[int, int]:
    ranks = [rank for rank in range(low, high + 1) if "rank" not in table or rank in table["rank"]]
    if len(ranks) in (0, high - low + 1):
        return low, high
    return (ranks[0], ranks[-1]) if len(ranks) == ranks[-1] - ranks[0] + 1 else (source.choice(ranks),) * 2


def fit_shape(
    source: Source, table: Table, shape: tuple[int, ...], channel_axis: int, most: int
) -> tuple[int, ...]:
    """An allowed shape. Where more channels would take it past ``most`` elements, its other axes give way."""
    if not table:
        return shape

    def fitted(axis: int, size: int) -> int:
        roles = ["channels"] * (axis == channel_axis) + ["batch"] * (axis == 0 and len(shape) > 1)
        return int(fit(source, table, size, "size", *roles))

    dims = [fitted(axis, size) for axis, size in enumerate(shape)]
    most = max(most, math.prod(shape))
    for axis in sorted(set(range(len(dims))) - {channel_axis}, key=lambda axis: -dims[axis]):
        if (count := math.prod(dims)) > most:
            dims[axis] = fitted(axis, max(1, math.isqrt(dims[axis] ** 2 * most // count)))
    return tuple(dims)


def fit_options(source: Source, table: Table, record: Op, options: dict[str, Any]) -> dict[str, Any]:
    """Allowed names, flags and factors. Whole numbers mostly go with the operands' shapes, so they stay."""
    fitted = dict(options)
    for name in filter(record.defaults.__contains__, table):
        value = options.get(name, record.defaults[name])
        if isinstance(value, str | bool | float) and value not in table[name]:
            chosen = fit(source, table, value, name)
            members = getattr(record.options[name], "members", None) or ()
            fitted[name] = next((each for each in members if each in Allowed((chosen,))), type(value)(chosen))
    return fitted
