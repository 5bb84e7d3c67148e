"""Circle's binary-coded operators."""

from __future__ import annotations

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.semantics.binary_codes import WORD_BITS
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE, Domain


def _code(d: Draft, columns: int) -> tuple[Tensor, Tensor, Tensor, int]:
    """The scales, the binary code and the clusters of a matrix, and its number of rows."""
    clusters = [
        (d.source.integer(1, 4), d.width(9, columns, 1025)) for _ in range(d.source.choice((1, 1, 2, 3)))
    ]
    planes, rng = sum(bits * rows for bits, rows in clusters), d.source.rng()
    scales = d.constant(2 ** rng.uniform(-4, 1, planes), DType.FLOAT32)
    binary = d.ints(rng.integers(-(2**31), 2**31, (planes, -(-columns // WORD_BITS))))
    return scales, binary, d.ints(clusters), sum(rows for _, rows in clusters)


@generator("BCQ_FULLY_CONNECTED", kinds=[kinds.FLOAT32], weight=0.3)
def fully_connected(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 2), empty=False, domain=FINITE)
    hidden = d.shape_of(x)[0]
    scales, binary, clusters, rows = _code(d, hidden)
    bias = d.fresh(kind, (rows,), domain=FINITE, constant=True) if d.source.chance(0.7) else None
    d.emit(op, x, scales, binary, bias, clusters, weights_hidden_size=hidden, activation=d.activation(kind))


@generator("BCQ_GATHER", kinds=[kinds.FLOAT32], weight=0.2)
def gather(d: Draft, op: str, kind: Kind) -> None:
    columns, axis = WORD_BITS * d.source.integer(1, 3), int(d.source.chance(0.3))
    scales, binary, clusters, rows = _code(d, columns)
    domain = Domain(0, (rows, columns)[axis] - 1)
    indices = d.fresh(
        d.source.choice(kinds.INTS), d.repeated_shape(0, 3, (columns, rows)[axis], 24), domain=domain
    )
    d.emit(op, scales, binary, indices, clusters, input_hidden_size=columns, axis=axis)
