"""What the pipeline asks of anything that it checks."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from circlecheck.backends import BackendInfo, BackendSpec, Outcome
from circlecheck.judging.outputs import identical
from circlecheck.judging.verdicts import CaseResult, judge_outcome
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.ops import Settings
from circlecheck.strategies.limits import NO_LIMITS, Limits

Rounding = Literal["single", "double"] | None


class History(NamedTuple):
    #: What the same process had run before.
    cases: Sequence[Case] = ()
    had_full_timeout: bool = True


class Target(ABC):
    """Its verdicts know nothing of the ledger."""

    #: Whether it takes any case at any time. If not, no failure can be isolated, confirmed or shrunk.
    can_rerun: bool

    def __init__(self, spec: BackendSpec, rounding: Rounding = None) -> None:
        self.spec, self.rounding = spec, rounding

    @property
    @abstractmethod
    def info(self) -> BackendInfo: ...

    @abstractmethod
    def execute(self, case: Case, *, full_timeout: bool = False) -> Outcome:
        """Run a case without judging it. Without ``full_timeout``, a backend that has hung gets less time."""

    def check(
        self,
        case: Case,
        *,
        full_timeout: bool = False,
        right: Mapping[Tensor, Array] | None = None,
        outcome: Outcome | None = None,
    ) -> CaseResult:
        """Run a case and judge it end to end. Outputs that repeat those known to be ``right`` pass at once.

        :param outcome: that of the run, if the caller has made it already.
        """
        outcome = outcome or self.execute(case, full_timeout=full_timeout)
        if right and outcome.status == "ok" and _repeats(case, outcome.outputs, right):
            return CaseResult("pass", case)
        return self.judge(case, outcome)

    def judge(self, case: Case, outcome: Outcome) -> CaseResult:
        return judge_outcome(case, outcome, self.settings)

    @cached_property
    def settings(self) -> Settings:
        """What the backend declares about its arithmetic."""
        info = self.info
        return Settings.declared(
            precision=info.precision,
            rounding=self.rounding,
            budgets=info.budgets,
            accumulator=info.accumulator,
            algorithms=info.algorithms,
        )

    @cached_property
    def limits(self) -> Limits:
        """What it takes. No other case is run, or the shrinker would leave the hardware's domain."""
        declared = Limits.parse(self.info.limits, f"the limits of backend {self.spec.name}")
        return declared + Limits.parse(self.spec.limits)

    @property
    def lost(self) -> str:
        """Why it can run nothing more; empty while it can."""
        return ""

    @property
    def baseline(self) -> Target | None:
        """The same runtime with its optimiser off, if there is one."""
        return None

    def companion(self, name: str) -> Target:
        """Another backend to hold this one against. Raises ``InputError`` if it cannot be had."""
        raise InputError(f"{name} cannot be started beside recorded results")

    @property
    def options(self) -> dict[str, str]:
        """All that the backend was configured with."""
        return {**(self.info.defaults if self.spec.with_defaults else {}), **self.spec.options}

    def passes_with(self, case: Case, options: Mapping[str, str]) -> bool:
        """Whether a case passes under further options."""
        return False

    @contextlib.contextmanager
    def without_limits(self) -> Iterator[None]:
        limits, self.limits = self.limits, NO_LIMITS
        try:
            yield
        finally:
            self.limits = limits

    def restart(self) -> None:  # noqa: B027 (most targets have no process)
        """Forget whatever earlier cases have left behind."""

    def note_hang(self, case: Case) -> None:  # noqa: B027
        """Learn that a case hangs for the full time limit, and is reported."""

    def history(self, case: Case) -> History:
        """How things stood when a case crashed or hung."""
        return History()


def _repeats(case: Case, outputs: Sequence[Sequence[Array]], right: Mapping[Tensor, Array]) -> bool:
    tensors = case.graph.outputs
    return all(
        len(arrays) == len(tensors)
        and all(t in right and identical(x, right[t]) for t, x in zip(tensors, arrays, strict=True))
        for arrays in outputs
    )
