"""Short chains that make a sequence, change it, and turn it into a tensor that a backend can show."""

from __future__ import annotations

from circlecheck.oracle.dialects.onnx.types import CODES
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.ops.nodes import make_node
from circlecheck.oracle.ops.record import record_at
from circlecheck.strategies import bodies, kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.recipes import generator

_KINDS = (*kinds.FLOATS, *kinds.INTS, kinds.BOOL)
#: Deployed models seldom hold them.
_WEIGHT = 0.15


def _begin(d: Draft, op: str, kind: Kind) -> Tensor:
    opsets.need(d, "onnx.SequenceMap" if op == "onnx.SequenceMap" else "onnx.SequenceAt", kind.dtype)
    return d.operand(kind, ranks=(1, 4), empty=False)


def _constructed(d: Draft, x: Tensor) -> Tensor:
    others = [bodies.another(d, x, constant=d.source.chance(0.3)) for _ in range(d.source.integer(1, 3))]
    sequence: Tensor = d.emit("onnx.SequenceConstruct", x, *others)
    return sequence


def _position(d: Draft, sequence: Tensor, beyond: int = 0) -> Tensor:
    (length,) = d.shape_of(sequence)
    place = d.source.integer(-length, length - 1 + beyond)
    return (d.input if d.source.chance(0.3) else d.constant)(
        place, d.source.choice((DType.INT64, DType.INT32))
    )


def _joined(d: Draft, sequence: Tensor, rank: int) -> None:
    new_axis = d.source.integer(0, 1)
    d.emit("onnx.ConcatFromSequence", sequence, axis=d.axis(rank + new_axis), new_axis=new_axis)


@generator("onnx.SequenceConstruct", "onnx.ConcatFromSequence", kinds=_KINDS, weight=_WEIGHT, size=2)
def join(d: Draft, op: str, kind: Kind) -> None:
    x = _begin(d, op, kind)
    _joined(d, _constructed(d, x), len(d.shape_of(x)))


@generator("onnx.SequenceAt", kinds=_KINDS, weight=_WEIGHT, size=2)
def take(d: Draft, op: str, kind: Kind) -> None:
    sequence = _constructed(d, _begin(d, op, kind))
    d.emit(op, sequence, _position(d, sequence))


@generator("onnx.SequenceInsert", "onnx.SequenceErase", kinds=_KINDS, weight=_WEIGHT, size=3)
def edit(d: Draft, op: str, kind: Kind) -> None:
    x = _begin(d, op, kind)
    sequence = _constructed(d, x)
    items = [bodies.another(d, x)] if op == "onnx.SequenceInsert" else []
    position = [_position(d, sequence, len(items))] if d.source.chance(0.75) else []
    _joined(d, d.emit(op, sequence, *items, *position), len(d.shape_of(x)))


@generator("onnx.SequenceEmpty", kinds=_KINDS, weight=_WEIGHT, size=3)
def fill(d: Draft, op: str, kind: Kind) -> None:
    x = _begin(d, op, kind)
    stated = {} if x.dtype is DType.FLOAT32 and d.source.chance(0.5) else {"dtype": CODES[x.dtype]}
    # ``emit`` has a ``dtype`` of its own.
    record = record_at(op, d.opset)
    assert record is not None
    d.add(node := make_node(record, [], stated, "empty", version=d.opset))
    (sequence,) = node.outputs
    _joined(d, d.emit("onnx.SequenceInsert", sequence, x), len(d.shape_of(x)))


@generator("onnx.SplitToSequence", "onnx.SequenceLength", kinds=_KINDS, weight=_WEIGHT, size=2)
def split(d: Draft, op: str, kind: Kind) -> None:
    x, source = _begin(d, op, kind), d.source
    axis = d.axis(len(d.shape_of(x)))
    size = d.shape_of(x)[axis]
    first = source.integer(1, size)
    sizes = source.choice((None, first, [first, size - first]))
    operands = [] if sizes is None else [d.ints(sizes, source.choice((DType.INT64, DType.INT32)))]
    sequence = d.emit("onnx.SplitToSequence", x, *operands, axis=axis, keepdims=source.integer(0, 1))
    if op == "onnx.SequenceLength":
        d.emit(op, sequence)
    else:
        d.emit("onnx.SequenceAt", sequence, _position(d, sequence))


@generator("onnx.SequenceMap", kinds=(*kinds.FLOATS, *kinds.INTS), weight=_WEIGHT, size=3)
def map_items(d: Draft, op: str, kind: Kind) -> None:
    x = _begin(d, op, kind)
    sequence, other = _constructed(d, x), bodies.another(d, x)
    body = bodies.begin(d, [x, other])
    graph = bodies.finish(body, [body.emit("onnx.Sub", *body.inputs)], "body")
    (mapped,) = d.emit(op, sequence, other, body=graph, captures=d.source.integer(0, 1))
    _joined(d, mapped, len(d.shape_of(x)))
