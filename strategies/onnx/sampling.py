"""Operators that sample an image on a grid, or in regions of interest."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.ir import Array, DType
from circlecheck.strategies import kinds, layouts, values
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.pooling import image
from circlecheck.strategies.onnx.structure import listed, options_of
from circlecheck.strategies.recipes import generator

#: From this opset on, GridSample takes any rank, and its modes have no "bi".
_ANY_RANK_OPSET = 20


@generator("onnx.GridSample", kinds=kinds.FLOATS, weight=0.6)
def grid_sample(d: Draft, op: str, kind: Kind) -> None:
    opset, source = opsets.need(d, op, kind.dtype), d.source
    mode = source.choice(("linear", "linear", "nearest", "cubic"))
    x = image(d, kind, (4, 4, 5) if opset >= _ANY_RANK_OPSET and mode != "cubic" else (4,))
    batch, channels, *sizes = d.shape_of(x)
    shape = (batch, *(d.dim(1, 5) for _ in sizes[1:]), d.width(9, 25 * channels), len(sizes))
    grid = source.rng().uniform(-1, 1, shape) * source.choice((1, 1.3, 1.3, 4))
    if source.chance(0.35):
        # On such a grid lie the borders, the centres of pixels and the ties between them.
        grid = np.round(grid * 4) / 4
    d.emit(
        op,
        x,
        layouts.given(d, grid, kind.dtype, 0.8),
        mode=mode if opset >= _ANY_RANK_OPSET or mode == "nearest" else "bi" + mode,
        padding_mode=source.choice(("zeros", "border", "reflection")),
        align_corners=source.integer(0, 1),
    )


@generator("onnx.AffineGrid", kinds=kinds.FLOATS, weight=0.2)
def affine_grid(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    rank, batch = d.source.choice((2, 2, 3)), d.source.integer(1, 3)
    theta = d.operand(kind, (batch, rank, rank + 1), domain=values.MODERATE)
    size = batch, d.dim(1, 4), *(d.dim(1, 9) for _ in range(rank - 1)), d.width(17, 200, 513)
    d.emit(op, theta, listed(d, size), align_corners=d.source.integer(0, 1))


def _regions(d: Draft, height: int, width: int, scale: float) -> Array:
    """Rows of left, top, right and bottom. Some are smaller than a pixel, and some reach outside."""
    rng, margin = d.source.rng(), d.source.choice((0, 0, 2.5))
    corners = rng.uniform(-margin, np.array([width, height]) + margin, (d.source.integer(1, 4), 2, 2))
    corners = np.sort(corners, 1).reshape(-1, 4) / scale
    return np.round(corners) if d.source.chance(0.3) else corners


@generator("onnx.RoiAlign", kinds=kinds.FLOATS, weight=0.4)
@generator("onnx.MaxRoiPool", kinds=(kinds.FLOAT32,), weight=0.2)
def pool_regions(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x, source = image(d, kind, (4,)), d.source
    batch, _, height, width = d.shape_of(x)
    if not batch:
        raise Reject
    scale, bins = source.choice((1.0, 0.5, 0.0625, 2.0, 0.3)), (d.dim(1, 5), d.dim(1, 7))
    regions = _regions(d, height, width, scale)
    images = source.rng().integers(batch, size=len(regions))
    if op == "onnx.MaxRoiPool":
        rois = layouts.given(d, np.column_stack([images, regions]), kind.dtype, 0.8)
        d.emit(op, x, rois, pooled_shape=bins, spatial_scale=scale)
        return
    options = options_of(
        d,
        op,
        output_height=bins[0],
        output_width=bins[1],
        spatial_scale=scale,
        sampling_ratio=source.choice((0, 0, 2, 1, 3)),
        coordinate_transformation_mode=source.choice(("half_pixel", "output_half_pixel")),
    )
    d.emit(
        op, x, layouts.given(d, regions, kind.dtype, 0.8), layouts.given(d, images, DType.INT64), **options
    )
