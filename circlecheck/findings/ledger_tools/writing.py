"""Makes ledger entries of findings."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from circlecheck.files.documents import read_text
from circlecheck.findings.folder import load_case
from circlecheck.findings.ledger_tools.wrong_values import stated_value
from circlecheck.findings.record import FindingRecord
from circlecheck.findings.text import title
from circlecheck.ledger.entry import ANY_OPERATORS
from circlecheck.ledger.files import FaultTable, parse_entry, read_entries, with_entry
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file, write_folder
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops import record_of
from circlecheck.targets.live import LiveTarget
from circlecheck.targets.target import Target

_CONDITIONS = {
    "empty tensor": "any([t.size == 0 for n in nodes for t in n.inputs])",
    "high rank": "any([t.rank > 4 for n in nodes for t in n.inputs])",
    "NaN or infinity": "any([any(~isfinite(t.real)) for n in nodes for t in n.inputs])",
    "a zero point that is not 0": "any([any(t.zero_point != 0) for n in nodes for t in n.inputs + n.outputs])",
    "a rank over 6": "any([t.rank > 6 for n in nodes for t in n.inputs + n.outputs])",
    "several calls": "calls > 1",
}


def symptom_of(record: FindingRecord) -> str:
    if record.verdict != "mismatch":
        return record.verdict
    return {"wrong shape": "shape", "wrong dtype": "dtype"}.get(record.symptom, "values")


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
        backends=[record.backend.name],
        symptom=symptom_of(record),
        ops=ops,
        when=" and ".join(conditions),
        harm=record.harm,
        reason=title(record),
        reproducer=str(folder.resolve()),
    )


def _condition_for(need: str, subject: Node) -> str | None:
    name, record = need.removeprefix("option "), record_of(subject)
    if record and name in record.defaults:
        return f"{name} != {record.defaults[name]!r}"
    return _CONDITIONS.get(need)


def narrow(table: FaultTable, target: Target) -> None:
    """Let an entry without a ``where`` state the wrong value, if experiments on a backend show one."""
    entry = parse_entry(table, Path(table.reproducer))
    if entry.is_broad and not table.where:
        table.where = stated_value(entry, target.check(load_case(entry.reproducer)[0]), target)


def breadth_warning(table: FaultTable) -> str | None:
    entry = parse_entry(table, Path(table.reproducer))
    if entry.is_broad:
        return f"{table.id} is broad: it excuses any wrong value. State the value in `where`, as near(actual, ...)."
    conditions = [condition.text for condition in (entry.when, entry.where) if condition]
    if "crash" in entry.symptoms and not any(" and " in text or "message" in text for text in conditions):
        return f"{table.id} is broad: it excuses any crash of these operators. Say in `when` what the crash needs."
    return None


def append_entry(ledger: Path, table: FaultTable, reproducer: Path, *, with_results: bool = True) -> None:
    """Copy what `replay` needs of an entry's finding to ``reproducer``, and add the entry to a ledger.

    :param with_results: whether to keep the wrong results too, which the reproducer must then go on giving.
    """
    finding = Path(table.reproducer)
    record = load_case(finding)[1]
    names = [
        "finding.json",
        "inputs.npz",
        record.model,
        *(n for e in record.earlier for n in (e.model, e.inputs)),
    ]
    if with_results and (finding / "actual.npz").exists():
        names.append("actual.npz")
    existing = read_text(ledger, "ledger") if ledger.exists() else ""
    write_folder(reproducer, {Path(name).name: (finding / Path(name).name).read_bytes() for name in names})
    relative = Path(os.path.relpath(reproducer, ledger.parent)).as_posix()
    write_file(ledger, with_entry(existing, structs.replace(table, reproducer=relative)))


def reproducer_folder(ledger: Path, entry_id: str) -> Path:
    return ledger.with_name(f"{ledger.stem}-reproducers") / re.sub(r"[^\w-]", "-", entry_id)


def record_findings(ledger: Path, folders: Sequence[str]) -> list[str]:
    """Add the findings that a user's ledger lacks, and say so in a few sentences."""
    if not ledger.exists():
        write_file(ledger, with_entry("", None))
    present = {entry.id for entry in read_entries(ledger)}
    tables = [table for folder in folders if (table := draft_entry(Path(folder))).id not in present]
    for table in tables:
        record = load_case(Path(table.reproducer))[1]
        # A device's results cannot be experimented on.
        with contextlib.suppress(InputError), LiveTarget(record.backend.to_spec(), record.rounding) as target:
            narrow(table, target)
        append_entry(ledger, table, reproducer_folder(ledger, table.id))
    added = f"Added {len(tables)} entries to {ledger}; check their conditions and give reasons."
    return [added, *filter(None, map(breadth_warning, tables))]
