"""Loop, and what it shares with Scan.

A body takes its *carried* values, and gives them back for the next trip. Its further outputs are *stacked*:
the node gives those of all trips along a new axis. The option ``captures`` counts the node's last operands,
which are outer values.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.dialects.onnx.records import CAPTURES, onnx_op
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import DType, Graph, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import subgraphs
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import InferSubgraph
from circlecheck.oracle.ops.rules import optional, require
from circlecheck.oracle.ops.traits import Range, declare
from circlecheck.oracle.semantics import control

#: The trip's number and the condition come before the carried values, as the limit and the condition do.
_HEAD = 2

declare(
    "onnx.Loop",
    is_control_flow=True,
    is_loop=True,
    redundant_options=(CAPTURES,),
    subgraph_operands=lambda node, body: node.inputs,
    domain=lambda node: {0: Range(1, 8)},
)


def stacked(trips: Sequence[Interval], result: Tensor, axis: int = 0) -> Interval:
    """One of a body's outputs from all trips."""
    if trips:
        require(len({x.shape for x in trips}) == 1, "a stacked output changes its shape between trips")
        return Interval.combine(lambda *arrays: np.stack(arrays, axis), *trips)
    if result.shape is None or None in result.shape or not result.dtype.is_numeric:
        raise NotEvaluable("with no trip, nothing tells the shape of a stacked output")
    empty = np.zeros((0, *result.shape), result.dtype.numpy)  # type: ignore[type-var]
    return Interval.of(np.moveaxis(empty, 0, axis), result.dtype)


def _body(node: Node) -> Graph:
    return subgraphs.subgraph(node, "body")


def _carried_count(node: Node) -> int:
    count: int = len(node.inputs) - _HEAD - node.options[CAPTURES]
    require(0 <= count <= len(node.inputs) - _HEAD, "has too few operands")
    require(count < len(_body(node).outputs), "its body must give a condition and each carried value")
    return count


def _dtypes(node: Node) -> list[DType]:
    body, count, operands = _body(node), _carried_count(node), subgraphs.operands(node, _HEAD)
    for index, dtype, what in (0, DType.INT64, "M"), (1, DType.BOOL, "cond"):
        if tensor := optional(node, index):
            subgraphs.require_single(tensor, dtype, what)
    require(len(body.inputs) >= _HEAD, "its body must take the trip's number and the condition")
    subgraphs.require_single(body.inputs[0], DType.INT64, "the trip's number")
    for condition in body.inputs[1], body.outputs[0]:
        subgraphs.require_single(condition, DType.BOOL, "the body's condition")
    subgraphs.match_types(operands, "its operands", body.inputs[_HEAD:], "the body's inputs")
    subgraphs.match_types(operands[:count], "the carried values", body.outputs[1 : 1 + count], "the body's")
    return [tensor.dtype for tensor in (*operands[:count], *body.outputs[1 + count :])]


def _shapes(node: Node) -> Shape | list[Shape]:
    body, count = _body(node), _carried_count(node)
    taken, given = body.inputs[_HEAD:], body.outputs[1:]
    is_stable = all(shapes.refines(b.shape, a.shape) for a, b in zip(taken[:count], given, strict=False))
    operands = subgraphs.operands(node, _HEAD)
    if not is_stable or not all(
        shapes.refines(a.shape, b.shape) for a, b in zip(operands, taken, strict=True)
    ):
        return None
    stacks: list[Shape] = [None if t.shape is None else (None, *t.shape) for t in given[count:]]
    return [tensor.shape for tensor in taken[:count]] + stacks


def _single(declared: Tensor, dtype: DType) -> Tensor:
    """A body's first inputs are scalars, unless it declares them as vectors."""
    return Tensor("", dtype, (1,) if declared.shape == (1,) else ())


def _bind(node: Node, infer: InferSubgraph) -> None:
    """Widen the shapes of the carried values until they hold on every trip."""
    body, count, operands = _body(node), _carried_count(node), subgraphs.operands(node, _HEAD)
    head = list(map(_single, body.inputs, (DType.INT64, DType.BOOL)))
    while True:
        inferred = infer(body, head + operands)
        pairs = zip(operands[:count], inferred.outputs[1:], strict=False)
        wider = [replace(a, shape=shapes.generalize(a.shape, b.shape), data=None) for a, b in pairs]
        if all(a.shape == b.shape for a, b in zip(wider, operands, strict=False)):
            node.options["body"] = inferred
            return
        operands[:count] = wider


@onnx_op(
    "Loop",
    operands="M? cond? v_initial*",
    dtype=_dtypes,
    shape=_shapes,
    outputs=lambda node: max(len(_body(node).outputs) - 1, 0),
    lead="v_initial",
    bind=_bind,
)
def loop(
    ctx: Context, limit: Interval | None, cond: Interval | None, *operands: Interval, body: Graph
) -> list[Interval]:
    count = _carried_count(ctx.node)
    number_shape, cond_shape = ((1,) if tensor.shape == (1,) else () for tensor in body.inputs[:_HEAD])
    trips: list[list[Interval]] = []

    def goes_on(state: list[Interval]) -> Interval:
        value, certain, possible = control.single(state[1], "the condition")
        if cond is None:
            # The specification then ignores the body's condition, and runtimes obey it.
            possible = possible or limit is not None
        within = [len(trips) < most for most in control.single(limit, "M")] if limit else [True] * 3
        return Interval(*np.logical_and([value, certain, possible], within))

    def trip(state: list[Interval]) -> list[Interval]:
        head = [
            state[0].map(lambda x: x.reshape(number_shape)),
            state[1].map(lambda x: x.reshape(cond_shape)),
        ]
        results = control.enter(ctx.machine, body, [*head, *state[_HEAD:], *operands[count:]])
        trips.append(results[1 + count :])
        return [Interval(np.int64(len(trips))), _as_scalar(results[0]), *results[1 : 1 + count]]

    first = [Interval(np.int64(0)), _as_scalar(cond or Interval(True)), *operands[:count]]
    made, _, *carried = control.loop(ctx.machine, first, goes_on, trip, ctx.undefined)
    stacks = body.outputs[1 + count :]
    if stacks and not made.is_point():
        raise NotEvaluable("the number of trips is not determined, and with it the shape of a stacked output")
    return carried + [stacked([each[i] for each in trips], tensor) for i, tensor in enumerate(stacks)]


def _as_scalar(condition: Interval) -> Interval:
    if condition.value.size != 1:
        raise RuleViolation("the condition must have one element")
    return condition.map(lambda array: array.reshape(()))
