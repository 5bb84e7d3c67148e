"""The operator table, derived from the records, generators and lowerings."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.formats.circle_to_onnx.export import LOWERINGS
from circlecheck.oracle.ir.dialects import split_name
from circlecheck.oracle.ops.registry import records
from circlecheck.strategies.plan import select_recipes

#: What the table of each dialect marks with yes or no.
COLUMNS = {"circle": ("dtype_rule", "reference", "generator", "onnx"), "onnx": ("reference", "generator")}


def operator_rows(dialect: str = "circle") -> list[dict[str, Any]]:
    dtypes: dict[str, dict[str, None]] = {}
    for recipe in select_recipes(dialect=dialect):
        if not recipe.is_pattern:
            dtypes.setdefault(recipe.name, {})[recipe.kind.type_label] = None
    rows = []
    for name, op in sorted(records(dialect).items()):
        marks = {"reference": op.reference is not None, "generator": name in dtypes}
        if dialect == "circle":
            row = {"op": name, "dtype_rule": callable(op.dtype), **marks, "onnx": name in LOWERINGS}
        else:
            domain, op_type = split_name(name)
            row = {"op": op_type, "domain": domain, **marks}
        details = {"operands": list(op.operands), "options": list(op.options)}
        rows.append({**row, **details, "dtypes": list(dtypes.get(name, ())), "note": op.reason})
    return rows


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
