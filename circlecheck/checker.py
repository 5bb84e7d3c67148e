"""Checks cases on one backend, from a test or a script."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from circlecheck.api import Judgement
from circlecheck.backends import BackendSpec
from circlecheck.files.matching import graph_inputs
from circlecheck.findings.folder import Finding, investigate
from circlecheck.judging.verdicts import FAILURES, CaseResult
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.pipeline.accounting import account
from circlecheck.summary.summary import Tally, cell_of
from circlecheck.targets.live import LiveTarget, Rounding
from circlecheck.targets.probing import Support, refused_node


class Checker:
    """A backend in its worker process. Use it as a context manager, or call ``close``.

    :param backend: a built-in name, an entry point, ``package.module:Class`` or ``cmd:COMMAND``.
    :param ledgers: ledger files of your own.
    :param known_faults: whether the faults of public runtimes that come with the package count as known.
    """

    def __init__(
        self,
        backend: str,
        *,
        options: Mapping[str, str] | None = None,
        timeout: float = 30.0,
        ledgers: Sequence[str | os.PathLike[str]] = (),
        known_faults: bool = True,
        rounding: Rounding = None,
    ) -> None:
        ledger = Ledger.load(ledgers, built_in=known_faults)
        self._runner = LiveTarget(BackendSpec(backend, options or {}, timeout), rounding)
        self._ledger = ledger.of(self._runner.info)
        self._supports = Support(self._runner)
        self._tally = Tally()
        self._operators = 0
        #: The reasons of the ledger entries met, by id, and the smallest graph of the last new fault.
        self._known: dict[str, str] = {}
        self._fault: CaseResult | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Checker({self._runner.spec.name!r})"

    def close(self) -> None:
        self._runner.close()

    @property
    def name(self) -> str:
        return self._runner.info.name

    def check(self, case: Case) -> Judgement:
        """Run a case and judge it end to end."""
        case = _conformed(case)
        self._operators += sum(len(graph.nodes) for graph in case.entries())
        result, found = account(self._tally, self._runner, self._ledger, self._runner.check(case))
        verdict, message = result.verdict, result.message
        if found:
            verdict = found.verdict
            known = {entry.id: entry.reason for _, entries in found.known for entry in entries}
            self._known.update(known)
            if found.new:
                self._fault = core = found.new[0].result
                message = f"{core.message}\n{core.case!r}"
            else:
                message = "; ".join([*(doubt for _, doubt in found.doubtful), *known.values()])
        elif verdict == "unsupported" and (alone := refused_node(self._runner, result)):
            self._tally.count_nodes(alone.case.graph.nodes, verdict)
            self._tally.count_reason(verdict, cell_of(alone.case.graph.nodes[0]), alone.reason)
        return Judgement(verdict, message, result.judged, result.undetermined)

    def verify(self, case: Case) -> Judgement:
        """Like ``check``, but a new mismatch, crash or timeout raises ``AssertionError``."""
        __tracebackhide__ = True
        judgement = self.check(case)
        if judgement.verdict in FAILURES:
            raise AssertionError(f"{judgement.verdict} on {self.name}: {judgement.message}")
        return judgement

    def save_finding(self, out: str | os.PathLike[str]) -> Path | None:
        """Shrink the last new fault and write its folder under ``out/findings``; ``None`` if there was none."""
        finding = self._take_finding()
        return finding.save(Path(out)) if finding else None

    def _take_finding(self) -> Finding | None:
        fault, self._fault = self._fault, None
        return investigate(self._runner, self._ledger, fault, {}) if fault else None


def _conformed(case: Case) -> Case:
    """A generated case as it is; one made by hand with its inputs checked."""
    if case._expectations:
        return case
    calls = [
        Invocation(graph_inputs(case.model.entry(c.signature), c.inputs), c.signature) for c in case.calls
    ]
    return replace(case, calls=calls)
