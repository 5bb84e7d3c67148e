"""Finds out what a backend supports, so that cases are spent there."""

from __future__ import annotations

from circlecheck.judging.verdicts import CaseResult
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.live import LiveTarget

_SAMPLES = 4


class Support:
    """Probes each recipe when first asked, on fixed seeds: the answer does not depend on who asks, or when."""

    def __init__(self, runner: LiveTarget) -> None:
        self._runner = runner
        #: For each recipe probed, why it was refused; ``None`` if it was taken.
        self.refusals: dict[Recipe, str | None] = {}

    def __call__(self, recipe: Recipe) -> bool:
        if recipe not in self.refusals:
            self.refusals[recipe] = self._probe(recipe)
        return self.refusals[recipe] is None

    def _probe(self, recipe: Recipe) -> str | None:
        worker, kind = self._runner.worker, recipe.kind
        if not all(worker.accepts(op, kind.dtype.label) for op in sorted(recipe.ops)):
            return "the backend declines it"
        reason = "no case could be generated"
        for sample in range(_SAMPLES):
            source = SeededSource("probe", recipe, sample)
            if case := generate(
                source, Plan([recipe], once=True), recipe.size + Plan.SPARE_NODES, PLAIN, recipe
            ):
                result = self._runner.check(case)
                if result.verdict != "unsupported":
                    return None
                reason = result.reason
        return reason


def refused_node(runner: LiveTarget, refusal: CaseResult) -> CaseResult | None:
    """The first node of an unsupported case that is refused on its own, as a case."""
    case = refusal.case
    if len(case.calls) > 1:
        return None
    graph = case.graph
    if len(graph.nodes) == 1:
        return refusal
    lookups = reference_lookups(case)
    for node in graph.nodes:
        alone = extract(graph, [node], lookups)
        if alone and (result := runner.check(alone)).verdict == "unsupported":
            return result
    return None
