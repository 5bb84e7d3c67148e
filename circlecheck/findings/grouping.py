"""Groups failures by cause, so that one bug is one finding and two bugs in one operator are two."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from circlecheck.judging.symptom import GROSS, IMPRECISE_SUMS, SLIGHT, WRONG_SHAPE, family, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.shrinking.scope import ANY_OPERATOR
from circlecheck.shrinking.traits import BATCH, traits

Row = dict[str, Any]


def _groups(*groups: str) -> dict[str, str]:
    return {op: group.split()[0] for group in groups for op in group.split()}


#: Operators that runtimes compute with one kernel, so that they fail together.
_TWINS = _groups(
    "ARG_MAX ARG_MIN",
    "DEPTH_TO_SPACE SPACE_TO_DEPTH",
    "EQUAL NOT_EQUAL",
    "LESS GREATER",
    "LESS_EQUAL GREATER_EQUAL",
    "MAXIMUM MINIMUM",
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "PAD PADV2",
    "REDUCE_MAX REDUCE_MIN",
    "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1",
    "RNN UNIDIRECTIONAL_SEQUENCE_RNN",
    "SIN COS",
    "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
)
#: Operators that share helpers. Their faults are one if they also need the same unusual thing.
_KIN = _TWINS | _groups(
    "ADD SUB MUL DIV",
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "EQUAL NOT_EQUAL LESS GREATER LESS_EQUAL GREATER_EQUAL",
    "FLOOR_DIV FLOOR_MOD",
    "PACK UNPACK",
    "SELECT SELECT_V2",
    "SPLIT SPLIT_V",
    "SQRT RSQRT",
    "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
)
#: After so many findings that differ only in an operator, the operator is taken not to matter.
_ENOUGH = 2
#: What goes through these is not computed on, so its type hardly matters.
_CONTROL = frozenset({"IF", "WHILE", "CALL", "STABLEHLO_CASE", "STABLEHLO_WHILE", "STABLEHLO_COMPOSITE"})
#: A rare fault may look just like a frequent one until it is shrunk, so some always are.
_LEAST_DOUBT = 0.02
_SIZES = frozenset({"many elements", "large values"})
_DIRECTION = re.compile(r"_(w|h|d|width|height)(?=_factor$|$)")
_SIGNAL = re.compile(r"killed by|exited|\bSIG[A-Z]+")


class Causes:
    """The causes found so far, each with what identifies it and how often it was met."""

    def __init__(self, rows: Mapping[str, Row] | None = None) -> None:
        # A row's members are replaced, never changed in place.
        self.rows: dict[str, Row] = {cause: dict(row) for cause, row in (rows or {}).items()}

    def likely(self, backend: str, core: CaseResult) -> str | None:
        """The known cause that a failure probably has, judged before it is shrunk."""
        nodes = [node for graph in core.case.entries() for node in graph.nodes]
        ops, seen = [node.op for node in nodes], symptom(core)
        types = {_type_class(type_label(lead_tensor(node))) for node in nodes}
        present = _undirected(traits(core.case))

        def fits(row: Row) -> bool:
            needs = _undirected(row["needs"]) - {ANY_OPERATOR}
            known_in = [row["ops"], *row["also_in"]]
            return (
                (ops in known_in or (ANY_OPERATOR in row["needs"] and len(ops) == 1))
                and (seen in row["symptoms"] or (bool(needs) and row["manner"] == family(seen)))
                and not types.isdisjoint(row["types"])
                and needs <= present
            )

        matches = [cause for cause, row in self.rows.items() if row["backend"] == backend and fits(row)]
        best = max(matches, key=lambda cause: len(self.rows[cause]["needs"]), default=None)
        return best or self._whatever_partner(backend, ops, family(seen))

    def doubt(self, cause: str, core_traits: Iterable[str]) -> float:
        """From 0 to 1: how little is known about failures with these traits that looked like this cause."""
        shrunk = self.rows[cause]["shrunk"]
        least = min(shrunk.get(trait, 0) for trait in ("", *core_traits))
        return max(_LEAST_DOUBT, 1 / (1 + least) ** 1.5)

    def place(self, record: Mapping[str, Any]) -> tuple[str, bool]:
        """The cause of a shrunk finding, and whether it is new."""
        before = record.get("origin", {}).get("unshrunk", {})
        seen = SLIGHT if record["symptom"] == IMPRECISE_SUMS else record["symptom"]
        new = {
            "backend": record["backend"]["name"],
            "manner": family(seen),
            "symptom": seen,
            "chained": record.get("chained", True),
            "traits": record.get("traits", []),
            **{key: record[key] for key in ("ops", "dtype", "needs")},
        }
        cause = record["cause"] if record["cause"] in self.rows else self._same_as(new)
        if is_new := cause is None:
            cause = record["cause"]
            self.rows[cause] = new | {"hits": 0, "also_in": [], "symptoms": [], "types": [], "shrunk": {}}
        assert cause
        row = self.rows[cause]
        if record["ops"] not in (row["ops"], *row["also_in"]):
            row["also_in"] = [*row["also_in"], record["ops"]]
        row["symptoms"] = sorted({*row["symptoms"], seen})
        row["types"] = sorted({*row["types"], *map(_type_class, (record["dtype"], *before.get("types", ())))})
        row["shrunk"] = dict(Counter(row["shrunk"]) + Counter(["", *before.get("traits", ())]))
        return cause, is_new

    def _same_as(self, new: Row) -> str | None:
        alike = {
            cause: row
            for cause, row in self.rows.items()
            if (row["backend"], row["manner"]) == (new["backend"], new["manner"])
        }
        for cause, row in self.rows.items():
            if row["backend"] == new["backend"] and _one_bug(row, new):
                return cause
        # An option that many operators get wrong, or one complaint from many, lies in code that they share.
        needs = _undirected(new["needs"])
        telling = (_options(needs) and len(new["ops"]) == 1) or _has_message(new["manner"])
        peers = [cause for cause, row in alike.items() if _undirected(row["needs"]) == needs]
        if telling and len(peers) >= _ENOUGH + bool(_options(needs)):
            return peers[0]
        return self._whatever_partner(new["backend"], new["ops"], new["manner"])

    def _whatever_partner(self, backend: str, ops: list[str], manner: str) -> str | None:
        """A cause that shares one of a pair, or the middle of a chain, if the rest has kept varying."""
        parts = [slice(0, 1), slice(1, 2)] if len(ops) == 2 else [slice(1, -1)] if len(ops) > 2 else []
        for part in parts:
            partners = {
                tuple(row["ops"]): cause
                for cause, row in self.rows.items()
                if (row["backend"], row["manner"], len(row["ops"])) == (backend, manner, len(ops))
                and row["ops"][part] == ops[part]
            }
            if len(partners) > _ENOUGH and tuple(ops) not in partners:
                return next(iter(partners.values()))
        return None


def _one_bug(old: Row, new: Row) -> bool:
    """Whether two shrunk failures of one backend are taken for one bug."""
    a, b = (_undirected(row["needs"]) - {ANY_OPERATOR} for row in (old, new))
    control = not _CONTROL.isdisjoint(old["ops"])
    if control:
        # Shapes cannot be shrunk through a subgraph, so they tell nothing.
        a, b = (needs - _SIZES - {"high rank"} for needs in (a, b))
    one_type = control or _type_class(old["dtype"]) == _type_class(new["dtype"])
    symptoms = {old["symptom"], new["symptom"]}
    if old["manner"] != new["manner"]:
        # What takes a wrong axis or branch gives wrong values where the shapes happen to agree.
        unusual = bool(a - _SIZES) or control or len(old["ops"]) > 1
        return symptoms == {GROSS, WRONG_SHAPE} and old["ops"] == new["ops"] and a == b and unusual
    if all(ANY_OPERATOR in row["needs"] for row in (old, new)):
        return a == b or symptoms == {SLIGHT}
    if len(old["ops"]) > 1 and old.get("chained", True) != new["chained"]:
        return False
    unusual = bool(a - _SIZES) or len(old["ops"]) > 1 or (bool(a) and old["dtype"] == new["dtype"])
    kin = (unusual and a == b) or _has_message(old["manner"])
    if not _same_operators(old["ops"], new["ops"], _KIN if kin else _TWINS):
        # The other operators may pass on some data by luck.
        return ANY_OPERATOR in old["needs"] and a == b and len(symptoms) == 1 and one_type
    if symptoms == {SLIGHT} and not _options(a | b):
        return one_type
    if len(old["ops"]) > 1 or _has_message(old["manner"]):
        return a <= b or b <= a or not a.isdisjoint(b)
    # A shrunk case may keep an option without proof that it is needed: the case is not valid without it.
    a, b = (
        (a | _options(b) if _options(b) <= _kept(old) else a),
        (b | _options(a) if _options(a) <= _kept(new) else b),
    )
    if (BATCH in a) != (BATCH in b) and _options(a | b):
        return False
    # The most telling kind of need decides: a shrunk case often keeps some that are beside the point.
    for first, second in (_options(a), _options(b)), (a - _SIZES, b - _SIZES), (a, b):
        if first or second:
            # A fault that did not survive a change of type has that to set it apart, too.
            return not first.isdisjoint(second) if one_type else first == second
    # Without a need to go by, the size of the error tells bugs apart; but quantization blurs it.
    blurred = _type_class(old["dtype"]) == "quantized" and old["ops"] == new["ops"]
    return one_type and (SLIGHT not in symptoms or blurred)


def _same_operators(a: list[str], b: list[str], groups: Mapping[str, str]) -> bool:
    """A rewrite's operators may have bystanders among them that could not be cut away."""
    first, second = (Counter(groups.get(op, op) for op in ops) for ops in (a, b))
    return first == second or (min(len(a), len(b)) > 1 and (first <= second or second <= first))


def _has_message(manner: str) -> bool:
    """Whether this is a crash that says more than its signal."""
    return manner.startswith("crash") and not _SIGNAL.search(manner)


def _undirected(needs: Iterable[str]) -> frozenset[str]:
    """A fault in a stride is the same fault along the height and along the width."""
    return frozenset(_DIRECTION.sub("", need) for need in needs)


def _kept(row: Row) -> frozenset[str]:
    return _undirected(row.get("traits", ()))


def _options(needs: Iterable[str]) -> frozenset[str]:
    return frozenset(need for need in needs if need.startswith("option "))


def _type_class(label: str) -> str:
    """Types whose kernels are mostly one template."""
    return "quantized" if label[0] == "q" else next((k for k in ("int", "float") if k in label), label)
