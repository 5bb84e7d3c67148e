"""Which recipes a graph may use, and the loop that applies them."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping

from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Node
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.record import lead_tensor, record_at, type_label
from circlecheck.oracle.ops.registry import find_op, record_of
from circlecheck.strategies import generators  # noqa: F401 (registers the recipes)
from circlecheck.strategies.dialects import chosen_dialect
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import FLOAT32, INT32, Kind, type_named
from circlecheck.strategies.limits import NO_LIMITS, Limits
from circlecheck.strategies.recipes import Recipe, recipes_of
from circlecheck.strategies.scales import SMALL
from circlecheck.strategies.source import Weights
from circlecheck.strategies.twins import twin

#: How often a graph starts in each type, as deployed models roughly do. Any other type has odds of 1.5.
_TYPE_ODDS = {
    "float32": 50,
    "qint8": 13,
    "int32": 8,
    "quint8": 4,
    "qint16": 4,
    "int64": 5,
    "float16": 3,
    "bool": 2,
}
#: Unusable draws after which all recipes of a type are probed: the backend supports few of them.
_DRAWS = 10
#: Failed attempts after which a deployed draft goes on with small tensors: each has cost much.
_DEPLOYED_FAILURES = 3
#: How often a node gets a twin, and how often its operator comes again next: optimisers merge both.
_TWINNED, _REPEATED = 0.02, 0.05
#: The plain arithmetic that fills subgraphs when one operator is tested alone.
_FILLERS = {"circle": ("ADD", "SUB", "MUL"), "onnx": ("onnx.Add",)}


def select_recipes(
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    dialect: str | None = None,
    opset: int | None = None,
) -> list[Recipe]:
    """The recipes within some operators and types. ``int8`` covers ``qint8``, its quantized form, too.

    The dialect is Circle, unless the operators or an opset call for ONNX.
    """
    ops = None if ops is None else list(ops)
    dialect = chosen_dialect(ops, dialect, opset) or "circle"
    recipes = recipes_of(dialect)
    if ops is not None:
        names = {find_op(name, dialect).name for name in ops}
        recipes = [recipe for recipe in recipes if recipe.ops <= names]
        if missing := names - {recipe.name for recipe in recipes}:
            listing = "circlecheck ops" if dialect == "circle" else f"circlecheck ops --dialect {dialect}"
            raise InputError(f"{min(missing)} has no generator; `{listing}` shows which operators do")
        if opset and (absent := [name for name in names if not record_at(name, opset)]):
            raise InputError(f"opset {opset} has no {min(absent)}; choose another opset")
    if opset:
        recipes = [recipe for recipe in recipes if all(record_at(op, opset) for op in recipe.ops)]
    if dtypes is not None:
        labels = {type_named(label) for label in dtypes}
        recipes = [r for r in recipes if r.kind.dtype.label in labels or r.kind.type_label in labels]
    if not recipes:
        raise InputError(
            "none of the chosen operators takes any of the chosen dtypes; widen one of the lists"
        )
    return recipes


class Plan:
    """Picks recipes so that each node mostly takes the one before as an operand.

    :param ops: the only operators that may appear, helpers included.
    :param boost: a factor on the odds of some recipes.
    :param usable: asked only when a recipe is drawn, since the answer may take a probe.
    :param screen: decides on each node before it is evaluated.
    :param once: stop after one recipe. Subgraphs are then filled with plain arithmetic.
    :param opsets: those that an ONNX graph may have; by default, those that runtimes have caught up with.
    :param limits: what every node stays within.
    :param settings: those under which a graph is evaluated as it grows.
    """

    #: Room for the nodes that one recipe may add beyond its fewest, such as a weight's DEQUANTIZE.
    SPARE_NODES = 3

    def __init__(
        self,
        recipes: Collection[Recipe],
        *,
        ops: Collection[str] | None = None,
        boost: Mapping[Recipe, float] | None = None,
        usable: Callable[[Recipe], bool] | None = None,
        screen: Callable[[Draft, Node], bool] | None = None,
        once: bool = False,
        opsets: Collection[int] | None = None,
        limits: Limits = NO_LIMITS,
        settings: Settings = DEFAULT_SETTINGS,
    ) -> None:
        self.limits, self.settings = limits, settings
        self.recipes = list(filter(limits.allow, recipes)) or list(recipes)
        self.dialect = self.recipes[0].dialect
        self.ops = None if ops is None else frozenset(find_op(name, self.dialect).name for name in ops)
        self.opsets = opsets
        self._usable, self._screen, self._once = usable, screen, once
        self._odds: dict[str, dict[Recipe, float]] = collections.defaultdict(dict)
        for recipe in self.recipes:
            odds = recipe.weight * (0.4 if recipe.kind.variant else 1) * (boost or {}).get(recipe, 1)
            self._odds[recipe.kind.type_label][recipe] = odds
        order = sorted(self._odds, key=lambda label: -_TYPE_ODDS.get(label, 0))
        # A type with a single operator should not take as many graphs as one with a hundred.
        most = max(map(len, self._odds.values()))
        self._types = Weights(
            {label: _TYPE_ODDS.get(label, 1.5) * min(1, 4 * len(self._odds[label]) / most) for label in order}
        )
        self._smallest = min(recipe.size for recipe in self.recipes)
        self._largest = max(recipe.size for recipe in self.recipes)
        self._tables: dict[tuple[str, int, bool], Weights[Recipe] | None] = {}

    def admits(self, draft: Draft, node: Node) -> bool:
        if self.ops is not None and not draft.depth and node.op not in self.ops:
            # A variable or a sequence cannot be read without the operators that make and fill it.
            record = record_of(node)
            on_sequence = any(tensor and tensor.dtype.element for tensor in (*node.inputs, *node.outputs))
            if not (on_sequence or (record and record.stateful)):
                return False
        if self.opsets is not None and draft.opset not in self.opsets:
            return False
        if self.limits and self.limits.breach(node):
            return False
        if self._usable and draft.recipe and draft.recipe.is_pattern:
            # A pattern varies its operators, so its own probe has not met them all.
            alone = recipe_for(node)
            if alone and not self._usable(alone):
                return False
        return self._screen is None or self._screen(draft, node)

    def grow(self, draft: Draft, count: int, first: Recipe | None = None) -> None:
        """Add up to ``count`` nodes; almost always just that many."""
        if self._once and draft.depth:
            return _filler(self.dialect).grow(draft, count, first)
        goal = len(draft.nodes) + (count if draft.depth else max(count, self._smallest))
        recipe, failures, budget = first, 0, 4 * count + 24
        while len(draft.nodes) < goal and budget:
            room = goal - len(draft.nodes)
            recipe = recipe or self._pick(draft, room, lost=failures > 5)
            if recipe is None:
                budget -= 1
                failures += 1
                continue
            if failures > _DEPLOYED_FAILURES + (_DRAWS if self.limits else 0):
                draft.scale = SMALL
            draft.lenient = not draft.nodes and not draft.depth and failures > 8
            if self._attempt(draft, recipe, goal):
                if self._once:
                    break
                if len(draft.nodes) < goal and draft.source.chance(_TWINNED):
                    self._attempt(draft, _twin_of(recipe), goal)
                again = recipe.size == 1 and draft.source.chance(_REPEATED)
                recipe, failures = recipe if again else None, 0
                continue
            budget -= 1
            failures += 1
            # A second try keeps operators with a narrow domain from becoming rare.
            if failures % 2 == 0 and not (recipe is first and not draft.nodes):
                recipe = None

    def _attempt(self, draft: Draft, recipe: Recipe, goal: int) -> bool:
        mark, before = draft.mark(), len(draft.nodes)
        draft.recipe = recipe
        try:
            recipe.function(draft, recipe.name, recipe.kind)
            if before < len(draft.nodes) <= goal:
                return True
        except Reject:
            pass
        draft.rollback(mark)
        return False

    def _pick(self, draft: Draft, room: int, lost: bool) -> Recipe | None:
        source, label = draft.source, ""
        if draft.pool and not lost:
            tensor = source.choice(draft.pool[-6:]) if source.chance(0.2) else draft.pool[-1]
            label = Kind(tensor.dtype, tensor.quant is not None).type_label
        if label not in self._odds:
            label = source.weighted(self._types)
        table = self._table(label, room, probed=False)
        for _ in range(_DRAWS if table else 0):
            recipe = source.weighted(table)  # type: ignore[arg-type]
            if self._usable is None or self._usable(recipe):
                return recipe
        table = self._table(label, room, probed=True)
        return source.weighted(table) if table else None

    def _table(self, label: str, room: int, *, probed: bool) -> Weights[Recipe] | None:
        key = label, min(room, self._largest), probed
        if key not in self._tables:
            odds = {
                recipe: odds
                for recipe, odds in self._odds[label].items()
                if recipe.size <= room and not (probed and self._usable and not self._usable(recipe))
            }
            self._tables[key] = Weights(odds) if odds else None
        return self._tables[key]


def recipe_for(node: Node) -> Recipe | None:
    """The recipe that makes just such a node, of its operator and type."""
    return _single_operators(dialect_of(node.op)).get((node.op, type_label(lead_tensor(node))))


@functools.cache
def _twin_of(recipe: Recipe) -> Recipe:
    return dataclasses.replace(recipe, function=lambda draft, name, kind: twin(draft))


@functools.cache
def _filler(dialect: str) -> Plan:
    kinds = (FLOAT32, INT32)
    return Plan([r for r in recipes_of(dialect) if r.name in _FILLERS[dialect] and r.kind in kinds])


@functools.cache
def _single_operators(dialect: str) -> dict[tuple[str, str], Recipe]:
    return {(r.name, r.kind.type_label): r for r in recipes_of(dialect) if r.size == 1 and not r.kind.variant}
