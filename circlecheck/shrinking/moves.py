"""Simpler variants of a case: types, shapes, options, values. Each move proposes; the shrinker decides."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.case import Case, Invocation
from circlecheck.oracle.ir import Array, DType, Graph, Model, Node, Quantization, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import is_quantized, lead_tensor
from circlecheck.shrinking.editing import Change, Editor

Proposals = Iterator[Case | None]
Axis = tuple[Tensor, int]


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
        return editor.rebuild(changes, results=lambda t: new(t) if matches(t) else t) if changes else None

    def to(dtype: DType) -> Callable[[Tensor], Tensor]:
        return lambda tensor: replace(tensor, dtype=dtype, quant=None, storage=None)

    def shifted(tensor: Tensor) -> Tensor:
        assert tensor.quant
        quant = Quantization(tensor.quant.scale, tensor.quant.zero_point - 128, tensor.quant.axis)
        return replace(tensor, dtype=DType.INT8, quant=quant)

    def alike(tensor: Tensor) -> bool:
        return tensor.dtype is old and is_quantized(tensor) == quantized

    if quantized:
        yield retyped(is_quantized, to(DType.FLOAT32), lambda t, x: t.quant.dequantize(x))
        if old is DType.UINT8:
            yield retyped(alike, shifted, lambda t, x: x.astype(np.int16) - 128)
    elif old is not DType.FLOAT32 and old.is_numeric and not old.is_complex:
        yield retyped(alike, to(DType.FLOAT32), lambda t, x: x)
        if old.is_integer and old is not DType.INT32:
            yield retyped(alike, to(DType.INT32), lambda t, x: x)


def static_shapes(editor: Editor) -> Proposals:
    """Pin dynamic dimensions, and make constants of shapes that are fed at run time."""
    inputs = {tensor: editor.leaves[tensor] for tensor in editor.graph.inputs}
    if pinned := {t: (replace(t, shape=x.shape), x) for t, x in inputs.items() if t.shape != x.shape}:
        yield editor.rebuild(pinned)
    fixed = {t: replace(t, shape=x.shape, data=x) for t, x in inputs.items() if t in editor.structural}
    if fixed:
        graph = editor.graph
        nodes = [replace(node, inputs=[t and fixed.get(t, t) for t in node.inputs]) for node in graph.nodes]
        fed = {tensor: array for tensor, array in inputs.items() if tensor not in fixed}
        graph = Graph(list(fed), [fixed.get(tensor, tensor) for tensor in graph.outputs], nodes)
        yield Editor(Case(Model(graph), [Invocation(list(fed.values()))] * len(editor.case.calls))).rebuild()


def smaller_shapes(editor: Editor) -> Proposals:
    """Cut axes of one size together, since operators mostly tie them, then fewer at a time."""
    by_size: dict[int, list[Axis]] = {}
    for tensor, array in editor.leaves.items():
        if tensor in editor.data or tensor.data is None or array.ndim > 1 or array.size > 8:
            for axis, size in enumerate(array.shape):
                if size != 1:
                    by_size.setdefault(size, []).append((tensor, axis))
    for size, axes in sorted(by_size.items(), reverse=True):
        from_end: dict[int, list[Axis]] = {}
        for tensor, axis in axes:
            from_end.setdefault(editor.leaves[tensor].ndim - axis, []).append((tensor, axis))
        groups = [axes, *from_end.values(), *([axis] for axis in axes)]
        groups += [list(group) for n in (2, 3) if len(axes) <= 5 for group in itertools.combinations(axes, n)]
        half = (size + 1) // 2
        parts = [(0, 1), (size - 1, size), (0, half), (size - half, size), (0, size - 1), (1, size)]
        for group in dict.fromkeys(map(tuple, groups)):
            for start, stop in dict.fromkeys(parts if size else [(0, 1)]):
                case = _cut(editor, group, size, start, stop)
                yield case
                if case is None and stop - start == size - 1:
                    break


def _cut(editor: Editor, axes: Sequence[Axis], size: int, start: int, stop: int) -> Case | None:
    changes: dict[Tensor, Change] = {}
    for old, axis in axes:
        tensor, array = changes.get(old, (old, editor.leaves[old]))
        quant = tensor.quant
        if quant is not None and not quant.per_tensor:
            if quant.block_size:
                return None
            if axis == quant.axis or array.ndim == 1:
                kept = slice(start, stop)
                tensor = replace(
                    tensor, quant=Quantization(quant.scale[kept], quant.zero_point[kept], quant.axis)
                )
        if size:
            array = array.take(range(start, stop), axis)
        else:
            array = np.ones((*array.shape[:axis], 1, *array.shape[axis + 1 :]))
        changes[old] = tensor, array
    if case := editor.rebuild(changes):
        return case
    # A constant may spell the size out, as RESHAPE's and SLICE's do.
    for tensor in editor.structural.intersection(editor.leaves).difference(changes):
        array = editor.leaves[tensor]
        changes[tensor] = tensor, np.where(array == size, stop - start, array)
    return editor.rebuild(changes) if len(changes) > len(dict(axes)) else None


def lower_ranks(editor: Editor) -> Proposals:
    """Drop an axis of size 1 from every operand that reaches it."""
    rank = max((array.ndim for array in editor.data.values()), default=0)
    for back in range(rank, 0, -1) if rank > 1 else ():
        having = {t: x for t, x in editor.data.items() if x.ndim >= back}
        if any(x.shape[-back] != 1 or (t.quant and not t.quant.per_tensor) for t, x in having.items()):
            continue
        changes = {tensor: (tensor, array.squeeze(-back)) for tensor, array in having.items()}
        axis = rank - back
        for tensor, array in editor.leaves.items():
            if tensor in editor.structural and array.ndim and len(array) == rank:
                if sorted(array.ravel().tolist()) == list(range(rank)):
                    changes[tensor] = tensor, (array - (array > axis))[array != axis]
                else:
                    changes[tensor] = tensor, np.delete(array, axis, 0)
        yield editor.rebuild(changes)


def is_plain(node: Node, name: str) -> bool:
    """Whether an option is at its default, or at the 1 that strides and factors start from."""
    value, default = node.options[name], OPS[node.op].defaults.get(name, node.options[name])
    return value == default or (type(value) in (int, float) and value == 1 and name != "batch_dims")


def plainer_options(editor: Editor) -> Proposals:
    for node in editor.graph.nodes:
        for name, default in OPS[node.op].defaults.items() if node.op in OPS else ():
            if is_plain(node, name) or (
                isinstance(default, DType | str | bytes) and name not in _choices(node)
            ):
                continue
            kind = type(default)
            for value in (
                (1.0,) if kind is float else (default, 1) if kind is int and default != 1 else (default,)
            ):
                yield editor.rebuild(options={node: {name: value}})


def _choices(node: Node) -> list[str]:
    return [name for name, spec in OPS[node.op].options.items() if hasattr(spec, "members")]


def shorter_bodies(editor: Editor) -> Proposals:
    """Bypass a subgraph's node where an operand can stand in for its result."""
    for node in editor.graph.nodes:
        for name, body in node.options.items():
            for inner in reversed(body.nodes) if isinstance(body, Graph) else ():
                for operand in inner.inputs if len(inner.outputs) == 1 else ():
                    result = inner.outputs[0]
                    if (
                        operand
                        and _alike(operand, result)
                        and (operand.data is None or result not in body.outputs)
                    ):
                        yield editor.rebuild(options={node: {name: _bypassed(body, inner, operand)}})
                        break


def _alike(a: Tensor, b: Tensor) -> bool:
    return a.dtype is b.dtype and a.shape == b.shape and a.quant == b.quant


def _bypassed(body: Graph, gone: Node, operand: Tensor) -> Graph:
    result = gone.outputs[0]
    outputs = [operand if tensor is result else tensor for tensor in body.outputs]
    needed, nodes = set(outputs), []
    for node in reversed(body.nodes):
        if node is not gone and (not node.outputs or not needed.isdisjoint(node.outputs)):
            nodes.append(replace(node, inputs=[operand if t is result else t for t in node.inputs]))
            needed.update(tensor for tensor in nodes[-1].inputs if tensor)
    return Graph(body.inputs, outputs, nodes[::-1], body.name)


def _tame(array: Array) -> Array:
    return np.where(np.abs(array) < 1e4, array, 3)


def _rounded(digits: int) -> Callable[[Array], Array]:
    def move(array: Array) -> Array:
        # Never to zero, which has faults of its own.
        rounded = np.round(array, digits)
        return np.where((rounded == 0) | ~np.isfinite(rounded), array, rounded)

    return move


_VALUE_MOVES: tuple[Callable[[Array], Array], ...] = (
    np.ones_like,
    lambda array: np.where(np.isnan(array), 1, array),
    lambda array: np.where(np.isinf(array), 1, array),
    lambda array: np.where(np.isfinite(array), _tame(array), array),
    _rounded(0),
    _rounded(2),
)


def plainer_values(editor: Editor) -> Proposals:
    for tensor, array in editor.data.items():
        if tensor.variable or tensor.dtype is DType.BOOL or tensor.dtype.is_complex:
            continue
        zero = int(tensor.quant.zero_point.flat[0]) if tensor.quant else 0
        values = array.astype(np.float64) - zero
        for move in _VALUE_MOVES:
            plainer = move(values)
            if tensor.dtype.is_integer:
                plainer = np.clip(plainer, tensor.dtype.min - zero, tensor.dtype.max - zero)
            # Untouched elements keep their very bits, which float64 may not hold.
            changed = ~((plainer == values) | (np.isnan(plainer) & np.isnan(values)))
            new = np.where(changed, (plainer + zero).astype(array.dtype), array)
            if new.tobytes() != array.tobytes():
                yield editor.rebuild({tensor: (tensor, new)})


MOVES: tuple[Callable[[Editor], Proposals], ...] = (
    static_shapes,
    shorter_bodies,
    plainer_options,
    plainer_types,
    smaller_shapes,
    lower_ranks,
    plainer_values,
)
