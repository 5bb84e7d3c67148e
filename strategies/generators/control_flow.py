"""Branches, loops and calls, with the aliasing that runtimes get wrong."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.passes import infer_types
from circlecheck.strategies import bodies, kinds
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator

#: The result's shape depends on the path taken, which runtimes with static memory plans refuse.
_RESHAPING = tuple(kind.with_variant("reshaping") for kind in (kinds.FLOAT32, kinds.INT32, kinds.QINT8))
_TRIPS = (1, 2, 3, 0, 2, 3, 5)


def _arguments(d: Draft, kind: Kind) -> tuple[Tensor, list[Tensor]]:
    """The main operand, and all of them: some alike, some not, some twice."""
    if d.depth >= bodies.MAX_DEPTH:
        raise Reject
    x = d.operand(kind, ranks=(1, 4), empty=False) if kind.variant else d.operand(kind)
    operands = [x]
    for _ in range(d.source.choice((0, 1, 1, 2))):
        style = d.source.integer(0, 5)
        other = (
            bodies.another(d, x, constant=style == 3) if style < 4 else x if style == 4 else d.operand(kind)
        )
        operands.insert(d.source.integer(0, len(operands)), other)
    return x, operands


def _emit(
    d: Draft, op: str, operands: Sequence[Tensor], results: Sequence[Tensor], main: int, **options: Any
) -> None:
    """``results`` lend their quantization to the outputs; the graph goes on from output ``main``."""
    outputs = d.emit(op, *operands, **options)
    for tensor, like in zip(outputs, results, strict=True):
        tensor.quant = like.quant
        if tensor.shape is not None and None in tensor.shape:
            tensor.shape_hint = d.values[tensor].shape
    bodies.prefer(d, outputs[main])


def _lengthened(body: Draft, x: Tensor) -> Tensor:
    shape = list(body.shape_of(x))
    axis = body.source.integer(0, len(shape) - 1)
    shape[axis] = body.source.integer(1, 2)
    result: Tensor = body.emit("CONCATENATION", x, body.fresh(Kind.of(x), shape, quant=x.quant), axis=axis)
    return result


def _first_branch(d: Draft, x: Tensor, operands: Sequence[Tensor]) -> Graph:
    """Its outputs are its result, and perhaps inputs, intermediates or that result again."""
    body = bodies.begin(d, operands, x)
    outputs = [bodies.grow(body)]
    outputs += [body.source.choice(body.pool) for _ in range(body.source.choice((0, 0, 0, 1, 1, 2)))]
    if len(set(outputs)) < len(outputs) and not body.source.chance(0.3):
        outputs = list(dict.fromkeys(outputs))
    return bodies.finish(body, outputs, "branch")


def _other_branch(d: Draft, x: Tensor, operands: Sequence[Tensor], first: Graph, reshape: bool) -> Graph:
    body = bodies.begin(d, operands, x)
    outputs = []
    for like in first.outputs:
        fitting = [tensor for tensor in body.pool if bodies.alike(tensor, like)]
        found = body.source.choice(fitting) if fitting else bodies.another(body, like)
        if reshape and like.shape and like.dtype is x.dtype:
            found = _lengthened(body, found)
        elif fitting and not body.source.chance(0.2):
            found = bodies.changed(body, found)
        outputs.append(found)
    return bodies.finish(body, outputs, "branch")


def _selector(d: Draft, value: Any, dtype: DType, shapes: Sequence[tuple[int, ...]]) -> Tensor:
    found = d.reuse(Kind(dtype), lambda shape: shape in shapes)
    data = np.full(d.source.choice(shapes), value)
    return found or (d.constant if d.source.chance(0.15) else d.input)(data, dtype)


@generator("IF", kinds=kinds.EVERY + _RESHAPING, weight=0.8)
def if_(d: Draft, op: str, kind: Kind) -> None:
    x, operands = _arguments(d, kind)
    first = _first_branch(d, x, operands)
    other = _other_branch(d, x, operands, first, bool(kind.variant))
    flipped = d.source.chance(0.5)
    then, otherwise = (other, first) if flipped else (first, other)
    condition = _selector(d, flipped == d.source.chance(0.35), DType.BOOL, [(), (1,)])
    _emit(d, op, [condition, *operands], first.outputs, 0, then_subgraph=then, else_subgraph=otherwise)


@generator("STABLEHLO_CASE", kinds=kinds.EVERY, weight=0.3)
def case(d: Draft, op: str, kind: Kind) -> None:
    x, operands = _arguments(d, kind)
    first = _first_branch(d, x, operands)
    branches = [_other_branch(d, x, operands, first, False) for _ in range(d.source.integer(0, 3))]
    branches.insert(d.source.integer(0, len(branches)), first)
    stray = d.source.chance(0.25)
    value = d.source.choice((-1, len(branches), -(2**31), 99) if stray else range(len(branches)))
    _emit(
        d, op, [_selector(d, value, DType.INT32, [()]), *operands], first.outputs, 0, branch_subgraph=branches
    )


@generator("CALL", "STABLEHLO_COMPOSITE", kinds=kinds.EVERY, weight=0.3)
def call(d: Draft, op: str, kind: Kind) -> None:
    x, operands = _arguments(d, kind)
    graph = _first_branch(d, x, operands)
    if op == "CALL":
        _emit(d, op, operands, graph.outputs, 0, subgraph=graph)
        return
    # A name that no runtime knows, so that only the decomposition gives it a meaning.
    name, version = "circlecheck." + graph.name, d.source.choice((0, 1, 7))
    attributes = d.source.choice((b"", b"\x00\x00\x01\x00\x00$\x01"))  # An empty FlexBuffers map.
    options = {"composite_name": name, "composite_version": version, "composite_attributes": attributes}
    _emit(d, op, operands, graph.outputs, 0, decomposition_subgraph=graph, **options)


@generator("WHILE", kinds=kinds.EVERY + _RESHAPING, weight=0.8)
@generator("STABLEHLO_WHILE", kinds=kinds.EVERY, weight=0.2)
def while_(d: Draft, op: str, kind: Kind) -> None:
    source = d.source
    x, operands = _arguments(d, kind)
    body = bodies.begin(d, operands, x)
    main = operands.index(x)
    result = (_lengthened(body, body.inputs[main])) if kind.variant else bodies.grow(body)
    outputs = list(body.inputs)
    if kind.variant or bodies.alike(result, x):
        outputs[main] = result
    else:
        # A result of another type needs a place of its own.
        outputs[main] = bodies.changed(body, outputs[main]) if source.chance(0.5) else outputs[main]
        operands.append(bodies.another(d, result, constant=source.chance(0.5)))
        body.parameter(operands[-1], d.values[operands[-1]])
        outputs.append(result)
        main = len(outputs) - 1
    _entangle(body, outputs, main if kind.variant else -1)

    trips, step = source.choice(_TRIPS), source.choice((1, 1, -1, 2))
    start = np.full(source.choice(((), (), (1,))), source.choice((0, 0, 3, -2)))
    counter = (d.input if source.chance(0.4) else d.constant)(
        start, source.choice((DType.INT32,) * 4 + (DType.INT64,))
    )
    operands.append(counter)
    outputs.append(
        body.emit("ADD", body.parameter(counter, d.values[counter]), body.ints(step, counter.dtype))
    )

    cond = bodies.begin(d, operands)
    going = cond.emit(
        "LESS" if step > 0 else "GREATER", cond.inputs[-1], cond.ints(start + trips * step, counter.dtype)
    )
    if (
        kind == kinds.FLOAT32
        and 0 < len(d.shape_of(x)) <= 4
        and 0 not in d.shape_of(x)
        and source.chance(0.15)
    ):
        going = cond.emit("LOGICAL_AND", going, _still_small(cond, cond.inputs[operands.index(x)]))

    order = source.permutation(len(operands))
    graphs = {
        "cond_subgraph": bodies.finish(cond, [going], "cond"),
        "body_subgraph": bodies.finish(body, [outputs[index] for index in order], "body"),
    }
    for graph in graphs.values():
        graph.inputs = [graph.inputs[index] for index in order]
    operands = [operands[index] for index in order]
    if kind.variant:
        bind, node = OPS[op].bind, Node(op, list(operands), [], graphs)
        assert bind is not None
        bind(node, infer_types)
    _emit(d, op, operands, operands, order.index(main), **graphs)


def _entangle(body: Draft, outputs: list[Tensor], spared: int) -> None:
    """Let carried values of one type trade places, copy each other or start afresh."""
    source = body.source
    for index, tensor in enumerate(body.inputs):
        partners = [
            i for i, other in enumerate(body.inputs[:index]) if i != spared and bodies.alike(other, tensor)
        ]
        if index == spared or not source.chance(0.4):
            continue
        style = source.integer(0, 5)
        if style < 3 and partners:
            other = source.choice(partners)
            outputs[index], outputs[other] = outputs[other], outputs[index if style else other]
        elif outputs[index] is tensor:
            outputs[index] = bodies.another(body, tensor) if style == 5 else bodies.changed(body, tensor)


def _still_small(cond: Draft, x: Tensor) -> Tensor:
    """A condition on the data, as an iteration to convergence has."""
    largest = cond.emit("REDUCE_MAX", x, cond.ints(range(len(cond.shape_of(x)))))
    limit = cond.values[largest].value + cond.source.choice((2.3, 0.7, 10.1))
    result: Tensor = cond.emit("LESS", largest, cond.constant(limit, x.dtype))
    return result
