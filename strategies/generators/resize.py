"""Resizing of an image's height and width."""

from __future__ import annotations

from circlecheck.strategies import kinds, windows
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, INT8, INT32, UINT8, Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

#: As (align_corners, half_pixel_centers). Only the nearest neighbour defines both at once.
_MODES = Weights({(False, False): 30, (False, True): 38, (True, False): 28, (True, True): 4})


def _size(d: Draft, old: int, corners: bool) -> int:
    style = d.source.integer(0, 9)
    if style < 2 or old > 40:
        return old if style % 2 == 0 else max(1, old // 2)
    if style < 4:
        factor = d.source.choice((2, 4, 3)) if old < 9 else 2
        return (old - 1) * factor + 1 if corners else old * factor
    return d.source.integer(1, min(2 * old + 5, 24))


@generator("RESIZE_BILINEAR", kinds=(FLOAT32, FLOAT16, *kinds.QUANTIZED))
@generator("RESIZE_NEAREST_NEIGHBOR", kinds=(FLOAT32, FLOAT16, INT8, UINT8, INT32, *kinds.QUANTIZED))
def resize(d: Draft, op: str, kind: Kind) -> None:
    x = windows.image(d, kind)
    corners, centres = d.source.weighted(_MODES)
    corners = corners and not (centres and op == "RESIZE_BILINEAR")
    sizes = d.shape_of(x)[1:3]
    if d.source.chance(0.15):
        # Kernels single out an enlargement by 2 or 8 of both axes.
        factor = 8 if sizes[0] * sizes[1] < 10 and d.source.chance(0.5) else 2
        wanted = [size * factor for size in sizes]
    else:
        wanted = [_size(d, size, corners) for size in sizes]
    d.emit(op, x, d.ints(wanted), quant=x.quant, align_corners=corners, half_pixel_centers=centres)
