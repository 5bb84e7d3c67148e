"""report.json, from which every other form of a report is made."""

from __future__ import annotations

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from circlecheck import __version__
from circlecheck.judging.final_outputs import WholeModel
from circlecheck.judging.verdicts import Verdict
from circlecheck.ledger.harms import Harm
from circlecheck.summary.summary import Details
from circlecheck.summary.tally import Cell, Elements

FORMAT_VERSION = 1

Status = Literal["faulty", "known", "deviates", "conforms", "unsupported", "untested"]
#: Worst first.
STATUSES: dict[Status, str] = {
    "faulty": "faulty",
    "known": "known fault",
    "deviates": "conforms with declared deviations",
    "conforms": "conforms",
    "unsupported": "unsupported",
    "untested": "untested",
}
MARKS = {"faulty": "✗", "known": "!", "deviates": "≈", "conforms": "✓", "unsupported": "∅", "untested": "?"}


def tally_text(verdicts: dict[Verdict, int]) -> str:
    return ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.items() if count) or "no cases"


def judged_share(elements: Elements) -> str:
    return f"{elements.percent_judged:g}%" if elements.total else "none"


class MatrixCell(Cell, kw_only=True):
    status: Status
    #: Why its probes were refused, if they were.
    reason: str | UnsetType = UNSET

    @property
    def text(self) -> str:
        return f"{STATUSES[self.status]}: {self.reason or tally_text(self.verdicts)}"


class KnownHits(Struct):
    hits: int
    reason: str


class BackendReport(Struct, kw_only=True):
    status: Status
    version: str
    precision: str | None
    budgets: dict[str, dict[str, float]]
    accumulator: str | None = None
    algorithms: list[str] = []
    verdicts: dict[Verdict, int]
    elements: Elements
    rounding: dict[str, int]
    reasons: dict[str, int]
    known: dict[str, KnownHits]
    #: What it claims or once supported, and now always refuses.
    dropped: dict[str, str] = {}
    models: list[WholeModel] = []
    #: By operator and dtype.
    matrix: dict[str, dict[str, MatrixCell]]

    @property
    def cells(self) -> dict[tuple[str, str], MatrixCell]:
        return {(op, dtype): cell for op, row in self.matrix.items() for dtype, cell in row.items()}

    @property
    def on_export(self) -> bool:
        return any(model.on_export for model in self.models)

    @property
    def deviations(self) -> list[str]:
        """What the backend declares, in words."""
        found = [f"computes float32 models in {self.precision}"] if self.precision else []
        if self.accumulator:
            found.append(f"accumulates in {self.accumulator}")
        found += [f"uses {algorithm} convolutions" for algorithm in self.algorithms]
        for op, budget in self.budgets.items():
            found.append(f"{op}: " + ", ".join(f"{term} {size:g}" for term, size in budget.items() if size))
        return found


class ReportedFinding(Struct, kw_only=True):
    name: str
    title: str
    #: The backend's label in this report.
    backend: str
    hits: int
    verdict: Verdict
    cause: str
    ops: list[str]
    dtype: str
    blame: str
    harm: Harm = "wrong"
    message: str
    stable: bool | None
    #: Relative to the report; ``None`` if it is gone.
    folder: str | None


class Run(Struct):
    command: str
    cases: int
    details: Details


class CellChange(Struct):
    kind: str
    backend: str
    op: str
    dtype: str
    before: Status
    now: Status


class Changes(Struct):
    #: Those that both reports have.
    backends: list[str]
    versions: dict[str, tuple[str, str]]
    cells: list[CellChange]
    new_findings: list[str]
    findings_not_seen_again: list[str]


class Report(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    circlecheck: str = __version__
    runs: list[Run]
    cases: int
    operators: int
    seconds: float
    verdicts: dict[Verdict, int]
    elements: Elements
    notes: list[str]
    backends: dict[str, BackendReport]
    findings: list[ReportedFinding]
    untested_operators: list[str]
    changes: Changes | UnsetType = UNSET

    @property
    def tested_operators(self) -> list[str]:
        return sorted({op for backend in self.backends.values() for op in backend.matrix})

    @property
    def unsupported_operators(self) -> list[str]:
        """Those that every backend refuses in every type."""
        cells = [item for backend in self.backends.values() for item in backend.cells.items()]
        return sorted(
            {*self.tested_operators} - {op for (op, _), cell in cells if cell.status != "unsupported"}
        )

    @property
    def supported_operators(self) -> list[str]:
        return sorted({*self.tested_operators} - {*self.unsupported_operators})
