"""Checks cases on one backend, from a test or a script."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from circlecheck.api import Judgement
from circlecheck.backends import BackendSpec
from circlecheck.backends.contract import plain_data
from circlecheck.files.matching import conformed
from circlecheck.findings.folder import Finding
from circlecheck.findings.record import FindingRecord
from circlecheck.judging.verdicts import FAILURES, CaseResult
from circlecheck.ledger import Ledger
from circlecheck.ledger.harms import rank
from circlecheck.oracle.cases.case import Case
from circlecheck.pipeline.model_check import check_model
from circlecheck.pipeline.pipeline import Pipeline
from circlecheck.pipeline.report import CaseReport
from circlecheck.strategies.plan import select_recipes
from circlecheck.summary.summary import Summary
from circlecheck.summary.tally import Tally
from circlecheck.targets.live import LiveTarget
from circlecheck.targets.probing import Support
from circlecheck.targets.target import Rounding


class Checker:
    """A backend in its worker process. Use it as a context manager, or call ``close``.

    :param backend: a built-in name, an entry point, ``package.module:Class`` or ``cmd:COMMAND``.
    :param ledgers: ledger files of your own.
    :param known_faults: whether the faults of public runtimes that come with the package count as known.
    :param memory_mb: what the backend may allocate; 0 for no cap.
    :param opset: the only opset of the ONNX graphs that strategies make when ``supported_by`` this checker.
    :param limits: what the hardware takes, besides the limits that the backend declares.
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
        memory_mb: int = 4096,
        opset: int | None = None,
        limits: Mapping[str, Any] | None = None,
    ) -> None:
        ledger = Ledger.load(ledgers, built_in=known_faults)
        spec = BackendSpec(backend, options or {}, timeout, memory_mb, limits=plain_data(limits or {}))
        self._target = LiveTarget(spec, rounding)
        self._pipeline = Pipeline(self._target, ledger)
        self._supports = Support(self._target, opset=opset)
        self._summary = Summary(command="suite", backends={self.name: Tally.of(self._target.info)})
        #: The first finding of each fault group, and the group of the last new fault.
        self._findings: dict[str, Finding] = {}
        self._last_group: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Checker({self._target.spec.name!r})"

    def close(self) -> None:
        self._target.close()

    @property
    def name(self) -> str:
        return self._target.info.name

    @property
    def findings(self) -> list[FindingRecord]:
        """One record for each fault found so far, with the fields of finding.json."""
        records = [finding.record for finding in self._findings.values()]
        self._pipeline.groups.annotate(records)
        return records

    @property
    def summary(self) -> Summary:
        """The counts so far, with the fields of summary.json. It lists the findings that have been saved."""
        self._pipeline.groups.annotate(self._summary.findings.values())
        self._summary.backends[self.name].add_refusals(self._supports.take_refusals())
        self._summary.backends[self.name].lost = self._target.lost
        return self._summary.completed()

    def supports(self, op: str, dtype: str | None = None) -> bool:
        """Whether the backend takes an operator on a dtype, or on any. It is probed when first asked."""
        recipes = select_recipes([op], None if dtype is None else [dtype])
        return any(self._supports(recipe) for recipe in recipes if not recipe.is_pattern)

    def check(self, case: Case) -> Judgement:
        """Run a case and judge it end to end. A new fault is shrunk, and joins ``findings``.

        Outputs of a case of your own that intervals leave undetermined are judged by the sampled spread.
        """
        case = conformed(case)
        outcome = self._target.execute(case)
        result = self._target.judge(case, outcome)
        if result.undetermined and not (result.failed or case.generated):
            result = self._target.judge(case.again(by_spread=True), outcome)
        report = self._follow_up(result)
        self._summary.cases += 1
        self._summary.operators += sum(len(graph.nodes) for graph in case.entries())
        self._summary.add(self.name, report)
        for fault in reversed(report.new_faults):
            self._last_group = fault.group
            if fault.finding and fault.is_first:
                self._findings[fault.group] = fault.finding
        harm = min((fault.harm for fault in report.new_faults), key=rank, default=None)
        judgement = replace(Judgement.of(report.result or result), verdict=report.verdict, harm=harm)
        return replace(judgement, message=report.message or judgement.message)

    def _follow_up(self, result: CaseResult) -> CaseReport:
        """Find the faults behind a result. Those that only the spread shows are sought step by step."""
        if result.failed and result.case.by_spread:
            report = check_model(self._pipeline, [result.case])
            if report.faults:
                return report
        return self._pipeline.finish(result)

    def verify(self, case: Case) -> Judgement:
        """Like ``check``, but a new mismatch, crash or timeout raises ``AssertionError``."""
        __tracebackhide__ = True
        judgement = self.check(case)
        if judgement.verdict in FAILURES:
            raise AssertionError(f"{judgement.verdict} on {self.name}: {judgement.message}")
        return judgement

    def save_findings(self, out: str | os.PathLike[str]) -> list[Path]:
        """Write the folder of every finding under ``out/findings``, and give the paths."""
        folders = [Path(out, "findings", record.name) for record in self.findings]
        saved = self._summary.findings
        unsaved = [
            f for f, path in zip(self._findings.values(), folders, strict=True) if str(path) not in saved
        ]
        self._summary.add_findings(unsaved, Path(out))
        return folders

    def save_finding(self, out: str | os.PathLike[str]) -> Path | None:
        """Write the folder of the last new fault under ``out/findings``; ``None`` if there was none."""
        group, self._last_group = self._last_group, None
        return self._findings[group].save(Path(out)) if group else None
