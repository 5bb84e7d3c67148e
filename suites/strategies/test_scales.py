"""Cases at the sizes of deployed models."""

import math
from collections import Counter

import pytest

from circlecheck import InputError
from circlecheck.oracle import validate
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.public import operators
from circlecheck.strategies.scales import LARGE, LARGE_TENSOR, LONG, SMALL, scale_of_case
from circlecheck.strategies.source import SeededSource

RECIPES = [recipe for recipe in select_recipes() if not recipe.is_pattern]
#: These take only shapes, handles or nothing, apart from a table's contents, which stay small.
NEVER_LARGE = {"BROADCAST_ARGS", "CALL_ONCE", "HASHTABLE", "HASHTABLE_IMPORT", "HASHTABLE_SIZE", "VAR_HANDLE"}


def meets_a_large_tensor(op):
    recipes = [recipe for recipe in RECIPES if recipe.name == op]
    for attempt in range(8):
        recipe = recipes[attempt % len(recipes)]
        plan, room = Plan([recipe], once=True), recipe.size + Plan.SPARE_NODES
        if case := generate(SeededSource(op, attempt), plan, room, PLAIN, recipe, LARGE):
            validate(case.model)
            tensors = [t for node in case.graph.nodes if node.op == op for t in (*node.inputs, *node.outputs)]
            if any(t and math.prod(t.shape or ()) > LARGE_TENSOR for t in tensors):
                return True
    return False


def test_every_operator_gets_tensors_of_over_65536_elements():
    assert {op for op in {recipe.name for recipe in RECIPES} if not meets_a_large_tensor(op)} == NEVER_LARGE


def test_any_stretch_of_a_run_has_its_share_of_each_scale():
    for start in (0, 123_456):
        counts = Counter(scale_of_case("mixed", index) for index in range(start, start + 400))
        assert 4 <= counts[LARGE] <= 6
        assert 22 <= counts[LONG] <= 26
    assert {scale_of_case("small", index) for index in range(400)} == {SMALL}
    assert {scale_of_case("deployed", index) for index in range(4)} == {LONG, LARGE}


def test_unknown_sizes_are_refused():
    with pytest.raises(InputError, match="unknown sizes 'huge'"):
        operators("ADD", sizes="huge")
