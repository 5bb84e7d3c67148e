"""A run's results, for a person or as JSON."""

from __future__ import annotations

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from circlecheck.findings.folder import describe, title
from circlecheck.judging.verdicts import VERDICTS
from circlecheck.summary.summary import Summary, Tally

_FINDINGS_SHOWN = 10
#: So many results must agree before a backend is said to follow a rounding.
_CONVINCING = 5


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first ``left`` columns are text; the others are numbers."""
    cells = [[f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(w) if i < left else cell.rjust(w)
            for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def finish(summary: Summary, args: argparse.Namespace) -> int:
    """Print a run's results, and give its exit status."""
    if getattr(args, "write_ledger", None):
        from circlecheck.findings.ledger_tools.writing import record_findings

        added = record_findings(args.write_ledger, list(summary.findings))
        summary.notes.append(
            f"Added {added} entries to {args.write_ledger}; narrow their conditions and give reasons."
        )
    print(
        json.dumps(summary.to_json()) if args.json else render(summary, getattr(args, "per_operator", False))
    )
    return summary.exit_status


def render(summary: Summary, per_operator: bool = False) -> str:
    shown = list(summary.findings.items())
    parts = [describe(folder, record) for folder, record in shown[:_FINDINGS_SHOWN]]
    if more := shown[_FINDINGS_SHOWN:]:
        parts.append("\n".join(f"FINDING {title(record)}\n  {folder}" for folder, record in more))
    if per_operator:
        parts += [_operators(label, tally) for label, tally in summary.tallies.items()]
    if notes := summary.notes + [note for item in summary.tallies.items() if (note := _rounding(*item))]:
        parts.append("\n".join(notes))
    parts += [verdict_table(summary), _conclusion(summary)]
    return "\n\n".join(parts)


def verdict_table(summary: Summary) -> str:
    rows: list[list[object]] = [["backend", *VERDICTS, "elements judged"]]
    for label, tally in summary.tallies.items():
        name = f"{label} {summary.backends.get(label, {}).get('version', '')}".strip()
        rows.append([name, *(tally.verdicts[verdict] for verdict in VERDICTS), _share(tally.elements)])
    return table(rows)


def _share(counts: Mapping[str, int]) -> str:
    judged, total = counts["judged"], counts["judged"] + counts["undetermined_elements"]
    return f"{1000 * judged // total / 10}% of {total:,}" if total else "-"


def _operators(label: str, tally: Tally) -> str:
    by_op: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, counts in sorted(tally.cells.items()):
        by_op[cell.partition(":")[0]].update(counts)
    rows: list[list[object]] = [[label, *VERDICTS, "passed", "elements judged"]]
    for op, counts in by_op.items():
        verdicts = [counts[verdict] for verdict in VERDICTS]
        rows.append(
            [op, *verdicts, f"{counts['pass'] / sum(verdicts):.0%}" if any(verdicts) else "-", _share(counts)]
        )
    return table(rows)


def _rounding(label: str, tally: Tally) -> str:
    counts = tally.rounding
    if not counts.total():
        return ""
    listing = ", ".join(f"{method} {count:,}" for method, count in counts.most_common())
    method, count = counts.most_common(1)[0]
    if method == "neither" or count < counts.total():
        return f"{label} keeps to neither fixed-point rounding bit for bit (telling results: {listing})."
    if count < _CONVINCING:
        return f"{label} matches {method} rounding so far, on too few telling results ({count}) to be sure."
    return f"{label} follows {method} rounding bit for bit (in all {count:,} telling results)."


def _conclusion(summary: Summary) -> str:
    def counted(count: int, noun: str) -> str:
        return f"{count:,} {noun}{'s' * (count != 1)}"

    seed = f", seed {summary.details['seed']}" if "seed" in summary.details else ""
    work = f"{counted(summary.cases, 'case')}, {counted(summary.operators, 'operator')}, {summary.seconds:.1f} s{seed}"
    if summary.exit_status == 3:
        reasons = [reason for tally in summary.tallies.values() for reason, _ in tally.reasons.most_common(1)]
        return f"Nothing could be judged ({work})." + "".join(f"\n  {reason}" for reason in reasons)
    known = (
        f" Met {counted(len(summary.known), 'known fault')} (`circlecheck ledger list`)."
        if summary.known
        else ""
    )
    if summary.exit_status == 1:
        return (
            f"{counted(len(summary.findings), 'finding') if summary.findings else 'Failed'} ({work}).{known}"
        )
    return f"Nothing new found ({work}).{known}"
