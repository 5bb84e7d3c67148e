"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import Array
from circlecheck.strategies import kinds, layouts
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Source


def crowded_boxes(source: Source, count: int) -> Array:
    """Crowded around a few centres, so that many overlap."""
    rng = source.rng()
    crowds = rng.random((source.integer(1, 4), 2))
    centres = crowds[rng.integers(len(crowds), size=count)] + rng.standard_normal((count, 2)) * 0.05
    reach = rng.uniform(0.05, 0.25, (count, 2))
    if source.chance(0.2):
        # Either pair of opposite corners names a box.
        reach = reach * rng.choice((1, -1), (count, 2))
    if source.chance(0.05):
        reach = reach * (rng.random((count, 2)) < 0.8)
    return np.concatenate([centres - reach, centres + reach], 1) * source.choice((1, 1, 300))


@generator("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", kinds=(kinds.FLOAT32,), weight=0.2)
@generator("NON_MAX_SUPPRESSION_V5", kinds=(kinds.FLOAT32.with_variant("soft"),), weight=0.3)
def suppress(d: Draft, op: str, kind: Kind) -> None:
    source, dtype = d.source, kind.dtype
    scores = None if kind.variant else d.reuse(kind, lambda dims: len(dims) == 1 and dims[0] <= 65)
    if scores is None:
        scores = d.input(source.rng().random(0 if source.chance(0.01) else d.width(65, 4, 20_000)), dtype)
    (count,) = d.shape_of(scores)
    boxes = layouts.given(d, crowded_boxes(source, count), dtype, 0.85)
    most = 0 if source.chance(0.015) else source.integer(1, min(count + 2, 12))
    settings = [source.choice((0.5, 0.3, 0.1, 0.7, 1.0)), source.choice((0.0, 0.0, 0.25, 0.6, -np.inf))]
    thresholds = [layouts.given(d, value, dtype, 0.2) for value in settings]
    if op.endswith("5"):
        thresholds.append(d.constant(source.choice((0.5, 0.1, 2.0)) if kind.variant else 0, dtype))
    d.emit(op, boxes, scores, d.ints(most), *thresholds)
