"""The ledger as a catalogue: for each fault a finding that stands on its own, and an index."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from circlecheck.backends import BackendSpec
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.findings.write_up import write_up
from circlecheck.ledger.entry import KnownFault
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file, write_folder
from circlecheck.targets.live import LiveTarget

_TIMEOUT_SECONDS = 10.0


def write_catalogue(entries: Iterable[KnownFault], out: Path, *, index: bool = True) -> list[KnownFault]:
    """Write each entry's folder from the first of its backends that shows it. Gives those that none did."""
    targets: dict[str, LiveTarget | None] = {}
    rows, missing = [], []
    try:
        for entry in entries:
            for name in entry.backends:
                if name not in targets:
                    targets[name] = _start(name)
                if (target := targets[name]) and (row := _write(entry, target, out)):
                    rows.append(row)
                    break
            else:
                missing.append(entry)
        versions = ", ".join(
            f"{name} {target.info.version}" for name, target in sorted(targets.items()) if target
        )
    finally:
        for target in filter(None, targets.values()):
            target.close()
    header = [
        "# Faults in public runtimes",
        "",
        f"{len(rows)} faults, written by `circlecheck ledger catalogue` with {versions}.",
        "`circlecheck ledger catalogue --id FAULT --out DIR` writes a fault's folder, in which `python repro.py`",
        "shows it with only NumPy and the runtime. Some depend on the CPU.",
        "The grouping into causes and the explanations are model-labelled.",
        "",
        "| Fault | Backends | Symptom | What goes wrong |",
        "|---|---|---|---|",
    ]
    if missing:
        rows += ["", "These entries of the ledger did not show in this run:", ""]
        rows += [f"- `{entry.id}`: {entry.reason}" for entry in missing]
    if index:
        write_file(out / "README.md", "\n".join(header + rows) + "\n")
    return missing


def _start(name: str) -> LiveTarget | None:
    try:
        return LiveTarget(BackendSpec(name, timeout=_TIMEOUT_SECONDS))
    except InputError:
        return None


def _write(entry: KnownFault, target: LiveTarget, out: Path) -> str | None:
    result, problem = reproduce(entry, target)
    if problem:
        return None
    finding = write_up(target, result, shrunk=True, reason=entry.reason)
    target.restart()
    write_folder(out / entry.id, finding.files)
    reason = entry.reason.replace("|", "\\|").replace("<", "&lt;")
    symptom = finding.record.symptom.partition(":")[0]
    return f"| `{entry.id}` | {', '.join(entry.backends)} | {symptom} | {reason} |"
