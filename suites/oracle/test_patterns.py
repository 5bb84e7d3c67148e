"""The chains that optimisers rewrite."""

import numpy as np
import pytest

from circlecheck.backends import BackendSpec
from circlecheck.findings.folder import load_case
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.passes import validate
from circlecheck.pipeline.pipeline import Pipeline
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


def is_mended(target, reproducer):
    """Whether a runtime gives the reference values. This must not rest on the judging that is under test."""
    outcome = target.execute(reproducer)
    if outcome.status != "ok":
        return False
    expected = [expect(reproducer).values[0][tensor].value for tensor in reproducer.graph.outputs]
    return all(
        actual.shape == reference.shape and np.allclose(actual, reference, 1e-5, 1e-7)
        for actual, reference in zip(outcome.outputs[0], expected, strict=True)
    )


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
    if is_mended(onnxruntime, load_case(entry.reproducer)[0]):
        pytest.skip("this onnxruntime no longer has the fault")
    (recipe,) = (recipe for recipe in PATTERNS if str(recipe) == pattern)
    failures = (result for result in map(onnxruntime.check, cases(recipe, 80)) if result.failed)
    assert any(entry in Pipeline(onnxruntime, ledger).finish(result).known_entries for result in failures)
