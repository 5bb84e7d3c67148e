"""Infers every type and shape of a graph and its subgraphs from the inputs alone."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.errors import CheckFailure, NotEvaluable, RuleViolation
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, DType, Graph, Node, Tensor, shapes
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.nodes import failure
from circlecheck.oracle.ops.registry import record_of, traits_of
from circlecheck.oracle.passes.validation import checked_output_types

#: Integer results up to this size are worked out, because later shapes may depend on them.
_SHAPE_SIZED = 64


def infer_types(graph: Graph, inputs: Sequence[Tensor] | None = None) -> Graph:
    """A new graph in which each node's outputs are what its rules give. Constants are shared.

    ``inputs`` lends its dtypes and shapes to the graph's inputs, which keep their names.
    """
    return _Inference().infer(graph, inputs, keep_declared=False)


def refine_types(graph: Graph) -> Graph:
    """``infer_types``, keeping the declared sizes that no rule can tell and none contradicts."""
    return _Inference().infer(graph, None, keep_declared=True)


class _Inference:
    """Infers a subgraph once for each way it is called, so that shared ones stay shared."""

    def __init__(self) -> None:
        self._done: dict[tuple[Any, ...], Graph | CheckFailure] = {}

    def infer(self, graph: Graph, inputs: Sequence[Tensor] | None, *, keep_declared: bool) -> Graph:
        inputs = graph.inputs if inputs is None else inputs
        if len(inputs) != len(graph.inputs):
            raise RuleViolation(
                f"subgraph '{printable(graph.name)}' takes {len(graph.inputs)} inputs, but gets {len(inputs)}"
            )
        key = graph, keep_declared, *((tensor.dtype, tensor.shape) for tensor in inputs)
        if key not in self._done:
            # What a graph declares holds only for the inputs that it declares.
            holds = all(shapes.refines(a.shape, b.shape) for a, b in zip(inputs, graph.inputs, strict=True))
            try:
                self._done[key] = self._graph(graph, inputs, keep_declared and holds)
            except CheckFailure as refusal:
                # A branch that fails is tried again without shapes, at every level of nesting.
                self._done[key] = refusal
        if isinstance(result := self._done[key], CheckFailure):
            raise result
        return result

    def _graph(self, graph: Graph, inputs: Sequence[Tensor], keep_declared: bool) -> Graph:
        renamed = {
            old: replace(old, dtype=like.dtype, shape=like.shape, shape_hint=_hint(like, like.shape))
            for old, like in zip(graph.inputs, inputs, strict=True)
        }
        known: dict[Tensor, Array] = {}
        nodes = []
        for old in graph.nodes:
            node = replace(
                old,
                inputs=[tensor and renamed.get(tensor, tensor) for tensor in old.inputs],
                outputs=[replace(tensor) for tensor in old.outputs],
                options=dict(old.options),
            )
            self._node(node, known, keep_declared)
            renamed.update(zip(old.outputs, node.outputs, strict=True))
            nodes.append(node)
        outputs = [renamed.get(tensor, tensor) for tensor in graph.outputs]
        return Graph([renamed[tensor] for tensor in graph.inputs], outputs, nodes, graph.name)

    def _node(self, node: Node, known: dict[Tensor, Array], keep_declared: bool) -> None:
        op = record_of(node)
        if op and op.bind and not node.unread:
            try:
                op.check_operands(node)
                op.bind(node, functools.partial(self.infer, keep_declared=keep_declared))
            except RuleViolation as violation:
                raise failure(node, violation) from None
        operands = [replace(t, data=known[t]) if t and t in known else t for t in node.inputs]
        seen = replace(node, inputs=operands)
        for tensor, (dtype, shape) in zip(node.outputs, checked_output_types(seen), strict=True):
            if keep_declared:
                with contextlib.suppress(RuleViolation):
                    shape = shapes.merge(shape, tensor.shape)
            tensor.dtype, tensor.shape, tensor.shape_hint = dtype, shape, _hint(tensor, shape)
            if not dtype.is_integer and dtype is not DType.DYNAMIC:
                tensor.quant = None
        is_pure = op and not op.stateful and not op.bind
        if is_pure and node.outputs and all(map(_may_be_a_shape, node.outputs)):
            known.update(_fold(seen))


def _hint(tensor: Tensor, shape: shapes.Shape) -> tuple[int, ...] | None:
    hint = tensor.shape_hint
    return hint if hint is not None and not shapes.is_static(shape) and shapes.refines(hint, shape) else None


def _may_be_a_shape(tensor: Tensor) -> bool:
    count = None if tensor.shape is None else shapes.element_count(tensor.shape)
    return tensor.dtype.is_integer and tensor.quant is None and count is not None and count <= _SHAPE_SIZED


def _fold(node: Node) -> dict[Tensor, Array]:
    operands: list[Interval | None] = []
    for tensor in node.inputs:
        if tensor is None:
            operands.append(None)
        elif tensor.data is not None:
            operands.append(Interval.of(tensor.data, tensor.dtype))
        elif traits_of(node.op).reads_only_shape and shapes.is_static(tensor.shape):
            operands.append(Interval(np.broadcast_to(0, tensor.shape)))  # type: ignore[arg-type]
        else:
            return {}
    try:
        with np.errstate(all="ignore"):
            results = Interpreter().evaluate(node, operands)
    except NotEvaluable:
        return {}
    return {tensor: x.value for tensor, x in zip(node.outputs, results, strict=True) if x.is_point()}
