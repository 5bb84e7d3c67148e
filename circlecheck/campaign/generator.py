"""A campaign's case for each index: a function of the seed, the steering and what the backends support."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from circlecheck.backends import BackendInfo, Outcome
from circlecheck.campaign.coverage import features
from circlecheck.campaign.draw import Draw
from circlecheck.campaign.steering import Steering
from circlecheck.campaign.support import LearntSupport
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats.registry import FORMATS
from circlecheck.oracle.ir import DType, Node
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.pipeline.config import Config
from circlecheck.strategies.cases import USUAL, Odds, generate
from circlecheck.strategies.dot_products import EVERY_DOT_PRODUCT, dot_product_case, long_sum_cases
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT32
from circlecheck.strategies.limits import Limits
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.scales import Scale, scale_of_case
from circlecheck.strategies.source import SeededSource, Source, Weights
from circlecheck.targets.live import LiveTarget

#: Graph sizes where none is asked for. Some patterns that optimisers fuse need the longer one.
_USUAL_OPS, _LONG_OPS, _LONG_SHARE = 5, 12, 0.08
#: One case in so many is a single operator with many long sums, judged by their errors' statistics.
_DOT_PRODUCT_PERIOD = 400
#: One in so many has long sums that test a narrow accumulator: exact ones, or ones beyond 32 bits.
_LONG_SUM_PERIOD = 50
#: With several backends, the share of cases aimed at one, which reaches what only that one supports.
_FOR_ONE_BACKEND = 0.12
#: How often a node at an unproductive point is kept all the same: a second fault may lie behind the first.
_UNPRODUCTIVE_KEPT, _RETIRED_KEPT = 0.12, 0.015
#: How often a node must bring something that is not yet covered.
_NOVELTY_DEMANDED = 0.08
#: How often a graph shorter than asked gets huge and special values, which rarely get through a long one.
_WILD_IF_SHORT = 0.35
#: How often a case is called again on other data, where the backends keep a model loaded.
_OTHER_DATA = 0.04
#: With ``--calls``, the share of cases that get several. The others keep a backend's ``run`` tested.
_FRESH_DATA = 0.9
#: The share of graphs made of the operators that deployed models mostly are. Optimisers rewrite pairs of
#: these, and among all two hundred any one pair is rare.
_MAINSTREAM_SHARE = {"circle": 0.3, "onnx": 0.55}
#: The share of ONNX graphs that are built around a pattern. Many patterns are longer than the usual graph.
_PATTERN_SHARE = 0.2
#: The odds of a pattern in another type than float32.
_OTHER_TYPE_ODDS = 0.12
_WIDE_SUMS = Settings(accumulator=DType.FLOAT32)

Labels = tuple[str, ...]


@functools.cache
def _odds(keeps_state: bool, short: bool, calls: int) -> Odds:
    odds = replace(USUAL, fresh_data=_FRESH_DATA, calls=calls)
    odds = (
        replace(odds, other_data=_OTHER_DATA)
        if keeps_state
        else replace(odds, repeated_calls=0, signatures=0)
    )
    return replace(odds, wild_values=_WILD_IF_SHORT) if short else odds


class _PlanKey(NamedTuple):
    backends: Labels
    mainstream: bool
    is_careful: bool


class CaseGenerator:
    """Serves backends of one dialect."""

    def __init__(self, config: Config, targets: Mapping[str, LiveTarget]) -> None:
        self._config, self.targets = config, targets
        (self._dialect,) = {config.dialect_for(target.spec.name) for target in targets.values()}
        self.recipes = select_recipes(config.ops, config.dtypes, self._dialect, config.opset)
        self.support = {
            label: LearntSupport(each, self.recipes, config.opset) for label, each in targets.items()
        }
        self._draw = Draw()
        self._by_name = {str(recipe): recipe for recipe in self.recipes}
        plain = {recipe.name: recipe for recipe in self.recipes if recipe.kind == FLOAT32}
        self._dot_products = [plain[op] for op in EVERY_DOT_PRODUCT if op in plain]
        self._common_opsets = self._opsets(list(self.support.values()))
        self._long_sums = long_sum_cases(self.recipes, self._common_opsets)
        self._mainstream = [
            recipe for recipe in self.recipes if all(traits_of(op).mainstream for op in recipe.ops)
        ]
        self._patterns = self._pattern_odds()
        # Judging then needs no second evaluation. Looser settings would have nodes taken back as undetermined.
        is_wide = all(target.settings == _WIDE_SUMS for target in targets.values())
        self._settings = _WIDE_SUMS if is_wide else DEFAULT_SETTINGS
        #: On how many sets of data a graph is called. All these backends get the same cases.
        self.calls = (
            config.calls if all(_takes_calls(each.info, self._dialect) for each in targets.values()) else 1
        )
        self._like = Limits.parse(config.like)
        self._steering = Steering(chunks=-1)
        self._plans: dict[_PlanKey, Plan] = {}

    def _pattern_odds(self) -> Weights[Recipe] | None:
        most = self._config.max_ops or math.inf
        odds = {
            recipe: recipe.weight * (1 if recipe.kind == FLOAT32 else _OTHER_TYPE_ODDS)
            for recipe in self.recipes
            if recipe.is_pattern and recipe.size <= most
        }
        return Weights(odds) if odds and self._dialect == "onnx" else None

    def steer(self, steering: Steering) -> None:
        """Begin a chunk. A careful plan is made anew, so that each chunk reports the refusals that it relies on."""
        self._plans = {key: plan for key, plan in self._plans.items() if not key.is_careful}
        if steering.chunks != self._steering.chunks:
            self._steering, self._plans = steering, {}
            for label, support in self.support.items():
                support.learnt = set(steering.refused.get(label, ()))

    def redraw(self, case: Case, draw: Draw, outcomes: Mapping[str, Outcome]) -> Draw | None:
        """The next attempt, if a backend has refused this one for a recipe that it does not support at all."""
        for label in () if draw.is_careful else draw.backends:
            outcome = outcomes[label]
            if (outcome.status == "unsupported" or outcome.fell_back) and not self.targets[label].lost:
                message = f"{outcome.message} {outcome.fell_back}"
                if culprit := self.support[label].culprit(draw.suspects(case, self._by_name), message):
                    return Draw(draw.avoided | {str(culprit)})
        return None

    def case(self, index: int, draw: Draw | None = None) -> Case:
        """Fills in the ``draw``."""
        source, self._draw = SeededSource(self._config.seed, index), draw or Draw()
        if (sums := self._sums(index)) and not self._limits(tuple(self.targets)).problem(sums):
            return sums
        scale = scale_of_case(self._config.sizes, index)
        if self._patterns and source.chance(_PATTERN_SHARE) and (case := self._around_pattern(source, scale)):
            return case
        most = self._config.max_ops or (_LONG_OPS if source.chance(_LONG_SHARE) else _USUAL_OPS)
        size = source.integer(1, most) if source.chance(0.2) else most
        everyone = tuple(self.targets)
        alone = [(label,) for label in everyone]
        alone = alone[index % len(alone) :] + alone[: index % len(alone)]
        choices = alone if source.chance(_FOR_ONE_BACKEND) else [everyone, *alone]
        share = _MAINSTREAM_SHARE[self._dialect]
        mainstream = bool(self._mainstream) and self._config.ops is None and source.chance(share)
        attempts = [(each, False) for each in dict.fromkeys(choices)]
        if mainstream:
            attempts.insert(0, (choices[0], True))
        # In the end a case that no backend takes is made anyway, to be counted as unsupported.
        for backends, narrow in (*attempts, *[((), False)] * 20):
            infos = [self.targets[label].info for label in backends]
            keeps_state = all(info.has_load and FORMATS[info.format].has_state for info in infos)
            odds = _odds(keeps_state, size < most, self.calls)
            if case := generate(source, self._plan(backends, narrow), size, odds, scale=scale):
                return case
            size = most
        raise InputError(
            "no valid graph fits these options; allow more with --ops, --dtypes, --opset, --max-ops or the limits"
        )

    def _sums(self, index: int) -> Case | None:
        """A single operator with long sums, if it is the turn of one."""
        if self._dot_products and index % _DOT_PRODUCT_PERIOD == _DOT_PRODUCT_PERIOD - 1:
            turn, place = divmod(index // _DOT_PRODUCT_PERIOD, len(self._dot_products))
            recipe = self._dot_products[place]
            if any(support.confirms(recipe) for support in self.support.values()):
                seed = 2 * self._config.seed + turn
                return replace(dot_product_case(recipe.name, seed, self._common_opsets), statistical=True)
        if self._long_sums and index % _LONG_SUM_PERIOD == _LONG_SUM_PERIOD // 2:
            turn, place = divmod(index // _LONG_SUM_PERIOD, len(self._long_sums))
            sums = self._long_sums[place]
            if any(support.confirms(sums.recipe) for support in self.support.values()):
                return sums.case(self._config.seed + turn)
        return None

    def _limits(self, backends: Labels) -> Limits:
        return sum((self.targets[label].limits for label in backends), self._like)

    def _around_pattern(self, source: Source, scale: Scale) -> Case | None:
        """A pattern and a few more operators, for the backends that take the pattern."""
        assert self._patterns
        recipe = source.weighted(self._patterns)
        backends = tuple(label for label in self.targets if self._usable(label)(recipe))
        if not backends or str(recipe) in self._draw.avoided:
            return None
        size = self._config.max_ops or recipe.size + source.integer(2, Plan.SPARE_NODES)
        plan = self._plan(backends, mainstream=bool(self._mainstream))
        return generate(source, plan, size, _odds(False, False, self.calls), recipe, scale)

    def _usable(self, label: str) -> Callable[[Recipe], bool]:
        support = self.support[label]
        return support.confirms if self._draw.is_careful else support.assumes

    def _plan(self, backends: Labels, mainstream: bool) -> Plan:
        self._draw.backends = backends
        key = _PlanKey(backends, mainstream, self._draw.is_careful)
        if key not in self._plans:
            usable = [self._usable(label) for label in backends]
            self._plans[key] = Plan(
                self._mainstream if mainstream else self.recipes,
                ops=self._config.ops,
                boost={
                    self._by_name[name]: x
                    for name, x in self._steering.boosts.items()
                    if name in self._by_name
                },
                usable=lambda recipe: all(takes(recipe) for takes in usable),
                screen=self._screen(backends),
                opsets=self._opsets([self.support[label] for label in backends]),
                limits=self._limits(backends),
                settings=self._settings,
            )
        return self._plans[key]

    def _screen(self, backends: Labels) -> Callable[[Draft, Node], bool]:
        steering = self._steering
        unproductive = {point for label in backends for point in steering.unproductive.get(label, ())}
        retired = {point for label in backends for point in steering.retired.get(label, ())}
        covered = set(steering.covered)

        def screen(draft: Draft, node: Node) -> bool:
            draw = self._draw
            if draw.avoided and backends and draw.avoids(draft.recipe, node):
                return False
            points = draw.features[node] = features(node)
            draw.recipes[draft.recipe] = None
            if draft.lenient:
                return True
            if not unproductive.isdisjoint(points):
                kept = _UNPRODUCTIVE_KEPT if retired.isdisjoint(points) else _RETIRED_KEPT
                return draft.source.chance(kept) or not covered.issuperset(points)
            if covered and draft.nodes and draft.source.chance(_NOVELTY_DEMANDED):
                return not covered.issuperset((*points, f"{draft.nodes[-1].op}>{node.op}"))
            return True

        return screen

    def _opsets(self, supports: Sequence[LearntSupport]) -> set[int] | None:
        if self._config.opset:
            return {self._config.opset}
        if self._dialect != "onnx" or not supports:
            return None
        return set.intersection(*(set(support.opsets) for support in supports))


def _takes_calls(info: BackendInfo, dialect: str) -> bool:
    """Whether a backend can load a graph once and call it several times."""
    return info.has_load and not info.output_format and FORMATS[info.format].dialect == dialect
