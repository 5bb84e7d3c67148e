"""Complex numbers and the Fourier transform."""

from __future__ import annotations

from circlecheck.oracle.ir import DType
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE


@generator("REAL", "IMAG", "COMPLEX_ABS", kinds=(kinds.COMPLEX64, Kind(DType.COMPLEX128)), weight=0.5)
def part(d: Draft, op: str, kind: Kind) -> None:
    d.emit(op, d.operand(kind))


@generator("RFFT2D", kinds=[kinds.FLOAT32], weight=0.4)
def rfft2d(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 5), domain=FINITE)
    # Runtimes take powers of two only. The next one pads the input, and the one before crops it.
    lengths = [
        max(1, (1 << max(size - 1, 0).bit_length()) * d.source.choice((2, 2, 1, 4)) // 2)
        for size in d.shape_of(x)[-2:]
    ]
    # A row of one is hardly a transform, and would otherwise be a fifth of the cases.
    d.emit(op, x, d.ints([lengths[0], lengths[1] if d.source.chance(0.2) else max(lengths[1], 2)]))
