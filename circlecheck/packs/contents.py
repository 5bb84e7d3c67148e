"""What goes into a pack: random cases, or a real model with its parts."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.cases.extract import extract, reference_lookups
from circlecheck.oracle.cases.parts import exposed, prefixes, windows, with_weights
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.registry import encode
from circlecheck.oracle.passes.analysis import from_constants
from circlecheck.packs.layout import Entry, Role
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.source import SeededSource

_USUAL_OPS = 5
#: Where no size is asked for, the share of entries that test one operator.
_SINGLE_SHARE = 0.6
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
) -> Iterator[Entry]:
    """Single operators, then graphs. No case can be run again to shrink it, so a graph has a ``steps`` twin."""
    recipes = select_recipes(ops, dtypes)
    plan = Plan(recipes, ops=ops)
    turns = itertools.cycle(_by_priority(recipes, seed) or recipes)
    singles = count if max_ops == 1 else 0 if max_ops else round(count * _SINGLE_SHARE)
    made = failures = 0
    for attempt in itertools.count():
        if made == count:
            return
        source = SeededSource("pack", seed, attempt)
        if made < singles or made == count - 1:
            recipe = next(turns)
            size = max_ops or recipe.size + Plan.SPARE_NODES
            case = generate(source, Plan([recipe], ops=ops, once=True), size, PLAIN, recipe)
        else:
            case = generate(source, plan, max_ops or _USUAL_OPS, PLAIN)
        if case is None or not _fits(case, format) or expect(case).undefined:
            failures += 1
            if failures > _PATIENCE:
                raise InputError(f"no {format} model fits these options; allow more with --ops or --dtypes")
            continue
        name = _name(made, case)
        entries = [Entry(name, "case", name, case), *_steps(f"{name}.steps", name, case, format)][
            : count - made
        ]
        yield from entries
        made, failures = made + len(entries), 0


def model_entries(case: Case, format: str, window: int, notes: list[str]) -> Iterator[Entry]:
    """The model as it is, with its intermediates exposed, and as windows fed with the oracle's activations."""
    whole = _fits(case, format)
    if whole:
        yield Entry("whole", "whole", "model", case)
    yield from _steps("steps", "model", case, format)
    graph = case.graph
    (lookup,) = reference_lookups(case)
    parts: Iterable[Case | None] = windows(graph, lookup, window) if len(graph.nodes) > window > 1 else ()
    if window == 1:
        hidden = from_constants(graph)
        nodes = [node for node in graph.nodes if hidden.isdisjoint(node.outputs)]
        parts = (extract(graph, with_weights(graph, [node]), [lookup]) for node in nodes)
    role: Role = "window"
    written = left_out = 0
    for part in itertools.chain(parts, prefixes(graph, lookup)):
        if part and _fits(part, format):
            yield Entry(_name(written, part), role, "model", part)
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


def _steps(name: str, source: str, case: Case, format: str) -> list[Entry]:
    opened = exposed(case)
    several = len({*opened.graph.outputs}) > 1 and len(opened.graph.nodes) > 1
    return [Entry(name, "steps", source, opened)] if several and _fits(opened, format) else []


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


def _fits(case: Case, format: str) -> bool:
    try:
        encode(case, format)
    except NotExportable:
        return False
    return True


def _name(index: int, case: Case) -> str:
    return f"{index:04}-{re.sub('[^a-z0-9_]', '_', case.graph.nodes[-1].op.lower())[:32]}"
