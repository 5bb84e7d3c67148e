"""A readable text form of graphs."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.ir.graph import Graph, Model, Node, Tensor
from circlecheck.oracle.ir.shapes import format_shape

_SHOWN_VALUES = 8


def printable(name: str) -> str:
    """A name from a model, with nothing that could steer a terminal or start a new line."""
    return name if name.isprintable() else name.encode("unicode_escape").decode("ascii")


def first_line(text: object) -> str:
    return str(text).partition("\n")[0]


def format_type(tensor: Tensor) -> str:
    return f"{tensor.dtype}{format_shape(tensor.shape)}{tensor.quant or ''}"


def format_values(array: Any, limit: int = _SHOWN_VALUES) -> str:
    values = np.asarray(array)
    shown = ", ".join(printable(str(value)) for value in values.flat[:limit])
    if values.ndim == 0:
        return shown
    return f"[{shown}, ...]" if values.size > limit else f"[{shown}]"


def _format_option(value: Any) -> str:
    if isinstance(value, Graph):
        return "@" + printable(value.name)
    if isinstance(value, Tensor):
        return format_type(value) + ("" if value.data is None else f" {format_values(value.data)}")
    if isinstance(value, tuple | list):
        return "[" + ", ".join(map(_format_option, value)) + "]"
    if isinstance(value, bytes):
        return f"<{len(value)} bytes>"
    return f"{value:.7g}" if isinstance(value, float) else printable(str(value))


def format_node(node: Node) -> str:
    arguments = ["_" if tensor is None else printable(tensor.name) for tensor in node.inputs]
    arguments += [
        f"{name}={_format_option(value)}"
        for name, value in node.options.items()
        if not (value is None or value is False or (isinstance(value, str) and value == "NONE"))
    ]
    results = ", ".join(f"{printable(tensor.name)}: {format_type(tensor)}" for tensor in node.outputs)
    return f"{results + ' = ' if results else ''}{node.op}({', '.join(arguments)})"


def _format_one(graph: Graph) -> str:
    inputs = ", ".join(f"{printable(tensor.name)}: {format_type(tensor)}" for tensor in graph.inputs)
    lines = [f"graph {printable(graph.name)}({inputs}):"]
    for tensor in graph.tensors():
        if tensor.variable:
            lines.append(f"  state {printable(tensor.name)}: {format_type(tensor)}")
        elif tensor.data is not None:
            lines.append(
                f"  const {printable(tensor.name)}: {format_type(tensor)} = {format_values(tensor.data)}"
            )
    lines += [f"  {format_node(node)}" for node in graph.nodes]
    lines.append("  return " + ", ".join(printable(tensor.name) for tensor in graph.outputs))
    return "\n".join(lines)


def format_graph(graph: Graph) -> str:
    """The graph, then its subgraphs."""
    return "\n\n".join(map(_format_one, graph.walk()))


def format_model(model: Model) -> str:
    signatures = [
        printable(
            f"signature {each.key}({', '.join(each.inputs)}) -> {', '.join(each.outputs)} = @{each.graph.name}"
        )
        for each in model.signatures
    ]
    return "\n\n".join([*map(_format_one, model.graphs()), *(["\n".join(signatures)] if signatures else [])])
