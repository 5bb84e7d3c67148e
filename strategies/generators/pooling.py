"""Pools over two axes."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.oracle.dialects.circle.windows import CircleAxis
from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds, windows
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, FLOAT64, INT8, UINT8, Kind
from circlecheck.strategies.recipes import generator


def pool(d: Draft, op: str, kind: Kind, x: Tensor, along: Sequence[CircleAxis]) -> Tensor:
    return d.emit(
        op,
        x,
        # The quantization specification demands one set of parameters for the operand and the result.
        quant=x.quant,
        filter_height=along[0].kernel,
        filter_width=along[1].kernel,
        activation=d.activation(kind) if kind.quantized or kind.dtype.is_float else "NONE",
        **windows.options_of(along, dilated=False),
    )


@generator("AVERAGE_POOL_2D", kinds=(FLOAT32, FLOAT16, *kinds.QUANTIZED))
@generator("MAX_POOL_2D", kinds=(FLOAT32, FLOAT16, FLOAT64, INT8, UINT8, *kinds.QUANTIZED))
@generator("L2_POOL_2D", kinds=(FLOAT32, FLOAT16), weight=0.5)
def pooling(d: Draft, op: str, kind: Kind) -> None:
    if d.source.chance(0.03):
        # Enough elements in one window to overflow a 16-bit sum.
        x = d.fresh(kind, (1, d.source.integer(17, 24), d.source.integer(16, 24), d.source.integer(1, 3)))
    else:
        x = windows.image(d, kind)
    sizes = d.shape_of(x)[1:3]
    is_global = d.source.chance(0.6 if min(sizes) > 15 and not d.scale.is_deployed else 0.12)
    if is_global:
        along = [CircleAxis(size, size, d.source.choice((1, size)), 1, False) for size in sizes]
    else:
        along = windows.window(d, sizes, dilated=False)
    pool(d, op, kind, x, along)
