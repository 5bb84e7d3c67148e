"""ConvTranspose."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx import groups
from circlecheck.oracle.dialects.onnx import products as geometry
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dims, Node, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.windows import Axis

#: From here on, the formula for odd padding agrees with the text of ``auto_pad``.
_MENDED_OPSET = 11


def _forward_window(sizes: Sequence[int], kernel: Sequence[int], options: Mapping[str, Any]) -> list[Axis]:
    """The window of the convolution that this is the transpose of. Its sizes are those of the result.

    Where the pads are left to the operator, all of their total is ``after``.
    """
    rank, stated = len(sizes), options["output_shape"]
    is_same = options["auto_pad"].startswith("SAME")
    ignored = {"auto_pad": "NOTSET", "pads": None} if stated or (is_same and not options["pads"]) else {}
    extra = options["output_padding"] or (0,) * rank
    require(len(extra) == rank and min(extra) >= 0, f"needs {rank} output paddings, none of them negative")
    require(not stated or len(stated) in (rank, rank + 2), f"needs an output_shape of {rank} sizes")
    along = []
    for index, axis in enumerate(geometry.window(sizes, kernel, {**options, **ignored})):
        whole = (axis.size - 1) * axis.stride + axis.span + extra[index]
        if stated or is_same:
            size = stated[index - rank] if stated else axis.size * axis.stride
            along.append(axis._replace(size=size, before=0, after=whole - size))
        else:
            along.append(axis._replace(size=whole - axis.before - axis.after))
    return along


def _is_size_disputed(node: Node, index: int, axis: Axis) -> bool:
    """Whether the text of ``auto_pad`` and ONNX's shape inference give an axis different sizes."""
    if node.options["output_shape"] or not node.options["auto_pad"].startswith("SAME"):
        return False
    extra = node.options["output_padding"]
    return axis.span < axis.stride or bool(extra and extra[index])


def _shape(node: Node) -> Dims:
    filters = dims(node, 1)
    require(len(filters) >= 3, f"W must have rank 3 or more, but has shape {shapes.format_shape(filters)}")
    (batch, channels, *sizes), (inputs, width, *kernel) = dims(node, 0, len(filters)), filters
    channels, group = shapes.merge_dim(channels, inputs, "the channels of X and of W"), node.options["group"]
    require(channels != 0, "W has no channels")
    require(group > 0 and (channels or 0) % group == 0, f"group {group} does not divide {channels} channels")
    outputs = width and width * group
    if optional(node, 2):
        outputs = shapes.merge_dim(outputs, dims(node, 2, 1)[0], "the filters and the biases")
    if stated := node.options["kernel_shape"]:
        kernel = list(shapes.merge(tuple(kernel), tuple(stated)) or ())
    require(0 not in sizes, "X has no pixels")
    along = _forward_window(
        [size or 1 for size in sizes], [1 if k is None else k for k in kernel], node.options
    )
    counts = []
    for index, (size, taps, axis) in enumerate(zip(sizes, kernel, along, strict=True)):
        is_known = bool(node.options["output_shape"]) or (size is not None and taps is not None)
        require(not is_known or axis.size > 0, "its pads leave nothing of the result")
        counts.append(axis.size if is_known and not _is_size_disputed(node, index, axis) else None)
    return batch, outputs, *counts


def _first_pads(total: int, auto_pad: str, opset: int) -> tuple[int, int]:
    """The padding at the start of an axis, by each of two readings, which mostly agree."""
    lesser, greater = total // 2, total - total // 2
    if total == -1:
        # One more than the windows reach, as in ONNX's own tests.
        return 0, 0
    by_formula = lesser if auto_pad == "SAME_UPPER" else greater
    if total < 0:
        # Runtimes add all the further elements at the end.
        return 0, by_formula
    return by_formula, by_formula if opset >= _MENDED_OPSET else total - by_formula


def _as_filters(w: Array, group: int) -> Array:
    """[channels, outputs of one group, *kernel] as [outputs, *kernel, channels of one group]."""
    channels, width, *kernel = w.shape
    grouped = np.moveaxis(w.reshape(group, channels // group, width, *kernel), 1, -1)
    return grouped.reshape(group * width, *kernel, channels // group)


@onnx_op(
    "ConvTranspose",
    shape=_shape,
    options={"auto_pad": geometry.AUTO_PAD},
    quantized="real",
    slack=groups.product_slack,
)
def conv_transpose(
    ctx: Context, x: Interval, w: Interval, b: Interval | None, *, auto_pad: str, group: int
) -> Interval:
    along = _forward_window(x.shape[2:], w.shape[2:], ctx.node.options)
    if any(_is_size_disputed(ctx.node, *each) for each in enumerate(along)):
        raise NotEvaluable(
            "the size is disputed if auto_pad meets output_padding, or a stride beyond the kernel"
        )
    readings = [tuple(axis.before for axis in along)]
    if ctx["output_shape"] or auto_pad.startswith("SAME"):
        pads = [_first_pads(axis.after, auto_pad, ctx.op.version or 0) for axis in along]
        readings = list(dict.fromkeys(zip(*pads, strict=True)))
    filters = w.map(lambda array: _as_filters(array, group))
    results = []
    for reading in readings:
        padded = [axis._replace(before=before) for axis, before in zip(along, reading, strict=True)]
        product = products.transposed_convolution(geometry.channels_last(x), filters, padded)
        results.append(geometry.float_sums(ctx, product, b))
    return geometry.channels_first(functools.reduce(Interval.hull, results))


declare("onnx.ConvTranspose", mainstream=True, **geometry.CONVOLUTION_TRAITS)
