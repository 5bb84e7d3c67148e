"""Sorts failures into fault groups, so that one bug is one finding and two bugs in one operator are two."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import structs

from circlecheck.findings.record import USED_PROCESS, FindingRecord, Unshrunk
from circlecheck.findings.signature import FaultSignature, options_among, same_fault, type_class, undirected
from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger.harms import GRAVE, Harm, rank
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.shrinking.peculiarities import peculiarities
from circlecheck.shrinking.scope import ANY_OPERATOR

#: After so many findings that differ only in an operator, the operator is taken not to matter.
_ENOUGH = 2
#: A rare fault may look just like a frequent one until it is shrunk, so some always are.
_LEAST_SHRINK_PROBABILITY = 0.02


def outranks(harm: Harm, of_group: Harm | None) -> bool:
    """Whether a failure is grave, and its group is not."""
    return of_group is not None and harm in GRAVE and of_group not in GRAVE


class FaultGroup(FaultSignature, kw_only=True):
    """The signature of a group's first finding, with what later failures have added."""

    hits: int = 0
    #: The worst among its findings.
    harm: Harm | None = None
    also_in: list[list[str]] = []
    symptoms: list[str] = []
    types: list[str] = []
    #: How many of its failures were shrunk: in all (under the empty key), and of those with each trait.
    shrunk: dict[str, int] = {}


class FaultGroups:
    """The groups found so far, by their cause."""

    def __init__(self, groups: Mapping[str, FaultGroup] | None = None) -> None:
        # A group's members are replaced, never changed in place, so shallow copies are independent.
        self.by_cause = {cause: copy.copy(group) for cause, group in (groups or {}).items()}

    def likely(self, backend: str, core: CaseResult) -> str | None:
        """The cause of the group that a failure probably belongs to, judged before it is shrunk."""
        nodes = [node for graph in core.case.entries() for node in graph.nodes]
        ops, seen = [node.op for node in nodes], symptom(core)
        types = {type_class(type_label(lead_tensor(node))) for node in nodes}
        present = undirected(peculiarities(core.case))

        def fits(group: FaultGroup) -> bool:
            needs = undirected(group.needs) - {ANY_OPERATOR}
            in_these_ops = ops in (group.ops, *group.also_in) or (
                ANY_OPERATOR in group.needs and len(ops) == 1
            )
            fails_alike = seen in group.symptoms or (bool(needs) and group.symptom_class == family(seen))
            return in_these_ops and fails_alike and not types.isdisjoint(group.types) and needs <= present

        fitting = {cause: group for cause, group in self._of(backend).items() if fits(group)}
        best = max(
            fitting, key=lambda cause: (len(fitting[cause].needs), fitting[cause].harm in GRAVE), default=None
        )
        return best or self._with_any_partner(backend, ops, family(seen))

    def of_used_process(self, backend: str, failure: CaseResult) -> str | None:
        """The cause of the group in which a used process fails in this way."""
        alike = self._of(backend, family(symptom(failure)))
        return next((cause for cause, group in alike.items() if USED_PROCESS in group.needs), None)

    def shrink_probability(self, cause: str, core_traits: Iterable[str]) -> float:
        """How often to shrink a failure that looks like a group's: the less, the more like it have been."""
        if self.by_cause[cause].symptom == "timeout":
            return _LEAST_SHRINK_PROBABILITY  # each variant that still hangs costs a time limit
        shrunk = self.by_cause[cause].shrunk
        least = min(shrunk.get(trait, 0) for trait in ("", *core_traits))
        return max(_LEAST_SHRINK_PROBABILITY, 1 / (1 + least) ** 1.5)

    def place(self, record: FindingRecord) -> tuple[str, bool]:
        """Put a finding into its group, and count it. Gives the group's cause, and whether the group is new."""
        signature = FaultSignature.of(record)
        known = record.cause if record.cause in self.by_cause else self._same_as(signature)
        if known and outranks(record.harm_class, self.by_cause[known].harm):
            # The group's reproducer would not show how bad it gets.
            record.cause = f"{known} | {record.harm}"
            known = record.cause if record.cause in self.by_cause else None
        cause = known or record.cause
        group = self.by_cause.setdefault(cause, FaultGroup(**structs.asdict(signature)))
        before = record.origin.unshrunk or Unshrunk()
        if record.ops not in (group.ops, *group.also_in) and USED_PROCESS not in group.needs:
            group.also_in = [*group.also_in, record.ops]
        group.symptoms = sorted({*group.symptoms, signature.symptom})
        group.types = sorted({*group.types, *map(type_class, (record.dtype, *before.types))})
        group.shrunk = dict(Counter(group.shrunk) + Counter(["", *before.traits]))
        group.harm = min(group.harm or record.harm_class, record.harm_class, key=rank)
        group.hits += 1
        return cause, known is None

    def count_hit(self, cause: str) -> None:
        """Count a failure that was put down to a group without being shrunk."""
        self.by_cause[cause].hits += 1

    def annotate(self, records: Iterable[FindingRecord]) -> None:
        """Bring the hits of these groups' findings up to date."""
        for record in records:
            if group := self.by_cause.get(record.cause):
                record.hits, record.also_in, record.harm = (
                    group.hits,
                    group.also_in,
                    group.harm or record.harm,
                )

    def _of(self, backend: str, symptom_class: str | None = None) -> dict[str, FaultGroup]:
        return {
            cause: group
            for cause, group in self.by_cause.items()
            if group.backend == backend and symptom_class in (None, group.symptom_class)
        }

    def _same_as(self, new: FaultSignature) -> str | None:
        for cause, group in self.by_cause.items():
            if same_fault(group, new):
                return cause
        if USED_PROCESS in new.needs:
            return None
        wider = self._in_shared_code(new) or self._with_any_partner(new.backend, new.ops, new.symptom_class)
        return wider if wider and self.by_cause[wider].remedy == new.remedy else None

    def _in_shared_code(self, new: FaultSignature) -> str | None:
        """An option that many operators get wrong, or one complaint from many, lies in code that they share."""
        needs = undirected(new.needs)
        options = options_among(needs)
        if not ((options and len(new.ops) == 1) or new.has_message):
            return None
        alike = self._of(new.backend, new.symptom_class)
        peers = [cause for cause, group in alike.items() if undirected(group.needs) == needs]
        enough = _ENOUGH + 1 if options else _ENOUGH
        return peers[0] if len(peers) >= enough else None

    def _with_any_partner(self, backend: str, ops: list[str], symptom_class: str) -> str | None:
        """A cause that shares one of a pair, or the middle of a chain, if the rest has kept varying."""
        if len(ops) < 2:
            return None
        parts = [slice(0, 1), slice(1, 2)] if len(ops) == 2 else [slice(1, -1)]
        for part in parts:
            partners = {
                tuple(group.ops): cause
                for cause, group in self._of(backend, symptom_class).items()
                if len(group.ops) == len(ops) and group.ops[part] == ops[part]
            }
            if len(partners) > _ENOUGH and tuple(ops) not in partners:
                return next(iter(partners.values()))
        return None
