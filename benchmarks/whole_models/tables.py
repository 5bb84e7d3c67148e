"""Prints the verdicts as Markdown tables."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.whole_models.judges import PEERS, Row
from circlecheck.judging.outputs import SPREAD_THRESHOLD


def _table(head: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    for line in (head, ["---", *["--:"] * (len(head) - 1)], *lines):
        print("| " + " | ".join(map(str, line)) + " |")
    print()


def _share(count: int, rows: Sequence[Row]) -> str:
    return f"{count / len(rows):.1%}" if count else "0"


def _count(rows: Sequence[Row], verdict: str) -> int:
    return sum(row.verdict == verdict for row in rows)


def _ratio(rows: Sequence[Row], percentile: float) -> str:
    ratios = [row.error_over_spread for row in rows if row.error_over_spread is not None]
    return f"{np.percentile(ratios, percentile):.3g}" if ratios else ""


def _split(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """The runs of sound backends and those of planted faults."""
    return [row for row in rows if not row.fault and not row.wrong_step], [row for row in rows if row.fault]


def print_totals(title: str, rows: Sequence[Row]) -> None:
    sound, planted = _split(rows)
    groups = {"sound backends": sound, "all faults": planted}
    groups |= {
        kind: [row for row in planted if row.fault == kind] for kind in sorted({r.fault for r in planted})
    }
    print(f"{title}, share of runs flagged:\n")
    _table(
        ["Runs of", "Runs", "circlecheck", "(undetermined)", *PEERS],
        (
            [
                name,
                f"{len(group):,}",
                _share(_count(group, "mismatch"), group),
                _share(_count(group, "undetermined"), group),
                *(_share(sum(peer in row.flagged_by for row in group), group) for peer in PEERS),
            ]
            for name, group in groups.items()
            if group
        ),
    )


def print_models(rows: Sequence[Row]) -> None:
    lines = []
    for model in dict.fromkeys(row.model for row in rows):
        sound, planted = _split([row for row in rows if row.model == model])
        verdicts = [len(sound), _count(sound, "mismatch"), _count(sound, "undetermined"), _ratio(sound, 100)]
        caught = _share(_count(planted, "mismatch"), planted) if planted else ""
        lines.append([model, *verdicts, len(planted), caught, _ratio(planted, 5)])
    print(f"By model; a ratio is error over spread, and passes up to {SPREAD_THRESHOLD:g}:\n")
    head = "Model, Sound runs, False alarms, Undetermined, Largest ratio, Faulty runs, Caught, 5th percentile"
    _table(head.split(", "), lines)


def print_mismatches(rows: Sequence[Row]) -> None:
    """Each backend that was flagged with nothing planted, and whether a step shows it to be wrong."""
    flagged = Counter(
        (r.backend, r.model, r.wrong_step) for r in rows if not r.fault and r.verdict == "mismatch"
    )
    for (backend, model, step), count in flagged.items():
        cause = f"counted apart: its {step} is wrong step by step too" if step else "FALSE ALARM"
        print(f"{backend} on {model}, {count} inputs: {cause}")
