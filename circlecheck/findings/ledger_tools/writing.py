"""Makes ledger entries of findings."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from circlecheck.files.documents import read_text
from circlecheck.findings.folder import load_case
from circlecheck.findings.record import FindingRecord
from circlecheck.findings.text import title
from circlecheck.ledger.entry import ANY_OPERATORS
from circlecheck.ledger.files import FaultTable, read_entries, with_entry
from circlecheck.oracle.files import write_file, write_folder
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops import record_of

_CONDITIONS = {
    "empty tensor": "any([t.size == 0 for n in nodes for t in n.inputs])",
    "high rank": "any([t.rank > 4 for n in nodes for t in n.inputs])",
    "NaN or infinity": "any([any(~isfinite(t.real)) for n in nodes for t in n.inputs])",
    "several calls": "calls > 1",
}


def symptom_of(record: FindingRecord) -> str:
    if record.verdict != "mismatch":
        return record.verdict
    return {"wrong shape": "shape", "wrong dtype": "dtype"}.get(record.symptom, "values")


def version_range(version: str) -> str:
    """A range from this minor version on: `ledger check` tells when a release has mended the fault."""
    match = re.match(r"\d+(\.\d+)?", version)
    return f">={match[0]}" if match else "*"


def draft_entry(folder: Path) -> FaultTable:
    """An entry with the condition that the finding's shrinking has shown to be needed."""
    case, record = load_case(folder)
    nodes = [node for graph in case.entries() for node in graph.nodes]
    ops, conditions = [ANY_OPERATORS], [f"dtype == {record.dtype!r}"]
    if record.earlier:
        conditions = ["earlier > 0"]
    elif 0 <= record.guilty_node < len(nodes):
        subject = nodes.pop(record.guilty_node)
        ops = [node.op for node in (subject, *nodes)]
        conditions += filter(None, (_condition_for(need, subject) for need in record.needs))
    return FaultTable(
        id=record.name,
        backends={record.backend.name: version_range(record.backend.version)},
        symptom=symptom_of(record),
        ops=ops,
        when=" and ".join(conditions),
        reason=title(record),
        reproducer=str(folder.resolve()),
    )


def _condition_for(need: str, subject: Node) -> str | None:
    name, record = need.removeprefix("option "), record_of(subject)
    if record and name in record.defaults:
        return f"{name} != {record.defaults[name]!r}"
    return _CONDITIONS.get(need)


def append_entry(ledger: Path, table: FaultTable, reproducer: Path) -> None:
    """Copy what `replay` needs of an entry's finding to ``reproducer``, and add the entry to a ledger."""
    finding = Path(table.reproducer)
    record = load_case(finding)[1]
    names = [
        "finding.json",
        "inputs.npz",
        record.model,
        *(n for e in record.earlier for n in (e.model, e.inputs)),
    ]
    existing = read_text(ledger, "ledger") if ledger.exists() else ""
    write_folder(reproducer, {Path(name).name: (finding / Path(name).name).read_bytes() for name in names})
    relative = Path(os.path.relpath(reproducer, ledger.parent)).as_posix()
    write_file(ledger, with_entry(existing, structs.replace(table, reproducer=relative)))


def reproducer_folder(ledger: Path, entry_id: str) -> Path:
    return ledger.with_name(f"{ledger.stem}-reproducers") / re.sub(r"[^\w-]", "-", entry_id)


def record_findings(ledger: Path, folders: Sequence[str]) -> int:
    """Add the findings that a user's ledger lacks, and say how many those were."""
    if not ledger.exists():
        write_file(ledger, with_entry("", None))
    present = {entry.id for entry in read_entries(ledger)}
    tables = [table for folder in folders if (table := draft_entry(Path(folder))).id not in present]
    for table in tables:
        append_entry(ledger, table, reproducer_folder(ledger, table.id))
    return len(tables)
