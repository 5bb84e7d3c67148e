"""Images, and the windows that slide over them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from circlecheck.oracle.dialects.circle.windows import CircleAxis
from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import shapes
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.scales import LARGE, LARGE_TENSOR
from circlecheck.strategies.source import Weights

_BATCHES = Weights({1: 68, 2: 22, 3: 8, 5: 1, 0: 1})
_SIZES = Weights(
    {1: 8, 2: 12, 3: 16, 4: 16, 5: 15, 6: 9, 7: 8, 8: 6, 9: 4, 11: 2, 14: 1}
    # Around the tiles that accelerators cut an image into.
    | {16: 1.5, 17: 2, 19: 1, 33: 1.5, 40: 0.7, 66: 0.7}
)
#: The sides of deployed feature maps, from a classifier's input to its last stage, and those around tile edges.
_SIDES = Weights(
    {224: 4, 129: 3, 127: 1, 128: 1, 255: 0.5, 256: 1, 257: 2, 112: 1, 56: 1, 28: 1, 14: 1, 7: 1}
)
_KERNELS = Weights({1: 24, 2: 20, 3: 36, 4: 6, 5: 9, 7: 4, 9: 1})
_STRIDES = Weights({1: 55, 2: 31, 3: 10, 4: 3, 5: 1})
_DILATIONS = Weights({1: 78, 2: 15, 3: 7})


def image(d: Draft, kind: Kind, rank: int = 4) -> Tensor:
    """A channels-last tensor of which only the batch may be empty; the graph's latest if that fits."""
    found = d.reuse(kind, lambda dims: len(dims) == rank and 0 not in dims[1:])
    return found or d.fresh(kind, image_shape(d, rank))


def image_shape(d: Draft, rank: int = 4) -> Static:
    return d.fit_shape(_drawn_image(d, rank), rank - 1)


def _drawn_image(d: Draft, rank: int) -> Static:
    if d.scale.is_deployed:
        return _large_image(d, rank) if d.scale is LARGE else _long_image(d, rank)
    dims = [d.source.weighted(_BATCHES)]
    for _ in range(rank - 2):
        room = shapes.MAX_ELEMENTS // 4 // max(1, math.prod(dims))
        dims.append(max(1, min(room, d.source.weighted(_SIZES))))
    return *dims, d.dim(1, max(1, min(129, shapes.MAX_ELEMENTS // max(1, math.prod(dims)))))


def _long_image(d: Draft, rank: int) -> Static:
    """A few pixels with many channels, a long and thin image, or a tiny one that leaves room for many filters."""
    dims = [d.source.choice((1, 1, 1, 2)), *(d.dim(1, 4) for _ in range(rank - 2)), d.dim(1, 9)]
    axis = d.source.choice((None, None, -1, -1, -1, 1, rank - 2))
    if axis is not None:
        dims[axis] = 1
        most = min(shapes.LONGEST if axis == -1 else 513, 4 * d.scale.elements // math.prod(dims))
        dims[axis] = shapes.long_dim(d.source, high=most) or shapes.SHORTEST_LONG
    return tuple(dims)


def _large_image(d: Draft, rank: int) -> Static:
    side = d.source.weighted(_SIDES)
    sides = [*(d.dim(1, 2) for _ in range(rank - 4)), side, side if d.source.chance(0.7) else side + 3][
        2 - rank :
    ]
    channels = LARGE_TENSOR // math.prod(sides) + 1 + d.source.choice((0, 0, 1))
    return 1, *sides, channels


def window(
    d: Draft, sizes: Sequence[int], *, dilated: bool = True, transposed: bool = False, pointwise: bool = False
) -> list[CircleAxis]:
    """A window that fits ``sizes``; if ``transposed``, one that takes that many positions."""
    source = d.source
    same, square = source.chance(0.55), source.chance(0.45)
    same = d.fit("SAME" if same else "VALID", "padding").upper() == "SAME"
    along: list[CircleAxis] = []
    for size in sizes:
        if not (square and along):
            drawn = d.fit(source.weighted(_KERNELS), "kernel"), d.fit(source.weighted(_STRIDES), "stride")
            dilation = d.fit(source.weighted(_DILATIONS), "dilation") if dilated else 1
        kernel, stride = drawn if len(sizes) < 3 else (min(drawn[0], 3), min(drawn[1], 3))
        axis = CircleAxis(size, d.fit(1, "kernel") if pointwise else kernel, stride, dilation, same)
        if transposed:
            # Several sizes convolve to the same one; models mostly take the one that the stride scales to.
            spare = source.integer(0, stride - 1) if source.chance(0.4) else 0
            axis = axis._replace(
                size=size * stride - spare if same else (size - 1) * stride + axis.span + spare
            )
        elif not same and axis.span > size:
            axis = axis._replace(kernel=(size - 1) // dilation + 1)
        along.append(axis)
    return along


def options_of(along: Sequence[CircleAxis], *, dilated: bool = True) -> dict[str, Any]:
    options: dict[str, Any] = {"padding": "SAME" if along[0].same else "VALID"}
    for name, axis in zip("dhw"[-len(along) :], along, strict=True):
        options[f"stride_{name}"] = axis.stride
        if dilated:
            options[f"dilation_{name}_factor"] = axis.dilation
    return options
