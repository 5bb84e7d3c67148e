"""Branches that capture outer values."""

from __future__ import annotations

from collections.abc import Sequence

from circlecheck.oracle.ir import DType, Graph, Tensor
from circlecheck.strategies import bodies, kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator


def _changed(body: Draft, x: Tensor) -> Tensor:
    """Other values of the very same type and shape."""
    if x.quant or x.dtype not in (DType.FLOAT32, DType.FLOAT16, DType.FLOAT64, DType.INT32, DType.INT64):
        raise Reject
    result: Tensor = body.emit("onnx.Add", x, body.fresh(Kind.of(x), (), domain=bodies.ADDEND))
    return result


def _other_branch(d: Draft, captured: Sequence[Tensor], first: Graph) -> Graph:
    """A branch whose outputs are like those of the first: computed, handed through, or constant."""
    body, outputs = bodies.begin(d, captured), []
    for like in first.outputs:
        fitting = [tensor for tensor in body.inputs if bodies.alike(tensor, like)]
        result = body.source.choice(fitting) if fitting else bodies.another(body, like)
        outputs.append(result if like.quant or body.source.chance(0.2) else _changed(body, result))
    return bodies.finish(body, outputs, "branch")


@generator("onnx.If", kinds=(*kinds.FLOATS, *kinds.INTS))
def if_(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    captured = [x, bodies.another(d, x)] if d.source.chance(0.4) else [x]
    body = bodies.begin(d, captured, x)
    outputs = [bodies.grow(body, _changed)]
    if d.source.chance(0.3):
        outputs.append(body.source.choice(body.pool))
    branches = [bodies.finish(body, outputs, "branch")]
    branches.append(_other_branch(d, captured, branches[0]))
    if d.source.chance(0.5):
        branches.reverse()
    cond = d.operand(kinds.BOOL, d.source.choice(((), (), (1,))), constant=0.15)
    results = d.emit(op, cond, *captured, then_branch=branches[0], else_branch=branches[1])
    for result, like in zip(results, outputs, strict=True):
        result.quant = like.quant
    bodies.prefer(d, results[0])
