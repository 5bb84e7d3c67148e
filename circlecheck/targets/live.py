"""Runs cases on one backend and judges what comes back."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, Self

from circlecheck.backends import BackendInfo, BackendSpec, Call, Outcome, Worker
from circlecheck.judging.verdicts import CaseResult, judge_case
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expect
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.registry import encode
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import Settings

Rounding = Literal["single", "double"] | None

_BASELINE_IDLE_SECONDS = 30.0
#: The slowest run sets the short time limit. It fades with each case, or one stall would make every hang dear.
_FORGETTING = 0.999


class LiveTarget:
    """A backend's worker with the settings to judge it by. Its verdicts know nothing of the ledger."""

    def __init__(self, spec: BackendSpec, rounding: Rounding = None) -> None:
        self.spec = spec
        self.worker = Worker(spec)
        self._rounding = rounding
        self._refusal: str | None = None
        self._slowest = 0.0
        #: Whether cases get a short time limit, so that a backend that hangs does not eat the campaign.
        self.hangs = False
        #: Whether the backend has ever given a wrong result, and whether its present process has.
        self.has_erred = self._tainted = False
        self._baseline: LiveTarget | None = None
        self._baseline_used = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()
        if self._baseline:
            self._baseline.close()

    @property
    def info(self) -> BackendInfo:
        return self.worker.info

    @cached_property
    def settings(self) -> Settings:
        precision = DType.of(self.info.precision) if self.info.precision else None
        settings = Settings(precision, self._rounding, self.info.budgets)
        return DEFAULT_SETTINGS if settings == DEFAULT_SETTINGS else settings

    @property
    def baseline(self) -> LiveTarget | None:
        """The same runtime with its optimiser off, if the backend names one."""
        if self._baseline is None and self.info.baseline:
            try:
                self._baseline = LiveTarget(
                    replace(self.spec, name=self.info.baseline, options={}), self._rounding
                )
            except InputError:
                return None
        self._baseline_used = time.monotonic()
        return self._baseline

    def release_idle_baseline(self) -> None:
        """Only new faults need it, and it holds a second copy of the runtime. It starts again on demand."""
        if self._baseline and time.monotonic() - self._baseline_used > _BASELINE_IDLE_SECONDS:
            self._baseline.close()
            self._baseline = None

    def check(self, case: Case, *, patient: bool = False) -> CaseResult:
        self.submit(case, patient=patient)
        result = self.judge(case, self.collect())
        if self._tainted and result.verdict == "crash":
            # An earlier fault may have corrupted the heap; only a fresh process can tell.
            self.restart()
            return self.check(case, patient=patient)
        self._tainted = self._tainted or result.verdict == "mismatch"
        return result

    def execute(self, case: Case) -> Outcome:
        """Run a case with the full time limit, without judging it."""
        self.submit(case, patient=True)
        return self.collect()

    def submit(self, case: Case, *, patient: bool = False) -> None:
        """Start a case, so that several backends can work at once. Follow it by ``collect``."""
        try:
            model = encode(case, self.info.format)
        except NotExportable as refusal:
            self._refusal = str(refusal)
            return
        if self.hangs:
            limit = self.spec.timeout if patient else min(self.spec.timeout, max(0.5, 20 * self._slowest))
            self.worker.spec = replace(self.spec, timeout=limit)
        onnx = self.info.format == "onnx"
        self.worker.submit(
            model, [Call(call.inputs, None if onnx else call.signature) for call in case.calls]
        )

    def collect(self) -> Outcome:
        if self._refusal is not None:
            refusal, self._refusal = self._refusal, None
            return Outcome("unsupported", message=refusal)
        start = time.monotonic()
        outcome = self.worker.collect()
        if outcome.status == "timeout":
            self.hangs = True
        elif outcome.status == "ok":
            self._slowest = max(_FORGETTING * self._slowest, time.monotonic() - start)
            if outcome.offloaded is False:
                return Outcome("unsupported", message="fell back to the CPU, so nothing was tested")
        return outcome

    def judge(self, case: Case, outcome: Outcome) -> CaseResult:
        if outcome.status == "ok":
            result = judge_case(case, outcome.outputs, self.settings)
            self.has_erred = self.has_erred or result.failed
            return result
        if outcome.status != "unsupported" and (undefined := expect(case, self.settings).undefined):
            return CaseResult("undetermined", case, reason=f"failed on undefined input ({undefined[0]})")
        return CaseResult(outcome.status, case, reason=outcome.message)

    def restart(self) -> None:
        """Go on in a fresh process, and forget a case that was submitted and never collected."""
        self._refusal, self._tainted = None, False
        self.worker.restart()

    def refresh(self) -> None:
        """Replace the backend's process if something has gone wrong in it."""
        if self._tainted:
            self.restart()


class LiveTargets:
    """Several backends, started side by side."""

    def __init__(self, specs: Sequence[BackendSpec], rounding: Rounding = None) -> None:
        self._runners: list[LiveTarget] = []
        try:
            for spec in dict.fromkeys(specs):
                self._runners.append(LiveTarget(spec, rounding))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for runner in self._runners:
            runner.close()

    @cached_property
    def by_label(self) -> dict[str, LiveTarget]:
        """Keyed by each backend's own name, numbered where two share one. Waits for them to start."""
        labelled: dict[str, LiveTarget] = {}
        for runner in self._runners:
            name = runner.info.name
            labelled[f"{name} #{len(labelled) + 1}" if name in labelled else name] = runner
        return labelled
