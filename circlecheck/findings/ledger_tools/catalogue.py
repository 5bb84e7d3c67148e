"""The ledger as a catalogue: for each fault a finding that stands on its own, and an index."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from circlecheck.backends import BackendSpec
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.findings.write_up import write_up
from circlecheck.ledger.entry import KnownFault
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_folder
from circlecheck.targets.live import LiveTarget

_TIMEOUT_SECONDS = 10.0


def write_folders(entries: Iterable[KnownFault], out: Path) -> list[KnownFault]:
    """Write each entry's folder from the first of its backends that shows it. Gives those that none did."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def target_of(name: str) -> LiveTarget | None:
            target = _start(name)
            return stack.enter_context(target) if target else None

        def is_written(entry: KnownFault) -> bool:
            return any(_write(entry, target, out) for target in map(target_of, entry.backends) if target)

        return [entry for entry in entries if not is_written(entry)]


def index_of(entries: Sequence[KnownFault]) -> str:
    """A Markdown page that lists some entries."""
    lines = [
        "# Faults in public runtimes",
        "",
        f"The ledger's {len(entries)} entries, as `circlecheck ledger catalogue --index` writes them.",
        "`circlecheck ledger catalogue --id FAULT --out DIR` writes a fault's folder, in which `python repro.py`",
        "shows it with only NumPy and the runtime. Some depend on the CPU.",
        "The grouping into causes and the explanations are model-labelled.",
        "",
        "| Fault | Backends | Symptom | What goes wrong |",
        "|---|---|---|---|",
    ]
    for entry in entries:
        reason = entry.reason.replace("|", "\\|").replace("<", "&lt;")
        lines.append(
            f"| `{entry.id}` | {', '.join(entry.backends)} | {', '.join(entry.symptoms)} | {reason} |"
        )
    return "\n".join(lines) + "\n"


def _start(name: str) -> LiveTarget | None:
    try:
        return LiveTarget(BackendSpec(name, timeout=_TIMEOUT_SECONDS))
    except InputError:
        return None


def _write(entry: KnownFault, target: LiveTarget, out: Path) -> bool:
    result, problem = reproduce(entry, target)
    if problem:
        return False
    finding = write_up(target, result, shrunk=True, reason=entry.reason)
    target.restart()
    write_folder(out / entry.id, finding.files)
    return True
