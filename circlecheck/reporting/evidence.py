"""A finding's pictures, made from the files in its folder."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element

from circlecheck.files.npz import load_npz
from circlecheck.findings.folder import load_case
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir.shapes import format_shape
from circlecheck.reporting.drawing import MAX_NODES, draw_graph
from circlecheck.reporting.elements import element
from circlecheck.reporting.plot import MAX_ELEMENTS, draw_plot, wrong_elements

_MAX_TEXT = 6000


def evidence(folder: Path | None) -> list[Element]:
    """A folder that is gone or damaged costs its pictures, not the report."""
    try:
        if folder is None:
            raise InputError("the finding's folder is gone")
        case, record = load_case(folder)
        nodes = [(graph, node) for graph in case.entries() for node in graph.nodes]
        index = record.guilty_node
        graph, guilty = nodes[index] if 0 <= index < len(nodes) else (case.graph, None)
        caption = f"Guilty: {guilty.op}." if guilty else "The graph."
        if guilty and record.blame == "optimiser" and len(nodes) > 1:
            caption = f"The fault shows at {guilty.op}, and needs the other operators too."
        if len(graph.nodes) > MAX_NODES:
            caption += f" {MAX_NODES} of {len(graph.nodes)} operators are drawn."
        figures = [_figure(draw_graph(graph, guilty), caption), _values(folder)]
    except InputError as error:
        return [element("p", f"No pictures: {error}.", class_="quiet")]
    text = element("details", element("summary", "The model as text"), element("pre", repr(case)[:_MAX_TEXT]))
    return [element("div", figures, class_="figures"), text]


def _values(folder: Path) -> Element | None:
    """The first output with wrong values. A crash, or a wrong shape, has none."""
    expected, outputs = (
        load_npz(folder / "expected.npz", "intervals"),
        load_npz(folder / "actual.npz", "outputs"),
    )
    for index in range(len(outputs)):
        keys = [f"{key}_{index}" for key in ("arr", "lower", "upper")]
        if keys[0] not in outputs or not all(key in expected for key in keys):
            break
        actual, value, lower, upper = arrays = [outputs[keys[0]], *(expected[key] for key in keys)]
        if all(array.shape == actual.shape and array.dtype.kind in "biufc" for array in arrays):
            count = int(wrong_elements(actual, lower, upper).sum())
            if count:
                caption = (
                    f"Output {index} {format_shape(actual.shape)}: {count:,} of {actual.size:,} elements "
                )
                caption += "lie outside (crosses) their intervals (bars)."
                caption += (
                    f" {MAX_ELEMENTS} around the worst are shown." if actual.size > MAX_ELEMENTS else ""
                )
                return _figure(draw_plot(actual, value, lower, upper), caption)
    return None


def _figure(picture: Element, caption: str) -> Element:
    return element("figure", picture, element("figcaption", caption))
