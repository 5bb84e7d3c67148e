"""What goes into a pack: random cases, or a real model with its parts."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.cases.extract import Cutter, Lookup, reference_lookups
from circlecheck.oracle.cases.parts import exposed, prefixes, windows
from circlecheck.oracle.cases.trips import bodies, has_bodies
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.registry import can_encode, encode
from circlecheck.oracle.ir import Graph
from circlecheck.packs.layout import MODEL_SOURCE, PackCase
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.dot_products import long_sum_cases
from circlecheck.strategies.limits import Limits
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.scales import scale_of_case
from circlecheck.strategies.source import SeededSource

_USUAL_OPS = 5
#: Where no size is asked for, the share of entries that test one operator.
_SINGLE_SHARE = 0.6
#: One attempt in so many has long sums that test a narrow accumulator.
_LONG_SUM_PERIOD = 20
#: So many failed attempts in a row show that nothing fits the options.
_PATIENCE = 300
_FIRST_TYPES = ("float32", "qint8", "int32", "quint8", "qint16", "bool", "int64")


def random_entries(
    count: int,
    seed: int,
    format: str,
    ops: Sequence[str] | None = None,
    dtypes: Sequence[str] | None = None,
    max_ops: int | None = None,
    sizes: str = "mixed",
    dialect: str | None = None,
    opset: int | None = None,
    limits: Mapping[str, Any] | None = None,
) -> Iterator[PackCase]:
    """Single operators, then graphs. No case can be run again to shrink it, so a graph has a ``steps`` entry too."""
    within = Limits.parse(limits)
    recipes = select_recipes(ops, dtypes, dialect, opset)
    opsets = [opset] if opset else None
    plan = Plan(recipes, ops=ops, opsets=opsets, limits=within)
    turns = itertools.cycle(_by_priority(plan.recipes, seed) or recipes)
    long_sums = itertools.cycle(long_sum_cases(recipes, opsets))
    singles = round(count * _SINGLE_SHARE)
    if max_ops:
        singles = count if max_ops == 1 else 0
    made = failures = 0
    for attempt in itertools.count():
        if made == count:
            return
        source = SeededSource("pack", seed, attempt)
        scale = scale_of_case(sizes, attempt)
        case: Case | None
        if attempt % _LONG_SUM_PERIOD == _LONG_SUM_PERIOD - 1 and (sums := next(long_sums, None)):
            case = sums.case(seed + made)
        elif made < singles or made == count - 1:
            recipe = next(turns)
            size = max_ops or recipe.size + Plan.SPARE_NODES
            case = generate(
                source,
                Plan([recipe], ops=ops, once=True, opsets=opsets, limits=within),
                size,
                PLAIN,
                recipe,
                scale,
            )
        else:
            case = generate(source, plan, max_ops or _USUAL_OPS, PLAIN, scale=scale)
        if case is None or within.problem(case) or not can_encode(case, format) or expect(case).undefined:
            failures += 1
            if failures > _PATIENCE:
                raise InputError(
                    f"no {format} model fits these options; allow more with --ops, --dtypes or --limits"
                )
            continue
        name = _name(made, case)
        entries = [PackCase(name, "case", name, case), *_steps(f"{name}.steps", name, case, format)][
            : count - made
        ]
        yield from entries
        made, failures = made + len(entries), 0


def model_entries(case: Case, format: str, window: int, notes: list[str]) -> Iterator[PackCase]:
    """The model as it is, with its intermediates exposed, and as windows fed with the oracle's activations."""
    whole = can_encode(case, format)
    if whole:
        yield PackCase("whole", "whole", MODEL_SOURCE, case.again(by_spread=True))
    yield from _steps("steps", MODEL_SOURCE, case, format)
    graph = case.graph
    (lookup,) = reference_lookups(case)
    yield from _bodies(graph, lookup, format, itertools.count())
    parts: Iterable[Case | None] = windows(graph, lookup, window) if len(graph.nodes) > window > 1 else ()
    if window == 1:
        cutter = Cutter(graph)
        parts = (cutter.part([node], lookup) for node in cutter.steps())
    written = left_out = 0
    for part in itertools.chain(parts, prefixes(graph, lookup)):
        if part and can_encode(part, format):
            yield PackCase(_name(written, part), "window", MODEL_SOURCE, part)
            written += 1
        else:
            left_out += 1
    if not whole:
        try:
            encode(case, format)
        except NotExportable as refusal:
            if not written:
                raise InputError(f"the model cannot be written as {format}: {refusal}") from None
            notes.append(f"The whole model is left out, since it cannot be written as {format}: {refusal}")
    if left_out:
        notes.append(f"{left_out} windows are left out, since they cannot be fed or written as {format}.")


def _bodies(graph: Graph, lookup: Lookup, format: str, numbers: Iterator[int]) -> Iterator[PackCase]:
    """Early and late trips through the loops and branches of a graph, at any depth, to be judged step by step."""
    for node in filter(has_bodies, graph.nodes):
        for body in bodies(graph, node, lookup):
            if body.case and can_encode(opened := exposed(body.case), format):
                name = f"body-{next(numbers):03}"
                yield PackCase(name, "steps", name, opened)
                yield from _bodies(body.case.graph, reference_lookups(body.case)[0], format, numbers)


def _steps(name: str, source: str, case: Case, format: str) -> list[PackCase]:
    opened = exposed(case)
    several = len({*opened.graph.outputs}) > 1 and len(opened.graph.nodes) > 1
    return [PackCase(name, "steps", source, opened)] if several and can_encode(opened, format) else []


def _by_priority(recipes: Sequence[Recipe], seed: int) -> list[Recipe]:
    """Every operator in its commonest type, then every operator in its next, and so on."""
    by_op: dict[str, list[Recipe]] = defaultdict(list)
    for recipe in recipes:
        if not recipe.is_pattern:
            by_op[recipe.name].append(recipe)
    rank = {label: index for index, label in enumerate(_FIRST_TYPES)}
    columns = [
        sorted(by_op[op], key=lambda r: (rank.get(str(r.kind), len(rank)), str(r))) for op in sorted(by_op)
    ]
    columns = [columns[index] for index in SeededSource("pack order", seed).permutation(len(columns))]
    return [recipe for row in itertools.zip_longest(*columns) for recipe in row if recipe]


def _name(index: int, case: Case) -> str:
    return f"{index:04}-{re.sub('[^a-z0-9_]', '_', case.graph.nodes[-1].op.lower())[:32]}"
