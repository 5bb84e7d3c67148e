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
from circlecheck.ledger.harms import HARMS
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
    ids = {entry.id for entry in entries}
    faults = [entry for entry in entries if entry.same_as not in ids]
    by_harm = {harm: [entry for entry in faults if entry.harm == harm] for harm in HARMS}
    lines = [
        "# Faults in public runtimes and converters",
        "",
        f"The {len(faults)} faults behind the ledger's {len(entries)} entries,",
        "as `circlecheck ledger catalogue --index` writes them.",
        "`circlecheck ledger catalogue --id FAULT --out DIR` writes a fault's folder, in which `python repro.py`",
        "shows it with only NumPy and the runtime. Some depend on the CPU.",
        "The grouping into causes, the ranks and the explanations are model-labelled.",
        "",
        *(f"- {len(members)}: {HARMS[harm]}" for harm, members in by_harm.items() if members),
    ]
    for harm, members in by_harm.items():
        if members:
            lines += ["", f"## {HARMS[harm].capitalize()}", ""]
            lines += ["| Fault | Backends | Symptom | What goes wrong |", "|---|---|---|---|"]
            lines += [_row(each, entries) for each in sorted(members, key=lambda entry: not entry.shown_by)]
    return "\n".join(lines) + "\n"


def _row(entry: KnownFault, entries: Sequence[KnownFault]) -> str:
    alike = [entry, *(other for other in entries if other.same_as == entry.id)]
    ids = ", ".join(f"`{each.id}`" for each in alike)
    backends = ", ".join(dict.fromkeys(name for each in alike for name in each.backends))
    shown = f" A stock converter's model shows it: {entry.shown_by}." if entry.shown_by else ""
    reason = (entry.reason + shown).replace("|", "\\|").replace("<", "&lt;")
    return f"| {ids} | {backends} | {', '.join(entry.symptoms)} | {reason} |"


def _start(name: str) -> LiveTarget | None:
    try:
        return LiveTarget(BackendSpec(name, timeout=_TIMEOUT_SECONDS))
    except InputError:
        return None


def _write(entry: KnownFault, target: LiveTarget, out: Path) -> bool:
    result, problem = reproduce(entry, target)
    if problem:
        return False
    finding = write_up(target, result, shrunk=True, reason=entry.reason, harm=entry.harm)
    target.restart()
    write_folder(out / entry.id, finding.files)
    return True
