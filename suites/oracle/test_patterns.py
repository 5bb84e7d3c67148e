"""The chains that optimisers rewrite."""

import pytest

from circlecheck.backends import BackendSpec
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.ledger import Ledger
from circlecheck.oracle.passes import validate
from circlecheck.pipeline.triage import triage
from circlecheck.targets.live import LiveTarget
from suites.oracle.pointwise_helpers import cases, recipes_of

PATTERNS = recipes_of("rewrites", "fusions")


@pytest.mark.parametrize("name", sorted({recipe.name for recipe in PATTERNS}))
def test_a_pattern_is_valid_and_has_its_declared_size(name):
    for recipe in (recipe for recipe in PATTERNS if recipe.name == name):
        found = cases(recipe, 3)
        assert found, recipe
        for case in found:
            validate(case.graph)
            assert len(case.graph.nodes) == recipe.size


@pytest.fixture(scope="module")
def onnxruntime():
    with LiveTarget(BackendSpec("onnxruntime")) as runner:
        yield runner


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        ("divide and multiply:int32", "div-mul-integers"),
        ("cast, divide and multiply:float32", "cast-div-mul-dangling"),
        ("relu and clip:float64", "relu-clip-float64"),
        ("scaled RMS norm:float32", "norm-ignores-keep-dims"),
        ("affine layer norm:float32", "norm-ignores-exponent"),
    ],
)
def test_random_cases_reach_a_known_optimiser_fault(onnxruntime, pattern, fault):
    ledger = Ledger.load()
    (entry,) = (entry for entry in ledger.entries if entry.id == f"onnxruntime-{fault}")
    if reproduce(entry, onnxruntime)[1]:
        pytest.skip("this onnxruntime no longer has the fault")
    (recipe,) = (recipe for recipe in PATTERNS if str(recipe) == pattern)
    failures = (result for result in map(onnxruntime.check, cases(recipe, 80)) if result.failed)
    assert any(
        entry in entries for result in failures for _, entries in triage(onnxruntime, ledger, result).known
    )
