"""The operator table, derived from the records, generators and lowerings."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.formats.circle_to_onnx.export import LOWERINGS
from circlecheck.oracle.ops import OPS
from circlecheck.strategies.plan import select_recipes

COLUMNS = ("dtype_rule", "reference", "generator", "onnx")


def operator_rows() -> list[dict[str, Any]]:
    kinds: dict[str, dict[str, None]] = {}
    for recipe in select_recipes():
        if not recipe.is_pattern:
            kinds.setdefault(recipe.name, {})[recipe.kind.type_label] = None
    return [
        {
            "op": name,
            "dtype_rule": callable(op.dtype),
            "reference": op.reference is not None,
            "generator": name in kinds,
            "onnx": name in LOWERINGS,
            "operands": list(op.operands),
            "options": list(op.options),
            "dtypes": list(kinds.get(name, ())),
            "note": op.reason,
        }
        for name, op in sorted(OPS.items())
    ]


def markdown(rows: list[dict[str, Any]]) -> str:
    lines = [
        "# Operators",
        "",
        "Written by `circlecheck ops --markdown`. Every operator has a dtype rule and a shape rule. Operands and",
        "options are named as the builder and the ledger know them. `qint8` is quantized int8. Conventions and",
        "bounds are in [operators/](operators/).",
        "",
        "| Operator | Operands; *options* | Reference | ONNX | Generated dtypes, or why there is no reference |",
        "|---|---|---|---|---|",
    ]
    for row in rows:
        options = f"; *{', '.join(row['options'])}*" if row["options"] else ""
        marks = " | ".join("yes" if row[column] else "no" for column in ("reference", "onnx"))
        last = "; ".join(filter(None, (", ".join(row["dtypes"]), row["note"])))
        lines.append(f"| {row['op']} | {', '.join(row['operands'])}{options} | {marks} | {last} |")
    return "\n".join(lines) + "\n"
