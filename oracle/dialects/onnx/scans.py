"""Scan: a loop over the slices of its *scanned* operands. See ``loops.py`` for the other terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.dialects.onnx.loops import stacked
from circlecheck.oracle.dialects.onnx.records import CAPTURES, onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Dim, DType, Graph, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import subgraphs
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import InferSubgraph
from circlecheck.oracle.ops.rules import require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import control

declare("onnx.Scan", is_control_flow=True, is_loop=True, redundant_options=(CAPTURES, "num_scan_inputs"))


class _Layout(NamedTuple):
    body: Graph
    #: Before opset 9 every operand and result has a batch axis first, and the lengths come before the operands.
    is_batched: bool
    carried: list[Tensor]
    scanned: list[Tensor]
    captured: list[Tensor]
    input_axes: Sequence[int]
    input_directions: Sequence[int]
    output_axes: Sequence[int]
    output_directions: Sequence[int]


def _layout(node: Node) -> _Layout:
    body, is_batched = subgraphs.subgraph(node, "body"), "directions" in node.options
    operands = subgraphs.operands(node, int(is_batched))
    scans, own = node.options["num_scan_inputs"], len(operands) - node.options[CAPTURES]
    require(0 < scans <= own <= len(operands), "num_scan_inputs must be between 1 and its number of operands")
    stacks = len(body.outputs) - (own - scans)
    require(stacks >= 0, "its body must give each carried value")

    def listed(option: str, count: int) -> Sequence[int]:
        given: Sequence[int] = node.options.get(option) or (0,) * count
        require(len(given) == count, f"{option} must have {count} entries")
        return given

    return _Layout(
        body,
        is_batched,
        operands[: own - scans],
        operands[own - scans : own],
        operands[own:],
        listed("scan_input_axes", scans),
        listed("directions" if is_batched else "scan_input_directions", scans),
        listed("scan_output_axes", stacks),
        listed("scan_output_directions", stacks),
    )


def _without(tensor: Tensor, axis: int) -> Tensor:
    if tensor.shape is None:
        return tensor
    axis = shapes.normalize_axis(axis, len(tensor.shape))
    return Tensor(tensor.name, tensor.dtype, tensor.shape[:axis] + tensor.shape[axis + 1 :])


def _body_inputs(layout: _Layout) -> list[Tensor]:
    carried, scanned = layout.carried, layout.scanned
    if layout.is_batched:
        carried, scanned = [_without(t, 0) for t in carried], [_without(t, 0) for t in scanned]
    return [*carried, *map(_without, scanned, layout.input_axes), *layout.captured]


def _dtypes(node: Node) -> list[DType]:
    layout = _layout(node)
    body, count = layout.body, len(layout.carried)
    subgraphs.match_types(_body_inputs(layout), "its operands", body.inputs, "the body's inputs")
    subgraphs.match_types(layout.carried, "the carried values", body.outputs[:count], "the body's")
    return [tensor.dtype for tensor in (*layout.carried, *body.outputs[count:])]


def _shapes(node: Node) -> Shape | list[Shape]:
    layout = _layout(node)
    length: Dim = None
    batch: Dim = None
    for tensor, axis in zip(layout.scanned, layout.input_axes, strict=True):
        if tensor.shape is not None:
            size = tensor.shape[shapes.normalize_axis(axis + layout.is_batched, len(tensor.shape))]
            length, batch = shapes.merge_dim(length, size, "the scanned lengths"), tensor.shape[0]
    if not subgraphs.shapes_hold(layout.body, _body_inputs(layout)):
        return None
    found: list[Shape] = [tensor.shape for tensor in layout.carried]
    for tensor, axis in zip(layout.body.outputs[len(found) :], layout.output_axes, strict=True):
        if tensor.shape is None:
            found.append(None)
            continue
        axis = shapes.normalize_axis(axis, len(tensor.shape) + 1)
        shape = (*tensor.shape[:axis], length, *tensor.shape[axis:])
        found.append((batch, *shape) if layout.is_batched else shape)
    return found


def _bind(node: Node, infer: InferSubgraph) -> None:
    layout = _layout(node)
    inputs = [replace(tensor, data=None) for tensor in _body_inputs(layout)]
    node.options["body"] = infer(layout.body, inputs)


def _scan(ctx: Context, layout: _Layout, operands: Sequence[Interval]) -> list[Interval]:
    count, own = len(layout.carried), len(layout.carried) + len(layout.scanned)
    carried, sequences = list(operands[:count]), []
    for x, axis, backward in zip(
        operands[count:own], layout.input_axes, layout.input_directions, strict=True
    ):
        first = x.map(lambda array, axis=axis: np.moveaxis(array, axis, 0))  # type: ignore[misc]
        sequences.append(first[::-1] if backward else first)
    trips = []
    with control.counting_trips():
        for index in range(sequences[0].shape[0]):
            slices = [x[index] for x in sequences]
            results = control.enter(ctx.machine, layout.body, [*carried, *slices, *operands[own:]])
            require(
                all(a.shape == b.shape for a, b in zip(carried, results, strict=False)),
                "a carried value changes its shape",
            )
            carried = results[:count]
            trips.append(results)
    stacks = zip(layout.body.outputs[count:], layout.output_axes, layout.output_directions, strict=True)
    return carried + [
        stacked([each[index] for each in (trips[::-1] if backward else trips)], tensor, axis)
        for index, (tensor, axis, backward) in enumerate(stacks, count)
    ]


_RULES: dict[str, Any] = {
    "dtype": _dtypes,
    "shape": _shapes,
    "outputs": lambda node: len(subgraphs.subgraph(node, "body").outputs),
    "lead": "initial_state_and_scan_inputs",
    "bind": _bind,
}


@onnx_op("Scan", since=9, **_RULES)
def scan(ctx: Context, *operands: Interval) -> list[Interval]:
    return _scan(ctx, _layout(ctx.node), operands)


@onnx_op("Scan", since=8, **_RULES)
def batched_scan(ctx: Context, lengths: Interval | None, *operands: Interval) -> list[Interval]:
    layout = _layout(ctx.node)
    own = len(layout.carried) + len(layout.scanned)
    batch, length = operands[own - 1].shape[:2]
    require(all(x.shape[0] == batch for x in operands[:own]), "its operands must have one batch size")
    if not batch or (lengths and not ((lengths.lower == length) & (lengths.upper == length)).all()):
        raise NotEvaluable("no reference for an empty batch, or for sequences of unequal lengths")
    rows = [_scan(ctx, layout, [*(x[row] for x in operands[:own]), *operands[own:]]) for row in range(batch)]
    return [
        stacked(results, tensor)
        for results, tensor in zip(zip(*rows, strict=True), ctx.node.outputs, strict=True)
    ]
