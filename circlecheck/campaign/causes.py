"""Groups failures by cause, so that one bug is one finding and two bugs in one operator are two."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from circlecheck.judging import Result
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.shrinking.symptom import family, symptom
from circlecheck.shrinking.traits import traits

#: After so many findings that differ only in an operator's partner, the partner is taken not to matter.
_PARTNERS = 2


class Causes:
    """The causes found so far, each with what identifies it and how often it was met."""

    def __init__(self, rows: Mapping[str, dict[str, Any]] | None = None) -> None:
        self.rows: dict[str, dict[str, Any]] = copy.deepcopy(dict(rows or {}))

    def likely(self, backend: str, core: Result) -> str | None:
        """The known cause that a failure probably has, judged before it is shrunk."""
        nodes = [node for graph in core.case.entries() for node in graph.nodes]
        ops, manner = [node.op for node in nodes], family(symptom(core))
        types = {type_label(lead_tensor(node)) for node in nodes}
        # Shrinking reports a fault of many types in the plainest of them.
        types |= {
            "float32",
            *("qint8" if t == "quint8" else "int32" for t in types if "int" in t and t != "qint8"),
        }
        present = traits(core.case)
        matches = [
            cause
            for cause, row in self.rows.items()
            if (row["backend"], row["ops"], row["manner"]) == (backend, ops, manner)
            and row["dtype"] in types
            and present.issuperset(row["needs"])
        ]
        best = max(matches, key=lambda cause: len(self.rows[cause]["needs"]), default=None)
        return best or self._whatever_partner(backend, ops, manner)

    def place(self, record: Mapping[str, Any]) -> tuple[str, bool]:
        """The cause of a shrunk finding, and whether it is new."""
        backend, manner = record["backend"]["name"], family(record["symptom"])
        cause = record["cause"]
        if cause in self.rows:
            return cause, False
        if same := self._whatever_partner(backend, record["ops"], manner):
            return same, False
        identity = {key: record[key] for key in ("ops", "dtype", "needs")}
        self.rows[cause] = {"backend": backend, "manner": manner, "hits": 0, **identity}
        return cause, True

    def _whatever_partner(self, backend: str, ops: list[str], manner: str) -> str | None:
        for position in (0, -1) if len(ops) > 1 else ():
            partners = {
                tuple(row["ops"]): cause
                for cause, row in self.rows.items()
                if (row["backend"], row["manner"], len(row["ops"])) == (backend, manner, len(ops))
                and row["ops"][position] == ops[position]
            }
            if len(partners) >= _PARTNERS and tuple(ops) not in partners:
                return next(iter(partners.values()))
        return None
