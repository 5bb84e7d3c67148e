"""The counts of one backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from msgspec import Struct, field

from circlecheck.backends import BackendInfo
from circlecheck.judging.final_outputs import WholeModel
from circlecheck.judging.measurement import Measurement, cell_of
from circlecheck.judging.verdicts import FAILURES, VERDICTS, Verdict
from circlecheck.pipeline.report import CaseReport, Reason, Unconfirmed, cells_of

_MAX_REASONS, _REASON_CHARACTERS, _REFUSAL_CHARACTERS = 400, 240, 160
_Key = TypeVar("_Key", bound=str)


def add_counts(total: dict[_Key, int], more: Mapping[_Key, int]) -> None:
    for key, count in more.items():
        total[key] = total.get(key, 0) + count


def no_verdicts() -> dict[Verdict, int]:
    return dict.fromkeys(VERDICTS, 0)


class Elements(Struct, omit_defaults=True):
    """Counts of output elements. The later time steps of recurrent operators stand apart."""

    judged: int
    undetermined: int
    later_steps_judged: int | None = None
    later_steps_undetermined: int | None = None

    @classmethod
    def none(cls) -> Elements:
        return cls(0, 0)

    def merge(self, other: Elements) -> None:
        self.judged += other.judged
        self.undetermined += other.undetermined
        if other.later_steps_judged is not None:
            self.add_later_steps(other.later_steps_judged, other.later_steps_undetermined or 0)

    def add_later_steps(self, judged: int, undetermined: int) -> None:
        self.later_steps_judged = (self.later_steps_judged or 0) + judged
        self.later_steps_undetermined = (self.later_steps_undetermined or 0) + undetermined

    @property
    def total(self) -> int:
        return self.judged + self.undetermined

    @property
    def percent_judged(self) -> float:
        """Rounded down to a tenth, so that 100 means all."""
        return 1000 * self.judged // self.total / 10 if self.total else 0.0


class Cell(Struct, kw_only=True):
    """The counts of one operator on one type."""

    verdicts: dict[Verdict, int] = {}
    elements: Elements = field(default_factory=Elements.none)
    #: The largest share of its error budget that a result used, on exact operands.
    budget_used: float | None = None

    def merge(self, other: Cell) -> None:
        add_counts(self.verdicts, other.verdicts)
        self.elements.merge(other.elements)
        self.use_budget(other.budget_used or 0.0)

    def use_budget(self, share: float) -> None:
        if share > (self.budget_used or 0.0):
            self.budget_used = round(share, 4)


class Tally(Struct, kw_only=True):
    """What a backend declares, and what came of its cases."""

    name: str = ""
    version: str = ""
    format: str = ""
    precision: str | None = None
    budgets: dict[str, dict[str, float]] = {}
    accumulator: str | None = None
    algorithms: list[str] = []
    #: Whether the run is not green unless this backend is judged.
    required: bool = False
    #: By recipe, why its probes were refused.
    refused_in_probe: dict[str, str] = {}
    #: The operators that it claims, or that an earlier run saw it support, and that it always refuses.
    dropped: dict[str, str] = {}
    #: Why it stopped starting in the middle of the run, if it did.
    lost: str = ""
    verdicts: dict[Verdict, int] = field(default_factory=no_verdicts)
    elements: Elements = field(default_factory=Elements.none)
    cells: dict[str, Cell] = {}
    #: How often each ledger entry was met.
    known: dict[str, int] = {}
    #: Why cases were unsupported or undetermined.
    reasons: dict[str, int] = {}
    #: Of the quantized results on which the two differ, how many followed single, double or neither rounding.
    rounding: dict[str, int] = {}
    #: What came of the final outputs of a user's model, for each of its entry points.
    models: list[WholeModel] = []

    @classmethod
    def of(cls, info: BackendInfo, *, required: bool = False) -> Tally:
        return cls(
            name=info.name,
            version=info.version,
            format=info.format,
            precision=info.precision,
            budgets={op: dict(budget) for op, budget in info.budgets.items()},
            accumulator=info.accumulator,
            algorithms=sorted(info.algorithms),
            required=required,
        )

    def add(self, report: CaseReport) -> None:
        """Count one case. A failure counts against the operators of its cores alone."""
        self.verdicts[report.verdict] += 1
        self.lost = self.lost or report.lost
        for measurement in report.measurements:
            self._add_measurement(measurement)
        cells, reasons = list(report.cells), list(report.reasons)
        for fault in report.faults:
            cells += cells_of(fault.nodes, fault.verdict)
            if isinstance(fault, Unconfirmed):
                reasons.append(
                    Reason(fault.verdict, "+".join(map(cell_of, fault.nodes)) or "graph", fault.why)
                )
        for cell, verdict in cells:
            verdicts = self._cell(cell).verdicts
            verdicts[verdict] = verdicts.get(verdict, 0) + 1
        if report.whole:
            self.models.append(report.whole)
        for entry in report.known_entries:
            add_counts(self.known, {entry.id: 1})
        for reason in reasons:
            text = " ".join(reason.text.split())[:_REASON_CHARACTERS]
            self._add_reason(f"{reason.verdict}: {reason.place}: {text}", 1)

    def add_refusals(self, refusals: Mapping[str, str]) -> None:
        """Note why the probes of some recipes were refused."""
        for recipe, why in refusals.items():
            self.refused_in_probe[recipe] = " ".join(why.split())[:_REFUSAL_CHARACTERS]

    def merge(self, other: Tally) -> None:
        """Fold in more counts of the same backend."""
        add_counts(self.verdicts, other.verdicts)
        add_counts(self.known, other.known)
        add_counts(self.rounding, other.rounding)
        self.elements.merge(other.elements)
        self.refused_in_probe |= other.refused_in_probe
        self.dropped |= other.dropped
        self.models += other.models
        self.required |= other.required
        self.lost = self.lost or other.lost
        for name, cell in other.cells.items():
            self._cell(name).merge(cell)
        for reason, count in other.reasons.items():
            self._add_reason(reason, count)

    def sort(self) -> None:
        """Put the cells in order of their names, and the commonest entries and reasons first."""
        self.cells = dict(sorted(self.cells.items()))
        self.known = dict(sorted(self.known.items(), key=lambda item: -item[1]))
        self.reasons = dict(sorted(self.reasons.items(), key=lambda item: -item[1]))

    def count(self, *verdicts: Verdict) -> int:
        return sum(self.verdicts.get(verdict, 0) for verdict in verdicts)

    @property
    def judged_cases(self) -> int:
        return self.count("pass", "known", *FAILURES)

    @property
    def unjudged_cases(self) -> int:
        return self.count("unsupported", "undetermined")

    @property
    def mostly_unjudged(self) -> bool:
        """Whether a model's final outputs were not judged; without a model, whether most cases were not."""
        if self.models:
            # Wrong outputs that could not be laid at its door are not right ones.
            doubted = FAILURES if self.count("undetermined") else ()
            return any(model.verdict in ("unsupported", "undetermined", *doubted) for model in self.models)
        return self.judged_cases < max(1, self.unjudged_cases)

    @property
    def on_export(self) -> bool:
        """Whether the backend ran our export of a user's model."""
        return any(model.on_export for model in self.models)

    @property
    def final(self) -> Elements:
        """The elements of the models' final outputs."""
        outputs = [output for model in self.models for output in model.outputs]
        judged = sum(output.judged for output in outputs)
        return Elements(judged, sum(output.elements for output in outputs) - judged)

    def _cell(self, name: str) -> Cell:
        if name not in self.cells:
            self.cells[name] = Cell()
        return self.cells[name]

    def _add_measurement(self, measurement: Measurement) -> None:
        elements = Elements(measurement.judged, measurement.undetermined)
        self.elements.merge(elements)
        if measurement.cell:
            cell = self._cell(measurement.cell)
            cell.elements.merge(elements)
            cell.use_budget(measurement.budget_used)
        if measurement.later_steps:
            self.elements.add_later_steps(*measurement.later_steps)
        if measurement.rounding:
            add_counts(self.rounding, {str(measurement.rounding): 1})

    def _add_reason(self, reason: str, count: int) -> None:
        if len(self.reasons) < _MAX_REASONS or reason in self.reasons:
            add_counts(self.reasons, {reason: count})
