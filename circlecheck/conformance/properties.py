"""One property for each operator and pattern, whole-graph properties, and the ledger's reproducers."""

from __future__ import annotations

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from hypothesis.strategies import SearchStrategy

from circlecheck.api import Judgement
from circlecheck.checker import Checker
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.judging.verdicts import FAILURES
from circlecheck.ledger.harms import rank
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir.text import first_line
from circlecheck.strategies.dot_products import DOT_PRODUCT_OPS, dot_product_case, long_sum_cases
from circlecheck.strategies.kinds import FLOAT32
from circlecheck.strategies.onnx_sums import COUNTERPARTS
from circlecheck.strategies.plan import select_recipes
from circlecheck.strategies.public import graphs, of_recipes
from circlecheck.strategies.recipes import Recipe

_BY_NAME: dict[str, list[Recipe]] = {}
_ONNX_BY_NAME: dict[str, list[Recipe]] = {}
for _by_name, _dialect in (_BY_NAME, "circle"), (_ONNX_BY_NAME, "onnx"):
    for _recipe in select_recipes(dialect=_dialect):
        _by_name.setdefault(_recipe.name, []).append(_recipe)
_CIRCLE, _ONNX = pytest.mark.circlecheck_dialect("circle"), pytest.mark.circlecheck_dialect("onnx")
#: An ONNX operator has up to twenty types. With fewer examples than this, they are drawn and not taken in turn.
_EXAMPLES_FOR_EVERY_TYPE = 50
_FEWEST_EXAMPLES = 4
#: Cases at deployed sizes cost ten times as much, so the quickest profile has them only in graphs.
_EXAMPLES_FOR_ONE_DEPLOYED = 25
#: A strategy is explored beyond its first failure, since a second fault may follow, but not beyond so many.
_MOST_FAILURES = 8
#: Of at least so many built-in entries for wrong values, a new release or another CPU never mends most.
_MANY_ENTRIES = 5


def _fails(checker: Checker, judgement: Judgement) -> bool:
    least = checker._summary.fail_on
    return judgement.verdict in FAILURES and not (
        least and judgement.harm and rank(judgement.harm) > rank(least)
    )


def _explore(checker: Checker, strategy: SearchStrategy[Case], examples: int) -> list[Judgement]:
    judgements: list[Judgement] = []

    # The pipeline shrinks the graph itself, which takes far fewer runs than shrinking its draws.
    @settings(max_examples=examples, phases=[Phase.generate], print_blob=False)
    @given(strategy)
    def check(case: Case) -> None:
        if sum(_fails(checker, each) for each in judgements) < _MOST_FAILURES:
            judgements.append(checker.check(case))

    with contextlib.suppress(Unsatisfiable):
        check()
    return judgements


def _assert_conforms(checker: Checker, judgements: Sequence[Judgement]) -> None:
    __tracebackhide__ = True
    if failures := [each for each in judgements if _fails(checker, each)]:
        pytest.fail(f"{failures[0].verdict} on {checker.name}: {failures[0].message}", pytrace=False)
    if not judgements:
        pytest.skip("no case could be generated")


def _check_recipes(checker: Checker, recipes: list[Recipe]) -> None:
    __tracebackhide__ = True
    supported = [recipe for recipe in recipes if checker._supports(recipe)]
    groups = [[recipe] for recipe in supported]
    if supported and supported[0].dialect == "onnx" and settings().max_examples < _EXAMPLES_FOR_EVERY_TYPE:
        groups = [supported]
    examples = max(_FEWEST_EXAMPLES, settings().max_examples // max(1, len(groups)))
    judgements = [
        each for group in groups for each in _explore(checker, of_recipes(group, checker), examples)
    ]
    if supported and (deployed := settings().max_examples // _EXAMPLES_FOR_ONE_DEPLOYED):
        judgements += _explore(checker, of_recipes(supported, checker, "deployed"), 1 + deployed)
    if broken := _broken_claims(checker, recipes):
        checker.summary.backends[checker.name].dropped |= broken
        pytest.fail(
            "\n".join(f"{checker.name}: {cell}: {why}" for cell, why in broken.items()), pytrace=False
        )
    if not supported:
        pytest.skip(f"unsupported: {' '.join(str(checker._supports.refusals[recipes[0]]).split())[:120]}")
    _assert_conforms(checker, judgements)


def _broken_claims(checker: Checker, recipes: list[Recipe]) -> dict[str, str]:
    """What ``accepts`` claims of an operator and the backend always refuses.

    An ``accepts`` that says yes to every dtype claims only the operator.
    """
    support = checker._supports
    claimed = [recipe for recipe in recipes if not recipe.is_pattern and support.is_claimed(recipe)]
    claims: dict[str, list[Recipe]] = defaultdict(list)
    for recipe in filter(support.was_offered, claimed):
        by_dtype = len(claimed) < len(recipes)
        claims[f"{recipe.name}:{recipe.kind.dtype}" if by_dtype else recipe.name].append(recipe)
    return {
        claim: f"accepts() claims it, but it is always refused: {first_line(support.refusals[members[0]])}"
        for claim, members in claims.items()
        if not any(map(support, members))
    }


@pytest.mark.parametrize("op", sorted(name for name, each in _BY_NAME.items() if not each[0].is_pattern))
@_CIRCLE
def test_operator(circlecheck_backend: Checker, op: str) -> None:
    _check_recipes(circlecheck_backend, _BY_NAME[op])


@pytest.mark.parametrize("pattern", sorted(name for name, each in _BY_NAME.items() if each[0].is_pattern))
@_CIRCLE
def test_pattern(circlecheck_backend: Checker, pattern: str) -> None:
    _check_recipes(circlecheck_backend, _BY_NAME[pattern])


_GRAPH_FAMILIES = pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"min_ops": 2, "max_ops": 5}, id="short"),
        pytest.param({"min_ops": 2, "max_ops": 16}, id="long"),
        pytest.param({"min_ops": 2, "dtypes": ["qint8", "quint8", "qint16"]}, id="quantized"),
        pytest.param({"dynamic": True}, id="dynamic"),
        pytest.param({"max_ops": 2, "sizes": "deployed"}, id="deployed"),
    ],
)


def _check_graphs(checker: Checker, arguments: dict[str, object]) -> None:
    __tracebackhide__ = True
    strategy = graphs(supported_by=checker, **arguments)  # type: ignore[arg-type]
    _assert_conforms(checker, _explore(checker, strategy, 3 * settings().max_examples))


@_GRAPH_FAMILIES
@_CIRCLE
def test_graphs(circlecheck_backend: Checker, arguments: dict[str, object]) -> None:
    _check_graphs(circlecheck_backend, arguments)


def _check_long_sums(checker: Checker, recipes: list[Recipe]) -> None:
    """The worst-case bound is blind at 1,024 terms; the errors' spread and bias are not, nor are exact sums."""
    __tracebackhide__ = True
    supports, op = checker._supports, recipes[0].name
    opsets = supports.opsets if recipes[0].dialect == "onnx" else None
    exact = [sums for sums in long_sum_cases(recipes, opsets) if supports(sums.recipe)]
    cases = [sums.case(seed) for sums in exact for seed in (0, 1)]
    if any(supports(recipe) for recipe in recipes if recipe.kind == FLOAT32):
        cases += [replace(dot_product_case(op, seed, opsets), statistical=True) for seed in (0, 1)]
    cases = [case for case in cases if not supports.limits.problem(case)]
    if not cases:
        pytest.skip("unsupported")
    _assert_conforms(checker, [checker.check(case) for case in cases])


@pytest.mark.parametrize("op", DOT_PRODUCT_OPS)
@_CIRCLE
def test_long_sums(circlecheck_backend: Checker, op: str) -> None:
    _check_long_sums(circlecheck_backend, _BY_NAME[op])


@pytest.mark.parametrize("op", [op for op in COUNTERPARTS if op in _ONNX_BY_NAME])
@_ONNX
def test_onnx_long_sums(circlecheck_backend: Checker, op: str) -> None:
    _check_long_sums(circlecheck_backend, _ONNX_BY_NAME[op])


@pytest.mark.parametrize("op", sorted(name for name, each in _ONNX_BY_NAME.items() if not each[0].is_pattern))
@_ONNX
def test_onnx_operator(circlecheck_backend: Checker, op: str) -> None:
    _check_recipes(circlecheck_backend, _ONNX_BY_NAME[op])


@pytest.mark.parametrize(
    "pattern", sorted(name for name, each in _ONNX_BY_NAME.items() if each[0].is_pattern)
)
@_ONNX
def test_onnx_pattern(circlecheck_backend: Checker, pattern: str) -> None:
    _check_recipes(circlecheck_backend, _ONNX_BY_NAME[pattern])


@_GRAPH_FAMILIES
@_ONNX
def test_onnx_graphs(circlecheck_backend: Checker, arguments: dict[str, object]) -> None:
    _check_graphs(circlecheck_backend, {**arguments, "dialect": "onnx"})


def test_known_faults_still_reproduce(circlecheck_backend: Checker) -> None:
    """One mended fault is only warned of: some depend on the CPU, and an upgrade should not break a build."""
    checker = circlecheck_backend
    entries = checker._pipeline.known.named.entries
    if not entries:
        pytest.skip("the ledger has no entry for this backend")
    holding = []
    for entry in entries:
        result, problem = reproduce(entry, checker._target)
        if problem is None:
            holding.append(entry)
        elif result.failed:
            pytest.fail(f"{entry.id} {problem}")
        else:
            warnings.warn(f"ledger entry {entry.id} {problem} on {checker.name}", stacklevel=1)
    wrong_values = {e for e in entries if e.symptoms == ("values",) and e.is_built_in}
    if len(wrong_values) >= _MANY_ENTRIES and 2 * len(wrong_values.intersection(holding)) < len(wrong_values):
        pytest.fail("most known wrong values now pass, so the judging has gone blind")
    if holding:
        pytest.xfail("; ".join(f"{entry.id}: {entry.reason}" for entry in holding))
