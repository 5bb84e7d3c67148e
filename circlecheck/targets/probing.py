"""Finds out what a backend supports, so that cases are spent there."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence

from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.formats.registry import can_encode
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.dialects import all_opsets
from circlecheck.strategies.kinds import FLOAT32
from circlecheck.strategies.limits import Limits
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import Recipe, recipes_of
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.fallback import FELL_BACK
from circlecheck.targets.live import LiveTarget

_SAMPLES = 4
#: An opset is given up only if so many operators that the backend takes are all refused in it.
_WITNESSES = 3


class Support:
    """Probes each recipe when first asked, on fixed seeds: the answer does not depend on who asks, or when.

    :param recipes: those with which ONNX's opsets may be probed; by default any.
    :param opset: the only opset in question.
    """

    def __init__(self, target: LiveTarget, recipes: Sequence[Recipe] = (), opset: int | None = None) -> None:
        self._target, self._recipes, self._opset = target, recipes, opset
        #: For each recipe probed, why it was refused; ``None`` if it was taken.
        self.refusals: dict[Recipe, str | None] = {}
        self._offered: set[Recipe] = set()
        self._unreported: dict[str, str] = {}

    def __call__(self, recipe: Recipe) -> bool:
        if recipe not in self.refusals:
            self.refusals[recipe] = self._ruled_out(recipe) or self._probe(recipe)
            self._report(recipe)
        return self.refusals[recipe] is None

    @property
    def limits(self) -> Limits:
        return self._target.limits

    @functools.cached_property
    def opsets(self) -> list[int]:
        """The opsets of ONNX that the backend takes; all of them if no probe can tell."""
        if self._opset:
            return [self._opset]
        witnesses = list(itertools.islice(self._witnesses(), _WITNESSES))
        refused = {opset: why for opset in all_opsets() if (why := self._opset_refusal(opset, witnesses))}
        if len(refused) == len(all_opsets()):
            return list(all_opsets())
        self._unreported |= {f"opset {opset}": why for opset, why in refused.items()}
        return [opset for opset in all_opsets() if opset not in refused]

    def take_refusals(self) -> dict[str, str]:
        """Why recipes and opsets were refused, of those probed since the last call."""
        refusals, self._unreported = self._unreported, {}
        return refusals

    def is_claimed(self, recipe: Recipe) -> bool:
        """Whether the backend has ``accepts``, and says yes to a recipe's operators."""
        return self._target.info.has_accepts and self._accepts(recipe)

    def was_offered(self, recipe: Recipe) -> bool:
        """Whether a probe of a recipe reached the backend, which one that its format cannot hold does not."""
        return self(recipe) or recipe in self._offered

    def _accepts(self, recipe: Recipe) -> bool:
        return all(self._target.worker.accepts(op, recipe.kind.dtype.label) for op in sorted(recipe.ops))

    def _report(self, recipe: Recipe) -> None:
        if (why := self.refusals[recipe]) is not None:
            self._unreported[str(recipe)] = why

    def _ruled_out(self, recipe: Recipe) -> str | None:
        """Why a recipe needs no probe, if it does not."""
        if not self._accepts(recipe):
            return "the backend declines it"
        return None if self._target.limits.allow(recipe) else "it is beyond the backend's limits"

    def _probe(self, recipe: Recipe) -> str | None:
        reason = "no case could be generated"
        for result in self._samples(recipe, self.opsets if recipe.dialect == "onnx" else None):
            fell_back = any(node.op in recipe.ops for node in result.fell_back)
            if result.verdict != "unsupported" and not fell_back:
                return None
            reason = FELL_BACK if fell_back else result.reason
            if can_encode(result.case, self._target.info.format):
                self._offered.add(recipe)
        return reason

    def _samples(self, recipe: Recipe, opsets: Sequence[int] | None) -> Iterator[CaseResult]:
        plan = Plan([recipe], once=True, opsets=opsets, limits=self._target.limits)
        for sample in range(_SAMPLES):
            source = SeededSource("probe", recipe, sample)
            if case := generate(source, plan, recipe.size + Plan.SPARE_NODES, PLAIN, recipe):
                outcome = self._target.execute(case)
                # Whether the values are right does not matter here, and takes longest to tell.
                is_taken = outcome.status == "ok" and not outcome.fell_back
                yield CaseResult("undetermined", case) if is_taken else self._target.judge(case, outcome)

    def _witnesses(self) -> Iterator[Recipe]:
        """Recipes that the backend takes in some opset, the commonest first."""

        def rarity(recipe: Recipe) -> tuple[bool, bool, float]:
            return recipe.kind != FLOAT32, not traits_of(recipe.name).mainstream, -recipe.weight

        singles = [recipe for recipe in self._recipes or recipes_of("onnx") if not recipe.is_pattern]
        for recipe in filter(self._accepts, sorted(singles, key=rarity)):
            if any(result.verdict != "unsupported" for result in self._samples(recipe, None)):
                yield recipe

    def _opset_refusal(self, opset: int, witnesses: Sequence[Recipe]) -> str | None:
        reason = None
        for recipe in witnesses:
            for result in self._samples(recipe, [opset]):
                if result.verdict != "unsupported":
                    return None
                reason = result.reason
        return reason
