"""Learns what a backend supports from a campaign's own cases.

A recipe is *assumed* to be supported until a case with it is refused. Only then is it probed, and the case is drawn
again without it. A case must not depend on what its job has run before, so other cases avoid that recipe only once
it is in the steering.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

from circlecheck.strategies.recipes import Recipe
from circlecheck.targets.live import LiveTarget
from circlecheck.targets.probing import Support


class LearntSupport(Support):
    def __init__(self, target: LiveTarget, recipes: Sequence[Recipe], opset: int | None) -> None:
        super().__init__(target, recipes, opset)
        self._names = {recipe: str(recipe) for recipe in recipes}
        self._is_ruled_out = functools.cache(self._ruled_out)
        #: The names of the recipes that earlier chunks have found to be refused.
        self.learnt: Collection[str] = ()

    def assumes(self, recipe: Recipe) -> bool:
        if recipe not in self._names or self._is_ruled_out(recipe):
            return self.confirms(recipe)
        return self._names[recipe] not in self.learnt

    def confirms(self, recipe: Recipe) -> bool:
        is_taken = self(recipe)
        self._report(recipe)  # each time, for chunks need not come to a job in order
        return is_taken

    def culprit(self, suspects: Iterable[Recipe], message: str) -> Recipe | None:
        """A recipe whose probes are refused too. A refusal mostly names the operator, which is then tried first."""
        text = _plain(message)

        def is_unnamed(recipe: Recipe) -> bool:
            return not any(_plain(op.rpartition(".")[2]) in text for op in recipe.ops)

        likeliest_first = sorted(suspects, key=lambda recipe: (is_unnamed(recipe), recipe.is_pattern))
        return next((recipe for recipe in likeliest_first if not self.confirms(recipe)), None)


def _plain(text: str) -> str:
    return text.lower().replace("_", "")
