"""A target that has already run: the results that came back from a device."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from circlecheck.backends import BackendInfo, BackendSpec, Outcome
from circlecheck.backends.registry import RECORDED
from circlecheck.oracle.cases.case import Case
from circlecheck.targets.target import Rounding, Target


class RecordedTarget(Target):
    can_rerun = False

    def __init__(self, info: BackendInfo, rounding: Rounding = None) -> None:
        super().__init__(BackendSpec(RECORDED), rounding)
        self._info = info
        self._outcomes: WeakKeyDictionary[Case, Outcome] = WeakKeyDictionary()

    @property
    def info(self) -> BackendInfo:
        return self._info

    def record(self, case: Case, outcome: Outcome) -> None:
        self._outcomes[case] = outcome

    def execute(self, case: Case, *, full_timeout: bool = False) -> Outcome:
        return self._outcomes[case]
