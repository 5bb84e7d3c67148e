"""Resizing of an image's height and width."""

from __future__ import annotations

from circlecheck.oracle.formats.circle_to_onnx.channels_first import channels_first, channels_last
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor, shapes
from circlecheck.oracle.semantics.resize import Scaling, nearest_pixels


@lowering("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def resize(b: Emitter, node: Node, x: Tensor, size: Tensor) -> str:
    corners, centres = node.options["align_corners"], node.options["half_pixel_centers"]
    if corners and centres:
        # Resize has no such mode.
        value = b.read(x)
        for axis, new in enumerate(b.values(size).tolist(), 1):
            pixels = nearest_pixels(Scaling(b.shape(x)[axis], new, True, True))[0]
            value = b.op("Gather", value, b.ints(pixels), axis=axis)
        return value
    transformation = "half_pixel" if centres else "asymmetric"
    attributes = {"coordinate_transformation_mode": "align_corners" if corners else transformation}
    if node.op == "RESIZE_BILINEAR":
        attributes["mode"] = "linear"
    else:
        attributes |= {
            "mode": "nearest",
            "nearest_mode": "round_prefer_ceil" if corners or centres else "floor",
        }
    value = channels_first(b, x)
    if size.data is not None and x.shape and shapes.is_static(x.shape):
        sizes = b.ints([x.shape[0], x.shape[3], *size.data.tolist()])
    else:
        sizes = b.op("Concat", b.op("Shape", value, end=2), b.cast(size, DType.INT64), axis=0)
    return channels_last(b, b.op("Resize", value, None, None, sizes, **attributes), node)
