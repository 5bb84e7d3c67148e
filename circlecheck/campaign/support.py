"""Decides which recipes a campaign draws for one backend, with as few probes as that backend allows."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Sequence

from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.live import LiveTarget
from circlecheck.targets.probing import Support

#: A backend is trusted if it refuses at most so many of so many drawn recipes. Where more is refused, the
#: cases that are lost cost more than the probes.
_MOST_REFUSED, _SAMPLE = 2, 60


class LearntSupport(Support):
    """A backend that takes nearly everything is *trusted*: a recipe is probed only once a case with it is refused.

    The answer must not depend on what this job has run, so such a refusal counts only when the steering has it.
    """

    def __init__(self, target: LiveTarget, recipes: Sequence[Recipe], opset: int | None) -> None:
        super().__init__(target, recipes, opset)
        #: The names of the recipes that earlier chunks have found to be refused.
        self.learnt: Collection[str] = ()
        self._assumed: dict[Recipe, str] = {}

    def __call__(self, recipe: Recipe) -> bool:
        if recipe in self._assumed:
            return self._assumed[recipe] not in self.learnt
        if self._sample is None or recipe in self._sample or self._ruled_out(recipe):
            return super().__call__(recipe)
        self._assumed[recipe] = str(recipe)
        return self(recipe)

    @property
    def is_trusted(self) -> bool:
        return self._sample is not None

    def doubt(self, recipes: Iterable[Recipe]) -> None:
        """Probe the recipes that may be why a case was refused."""
        for recipe in recipes:
            if not super().__call__(recipe):
                self._report(recipe)  # again: chunks need not come here in order

    @functools.cached_property
    def _sample(self) -> set[Recipe] | None:
        """The probed recipes that have earned the trust, if they have."""
        if len(self._recipes) <= _SAMPLE:
            return None
        plan, source = Plan(self._recipes), SeededSource("trust")
        drawn = (plan.draw(source) for _ in range(_SAMPLE * _SAMPLE))
        sample, refused = [], 0
        for recipe in itertools.islice(itertools.filterfalse(self._ruled_out, drawn), _SAMPLE):
            sample.append(recipe)
            refused += not super().__call__(recipe)
            if refused > _MOST_REFUSED:
                return None
        return set(sample) if len(sample) == _SAMPLE else None
