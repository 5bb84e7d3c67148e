"""Convolutions and their transposes, in two and three dimensions."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle import windows
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.channels_first import (
    bias_of,
    channels_first,
    channels_last,
    weights_of,
    window_attributes,
)
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import Node, Tensor

#: The order of a filter's axes in ONNX.
_LAYOUTS = {
    "CONV_2D": (0, 3, 1, 2),
    "DEPTHWISE_CONV_2D": (3, 0, 1, 2),
    "CONV_3D": (4, 3, 0, 1, 2),
    "TRANSPOSE_CONV": (3, 0, 1, 2),
    "CONV_3D_TRANSPOSE": (4, 3, 0, 1, 2),
}


@lowering("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D")
def convolution(b: Emitter, node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> str:
    layout = _LAYOUTS[node.op]
    _, width, *kernel = (b.shape(weights)[axis] for axis in layout)
    channels = x.shape[-1] if x.shape else None
    if node.op == "CONV_3D":
        channels = width
    if not channels or not width:
        raise NotExportable(f"the channels of '{x.name}' must be static and at least one")
    result = b.op(
        "Conv",
        channels_first(b, x, len(layout)),
        weights_of(b, node, layout),
        bias_of(b, node),
        group=channels // width,
        **window_attributes(node, x, kernel),
    )
    return channels_last(b, result, node, len(layout))


@lowering("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE")
def transposed(
    b: Emitter, node: Node, wanted: Tensor, weights: Tensor, x: Tensor, bias: Tensor | None
) -> str:
    layout = _LAYOUTS[node.op]
    kernel = [b.shape(weights)[axis] for axis in layout[2:]]
    # An output_shape that is fed at run time has to be the one that the output declares.
    sizes = b.shape(node.outputs[0]) if wanted.data is None else wanted.data.tolist()
    along = windows.axes(node.options, sizes[1:-1], kernel)
    if x.shape is None or x.shape[1:-1] != tuple(axis.count for axis in along):
        raise NotExportable("the input's sizes must be static, and those that output_shape convolves to")
    result = b.op(
        "ConvTranspose",
        channels_first(b, x, len(layout)),
        weights_of(b, node, layout),
        bias_of(b, node),
        kernel_shape=kernel,
        strides=[axis.stride for axis in along],
        dilations=[axis.dilation for axis in along],
        pads=[axis.before for axis in along] + [axis.after for axis in along],
        output_padding=[max(0, axis.size - (axis.count - 1) * axis.stride - axis.span) for axis in along],
    )
    return channels_last(b, result, node, len(layout))
