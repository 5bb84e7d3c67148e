"""Branches, loops and scans that capture outer values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType, Graph, Tensor
from circlecheck.strategies import bodies, kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator

_KINDS = (*kinds.FLOATS, *kinds.INTS)
_TRIPS = (0, 1, 2, 2, 3, 3, 5)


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


@generator("onnx.If", kinds=_KINDS)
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


def _carried(body: Draft, index: int) -> tuple[Tensor, Tensor]:
    """The next value of one of a body's inputs, and the latest result that was computed from it."""
    own = body.inputs[index]
    bodies.prefer(body, own)
    result = bodies.grow(body, _changed)
    return result if bodies.alike(result, own) else _changed(body, own), result


def _with_captured(body: Draft, x: Tensor, captured: Sequence[Tensor]) -> Tensor:
    """A value with those added that are like it, so that a body reads what it is given."""
    for tensor in captured:
        if bodies.alike(tensor, x):
            x = body.emit(body.source.choice(("onnx.Add", "onnx.Sub")), x, tensor)
    return x


def _stacked(body: Draft, candidates: Sequence[Tensor]) -> list[Tensor]:
    count = body.source.choice((0, 1, 1, 2))
    return [tensor for _ in range(count) if not (tensor := body.source.choice(candidates)).quant]


@generator("onnx.Loop", kinds=_KINDS)
def loop(d: Draft, op: str, kind: Kind) -> None:
    source, opset = d.source, opsets.need(d, op, kind.dtype)
    x = d.operand(kind)
    carried = [x, bodies.another(d, x, constant=source.chance(0.5))] if source.chance(0.3) else [x]
    captured = [bodies.another(d, x)] if source.chance(0.5) else []
    head = [d.constant(0, DType.INT64), d.constant(True, DType.BOOL)]
    body = bodies.begin(d, [*head, *carried, *captured])
    number, more, *_ = body.inputs
    del body.pool[:2]
    following, latest = _carried(body, 2)
    following = _with_captured(body, following, body.inputs[3:])
    if source.chance(0.3):
        following = body.emit("onnx.Add", following, body.emit("onnx.Cast", number, to=CODES[kind.dtype]))
    # With a second carried value the two change places, which a runtime that shares buffers gets wrong.
    results = [following] if len(carried) == 1 else [following, body.inputs[2]][:: source.choice((1, -1))]
    trips = source.choice(_TRIPS)
    ends = source.choice(("limit", "limit", "both", "condition")) if opset >= 9 else "limit"
    limit: Tensor | None = (d.input if source.chance(0.5) else d.constant)(trips, DType.INT64)
    cond: Tensor | None = (d.input if source.chance(0.3) else d.constant)(not source.chance(0.08), DType.BOOL)
    if ends == "limit":
        cond = None if source.chance(0.4) else cond
    else:
        more = body.emit("onnx.Less", number, body.constant(source.choice(_TRIPS) - 1, DType.INT64))
        limit = limit if ends == "both" else None
    stacked = _stacked(body, [following, latest, body.inputs[2], number])
    graph = bodies.finish(body, [more, *results, *stacked], "body")
    outputs = d.emit(op, limit, cond, *carried, *captured, body=graph, captures=len(captured))
    bodies.prefer(d, outputs[0])


@generator("onnx.Scan", kinds=_KINDS, weight=0.5)
def scan(d: Draft, op: str, kind: Kind) -> None:
    source, opset = d.source, opsets.need(d, op, kind.dtype)
    shape, length = d.shape(0, 3, empty=False, elements=64), source.choice(_TRIPS[1:])
    batch = (source.choice((1, 2, 3)),) if opset == 8 else ()

    def axis(rank: int) -> int:
        if batch or source.chance(0.5):
            return 0
        return d.axis(rank + 1) if opset >= 11 else source.integer(0, rank)

    axes = [axis(len(shape)) for _ in range(source.choice((1, 1, 2)))]
    scanned = [d.operand(kind, batch + _inserted(shape, each, length)) for each in axes]
    state = d.operand(kind, batch + shape, constant=0.3)
    captured = [d.operand(kind, shape)] if source.chance(0.3) else []
    body = bodies.begin(d, [*(d.fresh(kind, shape, constant=True) for _ in (state, *scanned)), *captured])
    following, latest = _carried(body, 0)
    following = _with_captured(body, following, body.inputs[1:])
    stacked = _stacked(body, [following, latest, body.inputs[1]])
    options: dict[str, Any] = {"num_scan_inputs": len(scanned), "captures": len(captured)}
    if source.chance(0.5):
        options["directions" if batch else "scan_input_directions"] = _flags(d, len(scanned))
    if any(axes):
        options["scan_input_axes"] = tuple(axes)
    if stacked and not batch and source.chance(0.5):
        options["scan_output_directions"] = _flags(d, len(stacked))
    if stacked and not batch and source.chance(0.5):
        options["scan_output_axes"] = tuple(axis(len(body.shape_of(tensor))) for tensor in stacked)
    lengths = [None] if batch else []
    graph = bodies.finish(body, [following, *stacked], "body")
    d.emit(op, *lengths, state, *scanned, *captured, body=graph, **options)


def _inserted(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    axis %= len(shape) + 1
    return (*shape[:axis], size, *shape[axis:])


def _flags(d: Draft, count: int) -> tuple[int, ...]:
    return tuple(d.source.integer(0, 1) for _ in range(count))
