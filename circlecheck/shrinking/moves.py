"""Simpler variants of a case: types, options, bodies. Each move proposes; the shrinker decides."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.ir import DType, Graph, Model, Node, Quantization, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import is_quantized, lead_tensor
from circlecheck.shrinking.editing import Change, Editor, Proposals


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


def single_call(editor: Editor) -> Proposals:
    for call in editor.case.calls[:2] if len(editor.case.calls) > 1 else ():
        yield Case(editor.case.model, [call])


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


def _usual(node: Node, name: str) -> Any:
    """A recurrent cell without its tanh is the odd one, though the schema makes that the default."""
    if name == "activation" and "LSTM" in node.op and node.options[name] != "NONE":
        return "TANH"
    return OPS[node.op].defaults.get(name, node.options[name])


def is_plain(node: Node, name: str) -> bool:
    """Whether an option is at its default, or at the 1 that strides and factors start from."""
    value = node.options[name]
    return value == _usual(node, name) or (
        type(value) is int and value == 1 and not name.endswith(("batch_dims", "_mask"))
    )


def plainer_options(editor: Editor) -> Proposals:
    for node in editor.graph.nodes:
        for name, default in OPS[node.op].defaults.items() if node.op in OPS else ():
            if is_plain(node, name) or (
                isinstance(default, DType | str | bytes) and name not in _choices(node)
            ):
                continue
            values = [_usual(node, name)]
            if type(default) is float:
                values = [default, 1.0]
            elif type(default) is int:
                values = [default, 1, *[2] * (node.options[name] > 2)]
            for value in dict.fromkeys(values):
                if editor.untried(node.name, name, value):
                    yield _with_option(editor, node, name, value)


def _with_option(editor: Editor, node: Node, name: str, value: Any) -> Case | None:
    changes: dict[Tensor, Change] = {}
    shape, image = node.inputs[0], node.inputs[2] if len(node.inputs) > 2 else None
    if (
        "TRANSPOSE" in node.op
        and name.startswith("stride")
        and shape in editor.leaves
        and image
        and image.shape
    ):
        # The output's size is spelled out, and follows the stride.
        assert shape
        sizes, axis, stride = editor.leaves[shape].copy(), "dhw".index(name[-1]) - 4, node.options[name]
        steps = (image.shape[axis] or 1) - 1
        sizes[axis] -= steps * (stride - value)
        kernel = node.inputs[1].shape[axis - (len(sizes) == 5)] if node.options["padding"] == "VALID" else 1  # type: ignore
        reach = ((kernel or 1) - 1) * node.options.get(f"dilation_{name[-1]}_factor", 1)
        sizes[axis] = min(sizes[axis], (steps + 1) * value + reach)
        changes[shape] = shape, sizes
    if name in ("adj_x", "adj_y") and (matrix := node.inputs[name == "adj_y"]) in editor.data:
        assert matrix
        if matrix.quant is None or matrix.quant.per_tensor:
            changes[matrix] = matrix, editor.data[matrix].swapaxes(-1, -2)
    return editor.rebuild(changes, options={node: {name: value}})


def plainer_quantization(editor: Editor) -> Proposals:
    """One scale for all channels."""
    changes: dict[Tensor, Change] = {}
    for tensor, array in editor.data.items():
        if tensor.quant and not tensor.quant.per_tensor and not tensor.quant.block_size:
            quant = Quantization(tensor.quant.scale[0], tensor.quant.zero_point[0])
            changes[tensor] = replace(tensor, quant=quant), array
    if changes:
        yield editor.rebuild(changes)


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
