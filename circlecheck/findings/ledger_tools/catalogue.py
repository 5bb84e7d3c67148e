"""The ledger as a catalogue: for each fault a finding that stands on its own, and an index."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from circlecheck.backends import BackendSpec
from circlecheck.findings.folder import write_up
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.ledger.entry import Entry
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file, write_folder
from circlecheck.targets.live import LiveTarget

_TIMEOUT_SECONDS = 10.0


def write_catalogue(entries: Iterable[Entry], out: Path) -> list[Entry]:
    """Each entry is run on the first of its backends that shows it. Gives those that none did."""
    runners: dict[str, LiveTarget | None] = {}
    rows, missing = [], []
    try:
        for entry in entries:
            for name in entry.backends:
                if name not in runners:
                    runners[name] = _start(name)
                if (runner := runners[name]) and (row := _write(entry, runner, out)):
                    rows.append(row)
                    break
            else:
                missing.append(entry)
        versions = ", ".join(
            f"{name} {runner.info.version}" for name, runner in sorted(runners.items()) if runner
        )
    finally:
        for runner in filter(None, runners.values()):
            runner.close()
    header = [
        "# Faults in public runtimes",
        "",
        f"{len(rows)} faults, written by `circlecheck ledger catalogue` with {versions}.",
        "In each folder `python repro.py` shows the fault with only NumPy and the runtime. Some depend on the CPU.",
        "The grouping into causes and the explanations are model-labelled.",
        "",
        "| Fault | Backends | Symptom | What goes wrong |",
        "|---|---|---|---|",
    ]
    if missing:
        rows += ["", "These entries of the ledger did not show in this run:", ""]
        rows += [f"- `{entry.id}`: {entry.reason}" for entry in missing]
    write_file(out / "README.md", "\n".join(header + rows) + "\n")
    return missing


def _start(name: str) -> LiveTarget | None:
    try:
        return LiveTarget(BackendSpec(name, timeout=_TIMEOUT_SECONDS))
    except InputError:
        return None


def _write(entry: Entry, runner: LiveTarget, out: Path) -> str | None:
    result, problem = reproduce(entry, runner)
    if problem:
        return None
    finding = write_up(runner, result, {"reason": entry.reason})
    runner.refresh()
    write_folder(out / entry.id, finding.files)
    reason = entry.reason.replace("|", "\\|").replace("<", "&lt;")
    symptom = finding.record["symptom"].partition(":")[0]
    return f"| [{entry.id}]({entry.id}/report.md) | {', '.join(entry.backends)} | {symptom} | {reason} |"
