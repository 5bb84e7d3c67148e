"""Rebuilds a case around changed operands."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor
from circlecheck.oracle.ir.rewrite import substitute
from circlecheck.oracle.ops.registry import record_of, traits_of
from circlecheck.oracle.ops.traits import Contents
from circlecheck.oracle.passes import infer_types, validate
from circlecheck.strategies.cases import with_other_data

#: A leaf with new contents: the tensor to put in its place, and its stored values.
Change = tuple[Tensor, Array]
#: What a move yields; ``None`` stands for a variant that was not valid.
Proposals = Iterator[Case | None]


class Editor:
    """The *leaves* of a case, which are its inputs, constants and state, and ways to change them.

    A rebuilt case repeats its first call; if the calls differed, its second is on other data made from that.
    """

    def __init__(self, case: Case, tried: set[Hashable] | None = None) -> None:
        self.case, self.graph = case, case.graph
        self._tried = set() if tried is None else tried
        self.leaves: dict[Tensor, Array] = dict(zip(self.graph.inputs, case.inputs, strict=True))
        #: Leaves that hold shapes, axes or indices rather than data.
        self.structural: set[Tensor] = set()
        #: Those of them that name axes, each with its node.
        self.axes: dict[Tensor, Node] = {}
        #: And those that pick elements, whose own shape is free.
        self.indices: set[Tensor] = set()
        for node in self.graph.nodes:
            for index, tensor in enumerate(node.inputs):
                if tensor is not None and tensor.dtype.is_numeric:
                    self._note_operand(node, index, tensor)
        #: The leaves that hold data.
        self.data = {t: x for t, x in self.leaves.items() if t not in self.structural and t.dtype.is_numeric}

    def _note_operand(self, node: Node, index: int, tensor: Tensor) -> None:
        if tensor.variable and tensor not in self.leaves:
            self.leaves[tensor] = np.zeros([size or 0 for size in tensor.shape or ()], tensor.dtype.numpy)
        elif tensor.data is not None:
            self.leaves[tensor] = tensor.data
        record = record_of(node)
        if record is None or index not in record.structural + record.integers:
            return
        self.structural.add(tensor)
        name, traits = record.operands[index], traits_of(node.op)
        if name == traits.axis_operand and tensor in self.leaves:
            self.axes[tensor] = node
        elif name == traits.index_operand or index not in record.structural:
            self.indices.add(tensor)

    def untried(self, *key: Hashable) -> bool:
        """True only once for a key, so that a move that starts again skips what did not work before."""
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    def rebuild(
        self,
        changes: Mapping[Tensor, Change] | None = None,
        *,
        options: Mapping[Node, Mapping[str, Any]] | None = None,
        results: Callable[[Tensor], Tensor] | None = None,
    ) -> Case | None:
        """The case with the changes made and its types inferred again; ``None`` if it is no longer valid."""
        changes = changes or {}
        try:
            graph = infer_types(_edited(self.graph, changes, options, results))
            validate(graph)
        except CheckFailure:
            return None
        feeds = [_stored(changes[t]) if t in changes else self.leaves[t] for t in self.graph.inputs]
        if _has_varying_inputs(self.case):
            return with_other_data(graph, feeds)
        return Case(Model(graph), [Invocation(feeds)] * len(self.case.calls))

    def with_option(self, node: Node, name: str, value: Any) -> Case | None:
        """``rebuild`` with one option changed, and with the operands that depend on it made to fit."""
        changes = {}
        if refit := traits_of(node.op).refit_for_option:
            changes = _as_changes(node, refit(_with_contents(node, self.leaves), name, value))
        return self.rebuild(changes, options={node: {name: value}})

    def resized(self, changes: Mapping[Tensor, Change]) -> Case | None:
        """``rebuild``, with the sizes and indices that the changes have put out of range made to fit."""
        changes = dict(changes)
        for position, node in enumerate(self.graph.nodes):
            refit = traits_of(node.op).refit
            if refit is None:
                continue
            contents = {t: changes[t][1] if t in changes else x for t, x in self.leaves.items()}
            with contextlib.suppress(LookupError, ValueError, TypeError, CheckFailure):
                old: Any = [self.leaves[t].shape if t in self.leaves else t and t.shape for t in node.inputs]
                new = self._new_shapes(position, changes, contents)
                changes |= _as_changes(node, refit(_with_contents(node, contents), old, new))
        return self.rebuild(changes)

    def _new_shapes(
        self, position: int, changes: Mapping[Tensor, Change], contents: Mapping[Tensor, Array]
    ) -> Sequence[Any]:
        """The shapes that the operands of the node at a position have after some changes."""
        node = self.graph.nodes[position]
        shapes: dict[Tensor | None, Any] = {tensor: array.shape for tensor, array in contents.items()}
        if any(tensor and tensor not in shapes for tensor in node.inputs):
            earlier = replace(self.graph, outputs=[], nodes=self.graph.nodes[:position])
            inferred = infer_types(_edited(earlier, changes))
            for before, after in zip(earlier.nodes, inferred.nodes, strict=True):
                shapes.update(zip(before.outputs, (tensor.shape for tensor in after.outputs), strict=True))
        return [shapes.get(tensor) for tensor in node.inputs]


def _edited(
    graph: Graph,
    changes: Mapping[Tensor, Change],
    options: Mapping[Node, Mapping[str, Any]] | None = None,
    results: Callable[[Tensor], Tensor] | None = None,
) -> Graph:
    """A copy of a graph with new leaves, options and results, whose types are yet to be inferred."""
    replaced = {old: _holding(change[0], _stored(change)) for old, change in changes.items()}
    if results:
        replaced.update({tensor: results(tensor) for node in graph.nodes for tensor in node.outputs})
    edited = substitute(graph, replaced)
    for old, new in zip(graph.nodes, edited.nodes, strict=True):
        new.options = {**old.options, **(options or {}).get(old, {})}
        if refit := traits_of(new.op).refit_options:
            new.options.update(refit(new))
    return Graph(edited.inputs, edited.outputs, edited.nodes)


def _with_contents(node: Node, contents: Mapping[Tensor, Array]) -> Node:
    """A node as a refit sees it: with the values of its leaves as their data."""
    return replace(
        node, inputs=[replace(t, data=contents[t]) if t and t in contents else t for t in node.inputs]
    )


def _as_changes(node: Node, refitted: Contents) -> dict[Tensor, Change]:
    return {t: (t, refitted[index]) for index, t in enumerate(node.inputs) if t and index in refitted}


def _has_varying_inputs(case: Case) -> bool:
    return any(
        a.tobytes() != b.tobytes()
        for call in case.calls[1:]
        for a, b in zip(call.inputs, case.inputs, strict=False)
    )


def _stored(change: Change) -> Array:
    tensor, array = change
    return np.array(array, tensor.dtype.numpy, order="C")


def _holding(tensor: Tensor, array: Array) -> Tensor:
    """A leaf with the shape of an array, and with its values if it is a constant. Dynamic axes stay so."""
    if tensor.data is not None:
        # A sparse layout belongs to one shape.
        storage = tensor.storage if array.shape == tensor.data.shape else None
        return replace(tensor, shape=array.shape, data=array, storage=storage)
    if tensor.shape is None or None not in tensor.shape or len(tensor.shape) != array.ndim:
        return replace(tensor, shape=array.shape, shape_hint=None)
    shape = tuple(None if old is None else new for old, new in zip(tensor.shape, array.shape, strict=True))
    return replace(tensor, shape=shape, shape_hint=array.shape)
