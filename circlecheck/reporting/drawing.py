"""Draws a graph as SVG, from top to bottom, with one node marked."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from xml.etree.ElementTree import Element

from circlecheck.oracle.ir import Graph, Node, Tensor
from circlecheck.oracle.ir.shapes import format_shape
from circlecheck.oracle.ir.text import format_node, format_type, format_values, printable
from circlecheck.oracle.ops.record import type_label
from circlecheck.reporting.elements import element

MAX_NODES = 24
_CHARACTER, _HEIGHT, _ROW, _GAP, _LABEL = 7.3, 38, 66, 14, 26


@dataclass(eq=False)
class _Box:
    """With no kind, a bend that leads an edge past a row."""

    kind: str = ""
    lines: tuple[str, ...] = ()
    tip: str = ""
    row: int = 0
    x: float = 0.0
    above: list[_Box] = field(default_factory=list)

    @property
    def width(self) -> float:
        return _CHARACTER * max(map(len, self.lines)) + 20 if self.kind else 0.0


def draw_graph(graph: Graph, guilty: Node | None) -> Element:
    """A large graph is cut down to the nodes that lead up to the guilty one."""
    rows = _rows(_boxes(graph, guilty))
    width = _place(rows)
    height = _ROW * (len(rows) - 1) + _HEIGHT + 4
    boxes = [box for row in rows for box in row]
    return element(
        "svg",
        (_edge(source, box, port) for box in boxes for port, source in enumerate(box.above)),
        (_shape(box) for box in boxes if box.kind),
        class_="graph",
        viewBox=f"-2 -2 {width + 4:.0f} {height}",
        width=width + 4,
        role="img",
        aria_label="The graph" + (f", with {guilty.op} marked as guilty" if guilty else ""),
    )


def _boxes(graph: Graph, guilty: Node | None) -> list[_Box]:
    end = max(MAX_NODES, graph.nodes.index(guilty) + 1 if guilty in graph.nodes else 0)
    boxes: list[_Box] = []
    sources: dict[Tensor, _Box] = {}

    def source(tensor: Tensor) -> _Box:
        if tensor not in sources:
            constant = tensor.data is not None
            kind = "constant" if constant else "state" if tensor.variable else "input"
            name = format_values(tensor.data, 3) if constant else tensor.name
            sources[tensor] = _Box(
                kind, (_short(name), _type(tensor)), f"{tensor.name}: {format_type(tensor)}"
            )
            boxes.append(sources[tensor])
        return sources[tensor]

    shown = graph.nodes[end - MAX_NODES : end]
    for node in shown:
        above = [source(tensor) for tensor in node.inputs if tensor is not None]
        result = _short(", ".join(map(_type, node.outputs)))
        box = _Box("node guilty" if node is guilty else "node", (_short(node.op), result), format_node(node))
        box.above, box.row = above, 1 + max((each.row for each in above), default=-1)
        sources.update(dict.fromkeys(node.outputs, box))
        boxes.append(box)
    for index, tensor in enumerate(graph.outputs[:MAX_NODES]):
        if tensor in sources or len(shown) == len(graph.nodes):
            maker = source(tensor)
            lines = (f"output {index}", _short(tensor.name))
            boxes.append(_Box("output", lines, tensor.name, maker.row + 1, above=[maker]))
    for box in sources.values():
        if not box.above:  # just above its first user
            box.row = min((user.row for user in boxes if box in user.above), default=1) - 1
    return boxes


def _rows(boxes: list[_Box]) -> list[list[_Box]]:
    rows: dict[int, list[_Box]] = defaultdict(list)
    bends: dict[tuple[_Box, int], _Box] = {}
    for box in boxes:
        for port, source in enumerate(box.above):
            for row in range(source.row + 1, box.row):
                if (source, row) not in bends:
                    bends[source, row] = _Box(row=row, above=[box.above[port]])
                    rows[row].append(bends[source, row])
                box.above[port] = bends[source, row]
        rows[box.row].append(box)
    return [rows[row] for row in range(max(rows, default=0) + 1)]


def _place(rows: list[list[_Box]]) -> float:
    """Move each box towards its neighbours, upwards and downwards in turn. Returns the width."""
    for row in rows:
        _spread(row, dict.fromkeys(row, 0.0))
    for _ in range(3):
        for lower in rows[1:]:
            _spread(lower, {box: fmean([each.x for each in box.above] or [box.x]) for box in lower})
        for lower, upper in pairwise(rows[::-1]):
            ports = [(source, _port(box, port)) for box in lower for port, source in enumerate(box.above)]
            _spread(upper, {box: fmean([x for each, x in ports if each is box] or [box.x]) for box in upper})
    boxes = [box for row in rows for box in row]
    left = min((box.x - box.width / 2 for box in boxes), default=0.0)
    for box in boxes:
        box.x -= left
    return max((box.x + box.width / 2 for box in boxes), default=0.0)


def _spread(row: list[_Box], wanted: dict[_Box, float]) -> None:
    row.sort(key=wanted.__getitem__)
    edge = -float("inf")
    for box in row:
        box.x = max(wanted[box], edge + _GAP + box.width / 2)
        edge = box.x + box.width / 2
    drift = fmean([box.x - wanted[box] for box in row] or [0])
    for box in row:
        box.x -= drift


def _port(box: _Box, index: int) -> float:
    """Operands enter from left to right, in their order."""
    return box.x + box.width * ((index + 1) / (len(box.above) + 1) - 0.5)


def _edge(source: _Box, box: _Box, port: int) -> Element:
    start, end, x = source.row * _ROW + _HEIGHT, box.row * _ROW, _port(box, port)
    middle = (start + end) // 2
    path = f"M{source.x:.0f} {start}C{source.x:.0f} {middle} {x:.0f} {middle - 4} {x:.0f} {end - 5}"
    return element("path", class_="edge", d=path + ("v5m-3 -5l3 5l3 -5" if box.kind else f"v{_HEIGHT + 5}"))


def _shape(box: _Box) -> Element:
    top = box.row * _ROW
    corner = 5 if box.kind.startswith("node") else 16
    return element(
        "g",
        element("title", box.tip),
        element("rect", x=box.x - box.width / 2, y=top, width=box.width, height=_HEIGHT, rx=corner),
        element("text", box.lines[0], x=box.x, y=top + 16, class_="name"),
        element("text", box.lines[1], x=box.x, y=top + 31),
        class_=box.kind,
    )


def _type(tensor: Tensor) -> str:
    return _short(type_label(tensor) + format_shape(tensor.shape))


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LABEL else text[: _LABEL - 1] + "…"
