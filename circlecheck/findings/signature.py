"""Decides whether two shrunk failures are one bug, by an ordered list of rules."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field

from circlecheck.findings.record import USED_PROCESS, FindingRecord
from circlecheck.judging.symptom import DEATH, GROSS, IMPRECISE_SUMS, SLIGHT, WRONG_SHAPE, family
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.shrinking.peculiarities import (
    BATCH,
    LARGE_VALUES,
    MANY_ELEMENTS,
    PLAIN_BYTES,
    RANK_7,
    ZERO_POINT,
)
from circlecheck.shrinking.scope import ANY_OPERATOR

_SIZES = frozenset({MANY_ELEMENTS, LARGE_VALUES})
_DIRECTION = re.compile(r"_(w|h|d|width|height)(?=_factor$|$)")


class FaultSignature(Struct, kw_only=True):
    """What grouping knows of a finding."""

    backend: str
    symptom_class: str = field(name="manner")
    symptom: str
    chained: bool = True
    traits: list[str] = []
    ops: list[str]
    dtype: str
    needs: list[str]
    remedy: str = ""
    siblings: list[str] = []

    @classmethod
    def of(cls, record: FindingRecord) -> FaultSignature:
        symptom = SLIGHT if record.symptom == IMPRECISE_SUMS else record.symptom
        return cls(
            backend=record.backend.name,
            symptom_class=family(symptom),
            symptom=symptom,
            chained=record.chained,
            traits=record.traits,
            ops=record.ops,
            dtype=record.dtype,
            needs=record.needs,
            remedy=record.remedy,
            siblings=record.siblings,
        )

    @property
    def has_message(self) -> bool:
        """Whether this is a crash that says more than its signal."""
        return self.symptom_class.startswith("crash") and not self.is_death

    @property
    def is_death(self) -> bool:
        return bool(DEATH.search(self.symptom_class))

    @property
    def middle(self) -> str:
        return self.ops[len(self.ops) // 2]


def same_fault(old: FaultSignature, new: FaultSignature) -> bool:
    """Whether two failures are taken for one bug. The first rule with an opinion decides."""
    if old.backend != new.backend:
        return False
    pair = _Pair(old, new)
    for rule in _RULES:
        if (decision := rule(pair)) is not None:
            return decision
    return False


def undirected(needs: Iterable[str]) -> frozenset[str]:
    """Needs without their direction: a fault in a stride is the same along the height and the width."""
    return frozenset(_DIRECTION.sub("", need) for need in needs)


def options_among(needs: Iterable[str]) -> frozenset[str]:
    return frozenset(need for need in needs if need.startswith("option "))


def type_class(label: str) -> str:
    """A name for the types whose kernels are mostly one template."""
    if label.startswith("q"):
        return "quantized"
    return next((kind for kind in ("int", "float") if kind in label), label)


class _Pair:
    """Two signatures, with what several rules ask of them."""

    def __init__(self, old: FaultSignature, new: FaultSignature) -> None:
        self.old, self.new = old, new
        self.is_chain = len(old.ops) > 1
        self.is_control_flow = any(traits_of(op).is_control_flow for op in old.ops)
        # Shapes cannot be shrunk through a subgraph, and what goes through one is not computed on.
        ignored = {ANY_OPERATOR, *_SIZES, "high rank"} if self.is_control_flow else {ANY_OPERATOR}
        # A zero point moves all values, so a case may stop failing without one by luck.
        needs = undirected(old.needs + new.needs) - ignored - {ZERO_POINT}
        # A shrunk case may keep a trait without proof that it is needed: the case is not valid without it.
        self.old_needs, self.new_needs = (
            needs & (undirected(each.needs) | (undirected(each.traits) - _SIZES)) for each in (old, new)
        )
        self.same_needs = self.old_needs == self.new_needs
        self.same_type = self.is_control_flow or type_class(old.dtype) == type_class(new.dtype)
        self.both_die = old.is_death and new.is_death
        self.are_siblings = [_kernel(op, True) for op in old.ops] == [_kernel(op, True) for op in new.ops]
        self.symptoms = {old.symptom, new.symptom}
        self.is_specific = self.is_chain or bool(self.old_needs - _SIZES)


def _used_process(pair: _Pair) -> bool | None:
    """The model that meets a worn-out process is a bystander."""
    needed = [USED_PROCESS in each.needs for each in (pair.old, pair.new)]
    if not any(needed):
        return None
    return all(needed) and pair.old.symptom_class == pair.new.symptom_class


def _by_remedy(pair: _Pair) -> bool | None:
    """Two passes have two faults. One pass may have several, but not with one complaint or around one operator."""
    old, new = pair.old, pair.new
    if not (old.remedy and new.remedy):
        return None
    if old.remedy != new.remedy:
        return False
    one_shape = pair.is_chain and old.middle in new.ops and old.symptom == WRONG_SHAPE
    # A quantized operator's neighbours decide which kernel it gets, and so cannot be cut away.
    one_kernel = old.middle == new.middle and pair.same_type and type_class(old.dtype) == "quantized"
    alike = (
        old.has_message or one_shape or (one_kernel and pair.old_needs - _SIZES == pair.new_needs - _SIZES)
    )
    return True if alike and old.symptom_class == new.symptom_class else None


def _stray_memory(pair: _Pair) -> bool | None:
    """An operator that strays in memory does so in any type, and which signal ends it is luck."""
    same_place = pair.old.ops == pair.new.ops and (pair.same_needs or bool(pair.old_needs & pair.new_needs))
    return True if pair.both_die and same_place and not pair.is_control_flow else None


def _beyond_what_the_runtime_takes(pair: _Pair) -> bool | None:
    """A rank or a type that a runtime fails to refuse breaks every operator, each in its own way."""
    crashes = all(each.symptom_class.startswith("crash") for each in (pair.old, pair.new))
    shared = pair.old_needs & pair.new_needs
    return True if (RANK_7 in shared and crashes) or (PLAIN_BYTES in shared and pair.are_siblings) else None


def _by_swapping_operators(pair: _Pair) -> bool | None:
    """Each fails on the other's shrunk case. That is one fault, unless both fail on just anything."""
    is_conditional = bool(pair.old_needs & pair.new_needs) or "float32" not in (
        pair.old.dtype,
        pair.new.dtype,
    )
    swap = set(pair.new.ops) <= set(pair.old.siblings) and set(pair.old.ops) <= set(pair.new.siblings)
    return True if swap and is_conditional and pair.same_type and pair.old_needs == pair.new_needs else None


def _different_symptom_class(pair: _Pair) -> bool | None:
    """What takes a wrong axis or branch gives wrong values where the shapes happen to agree."""
    if pair.old.symptom_class == pair.new.symptom_class:
        return None
    if pair.are_siblings and pair.same_needs and options_among(pair.old_needs):
        return True  # a misread option gives a wrong shape, wrong values or a crash, as the sizes fall
    alike = pair.old.ops == pair.new.ops and pair.same_needs and (pair.is_specific or pair.is_control_flow)
    return alike and pair.symptoms == {GROSS, WRONG_SHAPE}


def _shared_by_all_operators(pair: _Pair) -> bool | None:
    if ANY_OPERATOR in pair.old.needs and ANY_OPERATOR in pair.new.needs:
        return pair.same_needs or pair.symptoms == {SLIGHT}
    return None


def _differently_connected(pair: _Pair) -> bool | None:
    return False if pair.is_chain and pair.old.chained != pair.new.chained else None


def _different_operators(pair: _Pair) -> bool | None:
    """Operators with one kernel fail together; those with shared helpers if they need the same rare thing."""
    old, new = pair.old, pair.new
    rare = pair.is_specific or (bool(pair.old_needs) and old.dtype == new.dtype)
    by_helpers = (rare and pair.same_needs) or old.has_message
    first, second = (Counter(_kernel(op, by_helpers) for op in each.ops) for each in (old, new))
    # A rewrite's operators may have bystanders among them that could not be cut away.
    has_bystanders = (pair.is_chain and len(new.ops) > 1) or (
        pair.is_control_flow and old.symptom == new.symptom
    )
    nested = has_bystanders and (first <= second or second <= first)
    if first == second or nested:
        return None
    # The other operators may pass on some data by luck.
    return ANY_OPERATOR in old.needs and pair.same_needs and len(pair.symptoms) == 1 and pair.same_type


def _kernel(op: str, by_helpers: bool) -> str:
    traits = traits_of(op)
    return (traits.helper_group if by_helpers else traits.kernel_group) or op


def _only_imprecise(pair: _Pair) -> bool | None:
    if pair.symptoms == {SLIGHT} and not options_among(pair.old_needs | pair.new_needs):
        return pair.same_type
    return None


def _same_chain_or_message(pair: _Pair) -> bool | None:
    """These say so much that any need in common is enough."""
    if pair.is_chain or pair.old.has_message:
        return not (pair.old_needs and pair.new_needs and pair.old_needs.isdisjoint(pair.new_needs))
    return None


def _by_needs(pair: _Pair) -> bool | None:
    """The most specific kind of need decides: a shrunk case often keeps some that are beside the point."""
    old, new = pair.old_needs, pair.new_needs
    if (BATCH in old) != (BATCH in new) and options_among(old | new):
        return False
    for first, second in (options_among(old), options_among(new)), (old - _SIZES, new - _SIZES), (old, new):
        if first or second:
            # A fault that did not survive a change of type has that to set it apart, too.
            return not first.isdisjoint(second) if pair.same_type else first == second
    return None


def _by_size_of_error(pair: _Pair) -> bool:
    """Without a need to go by, the size of the error tells bugs apart; but quantization blurs it."""
    blurred = type_class(pair.old.dtype) == "quantized" and pair.old.ops == pair.new.ops
    return pair.same_type and (SLIGHT not in pair.symptoms or blurred)


_RULES = (
    _used_process,
    _by_remedy,
    _stray_memory,
    _beyond_what_the_runtime_takes,
    _by_swapping_operators,
    _different_symptom_class,
    _shared_by_all_operators,
    _differently_connected,
    _different_operators,
    _only_imprecise,
    _same_chain_or_message,
    _by_needs,
    _by_size_of_error,
)
