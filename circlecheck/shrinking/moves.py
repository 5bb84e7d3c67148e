"""Moves that simplify a case's calls, types and subgraphs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.ir import DType, Graph, Model, Node, Quantization, Tensor
from circlecheck.oracle.ir.rewrite import substitute
from circlecheck.oracle.ops.record import is_quantized, lead_tensor
from circlecheck.oracle.passes.analysis import ancestors
from circlecheck.shrinking.editing import Change, Editor, Proposals
from circlecheck.shrinking.peculiarities import has_movable_zero_point


def plainer_types(editor: Editor) -> Proposals:
    """The same graph in float32, int32 or int8, so that a fault of many types is reported for one."""
    lead = lead_tensor(editor.graph.nodes[0])
    if lead is None or any(node.subgraphs() for node in editor.graph.nodes):
        return
    old, quantized = lead.dtype, is_quantized(lead)

    def retyped(
        matches: Callable[[Tensor], bool], new: Callable[[Tensor], Tensor], convert: Any
    ) -> Case | None:
        changes = {t: (new(t), convert(t, x)) for t, x in editor.data.items() if matches(t)}
        if not changes:
            return None
        return editor.rebuild(changes, results=lambda t: new(t) if matches(t) else t)

    def to(dtype: DType) -> Callable[[Tensor], Tensor]:
        return lambda tensor: replace(tensor, dtype=dtype, quant=None, storage=None)

    def to_signed(tensor: Tensor) -> Tensor:
        assert tensor.quant
        quant = Quantization(tensor.quant.scale, tensor.quant.zero_point - 128, tensor.quant.axis)
        return replace(tensor, dtype=DType.INT8, quant=quant)

    def like_lead(tensor: Tensor) -> bool:
        return tensor.dtype is old and is_quantized(tensor) == quantized

    if quantized:
        yield retyped(is_quantized, to(DType.FLOAT32), lambda t, x: t.quant.dequantize(x))
        if old is DType.UINT8:
            yield retyped(like_lead, to_signed, lambda t, x: x.astype(np.int16) - 128)
    elif old is not DType.FLOAT32 and old.is_numeric and not old.is_complex:
        yield retyped(like_lead, to(DType.FLOAT32), lambda t, x: x)
        if old.is_integer and old is not DType.INT32:
            yield retyped(like_lead, to(DType.INT32), lambda t, x: x)


def single_call(editor: Editor) -> Proposals:
    """The first or the second call alone."""
    calls = editor.case.calls
    if len(calls) == 1:
        return
    for call in calls[:2]:
        yield Case(editor.case.model, [call])


def static_shapes(editor: Editor) -> Proposals:
    """Pin dynamic dimensions, and make constants of shapes that are fed at run time."""
    inputs = {tensor: editor.leaves[tensor] for tensor in editor.graph.inputs}
    if pinned := {t: (replace(t, shape=x.shape), x) for t, x in inputs.items() if t.shape != x.shape}:
        yield editor.rebuild(pinned)
    fixed = {t: replace(t, shape=x.shape, data=x) for t, x in inputs.items() if t in editor.structural}
    if fixed:
        fed = {tensor: array for tensor, array in inputs.items() if tensor not in fixed}
        graph = replace(substitute(editor.graph, fixed), inputs=list(fed))
        yield Editor(Case(Model(graph), [Invocation(list(fed.values()))] * len(editor.case.calls))).rebuild()


def plainer_quantization(editor: Editor) -> Proposals:
    """One scale for all channels."""
    changes: dict[Tensor, Change] = {}
    for tensor, array in editor.data.items():
        if tensor.quant and not tensor.quant.per_tensor and not tensor.quant.block_size:
            quant = Quantization(tensor.quant.scale[0], tensor.quant.zero_point[0])
            changes[tensor] = replace(tensor, quant=quant), array
    if changes:
        yield editor.rebuild(changes)


def no_zero_points(editor: Editor) -> Proposals:
    """The same real values around a zero point of 0, as far as they fit."""

    def centred(tensor: Tensor) -> Tensor:
        if not (tensor.quant and has_movable_zero_point(tensor)):
            return tensor
        quant = tensor.quant
        return replace(tensor, quant=Quantization(quant.scale, 0, quant.axis, quant.block_size))

    changes: dict[Tensor, Change] = {}
    for tensor, array in editor.data.items():
        if tensor.quant and (new := centred(tensor)) is not tensor and new.quant:
            changes[tensor] = new, new.quant.quantize(tensor.quant.dequantize(array), tensor.dtype)
    if any(map(has_movable_zero_point, editor.graph.tensors())) and editor.untried("zero points"):
        yield editor.rebuild(changes, results=centred)


def shorter_bodies(editor: Editor) -> Proposals:
    """Bypass a subgraph's node where an operand can stand in for its result."""
    for node in editor.graph.nodes:
        for name, body in node.options.items():
            if not isinstance(body, Graph):
                continue
            for inner in reversed(body.nodes):
                if operand := _stand_in(body, inner):
                    yield editor.rebuild(options={node: {name: _bypassed(body, inner, operand)}})


def _stand_in(body: Graph, node: Node) -> Tensor | None:
    """The first operand that has the type of a node's only result. No constant may become an output."""
    if len(node.outputs) != 1:
        return None
    (result,) = node.outputs
    for operand in node.inputs:
        if operand is None or (operand.data is not None and result in body.outputs):
            continue
        if operand.dtype is result.dtype and operand.shape == result.shape and operand.quant == result.quant:
            return operand
    return None


def _bypassed(body: Graph, node: Node, operand: Tensor) -> Graph:
    without = replace(body, nodes=[other for other in body.nodes if other is not node])
    graph = substitute(without, {node.outputs[0]: operand})
    return replace(graph, nodes=ancestors(graph, graph.outputs))
