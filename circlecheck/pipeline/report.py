"""What the pipeline says of one case on one target."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from circlecheck.findings.folder import Finding
from circlecheck.judging.final_outputs import WholeModel
from circlecheck.judging.measurement import Measurement, cell_of
from circlecheck.judging.verdicts import CaseResult, Verdict
from circlecheck.ledger.entry import KnownFault
from circlecheck.ledger.harms import Harm
from circlecheck.oracle.ir import Node
from circlecheck.targets.fallback import FELL_BACK


@dataclass(frozen=True)
class Known:
    """A failure that the ledger explains."""

    core: CaseResult
    #: The operators that it counts against.
    nodes: Sequence[Node]
    entries: Sequence[KnownFault]
    verdict: ClassVar[Verdict] = "known"


@dataclass(frozen=True)
class Unconfirmed:
    """A failure that cannot be laid at the backend's door."""

    core: CaseResult
    nodes: Sequence[Node]
    why: str
    verdict: ClassVar[Verdict] = "undetermined"


@dataclass(frozen=True)
class New:
    """A failure that nothing explains, in its fault group."""

    core: CaseResult
    nodes: Sequence[Node]
    #: The cause that names its group.
    group: str
    #: ``None`` if it was put down to the group without being shrunk.
    finding: Finding | None = None
    #: Whether it is the first of its group, whose finding is the one to store.
    is_first: bool = False
    harm: Harm = "wrong"

    @property
    def verdict(self) -> Verdict:
        return self.core.verdict


Fault = Known | Unconfirmed | New


class Reason(NamedTuple):
    """Why something was unsupported or undetermined."""

    verdict: Verdict
    #: A cell, or ``graph``.
    place: str
    text: str


@dataclass(frozen=True)
class CaseReport:
    verdict: Verdict
    #: The case end to end, before the ledger had its say.
    result: CaseResult | None = None
    measurements: Sequence[Measurement] = ()
    #: The verdicts that count for cells, besides those of the faults.
    cells: Sequence[tuple[str, Verdict]] = ()
    faults: Sequence[Fault] = ()
    #: The first node of an unsupported case that is refused on its own.
    refused_node: Node | None = None
    reasons: Sequence[Reason] = ()
    #: Sentences for the reader, each to follow the backend's name.
    notes: Sequence[str] = ()
    #: Why the backend no longer starts, if that kept it from running the case.
    lost: str = ""
    #: For a user's model, what came of its final outputs.
    whole: WholeModel | None = None

    @property
    def new_faults(self) -> list[New]:
        return [fault for fault in self.faults if isinstance(fault, New)]

    @property
    def known_entries(self) -> list[KnownFault]:
        return [entry for fault in self.faults if isinstance(fault, Known) for entry in fault.entries]

    @property
    def message(self) -> str:
        """Why, for anything but a pass."""
        if new := self.new_faults:
            return f"{new[0].core.message}\n{new[0].core.case!r}"
        if not self.faults:
            return self.result.message if self.result else ""
        doubts = [fault.why for fault in self.faults if isinstance(fault, Unconfirmed)]
        return "; ".join(dict.fromkeys([*doubts, *(entry.reason for entry in self.known_entries)]))


def cells_of(nodes: Iterable[Node], verdict: Verdict) -> list[tuple[str, Verdict]]:
    """A verdict for each cell among some nodes, once."""
    return [(cell, verdict) for cell in dict.fromkeys(map(cell_of, nodes))]


def plain_report(result: CaseResult, measurements: Sequence[Measurement]) -> CaseReport:
    """The report of a result that is taken as it is, with no triage."""
    if result.verdict == "unsupported":
        return CaseReport(result.verdict, result, reasons=[Reason(result.verdict, "graph", result.reason)])
    nodes = [node for graph in result.case.entries() for node in graph.nodes]
    reasons = [Reason(result.verdict, "graph", result.reason)] if result.verdict == "undetermined" else []
    fallen = cells_of((node for node in nodes if node in result.fell_back), "unsupported")
    reasons += [Reason(verdict, cell, FELL_BACK) for cell, verdict in fallen]
    cells = cells_of((node for node in nodes if node not in result.fell_back), result.verdict)
    return CaseReport(result.verdict, result, measurements, cells + fallen, reasons=reasons)
