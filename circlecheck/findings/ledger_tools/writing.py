"""Makes ledger entries of findings."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from circlecheck.files.documents import read_text
from circlecheck.findings.folder import load_case, title
from circlecheck.ledger.files import HEADER, format_entry, read_entries
from circlecheck.oracle.files import write_file, write_folder

#: What `replay` needs of a finding.
_KEPT = ("finding.json", "inputs.npz", "model.tflite", "model.circle")
_CONDITIONS = {
    "empty tensor": "any([t.size == 0 for n in nodes for t in n.inputs])",
    "high rank": "any([t.rank > 4 for n in nodes for t in n.inputs])",
    "NaN or infinity": "any([any(~isfinite(t.real)) for n in nodes for t in n.inputs])",
    "several calls": "calls > 1",
}


def symptom_of(record: Mapping[str, Any]) -> str:
    if record["verdict"] != "mismatch":
        return record["verdict"]
    return {"wrong shape": "shape", "wrong dtype": "dtype"}.get(record["symptom"], "values")


def version_range(version: str) -> str:
    """From this minor version on: `ledger check` tells when a release has mended the fault."""
    match = re.match(r"\d+(\.\d+)?", version)
    return f">={match[0]}" if match else "*"


def draft_fields(folder: Path) -> dict[str, Any]:
    """An entry with the condition that the finding's shrinking has shown to be needed."""
    case, record = load_case(folder)
    ops, guilty = list(record["ops"]), record["guilty_node"]
    conditions = [f"dtype == {record['dtype']!r}"]
    nodes = [node for graph in case.entries() for node in graph.nodes]
    for need in record.get("needs", ()):
        name = need.removeprefix("option ")
        if need in _CONDITIONS:
            conditions.append(_CONDITIONS[need])
        elif guilty < len(nodes) and name in nodes[guilty].options:
            from circlecheck.oracle.ops import OPS

            conditions.append(f"{name} != {OPS[nodes[guilty].op].defaults[name]!r}")
    return {
        "id": record["name"],
        "backends": {record["backend"]["name"]: version_range(record["backend"]["version"])},
        "symptom": symptom_of(record),
        "ops": [ops.pop(guilty), *ops] if ops else ["*"],
        "when": " and ".join(conditions),
        "reason": title(record),
    }


def append_entry(ledger: Path, fields: Mapping[str, Any], finding: Path, reproducer: Path) -> None:
    """Copy the finding's model and inputs to ``reproducer``, and add the entry below what the file holds."""
    files = {name: (finding / name).read_bytes() for name in _KEPT if (finding / name).is_file()}
    existing = read_text(ledger, "ledger") if ledger.exists() else ""
    if not any(line.strip() and not line.lstrip().startswith("#") for line in existing.splitlines()):
        existing += HEADER
    write_folder(reproducer, files)
    relative = Path(os.path.relpath(reproducer, ledger.parent)).as_posix()
    write_file(ledger, existing.rstrip("\n") + "\n" + format_entry({**fields, "reproducer": relative}))


def reproducer_folder(ledger: Path, entry_id: str) -> Path:
    return ledger.with_name(f"{ledger.stem}-reproducers") / re.sub(r"[^\w-]", "-", entry_id)


def record_findings(ledger: Path, folders: Sequence[str]) -> int:
    """Add the findings that a user's ledger lacks, and say how many those were."""
    present = {entry.id for entry in read_entries(ledger)} if ledger.exists() else set()
    if not ledger.exists():
        write_file(ledger, HEADER)
    fresh = [
        (path, fields) for path in map(Path, folders) if (fields := draft_fields(path))["id"] not in present
    ]
    for path, fields in fresh:
        append_entry(ledger, fields, path, reproducer_folder(ledger, fields["id"]))
    return len(fresh)
