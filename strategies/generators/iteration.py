"""TENSOR_ITERATOR with a generated body, and GRU_CELL."""

from __future__ import annotations

from circlecheck.oracle.ir import Tensor
from circlecheck.oracle.ops.ports import (
    Concatenated,
    InputPort,
    Invariant,
    IterValue,
    Merged,
    OutputPort,
    Sliced,
)
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import Domain

_MAX_DEPTH = 2
#: Keeps the gates away from saturation, where a wrong weight would not show.
_MODERATE = Domain(-2, 2)


@generator("GRU_CELL", kinds=kinds.FLOATS, weight=0.4)
def gru_cell(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 2), empty=False, domain=_MODERATE)
    _emit_gru(d, kind, x, d.operand(kind, (d.shape_of(x)[0], d.dim(1, 33)), domain=_MODERATE))


def _emit_gru(d: Draft, kind: Kind, x: Tensor, h: Tensor) -> Tensor:
    columns, size = d.shape_of(x)[1], d.shape_of(h)[1]
    linear_before_reset = d.source.chance(0.4)

    def weights(*shape: int) -> Tensor:
        limit = 2 / shape[-1] ** 0.5 if len(shape) > 1 else 1
        return d.fresh(kind, shape, domain=Domain(-limit, limit), constant=not d.source.chance(0.1))

    return d.emit(
        "GRU_CELL",
        x,
        h,
        weights(3 * size, columns),
        weights(3 * size, size),
        None if d.source.chance(0.15) else weights((3 + linear_before_reset) * size),
        hidden_size=size,
        linear_before_reset=linear_before_reset,
        clip=d.source.choice((0.0, 0.0, 0.5, 1.3)),
    )


def _slicing(d: Draft, shape: tuple[int, ...]) -> Sliced:
    axis = d.axis(len(shape))
    length, backward = shape[axis], d.source.chance(0.35)
    # At most 4 iterations, or now and then enough to be lowered to a loop.
    fewest = -(-length // (70 if d.source.chance(0.05) and not d.depth else 4))
    part = d.source.integer(fewest, max(fewest, min(3, length)))
    if not d.source.chance(0.25):
        return Sliced.whole(axis, part, backward=backward)
    low = d.source.integer(0, length - part)
    high = d.source.integer(low + part - 1, length - 1)
    stride = d.source.integer(1, part)
    start, end = (position - length * d.source.chance(0.3) for position in (low, high))
    return Sliced(axis, end, -stride, part, start) if backward else Sliced(axis, start, stride, part, end)


@generator("TENSOR_ITERATOR", kinds=(*kinds.FLOATS, *kinds.INTS), weight=0.3)
def tensor_iterator(d: Draft, op: str, kind: Kind) -> None:
    if d.depth >= _MAX_DEPTH:
        raise Reject
    body, source = d.child(), d.source
    x = d.operand(kind, ranks=(1, 4), empty=False)
    slicing = _slicing(d, d.shape_of(x))
    length = d.shape_of(x)[slicing.axis]
    begin = slicing.begin(0, length)
    window = (slice(None),) * (slicing.axis % len(d.shape_of(x))) + (slice(begin, begin + slicing.part_size),)
    operands: list[Tensor] = []
    ports: list[InputPort] = []
    if source.chance(0.3):
        operands.append(d.operand(kind, d.values[x][window].shape))
        ports.append(Invariant())
        body.parameter(operands[0], d.values[operands[0]])
    operands.append(x)
    ports.append(slicing)
    body.parameter(x, d.values[x][window])
    d.plan.grow(body, source.integer(0, 2))
    latest = body.pool[-1]
    if source.chance(0.7) and latest.quant is None and Kind.of(latest) in (*kinds.FLOATS, *kinds.INTS):
        operands.append(_recurrence(d, body, latest))
        ports.append(Merged(0))
    if not body.nodes:
        body.emit("ADD", body.inputs[0], body.inputs[-1])
    results = list(dict.fromkeys([body.pool[-1], source.choice(body.pool)]))
    if body.interpreter.state or any(tensor.quant for tensor in results):
        raise Reject
    count = slicing.count(length)
    outputs = [_output(d, body.shape_of(tensor), index, count) for index, tensor in enumerate(results)]
    if source.chance(0.3):
        outputs.append(_output(d, body.shape_of(results[0]), 0, count))
    d.emit(op, *operands, body=body.graph(results, "body"), input_ports=(*ports,), output_ports=(*outputs,))


def _recurrence(d: Draft, body: Draft, latest: Tensor) -> Tensor:
    """Fold ``latest`` into a state as the body's last node, and give the state's first value."""
    kind, shape = Kind.of(latest), body.shape_of(latest)
    is_gru = kind.dtype.is_float and len(shape) == 2 and 0 not in shape and d.source.chance(0.5)
    initial = d.fresh(kind, (shape[0], d.dim(1, 9)) if is_gru else shape, domain=_MODERATE)
    state = body.parameter(initial, d.values[initial])
    if is_gru:
        _emit_gru(body, kind, latest, state)
    else:
        # SUB tells the order of the iterations.
        body.emit(d.source.choice(("SUB", "ADD", "MAXIMUM")), latest, state)
    return initial


def _output(d: Draft, shape: tuple[int, ...], result: int, count: int) -> OutputPort:
    if d.source.chance(0.4) or 0 in shape:
        return IterValue(result, d.source.integer(0, count - 1) if d.source.chance(0.2) else -1)
    return Concatenated(result, d.axis(max(len(shape), 1)), stride=-1 if d.source.chance(0.35) else 1)
