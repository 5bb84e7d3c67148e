"""A comparison of two models as an HTML page."""

from __future__ import annotations

from circlecheck.comparing.loss import BEYOND
from circlecheck.comparing.parting import Parting
from circlecheck.comparing.record import Comparison
from circlecheck.judging.whole_model import LayerError
from circlecheck.reporting import html
from circlecheck.reporting.comparison_text import LAYER_COLUMNS, conclusion, layer_row, port_text
from circlecheck.reporting.depth_plot import draw_depth
from circlecheck.reporting.drawing import draw_graph
from circlecheck.reporting.elements import Content, element


def render(comparison: Comparison, parting: Parting | None) -> str:
    ranked = [html.row(*layer_row(layer)) for layer in comparison.ranked_layers]
    sections: dict[str, tuple[str, Content]] = {
        "difference": ("Where they part", _difference(comparison, parting)),
        "depth": ("Error along the model", _depth(comparison)),
        "layers": ("Where the accuracy goes", [html.table(LAYER_COLUMNS, ranked)] if ranked else []),
        "inputs": ("Inputs", [html.bullets(map(port_text, comparison.inputs))] if comparison.inputs else []),
        "outputs": (
            "Outputs",
            [html.bullets(map(port_text, comparison.outputs))] if comparison.outputs else [],
        ),
        "notes": ("Notes", [html.bullets(comparison.notes)] if comparison.notes else []),
    }
    files = f"{comparison.before} against {comparison.after}"
    return html.document("Comparison", files, f"{files}. {conclusion(comparison)}", sections)


def _difference(comparison: Comparison, parting: Parting | None) -> list[Content]:
    difference = comparison.difference
    if difference is None:
        return []
    parts: list[Content] = [element("p", difference.message)]
    if parting:
        sides = (comparison.before, parting.stretch.before), (comparison.after, parting.stretch.after)
        figures = (
            element(
                "figure",
                element("figcaption", name),
                draw_graph(graph, graph.nodes[-1] if graph.nodes else None),
            )
            for name, graph in sides
        )
        parts.append(element("div", figures, class_="figures"))
    return [*parts, element("pre", difference.command) if difference.command else None]


def _depth(comparison: Comparison) -> list[Content]:
    layers = comparison.layers
    if len(layers) < 2:
        return []
    parted = comparison.difference.before if comparison.difference else None
    wrong = [at for at, layer in enumerate(layers) if layer.cause or layer.before == parted]
    total = [LayerError(layer.before, layer.op, layer.total_error, 0.0) for layer in layers]
    plots = [draw_depth(total, "marks: the difference, with all that came before", wrong)]
    if comparison.lossy:
        own = [LayerError(each.before, each.op, each.error or 0.0, each.expected or 0.0) for each in layers]
        plots.append(
            draw_depth(own, f"marks: own error; bars: rounding alone, and {BEYOND:g} times that", wrong)
        )
    return [element("div", plots, class_="figures")]
