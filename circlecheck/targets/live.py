"""A target that is a backend in its worker process."""

from __future__ import annotations

import contextlib
import sys
import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

from circlecheck.backends import BackendInfo, BackendSpec, Call, Outcome, Worker
from circlecheck.backends.registry import beside
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.registry import FORMATS, encode, has_heavy_weights, write_beside_weights
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.targets.conversion import evaluated, judge_conversion
from circlecheck.targets.fallback import FELL_BACK, fallen_nodes, identified_nodes
from circlecheck.targets.target import History, Rounding, Target
from circlecheck.targets.time_limit import TimeLimit

_COMPANION_IDLE_SECONDS = 30.0
#: How much of what a process has run is kept, to bring another process into the same state.
_HISTORY_CASES, _HISTORY_BYTES = 1024, 16 << 20
#: How much goes to the worker at once. After a crash, the rest of that is sent again.
_REQUEST_BYTES = 200_000


class LiveTarget(Target):
    """It owns the time limits, and knows what its present process has been through."""

    can_rerun = True

    def __init__(self, spec: BackendSpec, rounding: Rounding = None) -> None:
        super().__init__(spec, rounding)
        self.worker = Worker(spec)
        self.time_limit, self._waits_in_full = TimeLimit(spec.timeout), False
        #: The latest crash or hang, of a probe too.
        self.last_failure: tuple[Case, Outcome] | None = None
        #: Whether the present process has given a wrong result, and so may have corrupted its memory.
        self._process_suspect = False
        self._history = _RecentCases()
        self._history_of: WeakKeyDictionary[Case, History] = WeakKeyDictionary()
        self._companions: dict[str, LiveTarget] = {}
        self._companion_used = 0.0
        #: Whether the latest case went as a file, and what was written for it.
        self._runs_file, self._scratch = False, contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()
        self._scratch.close()
        self._close_companions()

    @property
    def info(self) -> BackendInfo:
        return self.worker.info

    @property
    def lost(self) -> str:
        return self.worker.lost

    @property
    def baseline(self) -> LiveTarget | None:
        try:
            return self.companion(beside(self.spec.name, self.info.baseline)) if self.info.baseline else None
        except InputError:
            return None

    def companion(self, name: str) -> LiveTarget:
        if name not in self._companions:
            self._companions[name] = LiveTarget(
                replace(self.spec, name=name, options={}, limits={}), self.rounding
            )
        self._companion_used = time.monotonic()
        return self._companions[name]

    def release_idle_companions(self) -> None:
        """Each holds a copy of a runtime. They restart on demand."""
        if time.monotonic() - self._companion_used > _COMPANION_IDLE_SECONDS:
            self._close_companions()

    def _close_companions(self) -> None:
        while self._companions:
            self._companions.popitem()[1].close()

    def check(
        self,
        case: Case,
        *,
        full_timeout: bool = False,
        right: Mapping[Tensor, Array] | None = None,
        outcome: Outcome | None = None,
    ) -> CaseResult:
        """Run a case and judge it. A crash that may be an earlier wrong result's doing is run afresh."""
        suspect = self._process_suspect
        result = super().check(case, full_timeout=full_timeout, right=right, outcome=outcome)
        if suspect and result.verdict == "crash":
            self.restart()
            afresh = super().check(case, full_timeout=full_timeout)
            result = result if self.lost else afresh
        self._process_suspect |= result.verdict == "mismatch"
        return result

    def judge(self, case: Case, outcome: Outcome) -> CaseResult:
        if outcome.conversion and outcome.status == "ok":
            return judge_conversion(outcome.conversion, case, outcome.outputs[0], self.settings)
        result = super().judge(case, outcome)
        result.fell_back = fallen_nodes(case, self.info.format, outcome.fell_back)
        if not result.failed and result.fell_back and len(result.fell_back) == len(case.graph.nodes):
            return CaseResult("unsupported", case, reason=f"a part {FELL_BACK}, and which cannot be told")
        return result

    def execute(self, case: Case, *, full_timeout: bool = False) -> Outcome:
        if case.earlier:
            self.restart()
        for earlier in case.earlier:
            if (outcome := self.execute(earlier, full_timeout=full_timeout)).status in ("crash", "timeout"):
                return outcome
        return self.submit(case, full_timeout=full_timeout) or self.collect(case)

    def passes_with(self, case: Case, options: Mapping[str, str]) -> bool:
        outcome = self.submit(case, options=options) or self.collect(case)
        return self.judge(case, outcome).verdict == "pass"

    def submit(
        self, case: Case, *, full_timeout: bool = False, options: Mapping[str, str] | None = None
    ) -> Outcome | None:
        """Start a case, or refuse it. Follow ``None`` by ``collect``."""
        model = self._model_or_refusal(case, may_be_file=True)
        if isinstance(model, Outcome):
            return model
        self._waits_in_full = full_timeout and _ops_of(case) not in self.time_limit.confirmed
        self.worker.submit(model, self._calls(case), options)
        return None

    def refusal(self, case: Case) -> Outcome | None:
        """Why a case cannot be given to the backend as bytes, if it cannot."""
        model = self._model_or_refusal(case, may_be_file=False)
        return model if isinstance(model, Outcome) else None

    def submit_many(self, cases: Iterable[Case]) -> None:
        """Start the first few of some cases that have no ``refusal``. Collect them in order while ``has_outcomes``."""
        runs: list[tuple[bytes, list[Call]]] = []
        size, self._runs_file, self._waits_in_full = 0, False, False
        for case in cases:
            size += self._size(case)
            if runs and size > _REQUEST_BYTES:
                break
            runs.append((encode(case, self.info.format), self._calls(case)))
        self.worker.submit_many(runs)

    @property
    def has_outcomes(self) -> bool:
        return self.worker.has_outcomes

    def _model_or_refusal(self, case: Case, *, may_be_file: bool) -> bytes | Path | Outcome:
        if self.lost:
            return Outcome("unsupported", message=self.lost)
        if self.limits and (why := self.limits.problem(case)):
            return Outcome("unsupported", message=f"is beyond the backend's limits: {why}")
        try:
            file = self._file_for(case) if may_be_file else None
            return file or encode(case, self.info.format)
        except NotExportable as error:
            return Outcome("unsupported", message=str(error))

    def _size(self, case: Case) -> int:
        """The bytes of the latest case's model and inputs. A file's weights may be of any size."""
        if self._runs_file:
            return sys.maxsize
        return len(encode(case, self.info.format)) + sum(x.nbytes for call in case.calls for x in call.inputs)

    def _calls(self, case: Case) -> list[Call]:
        named = FORMATS[self.info.format].has_signatures
        return [Call(call.inputs, call.signature if named else None) for call in case.calls]

    def _file_for(self, case: Case) -> Path | None:
        """A file with external data, the user's or one written for this run, if the backend can open that."""
        self._runs_file = False
        is_read = self.info.has_run_file and FORMATS[self.info.format].dialect == case.model.dialect
        if not is_read or len(case.calls) > 1:
            return None
        self._runs_file = bool(case.file) or has_heavy_weights(case, self.info.format)
        if case.file or not self._runs_file:
            return case.file
        return write_beside_weights(case, Path(self._scratch.enter_context(self.worker.scratch_folder())))

    def collect(self, case: Case) -> Outcome:
        process, size = self.worker.generation, self._size(case)
        seconds = self.time_limit.full if self._waits_in_full else self.time_limit.usual(size)
        with self._scratch:
            outcome = self.worker.collect(seconds)
        if outcome.status in ("crash", "timeout"):
            self.last_failure = case, outcome
            self.time_limit.hangs |= outcome.status == "timeout"
            self._history_of[case] = History(self._history.cases(), seconds == self.time_limit.full)
        elif outcome.status == "ok":
            self.time_limit.note(self.worker.run_seconds, size)
        if self.worker.generation != process:
            self._forget_process()
        elif outcome.status != "crash":
            self._history.append(case, size)
        if self.info.output_format and outcome.status == "ok":
            return evaluated(case, outcome.outputs[0][0].tobytes())
        fallen = identified_nodes(case, self.info.format, outcome.fell_back)
        if outcome.offloaded is False or (fallen and len(fallen) == len(case.graph.nodes)):
            return Outcome("unsupported", message=f"{FELL_BACK}, so nothing was tested")
        return outcome

    def note_hang(self, case: Case) -> None:
        self.time_limit.confirmed.add(_ops_of(case))

    def history(self, case: Case) -> History:
        return self._history_of.get(case, History())

    def restart(self) -> None:
        """Go on in a fresh process, and forget a case that was submitted and never collected."""
        self._forget_process()
        self.worker.restart()

    def _forget_process(self) -> None:
        self._process_suspect, self._history = False, _RecentCases()


def _ops_of(case: Case) -> tuple[str, ...]:
    return tuple(node.op for node in case.graph.nodes)


class _RecentCases:
    """The latest cases that a process has run, without what the oracle has worked out for them."""

    def __init__(self) -> None:
        self._sized: deque[tuple[Case, int]] = deque()
        self._bytes = 0

    def append(self, case: Case, size: int) -> None:
        self._sized.append((Case(case.model, case.calls), size))
        self._bytes += size
        while len(self._sized) > _HISTORY_CASES or self._bytes > _HISTORY_BYTES:
            self._bytes -= self._sized.popleft()[1]

    def cases(self) -> list[Case]:
        return [case for case, _ in self._sized]


class LiveTargets:
    """Several backends, started side by side."""

    def __init__(self, specs: Sequence[BackendSpec], rounding: Rounding = None) -> None:
        self._targets: list[LiveTarget] = []
        try:
            for spec in dict.fromkeys(specs):
                self._targets.append(LiveTarget(spec, rounding))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for target in self._targets:
            target.close()

    @cached_property
    def by_label(self) -> dict[str, LiveTarget]:
        """Keyed by each backend's own name, numbered where two share one. Waits for them to start."""
        labelled: dict[str, LiveTarget] = {}
        for target in self._targets:
            name = target.info.name
            labelled[f"{name} #{len(labelled) + 1}" if name in labelled else name] = target
        return labelled
