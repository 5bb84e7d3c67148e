"""Rebuilds a case around changed operands."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Array, Graph, Model, Node, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes import infer_types, validate
from circlecheck.strategies.cases import with_other_data

#: A leaf with new contents: the tensor to put in its place, and its stored values.
Change = tuple[Tensor, Array]
#: What a move yields; ``None`` stands for a variant that was not valid.
Proposals = Iterator[Case | None]

_AXES = ("axis", "axes", "perm", "split_dim")


class Editor:
    """The leaves (inputs, constants, state) of a case.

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
            op = OPS.get(node.op)
            for index, tensor in enumerate(node.inputs):
                if tensor is None or not tensor.dtype.is_numeric:
                    continue
                if tensor.variable:
                    self.leaves[tensor] = np.zeros(
                        [size or 0 for size in tensor.shape or ()], tensor.dtype.numpy
                    )
                elif tensor.data is not None:
                    self.leaves[tensor] = tensor.data
                if op and index in op.structural + op.integers:
                    self.structural.add(tensor)
                    if op.operands[index] in _AXES and tensor in self.leaves:
                        self.axes[tensor] = node
                    elif index not in op.structural or op.operands[index] == "segment_ids":
                        self.indices.add(tensor)
        self.data = {t: x for t, x in self.leaves.items() if t not in self.structural and t.dtype.is_numeric}

    def untried(self, *key: Hashable) -> bool:
        """True only once for a key, so that a move that starts again skips what did not work before."""
        fresh = key not in self._tried
        self._tried.add(key)
        return fresh

    def resized(self, changes: Mapping[Tensor, Change]) -> Case | None:
        """``rebuild``, with the sizes and indices that the changes have put out of range made to fit."""
        changes = dict(changes)
        for position, node in enumerate(self.graph.nodes):
            if traits_of(node.op).refit:
                with contextlib.suppress(LookupError, ValueError, TypeError, CheckFailure):
                    changes |= self._refitted(position, changes)
        return self.rebuild(changes)

    def _refitted(self, position: int, changes: Mapping[Tensor, Change]) -> dict[Tensor, Change]:
        node = self.graph.nodes[position]
        contents = {t: changes[t][1] if t in changes else x for t, x in self.leaves.items()}
        shapes: dict[Tensor | None, Any] = {tensor: array.shape for tensor, array in contents.items()}
        if any(tensor and tensor not in shapes for tensor in node.inputs):
            earlier = self.graph.nodes[:position]
            inferred = infer_types(self._edited(changes, earlier, []))
            for before, after in zip(earlier, inferred.nodes, strict=True):
                shapes.update(zip(before.outputs, (tensor.shape for tensor in after.outputs), strict=True))
        old: Any = [self.leaves[t].shape if t in self.leaves else t and t.shape for t in node.inputs]
        operands = [replace(t, data=contents[t]) if t and t in contents else t for t in node.inputs]
        new: Any = [shapes.get(tensor) for tensor in node.inputs]
        refitted = traits_of(node.op).refit(replace(node, inputs=operands), old, new)
        return {t: (t, refitted[i]) for i, t in enumerate(node.inputs) if t and i in refitted}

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
            graph = infer_types(self._edited(changes, self.graph.nodes, self.graph.outputs, options, results))
            validate(graph)
        except CheckFailure:
            return None
        feeds = [_stored(changes[t]) if t in changes else self.leaves[t] for t in self.graph.inputs]
        if has_varying_inputs(self.case):
            return with_other_data(graph, feeds)
        return Case(Model(graph), [Invocation(feeds)] * len(self.case.calls))

    def _edited(
        self,
        changes: Mapping[Tensor, Change],
        nodes: list[Node],
        outputs: list[Tensor],
        options: Mapping[Node, Mapping[str, Any]] | None = None,
        results: Callable[[Tensor], Tensor] | None = None,
    ) -> Graph:
        renamed: dict[Tensor | None, Tensor] = {
            old: _holding(change[0], _stored(change)) for old, change in changes.items()
        }
        if results:
            renamed.update({tensor: results(tensor) for node in nodes for tensor in node.outputs})
        edited = []
        for node in nodes:
            inputs = [renamed.get(tensor, tensor) for tensor in node.inputs]
            settings = {**node.options, **(options or {}).get(node, {})}
            # RESHAPE may give its shape twice.
            if settings.get("new_shape") and inputs[-1] and inputs[-1].data is not None and len(inputs) > 1:
                settings["new_shape"] = tuple(inputs[-1].data.ravel().tolist())
            produced = [renamed.get(tensor, tensor) for tensor in node.outputs]
            edited.append(replace(node, inputs=inputs, outputs=produced, options=settings))
        return Graph(
            [renamed.get(t, t) for t in self.graph.inputs], [renamed.get(t, t) for t in outputs], edited
        )


def has_varying_inputs(case: Case) -> bool:
    return any(
        a.tobytes() != b.tobytes()
        for call in case.calls[1:]
        for a, b in zip(call.inputs, case.inputs, strict=False)
    )


def _stored(change: Change) -> Array:
    return np.array(change[1], change[0].dtype.numpy, order="C")


def _holding(tensor: Tensor, array: Array) -> Tensor:
    if tensor.data is not None:
        # A sparse layout belongs to one shape.
        storage = tensor.storage if array.shape == tensor.data.shape else None
        return replace(tensor, shape=array.shape, data=array, storage=storage)
    if tensor.shape is None or None not in tensor.shape or len(tensor.shape) != array.ndim:
        return replace(tensor, shape=array.shape, shape_hint=None)
    shape = tuple(None if old is None else new for old, new in zip(tensor.shape, array.shape, strict=True))
    return replace(tensor, shape=shape, shape_hint=array.shape)
