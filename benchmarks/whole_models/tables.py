"""Prints the verdicts as Markdown tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.whole_models.faults import GARBAGE
from benchmarks.whole_models.judges import PEERS, Row
from circlecheck.judging.outputs import SPREAD_THRESHOLD


def _table(head: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for line in (head, ["---", *["--:"] * (len(head) - 1)], *lines):
        print("| " + " | ".join(map(str, line)) + " |")
    print()


def _share(count: int, rows: Sequence[object]) -> str:
    return f"{count / len(rows):.1%}" if count else "0"


def _count(rows: Sequence[Row], verdict: str) -> int:
    return sum(row.verdict == verdict for row in rows)


def _ratio(rows: Sequence[Row], percentile: float) -> str:
    ratios = [row.error_over_spread for row in rows if row.error_over_spread is not None]
    return f"{np.percentile(ratios, percentile):.3g}" if ratios else ""


def _split(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The runs of sound backends and those of planted faults."""
    sound = [row for row in rows if not row.fault and not row.wrong_step]
    return sound, [row for row in rows if row.fault and row.fault not in GARBAGE]


def _line(name: str, groups: Sequence[Sequence[Row]]) -> list[str]:
    """How many groups of runs there are, and of how many each judge flags a run."""
    caught = [any(row.verdict == "mismatch" for row in group) for group in groups]
    undetermined = sum(all(row.verdict == "undetermined" for row in group) for group in groups)
    by_peers = [sum(any(peer in row.flagged_by for row in group) for group in groups) for peer in PEERS]
    return [name, f"{len(groups):,}", *(_share(n, groups) for n in (sum(caught), undetermined, *by_peers))]


def print_totals(title: str, rows: Sequence[Row]) -> None:
    sound, planted = _split(rows)
    by_fault = defaultdict(list)
    for row in planted:
        by_fault[row.model, row.fault, row.place].append(row)
    runs = {"Runs of sound backends": sound, "Runs with a fault": planted}
    for kind in [*sorted({row.fault for row in planted}), *GARBAGE]:
        runs[f"Runs: {kind}"] = [row for row in rows if row.fault == kind]
    lines = [_line(name, [[row] for row in group]) for name, group in runs.items() if group]
    lines.append(_line("Faults, on any of the inputs", list(by_fault.values())))
    print(f"{title}, share flagged:\n")
    _table(["", "Number", "circlecheck", "(undetermined)", *PEERS], lines)


def print_models(rows: Sequence[Row]) -> None:
    lines = []
    for model in dict.fromkeys(row.model for row in rows):
        sound, planted = _split([row for row in rows if row.model == model])
        verdicts = [len(sound), _count(sound, "mismatch"), _count(sound, "undetermined"), _ratio(sound, 100)]
        caught = _share(_count(planted, "mismatch"), planted) if planted else ""
        garbage = [row for row in rows if row.model == model and row.fault in GARBAGE]
        lines.append([model, *verdicts, len(planted), caught, _ratio(planted, 5), _count(garbage, "pass")])
    print(f"By model; a ratio is error over spread, and passes up to {SPREAD_THRESHOLD:g}:\n")
    head = "Model, Sound runs, False alarms, Undetermined, Largest ratio, Faulty runs, Caught, 5th percentile"
    _table([*head.split(", "), "Garbage passed"], lines)


def print_mismatches(rows: Sequence[Row]) -> None:
    """Each backend that was flagged with nothing planted, and whether a step shows it to be wrong."""
    flagged = Counter(
        (r.backend, r.model, r.wrong_step) for r in rows if not r.fault and r.verdict == "mismatch"
    )
    for (backend, model, step), count in flagged.items():
        cause = f"counted apart: its {step} is wrong alone too" if step else "FALSE ALARM"
        print(f"{backend} on {model}, {count} inputs: {cause}")
