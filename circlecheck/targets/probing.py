"""Finds out what a backend supports, so that cases are spent there."""

from __future__ import annotations

from circlecheck.oracle.formats.registry import can_encode
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.live import LiveTarget

_SAMPLES = 4


class Support:
    """Probes each recipe when first asked, on fixed seeds: the answer does not depend on who asks, or when."""

    def __init__(self, target: LiveTarget) -> None:
        self._target = target
        #: For each recipe probed, why it was refused; ``None`` if it was taken.
        self.refusals: dict[Recipe, str | None] = {}
        self._offered: set[Recipe] = set()
        self._taken = 0

    def __call__(self, recipe: Recipe) -> bool:
        if recipe not in self.refusals:
            self.refusals[recipe] = self._probe(recipe)
        return self.refusals[recipe] is None

    def take_refusals(self) -> dict[str, str]:
        """Why recipes were refused, of those probed since the last call."""
        probed = list(self.refusals.items())[self._taken :]
        self._taken += len(probed)
        return {str(recipe): why for recipe, why in probed if why is not None}

    def is_claimed(self, recipe: Recipe) -> bool:
        """Whether the backend has ``accepts``, and says yes to a recipe's operators."""
        return self._target.info.has_accepts and self._accepts(recipe)

    def was_offered(self, recipe: Recipe) -> bool:
        """Whether a probe of a recipe reached the backend, which one that its format cannot hold does not."""
        return self(recipe) or recipe in self._offered

    def _accepts(self, recipe: Recipe) -> bool:
        return all(self._target.worker.accepts(op, recipe.kind.dtype.label) for op in sorted(recipe.ops))

    def _probe(self, recipe: Recipe) -> str | None:
        if not self._accepts(recipe):
            return "the backend declines it"
        reason = "no case could be generated"
        for sample in range(_SAMPLES):
            source = SeededSource("probe", recipe, sample)
            if case := generate(
                source, Plan([recipe], once=True), recipe.size + Plan.SPARE_NODES, PLAIN, recipe
            ):
                result = self._target.check(case)
                if result.verdict != "unsupported":
                    return None
                reason = result.reason
                if can_encode(case, self._target.info.format):
                    self._offered.add(recipe)
        return reason
