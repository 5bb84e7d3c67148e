"""How much the ledger hides: noise takes the place of passing results, and should never be called ``known``."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.campaigns import report_target
from circlecheck.backends import BackendSpec
from circlecheck.backends.registry import BUILTINS, list_backends
from circlecheck.judging.verdicts import CaseResult, judge_case
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array
from circlecheck.pipeline.known_faults import KnownFaults
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.live import LiveTarget

#: An operator is blind if most of at least so many noisy results are excused.
ENOUGH = 4


def single_operators(dialect: str, per_operator: int, seed: int) -> Iterator[Case]:
    by_op: dict[str, list] = {}
    for recipe in select_recipes(dialect=dialect):
        if not recipe.is_pattern:
            by_op.setdefault(recipe.name, []).append(recipe)
    for op, recipes in by_op.items():
        for index in range(per_operator):
            source = SeededSource("noise", seed, op, index)
            recipe = source.choice(recipes)
            if case := generate(
                source, Plan([recipe], once=True), recipe.size + Plan.SPARE_NODES, PLAIN, recipe
            ):
                yield case


def noise_like(array: Array, rng: np.random.Generator) -> Array:
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        return rng.integers(limits.min, limits.max, array.shape, array.dtype, endpoint=True)
    if array.dtype.kind == "b":
        return np.asarray(rng.random(array.shape) < 0.5)
    if array.dtype.kind in "OSU":
        return array
    return np.asarray(10 * rng.standard_normal(array.shape)).astype(array.dtype)


def with_noise(target: LiveTarget, case: Case, rng: np.random.Generator) -> CaseResult | None:
    """The failure that noise makes of a passing case; ``None`` if it does not pass, or the noise does."""
    outcome = target.execute(case)
    if target.judge(case, outcome).verdict != "pass":
        return None
    result = judge_case(
        case, [[noise_like(x, rng) for x in call] for call in outcome.outputs], target.settings
    )
    return result if result.failed else None


def measure(backend: str, dialect: str, cases: list[Case]) -> None:
    tried: Counter[str] = Counter()
    excused: Counter[str] = Counter()
    by_entry: Counter[str] = Counter()
    rng = np.random.default_rng(0)
    with LiveTarget(BackendSpec(backend, timeout=3)) as target:
        ledger = KnownFaults(Ledger.load(), target).ledger
        for case in cases:
            if failure := with_noise(target, case, rng):
                op, entries = case.graph.nodes[-1].op, ledger.explain(failure)
                tried[op] += 1
                excused[op] += bool(entries)
                by_entry.update(entry.id for entry in entries)
    blind = [op for op, count in tried.items() if count >= ENOUGH and 2 * excused[op] > count]
    print(
        f"{backend}, {dialect}: {excused.total()} of {tried.total()} excused; blind: {', '.join(blind) or 'none'}"
    )
    for name, count in by_entry.most_common():
        print(f"  {count:4} {name}")
    report_target(
        f"noise called known on {backend}, %", 100 * excused.total() / max(1, tried.total()), at_most=0.5
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", action="append", help="repeatable (default: every installed one)")
    parser.add_argument("--per-operator", type=int, default=12, metavar="N")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    installed = [row["name"] for row in list_backends() if row["installed"] and row["name"] in BUILTINS]
    backends = args.backend or [name for name in installed if not name.startswith("lrn")]
    for dialect in ("circle", "onnx"):
        readers = [name for name in backends if dialect == "circle" or BUILTINS[name].format == "onnx"]
        cases = list(single_operators(dialect, args.per_operator, args.seed)) if readers else []
        for backend in readers:
            try:
                measure(backend, dialect, cases)
            except InputError as error:
                print(f"not measured: {error}")


if __name__ == "__main__":
    main()
