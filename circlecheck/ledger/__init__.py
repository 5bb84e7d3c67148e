"""Known faults, so that runs stay green without hiding them.

A *ledger* is a list of *entries*, each a ``KnownFault``: backends, a symptom, operators, conditions, and a
*reproducer* that shows it. Entries *explain* a core if together they account for every wrong element of it.
An entry is *broad* if it excuses any wrong value, and *erratic* if its fault comes and goes.
"""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from circlecheck.backends import BackendInfo
from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger.entry import BUILT_IN, KnownFault
from circlecheck.ledger.files import parse_ledger, read_entries
from circlecheck.oracle.cases.bodies import subgraph_cases


class Ledger:
    def __init__(
        self,
        entries: Iterable[KnownFault] = (),
        applies: Callable[[KnownFault, CaseResult], bool] = lambda entry, core: True,
    ) -> None:
        """``applies`` is asked only about an entry whose conditions fit a failure."""
        self._given, self._applies = entries, applies

    @functools.cached_property
    def entries(self) -> list[KnownFault]:
        """They are read when first wanted, which in a check that passes is never."""
        return list(self._given)

    @classmethod
    def load(cls, paths: Sequence[str | os.PathLike[str]] = (), *, built_in: bool = True) -> Ledger:
        """The faults of public runtimes that come with the package, and those of some ledger files."""
        own = [entry for path in paths for entry in read_entries(Path(path))]
        return cls(itertools.chain(_when_wanted(_built_in) if built_in else (), own))

    def of(self, backend: BackendInfo) -> Ledger:
        return Ledger(entry for entry in self.entries if entry.applies_to(backend))

    def lists(self, symptom: str) -> bool:
        return any(symptom in entry.symptoms for entry in self.entries)

    def explain(self, core: CaseResult) -> list[KnownFault]:
        """The entries that together account for *all* that is wrong with a smallest failing graph, or none."""
        return self._explain_outputs(core) or self._explain_by_bodies(core)

    def _explain_by_bodies(self, core: CaseResult) -> list[KnownFault]:
        """A fault that depends on memory may not show in a loop's body or a branch that is run alone."""
        has_bodies = any(node.subgraphs() for node in core.case.graph.nodes)
        if has_bodies and (erratic := [entry for entry in self.entries if entry.depends_on_memory]):
            for body in subgraph_cases(core.case):
                for entry in erratic:
                    crash = CaseResult("crash", body, reason=core.reason)
                    if entry.explains(crash, None) is not None and self._applies(entry, core):
                        return [entry]
        return []

    def _explain_outputs(self, core: CaseResult) -> list[KnownFault]:
        used: dict[KnownFault, None] = {}
        outputs: Sequence[OutputCheck | None] = core.wrong_outputs or [None]
        present = {node.op for node in core.case.graph.nodes}
        entries = [entry for entry in self.entries if not (entry.ops and present.isdisjoint(entry.ops[0]))]
        for output in outputs:
            left = np.asarray(True) if output is None or output.wrong is None else output.wrong
            for entry in entries:
                covered = entry.explains(core, output)
                if covered is not None and (left & covered).any() and self._applies(entry, core):
                    used[entry] = None
                    left = left & ~covered
                    if not left.any():
                        break
            if left.any():
                return []
        return list(used)


def _when_wanted(read: Callable[[], list[KnownFault]]) -> Iterator[KnownFault]:
    yield from read()


@functools.cache
def _built_in() -> list[KnownFault]:
    return [
        entry
        for path in sorted(BUILT_IN.glob("*/ledger.toml"))
        for entry in parse_ledger(path.read_text("utf-8"), path)
    ]
