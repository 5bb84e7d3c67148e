"""Resizing of an image's height and width."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.dialects.circle.common import scale_of
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import DEFAULT_SLACK, Op, define, is_quantized
from circlecheck.oracle.ops.rules import BOOLS, REALS, dims, require, same, values
from circlecheck.oracle.semantics import approximations, resize
from circlecheck.oracle.semantics.resize import Scaling


def _shape(node: Node) -> Shape:
    x = dims(node, 0, 4)
    shapes.merge_dim(dims(node, 1, 1)[0], 2, "the length of size and the number of spatial axes")
    size = values(node, 1) or [None, None]
    require(all(each is None or each > 0 for each in size), "size must be positive")
    require(0 not in x[1:3], "the input must have at least one pixel")
    if node.op == "RESIZE_BILINEAR" and node.options["align_corners"]:
        require(not node.options["half_pixel_centers"], "align_corners excludes half_pixel_centers")
    return x[0], *size, x[3]


def _resize(name: str, table: str, **record: Any) -> Op:
    options = {"align_corners": False, "half_pixel_centers": False}
    return define(
        name,
        "input size",
        shape=_shape,
        table=table,
        options=options,
        structural="size",
        integers="size",
        **record,
    )


def _scalings(x: Interval, size: Interval, align_corners: bool, half_pixel_centers: bool) -> list[Scaling]:
    sizes = zip(x.shape[1:3], size.value.tolist(), strict=True)
    return [Scaling(old, new, align_corners, half_pixel_centers) for old, new in sizes]


@_resize(
    "RESIZE_NEAREST_NEIGHBOR",
    "ResizeNearestNeighborOptions",
    dtype=same(0, allow=REALS | BOOLS),
    quantized="moves",
)
def resize_nearest_neighbor(
    ctx: Context, x: Interval, size: Interval, *, align_corners: bool, half_pixel_centers: bool
) -> Interval:
    return resize.nearest(x, _scalings(x, size, align_corners, half_pixel_centers))


@_resize("RESIZE_BILINEAR", "ResizeBilinearOptions", dtype=same(0, allow=REALS))
def resize_bilinear(
    ctx: Context, x: Interval, size: Interval, *, align_corners: bool, half_pixel_centers: bool
) -> Interval:
    if not (x.is_float and ctx.dtype.is_float):
        raise NotEvaluable("quantization parameters are missing from some of its tensors")
    scalings = _scalings(x, size, align_corners, half_pixel_centers)
    result = ctx.node.outputs[0]
    steps = approximations.most_slack(result.dtype) - DEFAULT_SLACK if is_quantized(result) else 0
    return resize.bilinear(x, scalings, ctx.precision, fixed_point_error=steps * scale_of(ctx, 0))
