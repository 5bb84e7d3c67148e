"""One property for each operator and pattern, whole-graph properties, and the ledger's reproducers."""

from __future__ import annotations

import warnings
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from hypothesis.strategies import SearchStrategy

from circlecheck.checker import Checker
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.strategies.dot_products import DOT_PRODUCT_OPS, dot_product_case
from circlecheck.strategies.kinds import FLOAT32
from circlecheck.strategies.plan import select_recipes
from circlecheck.strategies.public import graphs, of_recipes
from circlecheck.strategies.recipes import Recipe

_BY_NAME: dict[str, list[Recipe]] = {}
for _recipe in select_recipes():
    _BY_NAME.setdefault(_recipe.name, []).append(_recipe)
_FEWEST_EXAMPLES = 4


def _explore(checker: Checker, strategy: SearchStrategy[Case], examples: int, verdicts: Counter[str]) -> None:
    __tracebackhide__ = True

    # The plugin shrinks the graph itself, which takes far fewer runs than shrinking its draws.
    @settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False, print_blob=False)
    @given(strategy)
    def conforms(case: Case) -> None:
        __tracebackhide__ = True
        verdicts[checker.verify(case).verdict] += 1

    try:
        conforms()
    except Unsatisfiable:
        verdicts["not generated"] += 1


def _skip_unless_judged(verdicts: Counter[str]) -> None:
    if not verdicts["pass"] + verdicts["known"]:
        pytest.skip(
            "nothing could be judged: " + ", ".join(f"{n} {verdict}" for verdict, n in verdicts.items())
        )


def _check_recipes(checker: Checker, recipes: list[Recipe]) -> None:
    __tracebackhide__ = True
    supported = [recipe for recipe in recipes if checker._supports(recipe)]
    if not supported:
        pytest.skip(f"unsupported: {' '.join(str(checker._supports.refusals[recipes[0]]).split())[:120]}")
    verdicts: Counter[str] = Counter()
    faults: list[AssertionError] = []
    examples = max(_FEWEST_EXAMPLES, settings().max_examples // len(supported))
    for recipe in supported:
        # A fault in one dtype must not leave the others untested.
        try:
            _explore(checker, of_recipes([recipe]), examples, verdicts)
        except AssertionError as fault:
            faults.append(fault)
    if faults:
        raise faults[-1]
    _skip_unless_judged(verdicts)


@pytest.mark.parametrize("op", sorted(name for name, each in _BY_NAME.items() if not each[0].is_pattern))
def test_operator(circlecheck_backend: Checker, op: str) -> None:
    _check_recipes(circlecheck_backend, _BY_NAME[op])


@pytest.mark.parametrize("pattern", sorted(name for name, each in _BY_NAME.items() if each[0].is_pattern))
def test_pattern(circlecheck_backend: Checker, pattern: str) -> None:
    _check_recipes(circlecheck_backend, _BY_NAME[pattern])


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"min_ops": 2, "max_ops": 5}, id="short"),
        pytest.param({"min_ops": 2, "max_ops": 16}, id="long"),
        pytest.param({"min_ops": 2, "dtypes": ["qint8", "quint8", "qint16"]}, id="quantized"),
        pytest.param({"dynamic": True}, id="dynamic"),
    ],
)
def test_graphs(circlecheck_backend: Checker, arguments: dict[str, object]) -> None:
    verdicts: Counter[str] = Counter()
    strategy = graphs(supported_by=circlecheck_backend, **arguments)  # type: ignore[arg-type]
    _explore(circlecheck_backend, strategy, 3 * settings().max_examples, verdicts)
    _skip_unless_judged(verdicts)


@pytest.mark.parametrize("op", DOT_PRODUCT_OPS)
def test_long_sums(circlecheck_backend: Checker, op: str) -> None:
    """The worst-case bound is blind at 1,024 terms; the errors' spread and bias are not."""
    if not any(circlecheck_backend._supports(recipe) for recipe in _BY_NAME[op] if recipe.kind == FLOAT32):
        pytest.skip("unsupported")
    cases = [replace(dot_product_case(op, seed), statistical=True) for seed in (0, 1)]
    _skip_unless_judged(Counter(circlecheck_backend.verify(case).verdict for case in cases))


def test_known_faults_still_reproduce(circlecheck_backend: Checker) -> None:
    """A mended fault is only warned of: some depend on the CPU, and an upgrade should not break a build."""
    checker = circlecheck_backend
    ledger: Ledger = checker._ledger
    if not ledger.entries:
        pytest.skip("the ledger has no entry for this backend")
    for entry in ledger.entries:
        result, problem = reproduce(entry, checker._runner)
        assert problem is None or not result.failed, f"{entry.id} {problem}"
        if problem:
            warnings.warn(f"ledger entry {entry.id} {problem} on {checker.name}", stacklevel=1)
        else:
            checker._known[entry.id] = entry.reason
