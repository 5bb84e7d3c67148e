"""A run's results as text for a terminal."""

from __future__ import annotations

import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence

from circlecheck.findings.text import describe, title
from circlecheck.judging.final_outputs import WholeModel
from circlecheck.judging.verdicts import VERDICTS
from circlecheck.ledger.harms import HARMS
from circlecheck.oracle.ir.text import printable
from circlecheck.summary.status import ExitStatus
from circlecheck.summary.summary import Summary
from circlecheck.summary.tally import Cell, Elements, Tally

_FINDINGS_SHOWN, _OUTPUTS_SHOWN, _REASON_LINES = 10, 6, 6
#: So many results must agree before a backend is said to follow a rounding.
_CONVINCING = 5
_ON_EXPORT = "On circlecheck's own ONNX export of the model, which is not the file that you ship:"


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Rows in aligned columns. The first ``left`` are text; the others are numbers."""
    cells = [[f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(w) if i < left else cell.rjust(w)
            for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def render(summary: Summary, per_operator: bool = False) -> str:
    """All that a run has to say. Results on our own export of a user's model stand apart, and last."""
    on_export = [label for label, tally in summary.backends.items() if tally.on_export]
    on_file = [label for label in summary.backends if label not in on_export]
    parts = ["\n".join(note for note in summary.notes if not _is_about(note, on_export))]
    parts = _results(summary, on_file, parts[0], per_operator) if on_file else parts
    if on_export:
        notes = "\n".join(note for note in summary.notes if _is_about(note, on_export))
        parts += [_ON_EXPORT, *_results(summary, on_export, notes, per_operator)]
    return "\n\n".join(filter(None, [*parts, _conclusion(summary)]))


def _is_about(note: str, labels: Sequence[str]) -> bool:
    return any(note.startswith(f"{label} ") for label in labels)


def _results(summary: Summary, labels: Sequence[str], notes: str, per_operator: bool) -> list[str]:
    tallies = {label: summary.backends[label] for label in labels}
    others = {tally.name for label, tally in summary.backends.items() if label not in labels}
    findings = [
        (folder, record) for folder, record in summary.findings.items() if record.backend.name not in others
    ]
    parts = [describe(folder, record) for folder, record in findings[:_FINDINGS_SHOWN]]
    parts.append(
        "\n".join(f"FINDING {title(record)}\n  {path}" for path, record in findings[_FINDINGS_SHOWN:])
    )
    if per_operator:
        parts += [_operators(label, tally) for label, tally in tallies.items()]
    roundings = [_rounding(label, tally, per_operator) for label, tally in tallies.items()]
    parts.append("\n".join(filter(None, [notes, *roundings])))
    parts += [_whole_model(label, model) for label, tally in tallies.items() for model in tally.models]
    return [*parts, verdict_table(summary, labels)]


def _whole_model(label: str, model: WholeModel) -> str:
    lines = [printable(line) for line in model.reason.splitlines()[:_REASON_LINES]]
    outputs = sorted(model.outputs, key=lambda output: (not output.wrong, output.judged == output.elements))
    lines += [output.text for output in outputs[:_OUTPUTS_SHOWN]]
    if len(outputs) > _OUTPUTS_SHOWN:
        lines.append(f"... and {counted(len(outputs) - _OUTPUTS_SHOWN, 'more output')}; --json has them all")
    return f"{label}: {model.heading}\n" + textwrap.indent("\n".join(lines), "  ")


def verdict_table(summary: Summary, labels: Sequence[str] | None = None) -> str:
    tallies = {label: summary.backends[label] for label in labels or summary.backends}
    has_models = any(tally.models for tally in tallies.values())
    rows: list[list[object]] = [["backend", *VERDICTS, "elements judged", "final outputs judged"]]
    for label, tally in tallies.items():
        counts = [tally.count(verdict) for verdict in VERDICTS]
        rows.append(
            [f"{label} {tally.version}".strip(), *counts, _share(tally.elements), _share(tally.final)]
        )
    return table(rows if has_models else [row[:-1] for row in rows])


def _share(elements: Elements) -> str:
    return f"{elements.percent_judged}% of {elements.total:,}" if elements.total else "-"


def _operators(label: str, tally: Tally) -> str:
    by_op: dict[str, Cell] = defaultdict(Cell)
    for name, cell in sorted(tally.cells.items()):
        by_op[name.partition(":")[0]].merge(cell)
    rows: list[list[object]] = [[label, *VERDICTS, "passed", "elements judged"]]
    for op, cell in by_op.items():
        counts = [cell.verdicts.get(verdict, 0) for verdict in VERDICTS]
        passed = f"{cell.verdicts.get('pass', 0) / sum(counts):.0%}" if any(counts) else "-"
        rows.append([op, *counts, passed, _share(cell.elements)])
    return table(rows)


def _rounding(label: str, tally: Tally, in_detail: bool) -> str:
    """Which fixed-point rounding a backend follows, if enough results have told; in detail, the counts in any case."""
    counts = sorted(tally.rounding.items(), key=lambda item: -item[1])
    if len(counts) == 1 and counts[0][0] != "neither" and counts[0][1] >= _CONVINCING:
        return f"{label} follows {counts[0][0]} rounding bit for bit in its quantized results."
    listing = ", ".join(f"{method} {count:,}" for method, count in counts)
    return (
        f"Where single and double rounding differ, {label} followed: {listing}."
        if in_detail and counts
        else ""
    )


def _named_and_untested(summary: Summary) -> list[str]:
    cells = (item for tally in summary.backends.values() for item in tally.cells.items())
    judged = {name.rpartition(":")[0] for name, cell in cells if cell.verdicts.keys() - {"unsupported"}}
    config = summary.details.config
    return [op for op in (config.ops if config and config.ops else ()) if op not in judged]


def _conclusion(summary: Summary) -> str:
    work = (
        f"{counted(summary.cases, 'case')}, {counted(summary.operators, 'operator')}, {summary.seconds:.1f} s"
    )
    if summary.details.seed is not None:
        work += f", seed {summary.details.seed}"
    if summary.exit_status == ExitStatus.FINDINGS:
        verdict = counted(len(summary.findings), "finding") if summary.findings else "Failed"
    elif summary.exit_status == ExitStatus.OK:
        lesser = f"{counted(len(summary.findings), 'finding')}, of less harm than --fail-on {summary.fail_on}"
        verdict = lesser if summary.findings else "Nothing new found"
    else:
        verdict = (
            "Not everything could be judged" if summary.count("pass", "known") else "Nothing could be judged"
        )
    known = f" Met {counted(len(summary.known), 'known fault')} (`circlecheck ledger list`)."
    lines = [f"{verdict} ({work}).{known if summary.known else ''}"]
    if len(summary.findings) > 1:
        harms = Counter(record.harm_class for record in summary.findings.values())
        lines += [f"  {harms[harm]:3} {words}" for harm, words in HARMS.items() if harm in harms]
    if summary.command == "fuzz" and summary.exit_status == ExitStatus.OK:
        lines.append(
            "Next: `circlecheck run MODEL` checks a model of yours, and `fuzz --time 10m` looks deeper."
        )
    if untested := _named_and_untested(summary):
        lines.append(f"  No case of these was judged: {', '.join(untested)}")
    for label in summary.unjudged_backends:
        tally = summary.backends[label]
        reasons = [tally.lost] if tally.lost else tally.reasons or tally.refused_in_probe
        lines.append(f"  {label} went unjudged: {printable(next(iter(reasons), 'no case was run'))}")
    for label, tally in summary.backends.items():
        lines += [f"  {label}: {claim}: {printable(why)}" for claim, why in tally.dropped.items()]
    lines += [f"  {line}" for line in summary.internal_error_notes]
    return "\n".join(lines)
