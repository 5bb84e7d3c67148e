"""StableHLO's general dot product and convolution."""

from __future__ import annotations

from typing import Any

from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.generators.stablehlo_elementwise import stablehlo
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.values import FINITE


def _precision(d: Draft) -> tuple[int, ...]:
    return d.source.choice(((), (0, 0), (2, 2)))


@stablehlo("DOT_GENERAL", kinds.FLOATS + kinds.INTS)
def dot_general(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 5), domain=FINITE)
    shape = d.shape_of(x)
    axes = d.source.permutation(len(shape))
    summed = min(d.source.choice((1, 1, 2, 0)), len(shape))
    paired = axes[: summed + d.source.integer(0, len(shape) - summed)]
    sizes = [shape[axis] for axis in paired] + [d.dim(1, 9) for _ in range(d.source.choice((1, 0, 1, 2)))]
    places = d.source.permutation(len(sizes))
    y = d.operand(
        kind, tuple(sizes[places.index(axis)] for axis in range(len(sizes))), domain=FINITE, constant=0.4
    )
    d.emit(
        op,
        x,
        y,
        lhs_contracting_dimensions=paired[:summed],
        rhs_contracting_dimensions=places[:summed],
        lhs_batching_dimensions=paired[summed:],
        rhs_batching_dimensions=places[summed : len(paired)],
        precision_config=_precision(d),
    )


@stablehlo("CONVOLUTION", kinds.FLOATS)
def convolution(d: Draft, op: str, kind: Kind) -> None:
    source = d.source
    x = d.operand(kind, ranks=(3, 5), empty=False, domain=FINITE)
    rank = len(d.shape_of(x))
    input_axes, kernel_axes, output_axes = (source.permutation(rank) for _ in range(3))
    batch, features, *space = (d.shape_of(x)[axis] for axis in input_axes)
    by_batch = source.chance(0.2)
    groups = source.choice(
        [count for count in (1, 2, 3, 4) if (batch if by_batch else features) % count == 0]
    )
    options: dict[str, Any] = {
        "lhs_dilation": [source.choice((1, 1, 1, 2)) for _ in space],
        "rhs_dilation": [source.choice((1, 1, 2)) for _ in space],
        "window_strides": [source.choice((1, 2, 1, 3)) for _ in space],
        "window_reversal": [source.chance(0.25) for _ in space],
        "padding": [source.choice((0, 1, 2, -1 if size > 6 else 0)) for size in space for _ in range(2)],
        "batch_group_count" if by_batch else "feature_group_count": groups,
    }
    taps = [
        source.integer(1, min(3, (size - 1) // gap + 1))
        for size, gap in zip(space, options["rhs_dilation"], strict=True)
    ]
    sizes = (groups * source.integer(1, 3), features if by_batch else features // groups, *taps)
    shape = [sizes[kernel_axes.index(axis)] for axis in range(rank)]
    for part, axes, names in (
        ("input", input_axes, ("batch", "feature")),
        ("kernel", kernel_axes, ("output_feature", "input_feature")),
        ("output", output_axes, ("batch", "feature")),
    ):
        options |= {f"{part}_{name}_dimension": axis for name, axis in zip(names, axes, strict=False)}
        options[f"{part}_spatial_dimensions"] = axes[2:]
    weights = d.fresh(kind, shape, domain=FINITE, constant=not source.chance(0.3))
    d.emit(op, x, weights, precision_config=_precision(d), **options)
