"""A comparison of two models as text for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from pathlib import Path

from circlecheck.comparing.record import Comparison, Difference, Layer, Port
from circlecheck.oracle.ir.text import printable
from circlecheck.reporting.console import counted, table

_ROWS_SHOWN, _OPS_SHOWN, _NAME_CHARACTERS = 10, 8, 44
LAYER_COLUMNS = (
    "layer",
    "operator",
    "what is wrong",
    "effect on outputs",
    "own error",
    "rounding alone",
    "clipping",
)


def render(comparison: Comparison, page: Path) -> str:
    parts = [
        _listing("Inputs", comparison.inputs),
        _listing("Outputs", comparison.outputs),
        _layer_table(comparison.ranked_layers),
        "\n".join(map(printable, comparison.notes)),
        _difference(comparison.difference) if comparison.difference else "",
        f"{conclusion(comparison)}\nReport: {page}",
    ]
    return "\n\n".join(filter(None, parts))


def conclusion(comparison: Comparison) -> str:
    if comparison.verdict == "differ":
        return "The models DIFFER."
    if comparison.verdict == "undetermined":
        return "Whether the models agree could NOT be told."
    kinds = ", ".join(f"{label} ({count})" for label, count in comparison.samples.items())
    what = "lose no more than their rounding must" if comparison.lossy else "agree"
    return (
        f"The models {what}, at {counted(len(comparison.layers), 'paired tensor')} on "
        f"{counted(sum(comparison.samples.values()), 'sample')}: {kinds}. That is evidence, not proof."
    )


def port_text(port: Port) -> str:
    names = f"{shortened(port.before)} {port.before_type} = {shortened(port.after)} {port.after_type}"
    parts = [f"paired by {port.paired_by}"]
    if port.axes:
        parts.append(f"axes {','.join(map(str, port.axes))}")
    if port.error is not None:
        parts.append(f"relative error up to {port.error:.2g}")
    return f"{names}: {', '.join(filter(None, [*parts, port.remark]))}"


def layer_row(layer: Layer) -> list[str]:
    shares = (
        "-" if share is None else f"{share:.2%}"
        for share in (layer.effect, layer.error, layer.expected, layer.clipping)
    )
    return [shortened(layer.before), layer.op, layer.cause or layer.remark, *shares]


def shortened(name: str) -> str:
    """A name's end, which is where converters put what tells tensors apart."""
    return printable(name if len(name) <= _NAME_CHARACTERS else "..." + name[3 - _NAME_CHARACTERS :])


def _listing(heading: str, ports: Sequence[Port]) -> str:
    lines = [port_text(port) for port in ports[:_ROWS_SHOWN]]
    if len(ports) > _ROWS_SHOWN:
        lines.append(f"... and {len(ports) - _ROWS_SHOWN} more in the report")
    return f"{heading}\n" + textwrap.indent("\n".join(lines), "  ") if ports else ""


def _layer_table(layers: Sequence[Layer]) -> str:
    if not layers:
        return ""
    heading = f"Where the accuracy goes ({min(len(layers), _ROWS_SHOWN)} of {counted(len(layers), 'layer')})"
    rows = [LAYER_COLUMNS, *map(layer_row, layers[:_ROWS_SHOWN])]
    return f"{heading}\n" + textwrap.indent(table(rows, left=3), "  ")


def _difference(difference: Difference) -> str:
    if not difference.before:
        return f"DIFFERENCE {printable(difference.message)}"
    lines = [
        f"before: {_operators(difference.before_ops)}",
        f"after:  {_operators(difference.after_ops)}",
        f"on {difference.sample}: {printable(difference.message)}",
    ]
    if difference.command:
        lines.append(f"$ {printable(difference.command)}")
    return f"DIFFERENCE at '{printable(difference.before)}'\n" + textwrap.indent("\n".join(lines), "  ")


def _operators(ops: Sequence[str]) -> str:
    if len(ops) > _OPS_SHOWN:
        return f"{len(ops)} operators from {ops[0]} to {ops[-1]}"
    return " + ".join(ops) or "no operator"
