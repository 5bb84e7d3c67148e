"""Einsum."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator

#: What deployed models write, in which a dot stands for an ellipsis.
_USUAL = (
    *("ij,jk->ik", "bij,bjk->bik", "bhid,bhjd->bhij", "bhij,bhjd->bhid", "bid,hdk->bihk", "bchw,bnc->bnhw"),
    *("i,j->ij", ".i,ij->.j", "ij->ji", "ii->i", "ij,ij->i", ".ij,.jk", "bi,ijk,bj->bk"),
)
#: Upper case comes first in an implicit result.
_LETTERS = "ijkAbZ"


def _drawn(d: Draft) -> str:
    source = d.source
    terms = []
    for _ in range(source.weighted({2: 6, 1: 2, 3: 2})):
        labels = [_LETTERS[index] for index in source.permutation(len(_LETTERS))[: source.integer(0, 3)]]
        if labels and source.chance(0.15):
            labels.insert(source.integer(0, len(labels)), source.choice(labels))
        terms.append(labels)
    used = sorted({label for term in terms for label in term})
    result = [used[index] for index in source.permutation(len(used)) if not source.chance(0.4)]
    if source.chance(0.25):
        for term in (terms[0], *(each for each in terms[1:] if source.chance(0.8)), result):
            term.insert(source.integer(0, len(term)), ".")
    left = ",".join(map("".join, terms))
    return left if left and source.chance(0.3) else f"{left}->{''.join(result)}"


@generator("onnx.Einsum", kinds=(*kinds.FLOATS, *kinds.INTS))
def einsum(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    equation = _drawn(d) if d.source.chance(0.6) else d.source.choice(_USUAL)
    terms = equation.partition("->")[0].split(",")
    labels = sorted(set("".join(terms)) - {"."})
    # With equal sizes, a kernel that takes the wrong axis still runs.
    common = d.dim(2, 4) if d.source.chance(0.3) else None
    sizes = {label: (common or d.dim(1, 5),) for label in labels}
    if labels:
        sizes[d.source.choice(labels)] = (common or d.width(17, 50, 1025),)
    batch = d.shape(0, 2, empty=False, elements=6)
    operands: list[Tensor] = []
    for term in terms:
        own = tuple(1 if d.source.chance(0.2) else size for size in batch)
        shape = tuple(size for label in term for size in sizes.get(label, own))
        if math.prod(shape) > d.scale.weights:
            raise Reject
        operands.append(d.operand(kind, shape, constant=0.3 if operands else 0.0))
    text = equation.replace(".", "...")
    d.emit(
        op,
        *operands,
        equation=text.replace(",", ", ").replace("->", " -> ") if d.source.chance(0.2) else text,
    )
