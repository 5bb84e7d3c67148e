"""One known fault, and whether it explains a failure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from circlecheck.backends import BackendInfo
from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger.conditions import Condition
from circlecheck.ledger.facts import facts_of
from circlecheck.ledger.harms import Harm
from circlecheck.ledger.narrowed import right_in_float32
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.passes.analysis import ancestors

ANY_OPERATORS = "*"
SYMPTOMS = ("values", "shape", "dtype", "crash", "timeout")
#: What a condition may know of a failure, besides its nodes.
CASE_NAMES = (
    "nodes",
    "message",
    "calls",
    "earlier",
    "actual",
    "expected",
    "wrong",
    "right_in_float32",
    "output_index",
    "downstream",
)
BUILT_IN = Path(__file__).parent / "known"


@dataclass(frozen=True, eq=False)
class KnownFault:
    id: str
    #: The versions affected, by backend name.
    backends: Mapping[str, SpecifierSet]
    symptoms: tuple[str, ...]
    #: One set of alternatives for each operator of the smallest failing graph; the first is the subject.
    ops: tuple[frozenset[str], ...]
    #: Whether that graph may have further operators.
    open_ended: bool
    when: Condition | None
    where: Condition | None
    reason: str
    reproducer: Path
    source: Path
    #: Whether it excuses nothing if its reproducer cannot run. In format version 1 it still applies.
    needs_reproducer: bool = True
    harm: Harm = "wrong"
    #: Whether its wrong values are whatever the memory held, so that no condition can state them.
    unwritten: bool = False
    #: What gives a model with the fault from a stock converter, if that has been shown.
    shown_by: str = ""
    #: The entry with the same cause, which this one states for another dialect or runtime.
    same_as: str = ""

    @property
    def is_built_in(self) -> bool:
        return self.source.is_relative_to(BUILT_IN)

    @property
    def is_erratic(self) -> bool:
        """Whether it may crash or give any result, as a fault in memory does, and so may also pass by luck."""
        return {"values", "crash"} <= set(self.symptoms) and self.where is None

    @property
    def is_broad(self) -> bool:
        """Whether it excuses any value, because no condition looks at what the backend gave."""
        conditions = filter(None, (self.when, self.where))
        states_value = any(
            name in each.text for each in conditions for name in ("actual", "right_in_float32")
        )
        return "values" in self.symptoms and not states_value

    @property
    def depends_on_memory(self) -> bool:
        """Whether one operator gives any result or crashes, so that it may show only among others."""
        erratic = set(self.symptoms) - {"timeout"} == {"values", "crash"} and self.where is None
        return erratic and self.open_ended and len(self.ops) == 1

    def applies_to(self, backend: BackendInfo) -> bool:
        versions = self.backends.get(backend.name)
        if versions is None:
            return False
        try:
            return versions.contains(
                Version(backend.version.partition("-")[0]).base_version, prereleases=True
            )
        except InvalidVersion:
            return True

    def explains(self, core: CaseResult, output: OutputCheck | None) -> Array | None:
        """The elements of a wrong output that this fault accounts for; true or ``None`` for a whole failure."""
        if (output.problem if output else core.verdict) not in self.symptoms:
            return None
        covered = None
        for names in self._bindings(core, output):
            if self.when and not self._evaluate(self.when, names, ()):
                continue
            if self.where is None or output is None or output.wrong is None:
                return np.asarray(True)
            if "right_in_float32" in self.where.text and names.get("output_index", -1) >= 0:
                with np.errstate(all="ignore"):
                    names["right_in_float32"] = right_in_float32(core.case, output)
            mask = self._evaluate(self.where, names, output.wrong.shape)
            covered = mask if covered is None else covered | mask
        return covered

    def _bindings(self, core: CaseResult, output: OutputCheck | None) -> Iterator[dict[str, Any]]:
        """The names for the conditions, once for each node that could be the subject."""
        graph = core.case.graph
        nodes = graph.nodes
        if len(nodes) < len(self.ops) or (len(nodes) > len(self.ops) and not self.open_ended):
            return
        subjects = [node for node in nodes if self._fits(node, nodes)]
        if not subjects:
            return
        facts = facts_of(core.case)
        shared: dict[str, Any] = {node.op: facts[node] for node in reversed(nodes)}
        shared.update(
            nodes=list(facts.values()),
            message=core.reason,
            calls=len(core.case.calls),
            earlier=len(core.case.earlier),
        )
        if output and output.interval:
            expected = acceptance.stored_value(output.interval, output.tensor.dtype)
            index = graph.outputs.index(output.tensor) if output.tensor in graph.outputs else -1
            shared.update(actual=output.actual, expected=expected, wrong=output.wrong, output_index=index)
        upstream = ancestors(graph, [output.tensor]) if output else nodes
        for node in subjects:
            yield {**vars(facts[node]), **shared, "downstream": node in upstream}

    def _fits(self, subject: Node, nodes: list[Node]) -> bool:
        if not self.ops:
            return True
        others = (node.op for node in nodes if node is not subject)
        return subject.op in self.ops[0] and _can_fill(self.ops[1:], Counter(others))

    def _evaluate(self, condition: Condition, names: Mapping[str, Any], shape: tuple[int, ...]) -> Array:
        try:
            return np.broadcast_to(np.asarray(condition.evaluate(names), bool), shape)
        except (IndexError, ValueError, AttributeError, ZeroDivisionError):
            # The condition speaks of an axis, an operand or a shape that this case lacks.
            return np.zeros(shape, bool)
        except Exception as error:
            if isinstance(error, TypeError) and "NoneType" in str(error):
                return np.zeros(shape, bool)  # or of an option that the node leaves out
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"{self.source}: cannot evaluate `{condition.text}` of {self.id}: {cause}"
            ) from None


def _can_fill(places: Sequence[frozenset[str]], ops: Counter[str]) -> bool:
    """Whether each place can get an operator of its own."""
    return not places or any(_can_fill(places[1:], ops - Counter([op])) for op in ops if op in places[0])
